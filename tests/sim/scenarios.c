/* Sequences that random schedules reach too seldom. The seed picks only the delays, and the same promises
 * judge them. */
#include "tests/sim/process.h"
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

static void restore_and_bind_namesake(void *unused)
{
    backup_restore();
    tenant_request(1);
    tenant_request(1);
    tenant_claim(only_pv());
    process_die(DEATH_KILL);
}

/* A restore brings back an unclaimed PV, and a new claim that has the last one's name takes it. */
static void namesake_claim_after_restore(void)
{
    begin_with_one_disk(FAULT_NONE);
    backup_take();
    live_under_retain();
    server_delete(only_pv());
    engine_run_for(MOMENT);
    step_after(0, restore_and_bind_namesake, NULL);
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

static bool kept;

static void keep_if_wiping(void *unused)
{
    const Shown *shown = &status_read()->items[0];
    const ControlRequest order = {
        .command = CONTROL_RELEASE_KEEP, .name = shown->name, .identity = shown->identity};
    if (shown->state == VOLUME_WIPING && process_order(&order) >= 0) {
        operator_allow(order.command, shown);
        kept = true;
    }
}

/* The order to keep the data comes after its wipe has been started, and before that has written. */
static void keep_races_the_wipe(void)
{
    begin_with_one_disk(FAULT_NONE);
    const Cell *first = &cells[only_pv()->volume->first_cell];
    live_under_retain();
    unsigned tenant = first->bytes.tenant;
    operator_flip_policy(only_pv());

    kept = false;
    for (unsigned i = 0; i < 200 && !kept; i++) {
        step_after(0, keep_if_wiping, NULL);
        engine_run_for(USEC_PER_MSEC / 2);
    }
    engine_run_for(USEC_PER_SEC);
    if (kept && tenant && !first->bytes.tenant)
        sim_fail("no loss: the wipe went ahead though the order to keep the data was accepted");
    settle();
}

const Scenario scenarios[] = {
    {"namesake-claim-after-restore", namesake_claim_after_restore},
    {"request-applied-again", request_applied_again},
    {"keep-races-the-wipe", keep_races_the_wipe},
    {0},
};
