#include "tests/sim/world.h"

#include <string.h>

#include "agent/model/keys.h"
#include "agent/model/naming.h"
#include "tests/sim/contents.h"
#include "tests/sim/files.h"
#include "tests/sim/keys.h"
#include "tests/sim/process.h"
#include "tests/sim/rules.h"

#define EVENTS 40
#define THIN_EVENTS 60
#define THIN_EVERY 8 /* of the seeds */

static const char *const paths[] = {"/mnt/a/x", "/mnt/a/y", "/mnt/a/z", "/mnt/b/x"};

static struct {
    bool faults[FAULT_COUNT];
    unsigned events_left;
    Volume *cast[3]; /* the volumes that this schedule is about */
} world;

bool world_has(Fault fault)
{
    return world.faults[fault];
}

bool world_strikes(Fault fault, unsigned odds)
{
    return world.events_left > 0 && world.faults[fault] && one_in(odds);
}

uint64_t world_downtime(void)
{
    /* Without its ledger, an agent cannot know of a create that is still on its way. */
    return random_span(60 * USEC_PER_SEC) + (world.faults[FAULT_AMNESIA] ? CREATE_LIMIT : 0);
}

static Volume *any_volume(void)
{
    return world.cast[random_below(ARRAY_SIZE(world.cast))];
}

static const char *any_path(void)
{
    return paths[random_below(ARRAY_SIZE(paths))];
}

static ApiPv *any_pv(bool (*suits)(const ApiPv *pv))
{
    ApiPv *chosen = NULL;
    unsigned seen = 0;
    FOREACH_PV(pv)
    if (!pv->untouchable && (!suits || suits(pv)) && one_in(++seen))
        chosen = pv;
    return chosen;
}

/* A PV that names no storage stands for whatever its path leads to, so until it does, paths stay as they are.
 */
static bool paths_may_change(void)
{
    FOREACH_PV(pv)
    if (pv->volume && !pv->stamped)
        return false;
    return true;
}

static bool is_available(const ApiPv *pv)
{
    return pv->phase == PHASE_AVAILABLE && !pv->claim && !pv->terminating;
}

static bool is_released(const ApiPv *pv)
{
    return pv->phase >= PHASE_RELEASED && pv->claim;
}

static bool has_lasted(const ApiPv *pv)
{
    return clock_now() - pv->created > GRACE;
}

static void claim_one(void)
{
    ApiPv *pv = any_pv(is_available);
    if (pv)
        tenant_claim(pv);
}

static void request_one(void)
{
    tenant_request(1 + random_below(one_in(4) ? 4 : 2));
}

static bool can_grow(const ApiPv *pv)
{
    return pv->phase == PHASE_BOUND && pv->claim && pv->claim->exists && pv->claim->size > 0;
}

static void enlarge_one(void)
{
    ApiPv *pv = any_pv(can_grow);
    if (pv)
        tenant_resize(pv, pv->volume->cell_count + 1 + random_below(one_in(4) ? 4 : 1));
}

static void flip_policy(void)
{
    ApiPv *pv = any_pv(NULL);
    if (pv)
        operator_flip_policy(pv);
}

static void clear_claim_ref(void)
{
    ApiPv *pv = any_pv(is_released);
    if (pv)
        operator_clear_claim_ref(pv);
}

static void delete_pv(void)
{
    ApiPv *pv = any_pv(has_lasted);
    if (!pv)
        return;
    bool forced = one_in(4);
    trace("an operator deletes %s%s", pv->name, forced ? " by force" : "");
    server_delete(pv);
    if (forced && pv->exists) {
        pv->protected = pv->held = false;
        server_update(pv);
    }
}

static void edit_metadata(void)
{
    ApiPv *pv = any_pv(NULL);
    if (!pv)
        return;
    /* With no record of it either, nothing would tell that from its deletion, or lead to a restored PV. */
    if (one_in(2))
        pv->labelled &= (pv->terminating && world.faults[FAULT_AMNESIA]) || rules_ambushed();
    else
        pv->held = !pv->held && !pv->terminating;
    server_update(pv);
}

static void doom(Death death)
{
    if (!process_is_up())
        return;
    if (one_in(3))
        process_die(death);
    process_doom(1 + random_below(12), death);
}

static void kill_agent(void)
{
    doom(DEATH_KILL);
}

static void cut_power(void)
{
    if (paths_may_change())
        doom(DEATH_POWER_LOSS);
}

static void make_room(void *unused)
{
    files_set_full(false);
}

static void fill_disk(void)
{
    files_set_full(true);
    step_after(random_span(60 * USEC_PER_SEC), make_room, NULL);
}

static void lose_ledger(void)
{
    rules_note_amnesia();
    if (one_in(2)) {
        ledger_damage();
    } else {
        FOREACH_VOLUME(volume)
        promises_note_lost(volume);
        ledger_remove();
    }
    kill_agent();
}

static void cut_off(void)
{
    trace("requests fail for a while");
    client_cut_off(random_span(60 * USEC_PER_SEC));
}

static void upset_watches(void)
{
    bool silently = one_in(2);
    uint64_t span = random_span(one_in(2) ? 60 * USEC_PER_SEC : 10 * USEC_PER_MINUTE) % USEC_PER_MINUTE;
    trace("%s for %u ms", silently ? "the watch stalls" : "the watches break",
          (unsigned)(span / USEC_PER_MSEC));
    if (silently)
        client_stall_watch(COLLECTION_PVS, span);
    else
        client_break_watches(span);
}

static void plug(void *unit)
{
    node_plug(unit);
}

static void change_hardware(void)
{
    bool pool = world.faults[FAULT_POOLS] && one_in(2);
    Volume *volume = pool ? &volumes[STATIC_COUNT + random_below(POOL_DISK_COUNT)] : any_volume();
    if (!pool && one_in(5)) {
        trace("%s grows", volume->name);
        volume->size += UINT64_C(1) << 30;
        process_notify(CHANGE_DEVICE, NULL, volume->number);
    } else if (paths_may_change()) {
        trace("%s is pulled", volume->name);
        mirrors_lose_disk(volume);
        node_pull(volume);
        step_after(random_span(60 * USEC_PER_SEC), plug, volume);
    }
}

static void change_links(void)
{
    if (!paths_may_change())
        return;
    const char *path = any_path();
    const char *other = any_path();
    _cleanup_free_ char *target = xstrdup(link_target(path));
    if (one_in(2)) {
        link_set(path, link_target(other));
        link_set(other, target);
    } else if (one_in(2)) {
        link_set(path, NULL);
    } else {
        volume_link(any_volume(), path, true);
    }
}

static void edit_config(void)
{
    static const ConfigBit editable[] = {CONFIG_RENAMED, CONFIG_SECOND, CONFIG_SAME_DIR, CONFIG_SELECTOR,
                                         CONFIG_QUICK};
    bool pool = world.faults[FAULT_POOLS] && one_in(3);
    config_switch(config_bits() ^ (pool ? CONFIG_POOL : editable[random_below(ARRAY_SIZE(editable))]));
}

static void change_encryption(void)
{
    config_switch(config_bits() ^ (one_in(3) ? CONFIG_EPHEMERAL : CONFIG_ENCRYPTED));
}

static void register_node(void *unused)
{
    server_set_node(true);
}

static void upset_cluster(void)
{
    if (one_in(2)) {
        server_set_node(false);
        step_after(random_span(60 * USEC_PER_SEC), register_node, NULL);
        return;
    }
    bool anew = one_in(2);
    trace("THE PVS ARE RESTORED%s", anew ? " INTO A NEW CLUSTER" : "");
    client_break_watches(random_span(10 * USEC_PER_SEC));
    if (anew) {
        tenants_lose_claims();
        server_set_node(false);
        server_set_node(true);
    }
    rules_note_ambush(); /* a PV that was terminating is so no more */
    server_restore();
    contents_renew();
    if (anew && process_is_up())
        process_die(DEATH_KILL);
}

static void back_up_or_restore(void)
{
    if (one_in(2))
        backup_take();
    else
        backup_restore();
}

static void let_host_write(void)
{
    host_use(any_volume());
}

static void give_order(void)
{
    static const ControlCommand commands[] = {
        CONTROL_RELEASE_WIPE, CONTROL_RELEASE_WIPE, CONTROL_RELEASE_WIPE, CONTROL_RELEASE_KEEP,
        CONTROL_RELEASE_KEEP, CONTROL_CORDON,       CONTROL_UNCORDON,     CONTROL_UNCORDON,
        CONTROL_RETIRE,       CONTROL_RETIRE_WIPE,  CONTROL_FORGET};
    if (!process_is_up())
        return;
    const Listing *listing = status_read();
    ControlCommand command = commands[random_below(ARRAY_SIZE(commands))];
    const Shown *volume = &listing->items[random_below(listing->count)];
    if (one_in(8))
        operator_order(command, NULL);
    else if (listing->count > 0 && volume->name)
        operator_order(command, volume);
}

/* Orders at random seldom meet a disk that has a volume to move. */
static void retire_pool_disk(void)
{
    const Listing *listing = process_is_up() && config_bits() & CONFIG_SPANNING ? status_read() : NULL;
    const Volume *disk = &volumes[STATIC_COUNT + random_below(POOL_DISK_COUNT)];
    for (size_t i = 0; listing && i < listing->count; i++) {
        const Shown *shown = &listing->items[i];
        if (shown->recorded != disk)
            continue;
        operator_order(shown->state == VOLUME_MISSING     ? CONTROL_FORGET
                       : shown->state != VOLUME_AVAILABLE ? CONTROL_UNCORDON
                       : one_in(2)                        ? CONTROL_RETIRE
                                                          : CONTROL_RETIRE_WIPE,
                       shown);
        return;
    }
}

static void request_order(void)
{
    static const char *const actions[] = {"ReleaseWipe", "ReleaseWipe", "ReleaseKeepData",
                                          "Cordon",      "Uncordon",    "Forget"};
    requests_send(actions[random_below(ARRAY_SIZE(actions))]);
}

static const struct {
    Fault fault;
    unsigned weight;
    void (*happen)(void);
} events[] = {
    {FAULT_NONE, 10, claim_one},          {FAULT_POOLS, 10, request_one},
    {FAULT_API_ORDERS, 4, request_order}, {FAULT_API_ORDERS, 2, requests_send_again},
    {FAULT_POLICY, 3, flip_policy},       {FAULT_CLAIM_REF, 4, clear_claim_ref},
    {FAULT_DELETIONS, 2, delete_pv},      {FAULT_METADATA, 2, edit_metadata},
    {FAULT_KILLS, 2, kill_agent},         {FAULT_POWER, 2, cut_power},
    {FAULT_FULL_DISK, 1, fill_disk},      {FAULT_AMNESIA, 1, lose_ledger},
    {FAULT_REQUESTS, 1, cut_off},         {FAULT_WATCHES, 3, upset_watches},
    {FAULT_HARDWARE, 2, change_hardware}, {FAULT_LINKS, 3, change_links},
    {FAULT_CONFIG, 2, edit_config},       {FAULT_CLUSTER, 1, upset_cluster},
    {FAULT_ORDERS, 5, give_order},        {FAULT_RESTORES, 3, back_up_or_restore},
    {FAULT_HOST, 3, let_host_write},      {FAULT_POOLS, 5, enlarge_one},
    {FAULT_POOLS, 3, retire_pool_disk},   {FAULT_KEYS, 1, change_encryption},
    {FAULT_KEYS, 1, keys_hide},
};

static void happen(void *unused)
{
    if (world.events_left == 0)
        return;
    world.events_left--;

    if (world.faults[FAULT_THIN] && one_in(2)) {
        snapshot_users_act();
        return;
    }

    size_t chosen = 0;
    unsigned total = 0;
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        unsigned weight = world.faults[events[i].fault] ? events[i].weight : 0;
        total += weight;
        if (random_below(total) < weight)
            chosen = i;
    }
    events[chosen].happen();
}

void world_provoke(void)
{
    if (world_strikes(FAULT_NONE, 6))
        step_after(random_span(100 * USEC_PER_MSEC), happen, NULL);
}

/* A PV from before the agent: upstream's, someone else's on this node, or another node's with a name of ours.
 */
static void inherit_pv(const char *path)
{
    unsigned sort = random_below(4);
    bool elsewhere = sort == 0;
    bool foreign = sort == 1;
    _cleanup_free_ char *name =
        foreign ? xstrdup("foreign") : pv_short_name(strrchr(path, '/') + 1, NODE_NAME, "a");
    json_auto_t *object = must(
        json_pack("{s{ss s{ss*}} s{s{ss} s{ss} s[s] ss ss s{s{s[{s[{ss ss s[s]}]}]}}}}", "metadata", "name",
                  name, "annotations", ANNOTATION_PROVISIONER,
                  elsewhere ? PROVISIONER_PREFIX "n10"
                  : foreign ? NULL
                            : PROVISIONER_PREFIX NODE_NAME,
                  "spec", "local", "path", path, "capacity", "storage", "1Gi", "accessModes", "ReadWriteOnce",
                  "storageClassName", "a", "persistentVolumeReclaimPolicy", "Delete", "nodeAffinity",
                  "required", "nodeSelectorTerms", "matchExpressions", "key", "kubernetes.io/hostname",
                  "operator", "In", "values", elsewhere ? "host-10" : "host-1"));

    ApiPv *pv = server_create(object, elsewhere ? NULL : volume_at(path));
    pv->untouchable = elsewhere || foreign;
    if (elsewhere)
        return;
    if (foreign || !one_in(3)) {
        tenant_claim(pv);
    } else {
        trace("a quick reset has left data on %s", pv->volume->name);
        volume_write(pv->volume, STRANGER, false);
        rules_note_ambush();
    }
    promises_note_lost(pv->volume); /* it may be gone before the agent sees it */
}

static void set_stage(void)
{
    /* Neighbours in the table overlap or look alike. */
    size_t first = random_below(STATIC_COUNT);
    for (size_t i = 0; i < ARRAY_SIZE(world.cast); i++) {
        Volume *volume = world.cast[i] =
            &volumes[one_in(3) ? random_below(STATIC_COUNT) : (first + i) % STATIC_COUNT];
        volume->selected = one_in(3);
        if (i == 0 || (!volume->selected && !one_in(3)))
            volume_link(volume, i == 0 ? paths[0] : paths[1 + random_below(ARRAY_SIZE(paths) - 1)],
                        !one_in(4));
    }
    static const unsigned kinds[] = {0, CONFIG_SPANNING, CONFIG_SPANNING | CONFIG_MIRROR};
    config_switch(random_below(CONFIG_QUICK) | (one_in(5) ? CONFIG_QUICK : 0) |
                  (one_in(10) ? CONFIG_OFFER : 0) |
                  (world.faults[FAULT_POOLS] ? CONFIG_POOL | kinds[random_below(ARRAY_SIZE(kinds))] : 0));
    if (world.faults[FAULT_THIN])
        config_switch(config_bits() | CONFIG_SPANNING | CONFIG_THIN);

    if (world.faults[FAULT_KEYS])
        config_switch(config_bits() | CONFIG_ENCRYPTED | (one_in(3) ? CONFIG_EPHEMERAL : 0) |
                      (one_in(4) ? 0 : CONFIG_POOL_ENCRYPTED));
    FOREACH_POOL_DISK(disk)
    {
        if (world.faults[FAULT_POOLS] && one_in(8))
            pool_make_foreign(disk);
        else if (world.faults[FAULT_POOLS] && one_in(2))
            cells[disk->first_cell + 1].bytes =
                (Bytes){.tenant = STRANGER, .excused = true}; /* where a sample does not look */
    }

    if (one_in(5)) {
        inherit_pv(paths[0]);
    } else if (one_in(5)) {
        const Volume *volume = any_volume();
        trace("%s holds data", volume->name);
        volume_write(volume, STRANGER, false);
        promises_note_lost(volume);
    }
}

void world_reset(const Fault *faults, size_t count)
{
    memset(&world, 0, sizeof world);
    for (size_t i = 0; i < count; i++)
        world.faults[faults[i]] = true;

    process_reset();
    client_reset();
    backup_reset();
    requests_reset();
    rules_reset();
    files_reset();
    keys_reset();
    groups_reset();
    node_reset();
    server_reset();
    tenants_reset();
    contents_reset();
}

static void run(bool thin)
{
    world_reset(NULL, 0);
    unsigned rarity = 2 + random_below(3);
    for (size_t i = 0; i < FAULT_THIN; i++)
        world.faults[i] = i == FAULT_NONE || one_in(i == FAULT_API_ORDERS ? 8 : i == FAULT_KEYS ? 4 : rarity);
    world.faults[FAULT_THIN] = thin;
    world.faults[FAULT_POOLS] |= world.faults[FAULT_THIN];
    set_stage();

    world.events_left = world.faults[FAULT_THIN] ? THIN_EVENTS : EVENTS;
    step_after(0, process_start, NULL);
    while (world.events_left > 0) {
        step_after(0, happen, NULL);
        engine_run_for(random_span(30 * USEC_PER_SEC));
    }
    process_doom(0, DEATH_KILL);
    if (world.faults[FAULT_POOLS])
        config_switch(config_bits() | CONFIG_POOL);
    settle();
}

void world_run(void)
{
    run(engine_seed() % THIN_EVERY == THIN_EVERY - 1);
}

void world_run_thin(void)
{
    run(true);
}
