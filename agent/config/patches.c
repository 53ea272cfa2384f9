#include "agent/config/patches.h"

#include <fnmatch.h>
#include <string.h>

#include "agent/config/fields.h"
#include "agent/config/names.h"

const char *const patch_type_names[] = {
    [PATCH_JSON] = "json", [PATCH_MERGE] = "merge", [PATCH_STRATEGIC] = "strategic"};

/* JSON first: libyaml refuses some of it, such as tabs and surrogate pairs. */
static int parse_text(const Reader *reader, const YamlNode *node, json_t **ret)
{
    *ret = json_loads(node->text, JSON_REJECT_DUPLICATES, NULL);
    if (*ret)
        return 0;

    YamlOrigin origin = {.file = node->file,
                         .line = node->text_line ? node->text_line : node->line,
                         .one_line = !node->text_line};
    _cleanup_(yaml_freep) YamlNode *tree = NULL;
    int r = yaml_parse(&origin, node->text, strlen(node->text), &tree, reader->error);
    if (r >= 0)
        r = yaml_unwrap(tree, reader->error);
    if (r >= 0)
        *ret = yaml_to_json(tree);
    return r;
}

static int read_body(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    if (node->kind == YAML_KIND_SCALAR)
        return parse_text(reader, node, slot);
    *(json_t **)slot = yaml_to_json(node);
    return 0;
}

/* As text, which keeps its nulls and types through any tool that handles the configuration. */
static json_t *write_body(const Field *field, const void *slot)
{
    _cleanup_free_ char *text = must(json_dumps(*(json_t *const *)slot, JSON_COMPACT));
    return json_string(text);
}

static void clear_body(const Field *field, void *slot)
{
    json_decref(*(json_t **)slot);
}

static const FieldType field_body = {read_body, write_body, clear_body};

static int finish_patch(const Reader *reader, const YamlNode *map, void *object)
{
    Patch *patch = object;
    _cleanup_free_ char *body = must(json_dumps(patch->body, JSON_COMPACT | JSON_SORT_KEYS));
    _cleanup_free_ char *whole = xasprintf("%s %s", patch_type_names[patch->type], body);
    patch->digest = text_digest(whole);
    return 0;
}

static const Field patch_fields[] = {
    {"resourceType", &field_text, FIELD_AT(Patch, kind), .required = true, .check = check_glob},
    {"resourceName", &field_text, FIELD_AT(Patch, name), .required = true, .check = check_glob},
    {"type", &field_choice, FIELD_AT(Patch, type), .required = true, FIELD_NAMES(patch_type_names)},
    {"patch", &field_body, FIELD_AT(Patch, body), .required = true},
};

static const Schema patch_schema = {SCHEMA_OF(Patch, patch_fields), .place = "in a patch",
                                    .finish = finish_patch};

static int read_patches(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    size_t count;
    const YamlNode *items = field_items(node, &count);
    if (count > PATCH_MAX_COUNT)
        return yaml_error(node, reader->error, "there are more than %d; join some", PATCH_MAX_COUNT);

    Patches *patches = slot;
    for (size_t i = 0; i < count; i++) {
        int r = schema_read(reader, &patch_schema, &items[i], ARRAY_APPEND(patches->items, patches->count));
        if (r < 0) {
            error_prefix(reader->error, "customizeComponents.patches[%zu]", i);
            return r;
        }
    }
    return 0;
}

static json_t *write_patches(const Field *field, const void *slot)
{
    const Patches *patches = slot;
    json_t *list = must(json_array());
    for (size_t i = 0; i < patches->count; i++)
        json_array_append_new(list, schema_write(&patch_schema, &patches->items[i]));
    return list;
}

static void clear_patches(const Field *field, void *slot)
{
    Patches *patches = slot;
    for (size_t i = 0; i < patches->count; i++)
        schema_clear(&patch_schema, &patches->items[i]);
    free(patches->items);
}

/* Its slot is the whole Patches. */
static const FieldType field_patches = {read_patches, write_patches, clear_patches};

static const Field fields[] = {{"patches", &field_patches, .schema = &patch_schema}};

const Schema patches_schema = {SCHEMA_OF(Patches, fields), .place = "in customizeComponents"};

bool patch_matches_kind(const Patch *patch, const char *kind)
{
    return kind && fnmatch(patch->kind, kind, FNM_CASEFOLD) == 0;
}

bool patch_matches(const Patch *patch, const char *kind, const char *name)
{
    return name && patch_matches_kind(patch, kind) && fnmatch(patch->name, name, 0) == 0;
}

/* It is stored on objects, and another value would roll every patched workload, so this never changes. */
uint64_t patches_digest(const Patches *patches, const char *kind, const char *name)
{
    uint64_t digest = 0;
    for (size_t i = 0; patches && i < patches->count; i++)
        if (patch_matches(&patches->items[i], kind, name))
            digest = (digest * UINT64_C(0x100000001b3) + patches->items[i].digest) | UINT64_C(1) << 63;
    return digest;
}
