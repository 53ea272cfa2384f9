#include "agent/controller/diagnosis.h"

#include <string.h>

#include "agent/plan/claim_class.h"
#include "common/quantity.h"

#define NODES_NAMED 3

char *claim_fault(const Claim *claim, const StorageClass *class, const Config *config)
{
    const ClassConfig *infra = config_find_class(config, class->infra_class);
    if (!infra)
        return xasprintf("the StorageClass %s draws on the infra class %s, which is not in storageClassMap",
                         class->meta.name, class->infra_class);
    return infra->pool ? claim_fault_on(claim, class, infra) : NULL;
}

char *claim_fault_on(const Claim *claim, const StorageClass *class, const ClassConfig *infra)
{
    if (!class->waits_for_consumer)
        return xasprintf("the StorageClass %s has volumeBindingMode Immediate, but a local volume needs "
                         "WaitForFirstConsumer",
                         class->meta.name);

    if (class->parameter_error)
        return xasprintf("the StorageClass %s has a bad parameter %s", class->meta.name,
                         class->parameter_error);
    if (class_is_thin(infra) && !thin_serves_fs_type(class->fs_type))
        return xasprintf("the StorageClass %s asks for %s, but a thin volume takes " THIN_FS_TYPES,
                         class->meta.name, class->fs_type);
    return xstrdup(claim_obstacle(claim, infra));
}

/* Only the chosen node's agent can hand a claim back, and the scheduler never moves one by itself. */
char *claim_node_fault(const Claim *claim, const Cache *nodes, const Cache *inventories)
{
    const char *node = claim->selected_node;
    if (!node)
        return NULL;

    if (!map_get(&nodes->items, node))
        return xasprintf(
            "the scheduler chose the node %s, which does not exist; unless that returns at once, "
            "the claim goes back to the scheduler",
            node);

    /* LocalVolumeNodes are optional, so a missing one tells something only beside others. */
    if (inventories->items.count == 0 || map_get(&inventories->items, node))
        return NULL;
    return xasprintf("the scheduler chose the node %s, where no agent has reported; remove the "
                     "annotation " ANNOTATION_SELECTED_NODE " to have it choose again",
                     node);
}

/* The volumes of a class in one state. */
typedef struct Stock {
    size_t count;
    const char *nodes[NODES_NAMED]; /* the first by name */
    bool more_nodes;
} Stock;

typedef struct ClassSupply {
    const ClusterPv **free;
    size_t free_count;
    Stock stocks[VOLUME_STATE_COUNT];
    size_t reserved;
    bool ours;
} ClassSupply;

static ClassSupply *obtain_class(Supply *supply, const char *name)
{
    ClassSupply *class = map_get(&supply->classes, name);
    if (!class)
        map_put(&supply->classes, name, class = xcalloc(1, sizeof *class));
    return class;
}

static void stock_add(Stock *stock, size_t count, const char *node)
{
    stock->count += count;
    for (size_t i = 0; node && i < NODES_NAMED; i++) {
        if (text_equal(stock->nodes[i], node))
            return;
        if (stock->nodes[i] && strcmp(node, stock->nodes[i]) > 0)
            continue;
        const char *displaced = stock->nodes[i];
        stock->nodes[i] = node;
        node = displaced;
    }
    stock->more_nodes |= node != NULL;
}

/* All that a PV can tell, where no agent tells more. */
static VolumeState state_of(const ClusterPv *pv)
{
    if (pv->phase == PHASE_FAILED || pv->meta.terminating)
        return VOLUME_WAITING;
    return pv->reclaim_delete ? VOLUME_WIPING : VOLUME_RETAINED;
}

static void count_pv(Supply *supply, const ClusterPv *pv, const Cache *inventories)
{
    ClassSupply *class = obtain_class(supply, pv->class_name);
    bool released = pv->phase == PHASE_RELEASED || pv->phase == PHASE_FAILED;
    class->ours |= pv->node_label != NULL;

    if (pv->claim && !released) {
        map_put(&supply->promised, pv->claim, (void *)pv);
        class->stocks[VOLUME_CLAIMED].count += pv->claim_uid != NULL;
        class->reserved += pv->claim_uid == NULL;
    } else if (!released && !pv->meta.terminating) {
        *ARRAY_APPEND(class->free, class->free_count) = pv;
    } else if (!map_get(&inventories->items, pv->node_label)) {
        stock_add(&class->stocks[state_of(pv)], 1, pv->node_label);
    }
}

void supply_count(Supply *supply, const Cache *pvs, const Cache *inventories)
{
    MAP_FOREACH(const ClusterPv, pv, &pvs->items)
        if (pv->class_name)
            count_pv(supply, pv, inventories);

    MAP_FOREACH(const ClusterInventory, node, &inventories->items)
        for (const Tally *tally = node->tallies; tally && tally < node->tallies + node->tally_count;
             tally++) {
            if (!tally->class_name || tally->state == VOLUME_AVAILABLE || tally->state == VOLUME_CLAIMED)
                continue;
            ClassSupply *class = obtain_class(supply, tally->class_name);
            class->ours = true;
            stock_add(&class->stocks[tally->state], tally->count, node->meta.name);
        }
}

void supply_clear(Supply *supply)
{
    MAP_FOREACH(ClassSupply, class, &supply->classes) {
        free(class->free);
        free(class);
    }
    map_clear(&supply->classes);
    map_clear(&supply->promised);
}

bool supply_is_ours(const Supply *supply, const char *class_name)
{
    const ClassSupply *class = map_get(&supply->classes, class_name);
    return class && class->ours;
}

static void describe_stock(Buffer *out, const Stock *stock, const char *state)
{
    if (stock->count == 0)
        return;
    buffer_printf(out, "%s%zu %c%s", out->length > 0 ? "; " : "", stock->count, state[0] - 'A' + 'a',
                  state + 1);
    for (size_t i = 0; i < NODES_NAMED && stock->nodes[i]; i++)
        buffer_printf(out, "%s%s", i == 0 ? " on " : ", ", stock->nodes[i]);
    if (stock->more_nodes)
        buffer_printf(out, " and other nodes");
}

static Diagnosis explain_none_free(const ClassSupply *class, const char *name)
{
    _cleanup_(buffer_clear) Buffer where = {0};
    for (VolumeState state = 0; class && state < VOLUME_STATE_COUNT; state++)
        describe_stock(&where, &class->stocks[state], volume_state_names[state]);
    describe_stock(&where, &(Stock){.count = class ? class->reserved : 0}, "Reserved for other claims");
    return (Diagnosis){"NoFreeVolume", xasprintf("no volume of the class %s is free: %s", name,
                                                 where.data ? where.data : "no node has offered one")};
}

/* How near the free PVs come to a claim. */
typedef struct Fit {
    bool mode;
    bool access;
    bool mode_and_access;
    uint64_t largest;
    uint64_t largest_suitable; /* among those of the right mode and access */
    unsigned access_modes;
} Fit;

static Fit measure(const ClassSupply *class, const Claim *claim)
{
    Fit fit = {0};
    for (size_t i = 0; i < class->free_count && !(fit.mode_and_access && fit.largest_suitable >= claim->size);
         i++) {
        const ClusterPv *pv = class->free[i];
        bool mode = pv->mode == claim->mode;
        bool access = (pv->access_modes & claim->access_modes) == claim->access_modes;
        fit.mode |= mode;
        fit.access |= access;
        fit.mode_and_access |= mode && access;
        fit.access_modes |= pv->access_modes;
        if (pv->capacity > fit.largest)
            fit.largest = pv->capacity;
        if (mode && access && pv->capacity > fit.largest_suitable)
            fit.largest_suitable = pv->capacity;
    }
    return fit;
}

static Diagnosis explain_misfit(const Claim *claim, const Fit *fit)
{
    const char *mode = volume_mode_names[claim->mode];
    uint64_t largest = fit->mode_and_access ? fit->largest_suitable : fit->largest;
    _cleanup_free_ char *wanted_access = access_modes_text(claim->access_modes);
    _cleanup_free_ char *offered_access = access_modes_text(fit->access_modes);
    _cleanup_free_ char *wanted_size = quantity_format(claim->size);
    _cleanup_free_ char *offered_size = quantity_format(largest);
    _cleanup_(buffer_clear) Buffer causes = {0};

    if (!fit->mode)
        buffer_printf(
            &causes, "; volumeMode is %s, and all are %s", mode,
            volume_mode_names[claim->mode == VOLUME_MODE_BLOCK ? VOLUME_MODE_FILESYSTEM : VOLUME_MODE_BLOCK]);
    if (!fit->access)
        buffer_printf(&causes, "; accessModes has %s, and they offer %s", wanted_access, offered_access);
    if (fit->mode && fit->access && !fit->mode_and_access)
        buffer_printf(&causes, "; none has both volumeMode %s and accessModes %s", mode, wanted_access);
    if (largest < claim->size)
        buffer_printf(&causes, "; resources.requests.storage is %s, and the largest%s has %s", wanted_size,
                      largest < fit->largest ? " that suits otherwise" : "", offered_size);

    if (!causes.data)
        return (Diagnosis){0};
    return (Diagnosis){"NoMatchingVolume", xasprintf("no Available PV of the class %s fits:%s",
                                                     claim->class_name, causes.data + 1)};
}

Diagnosis supply_explain(const Supply *supply, const Claim *claim)
{
    if (map_get(&supply->promised, claim->meta.key))
        return (Diagnosis){0};

    const ClassSupply *class = map_get(&supply->classes, claim->class_name);
    if (!class || class->free_count == 0)
        return explain_none_free(class, claim->class_name);
    Fit fit = measure(class, claim);
    return explain_misfit(claim, &fit);
}
