/* Kubernetes and Helm read YAML 1.1, which has more ways to write a number or a truth than JSON. */
#include "agent/config/yaml.h"

#include <math.h>
#include <string.h>

#include "common/text.h"

static json_t *as_boolean(const char *text)
{
    static const char *const words[] = {"n",     "y",    "N",     "Y",    "no",    "yes", "No",  "Yes",
                                        "NO",    "YES",  "off",   "on",   "Off",   "On",  "OFF", "ON",
                                        "false", "true", "False", "True", "FALSE", "TRUE"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (text_equal(words[i], text))
            return json_boolean(i % 2);
    return NULL;
}

static json_t *as_integer(const char *text)
{
    const char *digits = text + (*text == '-' || *text == '+');
    int base = text_starts_with(digits, "0o") ? 8 : text_starts_with(digits, "0b") ? 2 : 0;
    digits += base ? 2 : 0;
    if (*digits < '0' || *digits > '9')
        return NULL;

    char *end;
    errno = 0;
    long long value = strtoll(digits, &end, base);
    return *end || errno ? NULL : json_integer(*text == '-' ? -value : value);
}

static json_t *as_number(const char *text)
{
    if (!*text || !strchr("+-.0123456789", *text))
        return NULL;

    _cleanup_free_ char *plain = xcalloc(strlen(text) + 1, 1);
    for (char *out = plain; *text; text++)
        if (*text != '_')
            *out++ = *text;
    json_t *integer = as_integer(plain);
    if (integer || plain[strspn(plain, "+-.0123456789eE")])
        return integer;

    char *end;
    double value = strtod(plain, &end);
    return *end || !isfinite(value) ? NULL : json_real(value);
}

json_t *yaml_to_json(const YamlNode *node)
{
    if (!node || node->kind == YAML_KIND_NULL)
        return json_null();
    if (node->kind == YAML_KIND_SCALAR) {
        json_t *typed = node->quoted ? NULL : as_boolean(node->text);
        if (!typed && !node->quoted)
            typed = as_number(node->text);
        return typed ? typed : must(json_string(node->text));
    }

    json_t *json = must(node->kind == YAML_KIND_MAP ? json_object() : json_array());
    for (size_t i = 0; i < node->child_count; i++) {
        const YamlNode *child = &node->children[i];
        if (node->kind == YAML_KIND_MAP)
            json_object_set_new(json, child->key, yaml_to_json(child));
        else
            json_array_append_new(json, yaml_to_json(child));
    }
    return json;
}
