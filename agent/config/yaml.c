#include "agent/config/yaml.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "agent/config/editors.h"
#include "common/map.h"

int yaml_error(const YamlNode *node, Error *error, const char *format, ...)
{
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    const char *name = node->key ? node->key : node->name;
    _cleanup_free_ char *place = node->file ? xasprintf("%s:%zu: ", node->file, node->line) : xstrdup("");
    _cleanup_free_ char *message =
        xasprintf("%s%.200s%s%s", place, name ? name : "", name ? ": " : "", cause);
    _cleanup_free_ char *printable = text_printable(message);
    return error_say(error, EINVAL, "%s", printable);
}

const char *yaml_kind_name(YamlKind kind)
{
    static const char *const names[] = {
        [YAML_KIND_NULL] = "an empty value",
        [YAML_KIND_SCALAR] = "a single value",
        [YAML_KIND_LIST] = "a list",
        [YAML_KIND_MAP] = "a map",
    };
    return names[kind];
}

int yaml_check_keys(const YamlNode *map, Error *error)
{
    _cleanup_(text_list_clear) TextList folded = {0};
    _cleanup_(map_clear) Map seen = {0};
    for (size_t i = 0; map->kind == YAML_KIND_MAP && i < map->child_count; i++) {
        YamlNode *child = &map->children[i];
        text_list_add(&folded, child->key);
        for (char *at = folded.items[i]; *at; at++)
            *at = (char)tolower((unsigned char)*at);

        const YamlNode *first = map_put(&seen, folded.items[i], child);
        if (first && !child->merged)
            return yaml_error(child, error, "duplicate key, also on line %zu as %s; keep one of them",
                              first->line, first->key);
    }
    return 0;
}

int yaml_unwrap(YamlNode *documents, Error *error)
{
    if (documents->child_count > 1)
        return yaml_error(&documents->children[1], error,
                          "a second document begins here; remove it, or the --- before it");
    _cleanup_free_ YamlNode *only = documents->children;
    *documents = only ? *only : (YamlNode){.file = documents->file, .line = documents->line};
    return 0;
}

const YamlNode *yaml_get(const YamlNode *map, const char *key)
{
    for (size_t i = 0; map && map->kind == YAML_KIND_MAP && i < map->child_count; i++)
        if (strcasecmp(map->children[i].key, key) == 0)
            return map->children[i].kind == YAML_KIND_NULL ? NULL : &map->children[i];
    return NULL;
}

int yaml_as_text(const YamlNode *node, const char **ret, Error *error)
{
    if (!node)
        return 0;
    if (node->kind != YAML_KIND_SCALAR)
        return yaml_error(node, error, "expected text, found %s", yaml_kind_name(node->kind));
    *ret = node->text;
    return 0;
}

/* 1, 0, or -1 for neither. */
static int truth_of(const char *text)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "n", "y", "0", "1"};
    text += strspn(text, " \t\n");
    size_t length = strcspn(text, " \t\n");
    _cleanup_free_ char *word = xstrndup(text, length);
    int index = text_lookup(words, ARRAY_SIZE(words), word);
    return index < 0 || text[length + strspn(text + length, " \t\n")] ? -1 : index % 2;
}

int yaml_as_bool(const YamlNode *node, bool *ret, Error *error)
{
    if (!node)
        return 0;
    if (node->kind != YAML_KIND_SCALAR)
        return yaml_error(node, error, "expected true or false, found %s", yaml_kind_name(node->kind));
    if (text_has_false_space(node->text, strlen(node->text)))
        return yaml_error(node, error, FALSE_SPACE_ADVICE);
    int truth = truth_of(node->text);
    if (truth < 0)
        return yaml_error(node, error, "expected true or false, found \"%.80s\"", node->text);
    *ret = truth;
    return 0;
}
