/* Sequences that random schedules reach too seldom. The seed picks only the delays, and the same promises
 * judge them. */
#include "agent/node/agent.h"
#include "common/json.h"
#include "tests/sim/files.h"
#include "tests/sim/keys.h"
#include "tests/sim/process.h"
#include "tests/sim/rules.h"
#include "tests/sim/thin_scenarios.h"
#include "tests/sim/world.h"

#define MOMENT (30 * USEC_PER_SEC)
#define TENANCY (2 * USEC_PER_MINUTE)

static void begin_with_one_disk(Fault fault)
{
    world_reset(&fault, 1);
    volume_link(&volumes[3], "/mnt/a/x", true);
    config_switch(0);
    step_after(0, process_start, NULL);
    engine_run_for(MOMENT);
}

static ApiPv *only_pv(void)
{
    FOREACH_PV(pv)
    return pv;
    sim_fail("the scenario needs a PV");
}

/* Leaves the PV Released, with the tenant's data. */
static void live_under_retain(void)
{
    if (only_pv()->reclaim_delete)
        operator_flip_policy(only_pv());
    tenant_claim(only_pv());
    engine_run_for(TENANCY);
}

static void restore_and_bind_same_name(void *unused)
{
    backup_restore();
    tenant_request(1);
    tenant_request(1);
    tenant_claim(only_pv());
    process_die(DEATH_KILL);
}

/* A restore brings back an unclaimed PV, and a new claim that has the last one's name takes it. */
static void same_name_claim_after_restore(void)
{
    begin_with_one_disk(FAULT_NONE);
    backup_take();
    live_under_retain();
    server_delete(only_pv());
    engine_run_for(MOMENT);
    step_after(0, restore_and_bind_same_name, NULL);
    settle();
}

/* A request to wipe one tenant's data is applied again when the volume holds the next one's. */
static void request_applied_again(void)
{
    begin_with_one_disk(FAULT_API_ORDERS);
    live_under_retain();
    requests_send("ReleaseWipe");
    engine_run_for(TENANCY);
    live_under_retain();
    requests_send_again();
    settle();
}

static size_t count_written_cells(const Volume *volume)
{
    size_t count = 0;
    FOREACH_CELL(cell, volume)
    count += cell->bytes.tenant != 0;
    return count;
}

static bool kept;

static void order_to_keep(void *unused)
{
    const Shown *shown = &status_read()->items[0];
    const ControlRequest order = {
        .command = CONTROL_RELEASE_KEEP, .name = shown->name, .identity = shown->identity};
    kept = process_order(&order) >= 0;
    if (kept)
        operator_allow(order.command, shown);
}

/* The order to keep the data comes after its wipe has been started, and before that has written. */
static void keep_races_the_wipe(void)
{
    begin_with_one_disk(FAULT_NONE);
    live_under_retain();
    const Volume *disk = only_pv()->volume;
    size_t written = count_written_cells(disk);
    operator_flip_policy(only_pv());
    while (!wipes_running(&process_agent()->wipes))
        engine_run_for(USEC_PER_MSEC / 20);

    step_after(0, order_to_keep, NULL);
    engine_run_for(MOMENT);
    if (kept && count_written_cells(disk) != written)
        sim_fail("no loss: the wipe went ahead though the order to keep the data was accepted");
    settle();
}

static void kill_agent(void *unused)
{
    process_die(DEATH_KILL);
}

static void damage_ledger_and_kill(void *unused)
{
    for (int i = 0; i < 8; i++)
        ledger_damage();
    rules_note_amnesia();
    process_die(DEATH_KILL);
}

/* A held disk loses its record, and its data lies where no sample looks. */
static void damage_takes_a_held_record(void)
{
    begin_with_one_disk(FAULT_NONE);
    live_under_retain();
    const Volume *disk = only_pv()->volume;
    FOREACH_CELL(cell, disk)
    cell->bytes = cell == volume_cell(disk, 1) ? (Bytes){.tenant = 1} : (Bytes){0};
    server_delete(only_pv());
    engine_run_for(MOMENT);
    step_after(0, kill_agent, NULL);
    engine_run_for(TENANCY);
    step_after(0, damage_ledger_and_kill, NULL);
    settle();
}

/* Gives the volume of a claim that stays. */
static Volume *begin_with_one_claim(unsigned layout)
{
    world_reset(&(Fault){FAULT_POOLS}, 1);
    config_switch(CONFIG_POOL | CONFIG_SPANNING | layout);
    step_after(0, process_start, NULL);
    engine_run_for(TENANCY);
    tenant_request(1);
    tenant_by_id(1)->lasting = true;
    engine_run_for(TENANCY);
    return only_pv()->volume;
}

static void end_the_claim(void)
{
    tenant_by_id(1)->lasting = false;
    settle();
}

static void pull(const Volume *disk)
{
    mirrors_lose_disk(disk);
    node_pull(disk);
    engine_run_for(TENANCY);
}

static void plug(const Volume *disk)
{
    node_plug(disk);
    engine_run_for(TENANCY);
}

static ControlCommand next_order;

static void order_for_disk(void *disk)
{
    const Listing *listing = status_read();
    for (const Shown *shown = listing->items; shown < listing->items + listing->count; shown++) {
        if (shown->recorded == disk) {
            operator_order(next_order, shown);
            return;
        }
    }
}

static void order(ControlCommand command, Volume *disk)
{
    next_order = command;
    step_after(0, order_for_disk, disk);
    engine_run_for(2 * TENANCY);
}

static void stale_disk_returns_alone(void)
{
    const Volume *mirror = begin_with_one_claim(CONFIG_MIRROR);
    const Volume *first = &volumes[STATIC_COUNT + random_below(POOL_DISK_COUNT)];
    const Volume *second = &volumes[2 * STATIC_COUNT + 1 - first->unit];
    pull(first);
    pull(second);
    plug(first);
    plug(second);
    if (!mirror->attachment || mirror->copy_stale)
        sim_fail("the mirror does not come back whole");
    end_the_claim();
}

/* No agent sees the first disk go. */
static void stale_disk_returns_unseen(void)
{
    const Volume *mirror = begin_with_one_claim(CONFIG_MIRROR);
    const Volume *first = &volumes[STATIC_COUNT];
    mirrors_lose_disk(first);
    node_pull(first);
    node_pull(first + 1);
    node_plug(first);
    step_after(0, kill_agent, NULL);
    engine_run_for(2 * TENANCY);
    plug(first + 1);
    if (!mirror->attachment || mirror->copy_stale)
        sim_fail("the mirror does not come back whole");
    end_the_claim();
}

static void claimed_disk_is_forgotten(void)
{
    const Volume *volume = begin_with_one_claim(0);
    Volume *disk = &volumes[volume->unit];
    pull(disk);
    order(CONTROL_FORGET, disk);
    plug(disk);
    if (!volume->attachment)
        sim_fail("no loss: the volume does not come back with its disk");
    end_the_claim();
}

static void volume_grows_and_moves(void)
{
    const Volume *volume = begin_with_one_claim(0);
    Volume *disk = &volumes[volume->unit];
    tenant_resize(only_pv(), 2);
    engine_run_for(TENANCY);
    if (!text_equal(json_text_in(only_pv()->base, "spec", "capacity", "storage", NULL), "2Gi"))
        sim_fail("the PV does not grow");

    size_t written = count_written_cells(volume);
    order(CONTROL_RETIRE_WIPE, disk);
    if (disk->marked || count_written_cells(disk) > 0 || count_written_cells(volume) != written)
        sim_fail("no loss: the disk is not retired with its volume saved");
    end_the_claim();
}

static void live_under_delete(void)
{
    tenant_claim(only_pv());
    engine_run_for(2 * TENANCY);
}

/* What a Quick wipe has left lies under the new header, so the next key's loss does not erase it. */
static void plaintext_under_a_header(void)
{
    begin_with_one_disk(FAULT_NONE);
    config_switch(CONFIG_QUICK);
    live_under_delete();
    config_switch(CONFIG_ENCRYPTED);
    engine_run_for(TENANCY);
    live_under_delete();
    settle();
}

static void noise_meets_a_plain_class(void)
{
    begin_with_one_disk(FAULT_NONE);
    Volume *disk = only_pv()->volume;
    config_switch(CONFIG_ENCRYPTED);
    engine_run_for(TENANCY);
    order(CONTROL_RETIRE_WIPE, disk);
    config_switch(0);
    engine_run_for(MOMENT);
    order(CONTROL_UNCORDON, disk);
    FOREACH_CELL(cell, only_pv()->volume)
    if (cell->bytes.noise)
        sim_fail("no leak: a plain PV offers what an encrypted one has left");
    settle();
}

static void cut_power(void *unused)
{
    process_die(DEATH_POWER_LOSS);
}

/* As a claim would have left it that came and went while no agent looked. */
static Cell *add_unseen_data(unsigned config, size_t index)
{
    config_switch(config);
    engine_run_for(TENANCY);
    const Volume *disk = only_pv()->volume;
    Cell *cell = volume_cell(disk, index);
    cell->bytes.tenant = STRANGER;
    cell->bytes.cipher = disk->mapping.cipher;
    volume_count_write(disk);
    rules_note_ambush();
    return cell;
}

/* The reboot takes the count of writes, and the data lies where no sample looks. */
static void unseen_claim_before_a_reboot(void)
{
    begin_with_one_disk(FAULT_NONE);
    const Cell *cell = add_unseen_data(CONFIG_ENCRYPTED, 1);
    step_after(0, cut_power, NULL);
    engine_run_for(TENANCY);
    if (pv_can_read(only_pv(), &cell->bytes))
        sim_fail("no leak: the next claim gets the key of one that nobody saw");
    settle();
}

static void unseen_ephemeral_data_leaves_its_class(void)
{
    begin_with_one_disk(FAULT_NONE);
    const Cell *cell = add_unseen_data(CONFIG_ENCRYPTED | CONFIG_EPHEMERAL, 0);
    link_set("/mnt/a/x", NULL);
    node_announce_links();
    engine_run_for(TENANCY);
    if (!cell->bytes.tenant)
        sim_fail("no loss: the mapping was closed with data that nobody has given up");
    volume_link(&volumes[3], "/mnt/a/x", true);
    settle();
}

static void spare_across_a_reboot(void)
{
    begin_with_one_disk(FAULT_NONE);
    config_switch(CONFIG_ENCRYPTED | (one_in(2) ? CONFIG_EPHEMERAL : 0));
    engine_run_for(TENANCY);
    operator_flip_policy(only_pv());
    engine_run_for(MOMENT);
    step_after(0, cut_power, NULL);
    engine_run_for(TENANCY);
    if (only_pv()->reclaim_delete)
        sim_fail("no loss: the reboot has undone a Retain that was set by hand");
    settle();
}

/* After a Quick wipe the storage is offered as it is, but a key goes only after a look behind it. */
static void unseen_claim_after_a_quick_wipe(void)
{
    begin_with_one_disk(FAULT_NONE);
    config_switch(CONFIG_QUICK);
    live_under_delete();
    const Cell *cell = add_unseen_data(CONFIG_QUICK | CONFIG_ENCRYPTED, 0);
    step_after(0, cut_power, NULL);
    engine_run_for(TENANCY);
    if (!cell->bytes.tenant)
        sim_fail("no loss: the key went though the sample would have found data");
    settle();
}

static void remove_ledger_and_kill(void *unused)
{
    rules_note_amnesia();
    ledger_remove();
    process_die(DEATH_KILL);
}

/* Nothing on its PV tells that an operator kept the data, and no sample finds it. */
static void kept_ciphertext_loses_its_ledger(void)
{
    begin_with_one_disk(FAULT_NONE);
    const Cell *cell = add_unseen_data(CONFIG_ENCRYPTED, 1);
    step_after(0, remove_ledger_and_kill, NULL);
    engine_run_for(TENANCY);
    if (!cell->bytes.tenant)
        sim_fail("no loss: a lost ledger has cost the key");
    settle();
}

/* The volume lies on both disks, and the agent finds one before the other. */
static void ephemeral_data_outlasts_a_late_disk(void)
{
    world_reset(&(Fault){FAULT_POOLS}, 1);
    config_switch(CONFIG_POOL | CONFIG_SPANNING | CONFIG_ENCRYPTED | CONFIG_POOL_ENCRYPTED |
                  CONFIG_EPHEMERAL);
    step_after(0, process_start, NULL);
    engine_run_for(TENANCY);
    tenant_request(4);
    tenant_by_id(1)->lasting = true;
    engine_run_for(TENANCY);
    operator_flip_policy(only_pv());
    tenant_by_id(1)->lasting = false;
    engine_run_for(TENANCY);
    step_after(0, damage_ledger_and_kill, NULL);
    settle();
}

static void lose_mapping_and_kill(void *unused)
{
    mapping_lose(&volumes[3]);
    process_die(DEATH_KILL);
}

static void restart_with_the_disk_locked(void)
{
    step_after(0, lose_mapping_and_kill, NULL);
    engine_run_for(1);
    volumes[3].locked = true;
    step_after(0, process_start, NULL);
}

/* A lock that is soon given back costs no PV, and one that stays does not leave a dead one on offer. */
static void opening_meets_a_lock(void)
{
    begin_with_one_disk(FAULT_NONE);
    config_switch(CONFIG_ENCRYPTED);
    engine_run_for(TENANCY);
    unsigned uid = only_pv()->uid;
    restart_with_the_disk_locked();
    engine_run_for(3 * USEC_PER_SEC);
    volumes[3].locked = false;
    engine_run_for(TENANCY);
    if (only_pv()->uid != uid)
        sim_fail("no loss: a passing lock has cost the PV");

    restart_with_the_disk_locked();
    engine_run_for(2 * TENANCY);
    FOREACH_PV(pv)
    sim_fail("no silence: %s stays on offer though it cannot be opened", pv->name);
    volumes[3].locked = false;
    settle();
}

/* Stands for a claim that binds a restored PV, writes and loses the PV, all while no agent runs. */
static void cut_power_and_claim_unseen(void *unused)
{
    backup_restore();
    ApiPv *pv = only_pv();
    tenant_claim(pv);
    volume_write_encrypted(pv->volume, pv->claim->id, false, 0);
    server_lose(pv);
    process_die(DEATH_POWER_LOSS);
}

/* The wipe of a deleted PV is cut off, and nothing shows the next agent what was written since. */
static void wipe_without_pv_is_cut_off(void)
{
    begin_with_one_disk(FAULT_NONE);
    backup_take();
    ApiPv *pv = only_pv();
    const Volume *disk = pv->volume;
    tenant_claim(pv);
    pv->claim->lasting = true;
    engine_run_for(MOMENT);
    server_delete(pv);
    pv->claim->lasting = false;
    for (uint64_t end = clock_now() + TENANCY; !wipes_running(&process_agent()->wipes);) {
        if (clock_now() > end)
            sim_fail("the scenario needs a wipe");
        engine_run_for(USEC_PER_MSEC);
    }

    step_after(0, cut_power_and_claim_unseen, NULL);
    engine_run_for(TENANCY);
    if (count_written_cells(disk) == 0)
        sim_fail("no loss: a wipe went on over the data of a claim that came after it");
    settle();
}

const Scenario scenarios[] = {
    {"same-name-claim-after-restore", same_name_claim_after_restore},
    {"request-applied-again", request_applied_again},
    {"keep-races-the-wipe", keep_races_the_wipe},
    {"damage-takes-a-held-record", damage_takes_a_held_record},
    {"stale-disk-returns-alone", stale_disk_returns_alone},
    {"stale-disk-returns-unseen", stale_disk_returns_unseen},
    {"claimed-disk-is-forgotten", claimed_disk_is_forgotten},
    {"volume-grows-and-moves", volume_grows_and_moves},
    {"plaintext-under-a-header", plaintext_under_a_header},
    {"noise-meets-a-plain-class", noise_meets_a_plain_class},
    {"unseen-claim-before-a-reboot", unseen_claim_before_a_reboot},
    {"unseen-ephemeral-data-leaves-its-class", unseen_ephemeral_data_leaves_its_class},
    {"spare-across-a-reboot", spare_across_a_reboot},
    {"unseen-claim-after-a-quick-wipe", unseen_claim_after_a_quick_wipe},
    {"kept-ciphertext-loses-its-ledger", kept_ciphertext_loses_its_ledger},
    {"ephemeral-data-outlasts-a-late-disk", ephemeral_data_outlasts_a_late_disk},
    {"opening-meets-a-lock", opening_meets_a_lock},
    {"wipe-without-pv-is-cut-off", wipe_without_pv_is_cut_off},
    {"strangers-ask-for-copies", strangers_ask_for_copies},
    {"source-changes-hands-unseen", source_changes_hands_unseen},
    {"contents-are-deleted", contents_are_deleted},
    {"backup-outlasts-its-data", backup_outlasts_its_data},
    {"snapshot-races-the-wipe", snapshot_races_the_wipe},
    {"thin", world_run_thin},
    {0},
};
