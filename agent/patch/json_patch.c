/* RFC 6902, with the pointers of RFC 6901. */
#include "agent/patch/formats.h"

#include <string.h>

#include "common/text.h"

#define BYTES_PER_VALUE 32

/* Each copy can double the document, so one patch may carry only this much about. */
#define CARRY_LIMIT ((size_t)1 << 20)

typedef enum Verb {
    VERB_ADD,
    VERB_REMOVE,
    VERB_REPLACE,
    VERB_MOVE,
    VERB_COPY,
    VERB_TEST,
} Verb;

static const char *const verb_names[] = {
    [VERB_ADD] = "add",   [VERB_REMOVE] = "remove", [VERB_REPLACE] = "replace",
    [VERB_MOVE] = "move", [VERB_COPY] = "copy",     [VERB_TEST] = "test"};

typedef struct Pointer {
    const char *text;
    TextList steps;
} Pointer;

typedef struct Operation {
    Verb verb;
    Pointer path;
    Pointer from;
    const json_t *value;
} Operation;

static void measure_child(Measure *parent, const char *key, const json_t *value)
{
    Measure child = value_measure(value);
    parent->values += child.values;
    parent->bytes += child.bytes + strlen(key);
    if (child.depth >= parent->depth)
        parent->depth = child.depth + 1;
}

Measure value_measure(const json_t *value)
{
    Measure measure = {.values = 1, .bytes = BYTES_PER_VALUE + json_string_length(value)};
    const char *key;
    size_t index;
    const json_t *child;
    json_object_foreach((json_t *)value, key, child)
        measure_child(&measure, key, child);
    json_array_foreach(value, index, child)
        measure_child(&measure, "", child);
    return measure;
}

static void operation_clear(Operation *operation)
{
    text_list_clear(&operation->path.steps);
    text_list_clear(&operation->from.steps);
}

static bool unescape(char *step)
{
    char *out = step;
    for (const char *in = step; *in; in++) {
        if (*in == '~' && in[1] != '0' && in[1] != '1')
            return false;
        if (*in == '~')
            *out++ = *++in == '0' ? '~' : '/';
        else
            *out++ = *in;
    }
    *out = '\0';
    return true;
}

static int read_pointer(const json_t *json, const char *key, Pointer *pointer, Error *error)
{
    pointer->text = json_string_value(json_object_get(json, key));
    if (!pointer->text)
        return error_say(error, EINVAL, "\"%s\" is missing, or is not text", key);
    if (*pointer->text && *pointer->text != '/')
        return error_say(error, EINVAL, "the %s \"%.200s\" does not begin with /", key, pointer->text);

    _cleanup_free_ char *copy = xstrdup(pointer->text);
    char *rest = *copy ? copy + 1 : NULL;
    for (char *step; (step = strsep(&rest, "/"));) {
        if (!unescape(step))
            return error_say(error, EINVAL, "%.200s has a stray ~; write ~0 for ~ and ~1 for / in a key",
                             pointer->text);
        if (pointer->steps.count == PATCH_MAX_DEPTH)
            return error_say(error, EINVAL, "the %s has more than %d parts", key, PATCH_MAX_DEPTH);
        text_list_add(&pointer->steps, step);
    }
    return 0;
}

static int read_operation(const json_t *json, Operation *operation, Error *error)
{
    const char *name = json_string_value(json_object_get(json, "op"));
    int verb = name ? text_lookup(verb_names, ARRAY_SIZE(verb_names), name) : -1;
    if (verb < 0 || !text_equal(name, verb_names[verb]))
        return error_say(error, EINVAL, "\"op\" must be add, remove, replace, move, copy or test");
    operation->verb = (Verb)verb;

    int r = read_pointer(json, "path", &operation->path, error);
    if (r < 0 || verb == VERB_REMOVE)
        return r;
    if (verb != VERB_MOVE && verb != VERB_COPY) {
        operation->value = json_object_get(json, "value");
        return operation->value ? 0 : error_say(error, EINVAL, "\"value\" is missing");
    }

    r = read_pointer(json, "from", &operation->from, error);
    if (r >= 0 && verb == VERB_MOVE && text_starts_with(operation->path.text, operation->from.text) &&
        operation->path.steps.count > operation->from.steps.count &&
        operation->path.text[strlen(operation->from.text)] == '/')
        return error_say(error, EINVAL, "cannot move %.200s into itself", operation->from.text);
    return r;
}

/* SIZE_MAX, which no array reaches, unless it is a number without sign or leading zero. */
static size_t index_of(const char *step)
{
    size_t length = strlen(step);
    bool valid = length > 0 && length < 10 && strspn(step, "0123456789") == length;
    return valid && (step[0] != '0' || length == 1) ? strtoul(step, NULL, 10) : SIZE_MAX;
}

static json_t *descend(json_t *value, const Pointer *pointer, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *step = pointer->steps.items[i];
        value = json_is_array(value) ? json_array_get(value, index_of(step)) : json_object_get(value, step);
    }
    return value;
}

/* With `replace`, the place is known to exist. */
static int put(json_t **document, const Pointer *path, const json_t *value, bool replace, Error *error)
{
    size_t count = path->steps.count;
    if (count + value_measure(value).depth > PATCH_MAX_DEPTH)
        return error_say(error, E2BIG, "the result is nested deeper than %d levels", PATCH_MAX_DEPTH);

    json_t *copy = must(json_deep_copy(value));
    if (count == 0) {
        json_decref(*document);
        *document = copy;
        return 0;
    }

    json_t *parent = descend(*document, path, count - 1);
    const char *step = path->steps.items[count - 1];
    size_t index = text_equal(step, "-") ? json_array_size(parent) : index_of(step);
    int r = json_is_object(parent) ? json_object_set_new(parent, step, copy)
            : replace              ? json_array_set_new(parent, index, copy)
                                   : json_array_insert_new(parent, index, copy);
    if (r < 0)
        return error_say(error, ENOENT, "there is no place for %.200s: %s", path->text,
                         json_is_array(parent) ? "the list has no such index" : "its parent does not exist");
    return 0;
}

static int drop(json_t *document, const Pointer *path, Error *error)
{
    if (path->steps.count == 0)
        return error_say(error, EINVAL, "cannot remove the whole object");
    json_t *parent = descend(document, path, path->steps.count - 1);
    const char *step = path->steps.items[path->steps.count - 1];
    if (json_is_array(parent))
        json_array_remove(parent, index_of(step));
    else
        json_object_del(parent, step);
    return 0;
}

/* Unlike json_equal(), it holds 1 and 1.0 to be the same. */
static bool same(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    if (!a || !b || json_typeof(a) != json_typeof(b) || (!json_is_object(a) && !json_is_array(a)))
        return json_equal(a, b);

    const char *key;
    size_t index;
    const json_t *child;
    json_object_foreach((json_t *)a, key, child)
        if (!same(child, json_object_get(b, key)))
            return false;
    json_array_foreach(a, index, child)
        if (!same(child, json_array_get(b, index)))
            return false;
    return json_object_size(a) == json_object_size(b) && json_array_size(a) == json_array_size(b);
}

static int carry(json_t **document, const Operation *operation, json_t *found, size_t *carried, Error *error)
{
    json_auto_t *value = json_incref(found);
    *carried += value_measure(value).bytes;
    if (*carried > CARRY_LIMIT)
        return error_say(error, E2BIG, "the patch copies and moves more than %zu MiB", CARRY_LIMIT >> 20);

    bool leaves = operation->verb == VERB_MOVE;
    if (leaves && text_equal(operation->from.text, operation->path.text))
        return 0;
    int r = leaves ? drop(*document, &operation->from, error) : 0;
    return r < 0 ? r : put(document, &operation->path, value, false, error);
}

static int perform(json_t **document, const Operation *operation, size_t *carried, Error *error)
{
    const Pointer *path = &operation->path;
    if (operation->verb == VERB_ADD)
        return put(document, path, operation->value, false, error);

    const Pointer *source = operation->from.text ? &operation->from : path;
    json_t *found = descend(*document, source, source->steps.count);
    if (!found)
        return error_say(error, ENOENT, "%.200s does not exist", source->text);

    switch (operation->verb) {
    case VERB_REMOVE:
        return drop(*document, path, error);
    case VERB_REPLACE:
        return put(document, path, operation->value, true, error);
    case VERB_TEST:
        return same(operation->value, found)
                   ? 0
                   : error_say(error, ENOENT, "the test fails: %.200s has another value", path->text);
    default:
        return carry(document, operation, found, carried, error);
    }
}

/* Without a document, it only reads the operations. */
static int run(json_t **document, const json_t *patch, Error *error)
{
    if (!json_is_array(patch))
        return error_say(error, EINVAL,
                         "a json patch is a list of operations; for a map, use the type merge");

    size_t carried = 0;
    size_t index;
    const json_t *json;
    json_array_foreach(patch, index, json) {
        _cleanup_(operation_clear) Operation operation = {0};
        int r = read_operation(json, &operation, error);
        if (r >= 0 && document)
            r = perform(document, &operation, &carried, error);
        if (r < 0) {
            error_prefix(error, "operation %zu", index);
            return r;
        }
    }
    return 0;
}

int json_patch_check(const json_t *patch, Error *error)
{
    return run(NULL, patch, error);
}

int json_patch_apply(json_t **document, const json_t *patch, Error *error)
{
    return run(document, patch, error);
}
