#include "agent/manifests/yaml_print.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

static int append_output(void *out, unsigned char *bytes, size_t length)
{
    buffer_append(out, bytes, length);
    return 1;
}

/* With valid UTF-8, as all of jansson's text is, libyaml fails only for want of memory. */
static int check(int result)
{
    if (!result)
        abort();
    return result;
}

/* libyaml quotes what the syntax requires, but knows nothing of types. Kubernetes reads YAML 1.1. */
static bool could_be_another_type(const char *text)
{
    static const char *const words[] = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
    return !(isalpha((unsigned char)*text) || *text == '/') ||
           text_lookup(words, ARRAY_SIZE(words), text) >= 0;
}

static int add_scalar(yaml_document_t *document, const char *text, yaml_scalar_style_t style)
{
    return check(yaml_document_add_scalar(document, NULL, (yaml_char_t *)text, -1, style));
}

static int add_text(yaml_document_t *document, const char *text)
{
    size_t length = strlen(text);
    /* A block that ends in a blank line would need an end-of-document marker. */
    if (length > 1 && strchr(text, '\n') && !text_equal(text + length - 2, "\n\n"))
        return add_scalar(document, text, YAML_LITERAL_SCALAR_STYLE);
    return add_scalar(document, text,
                      could_be_another_type(text) || strchr(text, '\n') ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                                                        : YAML_PLAIN_SCALAR_STYLE);
}

static int add_map(yaml_document_t *document)
{
    return check(yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE));
}

static int add_list(yaml_document_t *document)
{
    return check(yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE));
}

static int add_value(yaml_document_t *document, json_t *value)
{
    json_t *child;
    if (json_is_object(value)) {
        int map = add_map(document);
        const char *key;
        json_object_foreach(value, key, child) {
            int name = add_text(document, key);
            check(yaml_document_append_mapping_pair(document, map, name, add_value(document, child)));
        }
        return map;
    }
    if (json_is_array(value)) {
        int list = add_list(document);
        size_t index;
        json_array_foreach(value, index, child)
            check(yaml_document_append_sequence_item(document, list, add_value(document, child)));
        return list;
    }
    if (json_is_string(value))
        return add_text(document, json_string_value(value));

    _cleanup_free_ char *text = must(json_dumps(value, JSON_ENCODE_ANY));
    return add_scalar(document, text, YAML_PLAIN_SCALAR_STYLE);
}

/* A merged key that differs from an earlier one only in case must stay merged, or it would count as a
 * duplicate. */
static bool must_stay_merged(const YamlNode *map, const YamlNode *child)
{
    for (const YamlNode *earlier = map->children; child->merged && earlier < child; earlier++)
        if (strcasecmp(earlier->key, child->key) == 0)
            return true;
    return false;
}

static int add_tree(yaml_document_t *document, const YamlNode *tree)
{
    if (tree->kind == YAML_KIND_NULL)
        return add_scalar(document, "null", YAML_PLAIN_SCALAR_STYLE);
    if (tree->kind == YAML_KIND_SCALAR)
        return add_scalar(document, tree->text,
                          tree->quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_PLAIN_SCALAR_STYLE);

    int node = tree->kind == YAML_KIND_MAP ? add_map(document) : add_list(document);
    int merged = 0;
    for (size_t i = 0; i < tree->child_count; i++) {
        const YamlNode *child = &tree->children[i];
        int value = add_tree(document, child);
        if (tree->kind == YAML_KIND_LIST) {
            check(yaml_document_append_sequence_item(document, node, value));
            continue;
        }
        bool stays = must_stay_merged(tree, child);
        if (stays && !merged) {
            merged = add_map(document);
            check(yaml_document_append_mapping_pair(
                document, node, add_scalar(document, "<<", YAML_PLAIN_SCALAR_STYLE), merged));
        }
        check(yaml_document_append_mapping_pair(document, stays ? merged : node,
                                                add_text(document, child->key), value));
    }
    return node;
}

/* Frees the document. */
static void emit(yaml_document_t *document, Buffer *out)
{
    yaml_emitter_t emitter;
    check(yaml_emitter_initialize(&emitter));
    yaml_emitter_set_output(&emitter, append_output, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    check(yaml_emitter_dump(&emitter, document));
    check(yaml_emitter_flush(&emitter));
    yaml_emitter_delete(&emitter);
}

void yaml_print(const json_t *value, Buffer *out)
{
    yaml_document_t document;
    check(yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1));
    add_value(&document, (json_t *)value);
    emit(&document, out);
}

void yaml_print_tree(const YamlNode *tree, Buffer *out)
{
    yaml_document_t document;
    check(yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1));
    add_tree(&document, tree);
    emit(&document, out);
}
