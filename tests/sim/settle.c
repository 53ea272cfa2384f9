/* Once the faults have ended, every volume comes to rest by itself, and the remedies bring all storage back.
 */
#include "common/json.h"
#include "common/quantity.h"
#include "tests/sim/copies.h"
#include "tests/sim/files.h"
#include "tests/sim/process.h"
#include "tests/sim/thin.h"
#include "tests/sim/world.h"

#define ROUND (2 * USEC_PER_MINUTE)
#define ROUNDS 20

static bool is_at_rest(void)
{
    const Listing *listing = status_read();
    for (const Shown *shown = listing->items; shown < listing->items + listing->count; shown++)
        if (shown->state == VOLUME_PENDING || shown->state == VOLUME_WIPING ||
            shown->state == VOLUME_CHECKING)
            return false;
    return true;
}

static void apply_remedy(void *argument)
{
    const Shown *shown = argument;
    if (shown->state == VOLUME_CORDONED || shown->state == VOLUME_RETIRED)
        operator_order(CONTROL_UNCORDON, NULL);
    else if (!shown->name || shown->state == VOLUME_AVAILABLE)
        return;
    else if (shown->found)
        operator_order(CONTROL_RELEASE_WIPE, shown);
    else if (shown->state == VOLUME_MISSING)
        operator_order(CONTROL_FORGET, shown);
}

static void apply_remedies(void *unused)
{
    const Listing *listing = status_read();
    for (size_t i = 0; i < listing->count; i++)
        apply_remedy((void *)&listing->items[i]);
    snapshot_users_clean_up();
}

/* For what no order settles, such as two released PVs that each stand in the way of the other's wipe. */
static void delete_leftovers(void *unused)
{
    /* A link by kernel name may have come to lead to a pool's storage. */
    for (const SimLink *link = sim_links; link < sim_links + LINK_LIMIT; link++)
        if (text_starts_with(link->path, "/mnt/") && volume_at(link->path) >= volumes + STATIC_COUNT)
            link_set(link->path, NULL);
    FOREACH_PV(pv)
    {
        if (pv->volume && (pv->held || pv->claim || pv->reserved)) {
            pv->held = false;
            server_delete(pv);
        }
    }
}

static bool is_configured(const char *path)
{
    bool second = (config_bits() & (CONFIG_SECOND | CONFIG_SAME_DIR)) == CONFIG_SECOND;
    return text_starts_with(path, "/mnt/a/") || (second && text_starts_with(path, "/mnt/b/"));
}

static bool is_wanted(const Volume *volume)
{
    if (volume->kind == IDENTITY_FILESYSTEM && config_encrypts_static())
        return false;
    for (const SimLink *link = sim_links; link < sim_links + LINK_LIMIT; link++)
        if (is_configured(link->path) && volume_at(link->path) == volume)
            return true;
    return config_bits() & CONFIG_SELECTOR && volume->selected && volume->kind != IDENTITY_FILESYSTEM;
}

/* Entries that overlap are the operator's to sort out. */
static bool is_left_out(const Volume *volume)
{
    FOREACH_PV(pv)
    if (pv->volume == volume)
        return false;
    FOREACH_VOLUME(other)
    if (other != volume && volumes_overlap(other, volume) && is_wanted(other))
        return false;
    return is_wanted(volume);
}

/* Data that an operator kept stays on offer as a PV. */
static bool is_withheld_from_pool(const Volume *volume)
{
    FOREACH_PV(pv)
    if (pv->volume == volume)
        return false;
    if (volume->in_table && volume->member.form == FORM_STORE)
        return thin_store_is_empty(volume);
    return config_bits() & CONFIG_POOL &&
           (volume->in_table || (volume_is_pool_disk(volume) && !volume->marked));
}

/* A pool's mark on a disk that may have had a tenant counts only once an operator has looked. */
static bool has_skipped_pool(void)
{
    const Listing *listing = status_read();
    for (const Shown *shown = listing->items; shown < listing->items + listing->count; shown++)
        if (shown->state == VOLUME_SKIPPED && shown->reason == why_reason(WHY_FOREIGN_POOL))
            return true;
    return false;
}

static bool is_all_on_offer(void)
{
    FOREACH_PV(pv)
    if (pv->volume && (pv->phase != PHASE_AVAILABLE || pv->terminating || !pv->labelled ||
                       volume_at(pv->path) != pv->volume))
        return false;
    FOREACH_VOLUME(volume)
    if (is_left_out(volume) || is_withheld_from_pool(volume))
        return false;
    FOREACH_CONTENT(content)
    if (content->exists)
        return false;
    return !has_skipped_pool();
}

/* With all space back in the pools, the scheduler must be told just that. */
static void check_capacity(void)
{
    operator_order(CONTROL_UNCORDON, NULL);
    engine_run_for(ROUND);

    uint64_t available = 0;
    FOREACH_POOL_DISK(disk)
    {
        uint64_t free = disk->marked ? (uint64_t)__builtin_popcount(cells_free(disk)) * CELL_BYTES : 0;
        bool first = disk == volumes + STATIC_COUNT;
        available = first || !(config_bits() & CONFIG_MIRROR) ? available + free
                    : free < available                        ? free
                                                              : available;
    }
    if (config_bits() & CONFIG_MIRROR && volumes[STATIC_COUNT].group != volumes[STATIC_COUNT + 1].group)
        available = 0;

    if (config_bits() & CONFIG_THIN)
        available = available * THIN_RATIO + thin_slack();
    available -= available > 0 ? config_pool_overhead() : 0;

    const char *name;
    const json_t *object;
    json_object_foreach(objects_in(COLLECTION_CAPACITIES), name, object)
        if (text_equal(json_text_in(object, "storageClassName", NULL), POOL_CLASS) &&
            quantity_from_api(json_text_in(object, "capacity", NULL)) == available)
            return;
    sim_fail("no silence: the pools' free space is not published");
}

static bool is_quiet(void)
{
    size_t requests = tally->requests;
    engine_run_for(ROUND);
    return tally->requests == requests;
}

void settle(void)
{
    trace("THE FAULTS END");
    engine_run_for(ROUND);
    for (unsigned round = 0; !is_at_rest(); round++) {
        if (round == ROUNDS)
            sim_fail("a volume does not come to rest");
        engine_run_for(ROUND);
    }
    copies_check_rest();
    for (unsigned round = 0; !is_all_on_offer() || !is_quiet(); round++) {
        if (round == ROUNDS)
            sim_fail("the remedies do not bring all storage back on offer");
        step_after(0, round == 1 ? delete_leftovers : apply_remedies, NULL);
        engine_run_for(ROUND);
    }
    if (world_has(FAULT_POOLS) && world_has(FAULT_API_ORDERS))
        check_capacity();
}
