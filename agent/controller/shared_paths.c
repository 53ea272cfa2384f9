/* PVs are grouped by affinity term and sorted by path. One of ours then looks its path up in the few groups
 * whose term selects its node. */
#include "agent/controller/shared_paths.h"

#include <string.h>

#include "agent/controller/affinity.h"
#include "agent/controller/node_index.h"
#include "common/json.h"

#define DEVICES "/dev/"

typedef struct PvList {
    const ClusterPv **items;
    size_t count;
} PvList;

/* The PVs that have one term. */
typedef struct Group {
    char *key;
    json_t *expressions;
    NodeList nodes;
    PvList pvs;
} Group;

typedef struct GroupList {
    Group **items;
    size_t count;
} GroupList;

typedef struct Search {
    const Cache *pvs;
    const Cache *nodes;
    NodeIndex index;
    Map groups;      /* by their key */
    Map by_affinity; /* of GroupList, in the order of the terms */
    Map by_node;     /* of GroupList: those with PVs that select a Node, by its key */
    Map past_nodes;  /* of Node, by the affinity of a PV that its own Node no longer satisfies */
} Search;

/* What was found for one PV of ours. */
typedef struct Finds {
    const ClusterPv *ours;
    PvList overlapping;
    PvList devices;
} Finds;

static bool is_ours(const ClusterPv *pv)
{
    return pv->path && pv->node_label;
}

/* Anyone can copy the label, so it takes the provisioner too. */
static bool is_kept_by_an_agent(const ClusterPv *pv)
{
    return pv->provisioned && pv->node_label;
}

static GroupList *obtain_list(Map *lists, const char *key)
{
    GroupList *list = map_get(lists, key);
    if (!list) {
        list = xcalloc(1, sizeof *list);
        map_put(lists, key, list);
    }
    return list;
}

/* The scheduler ignores a PV's matchFields, so they keep no pod from any node. */
static Group *obtain_group(Search *search, const json_t *term)
{
    json_t *expressions = json_object_get(term, "matchExpressions");
    _cleanup_free_ char *key =
        expressions ? must(json_dumps(expressions, JSON_COMPACT | JSON_ENCODE_ANY)) : xstrdup("");
    Group *group = map_get(&search->groups, key);
    if (group)
        return group;

    group = xcalloc(1, sizeof *group);
    *group = (Group){.key = take_ptr(&key),
                     .expressions = json_incref(expressions),
                     .nodes = node_index_select(&search->index, expressions)};
    map_put(&search->groups, group->key, group);
    return group;
}

/* Notes the labels that a PV's node had when the PV was made, if it has lost them or is gone. */
static void note_past_node(Search *search, const ClusterPv *pv, const Group *first)
{
    const Node *node = pv_named_node(search->nodes, pv);
    if (map_get(&search->past_nodes, pv->affinity) ||
        (node && expressions_match(first->expressions, &node->labels)))
        return;

    Node *past = xcalloc(1, sizeof *past);
    past->meta.key = pv->affinity;
    size_t index;
    const json_t *requirement;
    json_array_foreach(first->expressions, index, requirement) {
        const char *value = json_string_value(json_array_get(requirement_choices(requirement), 0));
        if (value)
            labels_set(&past->labels, json_text_in(requirement, "key", NULL), value);
    }
    map_put(&search->past_nodes, past->meta.key, past);
}

static const GroupList *groups_of(Search *search, const ClusterPv *pv)
{
    GroupList *groups = obtain_list(&search->by_affinity, pv->affinity);
    if (groups->count > 0)
        return groups;

    json_auto_t *terms = json_loads(pv->affinity, 0, NULL);
    size_t index;
    const json_t *term;
    json_array_foreach(terms, index, term)
        if (json_object_size(term) > 0)
            *ARRAY_APPEND(groups->items, groups->count) = obtain_group(search, term);
    return groups;
}

static void add_pv(Search *search, const ClusterPv *pv)
{
    const GroupList *groups = groups_of(search, pv);
    if (is_ours(pv) && groups->count > 0)
        note_past_node(search, pv, groups->items[0]);

    for (size_t i = 0; i < groups->count; i++) {
        Group *group = groups->items[i];
        /* This leaves out nearly all PVs: those that reach no node but their agent's. */
        bool stays_home =
            is_kept_by_an_agent(pv) &&
            (group->nodes.count == 0 ||
             (group->nodes.count == 1 && group->nodes.items[0] == pv_named_node(search->nodes, pv)));
        if (!stays_home)
            *ARRAY_APPEND(group->pvs.items, group->pvs.count) = pv;
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const ClusterPv *const *)a)->meta.name, (*(const ClusterPv *const *)b)->meta.name);
}

static int compare_paths(const void *a, const void *b)
{
    int order = strcmp((*(const ClusterPv *const *)a)->path, (*(const ClusterPv *const *)b)->path);
    return order != 0 ? order : compare_names(a, b);
}

static void sort_pvs(PvList *list, int (*compare)(const void *, const void *))
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof(const ClusterPv *), compare);
}

static void attach(Search *search, Group *group, const NodeList *nodes)
{
    for (size_t i = 0; i < nodes->count; i++) {
        GroupList *list = obtain_list(&search->by_node, nodes->items[i]->meta.key);
        *ARRAY_APPEND(list->items, list->count) = group;
    }
}

static void attach_groups(Search *search)
{
    _cleanup_(node_index_clear) NodeIndex past_index = {.nodes = &search->past_nodes};
    MAP_FOREACH(Group, group, &search->groups) {
        if (group->pvs.count == 0)
            continue;
        sort_pvs(&group->pvs, compare_paths);
        _cleanup_(node_list_clear) NodeList past = node_index_select(&past_index, group->expressions);
        attach(search, group, &group->nodes);
        attach(search, group, &past);
    }
}

static bool paths_overlap(const ClusterPv *a, const ClusterPv *b)
{
    return text_starts_with(a->path, b->path) || text_starts_with(b->path, a->path);
}

/* True if it belongs on the list. */
static bool consider(Finds *finds, const ClusterPv *other)
{
    const ClusterPv *ours = finds->ours;
    if (other == ours || (is_kept_by_an_agent(other) && text_equal(other->node_label, ours->node_label)))
        return false;

    PvList *list = paths_overlap(ours, other) ? &finds->overlapping : &finds->devices;
    if (list == &finds->devices && !text_starts_with(other->path, DEVICES))
        return false;
    *ARRAY_APPEND(list->items, list->count) = other;
    return true;
}

static size_t first_not_before(const PvList *sorted, const char *path)
{
    size_t low = 0;
    for (size_t high = sorted->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(sorted->items[middle]->path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

typedef bool PathTest(const char *candidate, const char *path);

/* Takes one more than the limit, to show that the list is cut. Another agent's PV lies on that agent's node,
 * so it does not count for labels that ours had in the `past`. */
static void look_up(Finds *finds, const PvList *sorted, PathTest *fits, const char *path, bool past)
{
    size_t taken = 0;
    for (size_t i = first_not_before(sorted, path);
         i < sorted->count && taken <= SHARED_WITH_LIMIT && fits(sorted->items[i]->path, path); i++)
        if (!past || !is_kept_by_an_agent(sorted->items[i]))
            taken += consider(finds, sorted->items[i]);
}

static void search_groups(Finds *finds, const GroupList *groups, bool past)
{
    const char *path = finds->ours->path;
    for (size_t i = 0; groups && i < groups->count; i++) {
        const PvList *sorted = &groups->items[i]->pvs;
        look_up(finds, sorted, text_starts_with, path, past);
        look_up(finds, sorted, text_starts_with, DEVICES, past);
        for (const char *slash = path; slash[1]; slash = strchr(slash + 1, '/')) {
            _cleanup_free_ char *above = xstrndup(path, (size_t)(slash - path) + 1);
            look_up(finds, sorted, text_equal, above, past);
        }
    }
}

/* What a claim has written stays on the node, even if a label changes so that its PV no longer selects it. */
static void keep_claimed(Finds *finds, const Cache *pvs)
{
    _cleanup_free_ char *names = xstrdup(finds->ours->shared_with);
    for (char *rest = names; rest;) {
        const ClusterPv *other = map_get(&pvs->items, strsep(&rest, ","));
        if (other && other->path && other->claim_uid)
            consider(finds, other);
    }
}

/* Adds each name once. False if the limit left one out. */
static bool take_names(TextList *names, PvList *found)
{
    sort_pvs(found, compare_names);
    for (size_t i = 0; i < found->count; i++) {
        if (i > 0 && found->items[i] == found->items[i - 1])
            continue;
        if (names->count == SHARED_WITH_LIMIT)
            return false;
        text_list_add(names, found->items[i]->meta.name);
    }
    return true;
}

static void visit_pv(const Search *search, const ClusterPv *pv, SharedPathsVisitor *visit, void *userdata)
{
    Finds finds = {.ours = pv};
    const Node *node = pv_named_node(search->nodes, pv);
    search_groups(&finds, node ? map_get(&search->by_node, node->meta.key) : NULL, false);
    search_groups(&finds, map_get(&search->by_node, pv->affinity), true);
    keep_claimed(&finds, search->pvs);

    /* A path that overlaps for certain goes before a device that may. */
    _cleanup_(text_list_clear) TextList names = {0};
    bool whole = take_names(&names, &finds.overlapping) && take_names(&names, &finds.devices);
    free(finds.overlapping.items);
    free(finds.devices.items);

    text_list_sort(&names);
    _cleanup_(buffer_clear) Buffer text = {0};
    for (size_t i = 0; i < names.count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? "," : "", names.items[i]);
    visit(pv, text.data, !whole, userdata);
}

static void clear_lists(Map *lists)
{
    MAP_FOREACH(GroupList, list, lists) {
        free(list->items);
        free(list);
    }
    map_clear(lists);
}

static void search_clear(Search *search)
{
    clear_lists(&search->by_affinity);
    clear_lists(&search->by_node);
    MAP_FOREACH(Group, group, &search->groups) {
        free(group->key);
        json_decref(group->expressions);
        node_list_clear(&group->nodes);
        free(group->pvs.items);
        free(group);
    }
    map_clear(&search->groups);
    MAP_FOREACH(Node, node, &search->past_nodes) {
        labels_clear(&node->labels);
        free(node);
    }
    map_clear(&search->past_nodes);
    node_index_clear(&search->index);
}

void shared_paths_find(const Cache *pvs, const Cache *nodes, SharedPathsVisitor *visit, void *userdata)
{
    _cleanup_(search_clear) Search search = {.pvs = pvs, .nodes = nodes, .index = {.nodes = &nodes->items}};
    MAP_FOREACH(const ClusterPv, pv, &pvs->items)
        if (pv->path)
            add_pv(&search, pv);
    attach_groups(&search);
    MAP_FOREACH(const ClusterPv, pv, &pvs->items)
        if (is_ours(pv))
            visit_pv(&search, pv, visit, userdata);
}
