/* Builds the tree from libyaml's events, within fixed limits. */
#include "agent/config/yaml.h"

#include <string.h>
#include <yaml.h>

#include "agent/config/editors.h"
#include "common/map.h"

#define MAX_EXPANDED_BYTES (4 * YAML_MAX_BYTES)
#define MAX_TAG_DIRECTIVES 64

typedef struct Anchor {
    char *name;
    YamlNode node;
} Anchor;

typedef struct Parser {
    yaml_parser_t yaml;
    YamlOrigin origin;
    Buffer text;
    Map anchors;
    size_t nodes;
    size_t bytes;
    Error *error;
} Parser;

static void node_clear(YamlNode *node)
{
    for (size_t i = 0; i < node->child_count; i++)
        node_clear(&node->children[i]);
    free(node->children);
    free(node->key);
    free(node->text);
    *node = (YamlNode){0};
}

void yaml_free(YamlNode *root)
{
    if (!root)
        return;
    free((char *)root->file);
    node_clear(root);
    free(root);
}

static void anchor_free(Anchor *anchor)
{
    if (!anchor)
        return;
    node_clear(&anchor->node);
    free(anchor->name);
    free(anchor);
}

static void parser_clear(Parser *parser)
{
    MAP_FOREACH(Anchor, anchor, &parser->anchors)
        anchor_free(anchor);
    map_clear(&parser->anchors);
    yaml_parser_delete(&parser->yaml);
    buffer_clear(&parser->text);
}

/* libyaml counts lines from 0. */
static size_t file_line(const Parser *parser, size_t line)
{
    return parser->origin.line + (parser->origin.one_line ? 0 : line);
}

static size_t line_of_offset(const Buffer *text, size_t offset)
{
    size_t line = 0;
    for (size_t i = 0; i < offset && i < text->length; i++)
        line += text->data[i] == '\n';
    return line;
}

static const char *line_text(const Buffer *text, size_t line)
{
    const char *at = text->data;
    for (; line > 0 && *at; at++)
        line -= *at == '\n';
    return at;
}

/* The marks of text that was pasted from somewhere else, which libyaml's own words do not explain. */
static const char *pasting_fault(const char *line)
{
    const char *start = line + strspn(line, " ");
    if (start[0] == '#')
        return NULL;
    if (text_starts_with(start, "```"))
        return "a Markdown fence is not YAML; remove this line";
    if (text_starts_with(start, "//") || text_starts_with(start, "/*"))
        return "a comment must begin with #";
    return text_has_false_space(line, strcspn(line, "\n")) ? FALSE_SPACE_ADVICE : NULL;
}

static int syntax_error(const Parser *parser)
{
    const yaml_parser_t *yaml = &parser->yaml;
    const char *problem = yaml->problem ? yaml->problem : "out of memory";
    YamlNode place = {.file = parser->origin.file, .line = file_line(parser, yaml->problem_mark.line)};
    if (yaml->error == YAML_READER_ERROR) {
        place.line = file_line(parser, line_of_offset(&parser->text, yaml->problem_offset));
        return yaml_error(&place, parser->error,
                          "%s; save the file as UTF-8 text, or as UTF-16 with a byte order mark", problem);
    }

    const char *line = line_text(&parser->text, yaml->problem_mark.line);
    size_t indent = strspn(line, " \t-");
    if (memchr(line, '\t', indent) && yaml->problem_mark.column <= indent)
        return yaml_error(&place, parser->error, "a tab is used to indent; YAML needs spaces");

    /* The parser often stumbles a line or two after the cause. */
    for (size_t back = 0; back <= 2 && back <= yaml->problem_mark.line; back++) {
        const char *fault = pasting_fault(line_text(&parser->text, yaml->problem_mark.line - back));
        if (!fault)
            continue;
        place.line = file_line(parser, yaml->problem_mark.line - back);
        return yaml_error(&place, parser->error, "%s", fault);
    }
    if (text_starts_with(problem, "mapping values are not allowed"))
        return yaml_error(
            &place, parser->error,
            "a key cannot begin here; check the indent of this line and the colon of the one above, "
            "or put a value that holds \": \" in quotes");
    if (!yaml->context)
        return yaml_error(&place, parser->error, "%s", problem);

    const char *hint = strstr(yaml->context, "an alias") ? "; put a value that begins with * in quotes" : "";
    return yaml_error(&place, parser->error, "%s %s that begins on line %zu%s", problem, yaml->context,
                      file_line(parser, yaml->context_mark.line), hint);
}

static int next_event(Parser *parser, yaml_event_t *event)
{
    return yaml_parser_parse(&parser->yaml, event) ? 0 : syntax_error(parser);
}

/* Counts one more node against the limits. */
static int charge(Parser *parser, const YamlNode *place, size_t bytes, size_t depth)
{
    parser->nodes++;
    parser->bytes += bytes;
    if (depth > YAML_MAX_DEPTH)
        return yaml_error(place, parser->error, "nested deeper than the limit of %d levels", YAML_MAX_DEPTH);
    if (parser->nodes > YAML_MAX_NODES || parser->bytes > MAX_EXPANDED_BYTES)
        return yaml_error(place, parser->error,
                          "too large with its aliases expanded; the limit is %d values and %zu MiB",
                          YAML_MAX_NODES, MAX_EXPANDED_BYTES >> 20);
    return 0;
}

static int copy_node(Parser *parser, const YamlNode *from, size_t depth, YamlNode *to)
{
    *to = *from;
    to->key = xstrdup(from->key);
    to->text = xstrdup(from->text);
    to->children = NULL;
    to->child_count = 0;
    int r = charge(parser, from, (to->key ? strlen(to->key) : 0) + (to->text ? strlen(to->text) : 0), depth);
    for (size_t i = 0; r >= 0 && i < from->child_count; i++)
        r = copy_node(parser, &from->children[i], depth + 1, ARRAY_APPEND(to->children, to->child_count));
    return r;
}

static int remember(Parser *parser, const yaml_char_t *name, const YamlNode *node)
{
    if (!name)
        return 0;
    Anchor *anchor = xcalloc(1, sizeof *anchor);
    anchor->name = xstrdup((const char *)name);
    anchor_free(map_put(&parser->anchors, anchor->name, anchor));
    return copy_node(parser, node, 0, &anchor->node);
}

static int read_alias(Parser *parser, const char *name, size_t depth, YamlNode *node)
{
    const Anchor *anchor = map_get(&parser->anchors, name);
    if (!anchor)
        return yaml_error(node, parser->error,
                          "*%s refers to no earlier anchor; put a value that begins with * in quotes", name);
    return copy_node(parser, &anchor->node, depth, node);
}

/* A tag that was ignored would drop a part of the value, such as the "!ssd" of "!ssd nvme". */
static int check_tag(const Parser *parser, const yaml_char_t *tag, const YamlNode *node)
{
    static const char *const known[] = {
        YAML_NULL_TAG,  YAML_BOOL_TAG, YAML_STR_TAG, YAML_INT_TAG,
        YAML_FLOAT_TAG, YAML_SEQ_TAG,  YAML_MAP_TAG, "tag:yaml.org,2002:merge"};
    if (!tag || text_lookup(known, ARRAY_SIZE(known), (const char *)tag) >= 0)
        return 0;
    return yaml_error(node, parser->error, "unknown tag %s; put a value that begins with ! in quotes", tag);
}

static int read_scalar(Parser *parser, const yaml_event_t *event, YamlNode *node)
{
    static const char *const nulls[] = {"", "~", "null"};
    const char *text = (const char *)event->data.scalar.value;
    if (strlen(text) != event->data.scalar.length)
        return yaml_error(node, parser->error, "a value holds a NUL character");

    const char *tag = (const char *)event->data.scalar.tag;
    node->quoted = tag ? text_equal(tag, YAML_STR_TAG) : event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    if (!node->quoted && text_lookup(nulls, ARRAY_SIZE(nulls), text) >= 0)
        return 0;
    /* Only here is the value's own line known: later it has that of its key. */
    if (!node->quoted && text_hides_structure(text))
        return yaml_error(node, parser->error, FALSE_SPACE_ADVICE);

    node->kind = YAML_KIND_SCALAR;
    node->text = xstrdup(text);
    if (event->data.scalar.style == YAML_LITERAL_SCALAR_STYLE && !parser->origin.one_line)
        node->text_line = node->line + 1;
    return 0;
}

static int read_node(Parser *parser, const yaml_event_t *event, size_t depth, YamlNode *node);

/* Returns 1 with the next node, or 0 at the end of the list or map. */
static int read_next(Parser *parser, size_t depth, YamlNode *node)
{
    _cleanup_(yaml_event_delete) yaml_event_t event = {0};
    int r = next_event(parser, &event);
    if (r < 0 || event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT)
        return r;
    r = read_node(parser, &event, depth, node);
    return r < 0 ? r : 1;
}

static YamlNode *adopt(YamlNode *parent, YamlNode *child)
{
    YamlNode *slot = ARRAY_APPEND(parent->children, parent->child_count);
    *slot = *child;
    *child = (YamlNode){0};
    return slot;
}

static int read_list(Parser *parser, size_t depth, YamlNode *list)
{
    list->kind = YAML_KIND_LIST;
    for (;;) {
        _cleanup_(node_clear) YamlNode item = {0};
        int r = read_next(parser, depth + 1, &item);
        if (r <= 0)
            return r;
        adopt(list, &item);
    }
}

static int merge(const Parser *parser, YamlNode *source, Map *keys, YamlNode *map)
{
    if (source->kind != YAML_KIND_MAP)
        return yaml_error(source, parser->error, "<< merges a map or a list of maps, not %s",
                          yaml_kind_name(source->kind));
    for (size_t i = 0; i < source->child_count; i++) {
        if (map_get(keys, source->children[i].key))
            continue;
        YamlNode *child = adopt(map, &source->children[i]);
        child->merged = true;
        map_put(keys, child->key, child->key);
    }
    return 0;
}

static int duplicate_error(const Parser *parser, const YamlNode *map, const YamlNode *key)
{
    size_t first = 0;
    for (size_t i = 0; i < map->child_count; i++)
        if (text_equal(map->children[i].key, key->text))
            first = map->children[i].line;
    return yaml_error(key, parser->error, "%s: duplicate key, also on line %zu; keep one of them", key->text,
                      first);
}

/* Returns 1 after a key and its value, or 0 at the end of the map. */
static int read_pair(Parser *parser, size_t depth, Map *keys, YamlNode *merges, YamlNode *map)
{
    _cleanup_(node_clear) YamlNode key = {0};
    int r = read_next(parser, depth + 1, &key);
    if (r <= 0)
        return r;
    if (!key.text)
        return yaml_error(&key, parser->error, "a key must be text, not %s%s", yaml_kind_name(key.kind),
                          key.kind == YAML_KIND_MAP ? "; is this a template that was not rendered?" : "");
    if (!key.quoted && text_has_false_space(key.text, strlen(key.text)))
        return yaml_error(&key, parser->error, FALSE_SPACE_ADVICE);
    bool repeated = map_get(keys, key.text) != NULL;
    if (repeated && !parser->origin.repeats_keys)
        return duplicate_error(parser, map, &key);

    _cleanup_(node_clear) YamlNode value = {0};
    r = read_next(parser, depth + 1, &value);
    if (r < 0)
        return r;
    value.line = key.line;

    if (key.quoted || !text_equal(key.text, "<<")) {
        value.key = take_ptr(&key.text);
        map_put(keys, value.key, value.key);
        adopt(map, &value);
    } else if (merges->line > 0) {
        return yaml_error(&key, parser->error, "<<: duplicate key, also on line %zu; write <<: [*a, *b]",
                          merges->line);
    } else {
        *merges = value;
        value = (YamlNode){0};
    }
    return 1;
}

static int read_map(Parser *parser, size_t depth, YamlNode *map)
{
    _cleanup_(map_clear) Map keys = {0};
    _cleanup_(node_clear) YamlNode merges = {0};
    map->kind = YAML_KIND_MAP;
    int r = 1;
    while (r > 0)
        r = read_pair(parser, depth, &keys, &merges, map);
    if (r < 0 || merges.line == 0)
        return r;

    if (merges.kind != YAML_KIND_LIST)
        return merge(parser, &merges, &keys, map);
    for (size_t i = 0; r >= 0 && i < merges.child_count; i++)
        r = merge(parser, &merges.children[i], &keys, map);
    return r;
}

static int read_node(Parser *parser, const yaml_event_t *event, size_t depth, YamlNode *node)
{
    *node = (YamlNode){.file = parser->origin.file, .line = file_line(parser, event->start_mark.line)};
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(parser, (const char *)event->data.alias.anchor, depth, node);

    int r = charge(parser, node, 0, depth);
    if (r < 0)
        return r;

    const yaml_char_t *anchor;
    const yaml_char_t *tag;
    if (event->type == YAML_SEQUENCE_START_EVENT) {
        anchor = event->data.sequence_start.anchor;
        tag = event->data.sequence_start.tag;
        r = read_list(parser, depth, node);
    } else if (event->type == YAML_MAPPING_START_EVENT) {
        anchor = event->data.mapping_start.anchor;
        tag = event->data.mapping_start.tag;
        r = read_map(parser, depth, node);
    } else {
        anchor = event->data.scalar.anchor;
        tag = event->data.scalar.tag;
        r = read_scalar(parser, event, node);
    }
    if (r >= 0)
        r = check_tag(parser, tag, node);
    return r < 0 ? r : remember(parser, anchor, node);
}

static void name_nodes(YamlNode *node, const char *outer)
{
    node->name = node->key ? node->key : outer;
    for (size_t i = 0; i < node->child_count; i++)
        name_nodes(&node->children[i], node->name);
}

static int read_documents(Parser *parser, YamlNode *documents)
{
    for (;;) {
        _cleanup_(yaml_event_delete) yaml_event_t event = {0};
        int r = next_event(parser, &event);
        if (r < 0 || event.type == YAML_STREAM_END_EVENT)
            return r;
        if (event.type != YAML_DOCUMENT_START_EVENT)
            continue;

        _cleanup_(node_clear) YamlNode document = {0};
        r = read_next(parser, 1, &document);
        if (r < 0)
            return r;
        if (document.kind != YAML_KIND_NULL)
            name_nodes(adopt(documents, &document), NULL);
    }
}

/* libyaml compares each with all before it, which would take minutes on a file full of them. The second form
 * is that of UTF-16. */
static size_t count_tag_directives(const Buffer *text)
{
    size_t count = 0;
    for (size_t i = 0; i < text->length; i++)
        count +=
            text->data[i] == '%' && (text_starts_with(text->data + i, "%TAG") ||
                                     (i + 7 <= text->length && memcmp(text->data + i, "%\0T\0A\0G", 7) == 0));
    return count;
}

int yaml_parse(const YamlOrigin *origin, const char *bytes, size_t length, YamlNode **ret, Error *error)
{
    _cleanup_(yaml_freep) YamlNode *documents = xcalloc(1, sizeof *documents);
    *documents = (YamlNode){.kind = YAML_KIND_LIST, .file = xstrdup(origin->file), .line = origin->line};
    if (length > YAML_MAX_BYTES)
        return yaml_error(documents, error, "larger than the limit of %zu bytes", YAML_MAX_BYTES);

    _cleanup_(parser_clear) Parser parser = {.origin = *origin, .error = error};
    parser.origin.file = documents->file;
    parser.text = yaml_tidy(bytes, length);
    if (count_tag_directives(&parser.text) > MAX_TAG_DIRECTIVES)
        return yaml_error(documents, error, "more than the limit of %d %%TAG directives", MAX_TAG_DIRECTIVES);

    must(yaml_parser_initialize(&parser.yaml) ? &parser : NULL);
    yaml_parser_set_input_string(&parser.yaml, (const unsigned char *)parser.text.data, parser.text.length);
    int r = read_documents(&parser, documents);
    if (r < 0)
        return r;
    *ret = take_ptr(&documents);
    return 0;
}
