/* Kubernetes' strategic merge patch: a merge patch in which some lists merge too, steered by directives. */
#include "agent/patch/formats.h"

#include <fnmatch.h>
#include <string.h>

#include "common/text.h"

#define PATCH "$patch"
#define RETAIN_KEYS "$retainKeys"
#define DELETE_FROM "$deleteFromPrimitiveList/"
#define SET_ORDER "$setElementOrder/"

typedef struct MergedList {
    const char *parent; /* a glob over the key of the map around it; "" at the top */
    const char *field;
    const char *key; /* what tells its items apart; NULL if they are plain values */
} MergedList;

/* For the kinds that localvol and its chart make. A patch replaces any other list. */
static const MergedList merged_lists[] = {
    {"metadata", "finalizers", NULL},
    {"metadata", "ownerReferences", "uid"},
    {"spec", "containers", "name"},
    {"spec", "initContainers", "name"},
    {"spec", "ephemeralContainers", "name"},
    {"spec", "volumes", "name"},
    {"spec", "imagePullSecrets", "name"},
    {"spec", "schedulingGates", "name"},
    {"spec", "resourceClaims", "name"},
    {"spec", "hostAliases", "ip"},
    {"spec", "topologySpreadConstraints", "topologyKey"},
    {"*[cC]ontainers", "env", "name"},
    {"*[cC]ontainers", "ports", "containerPort"},
    {"*[cC]ontainers", "volumeMounts", "mountPath"},
    {"*[cC]ontainers", "volumeDevices", "devicePath"},
    {"spec", "ports", "port"},           /* Service */
    {"", "secrets", "name"},             /* ServiceAccount */
    {"spec", "matchConditions", "name"}, /* ValidatingAdmissionPolicy */
    {"spec", "variables", "name"},
};

typedef enum Directive {
    DIRECTIVE_NONE,
    DIRECTIVE_REPLACE,
    DIRECTIVE_DELETE,
} Directive;

static int merge_map(json_t *map, const json_t *patch, const char *name, Error *error);

static const MergedList *find_merged_list(const char *parent, const char *field)
{
    for (size_t i = 0; i < ARRAY_SIZE(merged_lists); i++)
        if (text_equal(merged_lists[i].field, field) && fnmatch(merged_lists[i].parent, parent, 0) == 0)
            return &merged_lists[i];
    return NULL;
}

/* A Directive, or a negative errno. */
static int directive_of(const json_t *patch, Error *error)
{
    const json_t *value = json_object_get(patch, PATCH);
    if (!value)
        return DIRECTIVE_NONE;
    if (text_equal(json_string_value(value), "replace"))
        return DIRECTIVE_REPLACE;
    if (text_equal(json_string_value(value), "delete"))
        return DIRECTIVE_DELETE;
    return error_say(error, EINVAL, PATCH " must be replace or delete");
}

static const json_t *identity_of(const json_t *item, const char *key)
{
    return key ? json_object_get(item, key) : item;
}

/* SIZE_MAX if `list` has no such item. */
static size_t position_in(const json_t *list, const json_t *item, const char *key)
{
    size_t index;
    const json_t *candidate;
    json_array_foreach(list, index, candidate)
        if (json_equal(identity_of(candidate, key), identity_of(item, key)))
            return index;
    return SIZE_MAX;
}

static void remove_from(json_t *list, const json_t *item, const char *key)
{
    for (size_t i = json_array_size(list); i-- > 0;)
        if (json_equal(identity_of(json_array_get(list, i), key), identity_of(item, key)))
            json_array_remove(list, i);
}

/* The items that `order` names come in that order. Any other goes before the next of those only if it stood
 * before it in `before`, so new items come first. */
static void arrange(json_t *list, const json_t *order, const json_t *before, const char *key)
{
    json_auto_t *named = must(json_array());
    json_auto_t *others = must(json_copy(list));
    size_t index;
    const json_t *item;
    json_array_foreach(order, index, item) {
        for (size_t at; (at = position_in(others, item, key)) != SIZE_MAX; json_array_remove(others, at))
            json_array_append(named, json_array_get(others, at));
    }

    json_array_clear(list);
    while (json_array_size(named) > 0 && json_array_size(others) > 0) {
        size_t named_at = position_in(before, json_array_get(named, 0), key);
        bool other_first =
            named_at != SIZE_MAX && position_in(before, json_array_get(others, 0), key) < named_at;
        json_t *next = other_first ? others : named;
        json_array_append(list, json_array_get(next, 0));
        json_array_remove(next, 0);
    }
    json_array_extend(list, named);
    json_array_extend(list, others);
}

static int check_item(const json_t *item, const char *field, const char *key, Error *error)
{
    const json_t *identity = identity_of(item, key);
    if (json_is_string(identity) || json_is_number(identity))
        return 0;
    return key ? error_say(error, EINVAL, "an item of %s lacks its merge key, \"%s\"", field, key)
               : error_say(error, EINVAL, "an item of %s is not a plain value", field);
}

/* Carries out the directives among the patch's items, and gives the other items. */
static int obey_items(json_t *list, const json_t *patch, const MergedList *rule, json_t *items, Error *error)
{
    size_t index;
    json_t *item;
    json_array_foreach(patch, index, item) {
        int directive = directive_of(item, error);
        if (directive < 0)
            return directive;
        if (directive == DIRECTIVE_REPLACE) {
            json_array_clear(list);
            continue;
        }
        int r = check_item(item, rule->field, rule->key, error);
        if (r < 0)
            return r;
        if (directive == DIRECTIVE_DELETE)
            remove_from(list, item, rule->key);
        else
            json_array_append(items, item);
    }
    return 0;
}

static int merge_list(json_t *list, const json_t *patch, const MergedList *rule, Error *error)
{
    json_auto_t *items = must(json_array());
    int r = obey_items(list, patch, rule, items, error);
    if (r < 0)
        return r;

    /* Into an empty list the items go as they are, such as one port for two protocols. */
    json_auto_t *before = must(json_copy(list));
    bool verbatim = rule->key && json_array_size(list) == 0;
    size_t index;
    const json_t *item;
    json_array_foreach(items, index, item) {
        size_t at = verbatim ? SIZE_MAX : position_in(list, item, rule->key);
        if (at == SIZE_MAX) {
            at = json_array_size(list);
            json_array_append_new(list, rule->key ? json_object() : json_deep_copy(item));
        }
        r = rule->key ? merge_map(json_array_get(list, at), item, rule->field, error) : 0;
        if (r < 0)
            return r;
    }
    if (!verbatim)
        arrange(list, items, before, rule->key);
    return 0;
}

static int replace_list(json_t *list, const json_t *patch, const char *field, Error *error)
{
    json_array_clear(list);
    size_t index;
    const json_t *item;
    json_array_foreach(patch, index, item) {
        int directive = directive_of(item, error);
        if (directive == DIRECTIVE_REPLACE)
            continue;
        if (directive != DIRECTIVE_NONE)
            return error_say(error, EINVAL, "%.80s has no merge key; give the whole list, without " PATCH,
                             field);
        json_t *copy = must(json_is_object(item) ? json_object() : json_deep_copy(item));
        json_array_append_new(list, copy);
        int r = json_is_object(item) ? merge_map(copy, item, field, error) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

static int merge_member(json_t *map, const char *name, const char *field, const json_t *patch, Error *error)
{
    json_t *member = json_object_get(map, field);
    if (json_is_null(patch) || (!member && directive_of(patch, NULL) == DIRECTIVE_DELETE)) {
        json_object_del(map, field);
        return 0;
    }
    if (!json_is_object(patch) && !json_is_array(patch)) {
        json_object_set_new(map, field, json_deep_copy(patch));
        return 0;
    }
    if (!member || json_typeof(member) != json_typeof(patch)) {
        member = must(json_is_object(patch) ? json_object() : json_array());
        json_object_set_new(map, field, member);
    }
    if (json_is_object(patch))
        return merge_map(member, patch, field, error);

    const MergedList *rule = find_merged_list(name, field);
    return rule ? merge_list(member, patch, rule, error) : replace_list(member, patch, field, error);
}

static int retain_keys(json_t *map, const json_t *patch, const json_t *kept, Error *error)
{
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)patch, key, value) {
        json_auto_t *name = must(json_string(key));
        if (key[0] != '$' && !json_is_null(value) && position_in(kept, name, NULL) == SIZE_MAX)
            return error_say(error, EINVAL, "the patch sets %.80s, which its " RETAIN_KEYS " leaves out",
                             key);
    }

    void *next;
    json_object_foreach_safe(map, next, key, value)
    {
        json_auto_t *name = must(json_string(key));
        if (position_in(kept, name, NULL) == SIZE_MAX)
            json_object_del(map, key);
    }
    return 0;
}

/* The patch's own items must be among those of the order, and agree with it. */
static int check_order(const json_t *order, const json_t *patch, const char *field, const char *key,
                       Error *error)
{
    size_t index;
    const json_t *item;
    json_array_foreach(order, index, item) {
        int r = check_item(item, field, key, error);
        if (r < 0)
            return r;
    }

    size_t last = 0;
    json_array_foreach(patch, index, item) {
        if (json_object_get(item, PATCH) || json_array_size(order) == 0)
            continue;
        size_t at = position_in(order, item, key);
        if (at == SIZE_MAX || at < last)
            return error_say(error, EINVAL, "the items of %.80s do not agree with its " SET_ORDER, field);
        last = at;
    }
    return 0;
}

static int obey_list_directive(json_t *map, const json_t *before, const json_t *patch, const char *name,
                               const char *directive, Error *error)
{
    const json_t *values = json_object_get(patch, directive);
    const char *field = strchr(directive, '/') + 1;
    json_t *list = json_object_get(map, field);
    if (!json_is_array(list))
        list = NULL;

    if (text_starts_with(directive, DELETE_FROM)) {
        for (size_t i = 0; i < json_array_size(values); i++)
            remove_from(list, json_array_get(values, i), NULL);
        return 0;
    }

    const MergedList *rule = find_merged_list(name, field);
    const char *key = rule ? rule->key : NULL;
    int r = check_order(values, json_object_get(patch, field), field, key, error);
    if (r >= 0 && list)
        arrange(list, values, json_object_get(before, field), key);
    return r;
}

static bool is_list_directive(const char *key)
{
    return text_starts_with(key, DELETE_FROM) || text_starts_with(key, SET_ORDER);
}

/* Gives the lists that are to be put in order, as they are now. */
static int read_directives(const json_t *map, const json_t *patch, json_t *before, Error *error)
{
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)patch, key, value) {
        if (key[0] != '$' || text_equal(key, PATCH))
            continue;
        if (!is_list_directive(key) && !text_equal(key, RETAIN_KEYS))
            return error_say(error, EINVAL, "%.80s is not a directive", key);
        if (!json_is_array(value))
            return error_say(error, EINVAL, "%.80s must be a list", key);
        if (text_starts_with(key, SET_ORDER)) {
            const char *field = key + strlen(SET_ORDER);
            json_object_set_new(before, field, json_copy(json_object_get(map, field)));
        }
    }
    return 0;
}

/* `name` is the key of the map, or of the list that it is in. */
static int merge_map(json_t *map, const json_t *patch, const char *name, Error *error)
{
    int directive = directive_of(patch, error);
    if (directive < 0)
        return directive;
    if (directive != DIRECTIVE_NONE)
        json_object_clear(map);
    if (directive == DIRECTIVE_DELETE)
        return 0;

    json_auto_t *before = must(json_object());
    const json_t *kept = json_object_get(patch, RETAIN_KEYS);
    int r = read_directives(map, patch, before, error);
    if (r >= 0 && kept)
        r = retain_keys(map, patch, kept, error);

    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)patch, key, value)
        if (r >= 0 && key[0] != '$')
            r = merge_member(map, name, key, value, error);
    json_object_foreach((json_t *)patch, key, value)
        if (r >= 0 && is_list_directive(key))
            r = obey_list_directive(map, before, patch, name, key, error);
    return r;
}

int strategic_patch_apply(json_t **document, const json_t *patch, Error *error)
{
    if (!json_is_object(patch) || !json_is_object(*document))
        return error_say(error, EINVAL, "a strategic patch merges a map into a map");
    return merge_map(*document, patch, "", error);
}
