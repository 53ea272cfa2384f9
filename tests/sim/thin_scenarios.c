#include "tests/sim/thin_scenarios.h"

#include "agent/node/agent.h"
#include "agent/node/storage/live_pool.h"
#include "tests/sim/contents.h"
#include "tests/sim/process.h"
#include "tests/sim/thin.h"
#include "tests/sim/world.h"

#define MOMENT (30 * USEC_PER_SEC)
#define TENANCY (2 * USEC_PER_MINUTE)

static void begin(void)
{
    world_reset((Fault[]){FAULT_POOLS, FAULT_THIN}, 2);
    config_switch(CONFIG_POOL | CONFIG_SPANNING | CONFIG_THIN | (one_in(2) ? CONFIG_POOL_ENCRYPTED : 0));
    step_after(0, process_start, NULL);
    engine_run_for(TENANCY);
}

static void end(void)
{
    for (unsigned id = 1; tenant_by_id(id); id++)
        tenant_by_id(id)->lasting = false;
    settle();
}

/* The claim stays. Gives its PV, or NULL if it gets none. */
static ApiPv *ask(Tenant wanted)
{
    wanted.size = 2 * CELL_BYTES;
    wanted.lasting = true;
    const Tenant *claim = tenant_ask(wanted);
    engine_run_for(TENANCY);
    FOREACH_PV(pv)
    if (pv->claim == claim)
        return pv;
    return NULL;
}

static ApiPv *provision(Tenant wanted)
{
    ApiPv *pv = ask(wanted);
    if (!pv)
        sim_fail("no silence: a claim that could be served gets no volume");
    return pv;
}

static ApiContent *take(const ApiPv *pv, bool deletes)
{
    ApiContent *content = content_take(pv->claim->name.space, pv->volume->member.id, deletes);
    engine_run_for(TENANCY);
    if (!content_is_ready(content))
        sim_fail("no silence: a snapshot that could be taken is not");
    return content;
}

static void delete_with_snapshot(ApiContent *content)
{
    content->snapshot_terminating = content->being_deleted = content->terminating = true;
    content_update(content);
}

static void release(ApiPv *pv)
{
    pv->claim->exists = false;
    pv->claim->let_go = true;
    server_update(pv);
}

void strangers_ask_for_copies(void)
{
    begin();
    const ApiPv *pv = provision((Tenant){0});
    const ApiContent *content = take(pv, true);
    provision((Tenant){.source_kind = SOURCE_SNAPSHOT, .source = content->snapshot});
    provision((Tenant){.source_kind = SOURCE_CLAIM, .source = pv->claim->name});

    content_take(SPACE_OTHER, pv->volume->member.id, true);
    content_import(SPACE_OTHER, pv->volume->member.id, true);
    ask((Tenant){.name.space = SPACE_OTHER, .source_kind = SOURCE_CLAIM, .source = pv->claim->name});
    ask((Tenant){.name.space = SPACE_OTHER,
                 .source_kind = SOURCE_SNAPSHOT,
                 .source = content_claim_falsely(SPACE_OTHER, content)});
    ask((Tenant){.filesystem = true, .source_kind = SOURCE_CLAIM, .source = pv->claim->name});
    end();
}

/* The watch still shows the PV as its first claim's, when a tenant of another namespace has written to it. */
void source_changes_hands_unseen(void)
{
    begin();
    ApiPv *pv = provision((Tenant){0});
    const Name first = pv->claim->name;
    operator_flip_policy(pv);
    engine_run_for(MOMENT);

    client_stall_watch(COLLECTION_PVS, 3 * TENANCY);
    release(pv);
    engine_run_for(MOMENT);
    operator_clear_claim_ref(pv);
    engine_run_for(MOMENT);
    tenant_claim(pv);
    pv->claim->name.space = SPACE_OTHER;
    pv->claim->lasting = true;
    server_update(pv);
    engine_run_for(MOMENT);

    if (one_in(2))
        content_take(SPACE_OWN, pv->volume->member.id, true);
    else
        ask((Tenant){.source_kind = SOURCE_CLAIM, .source = first});
    engine_run_for(3 * TENANCY);
    end();
}

/* Under Retain; under Delete while another content has the handle; under a policy that changes while the
 * watch is behind; and before any snapshot is taken. */
void contents_are_deleted(void)
{
    begin();
    const ApiPv *pv = provision((Tenant){0});
    ApiContent *first = take(pv, false);
    delete_with_snapshot(first);
    engine_run_for(TENANCY);

    ApiContent *second = content_import(SPACE_OWN, first->snapshot_id, true);
    ApiContent *third = content_import(SPACE_OTHER, first->snapshot_id, true);
    engine_run_for(TENANCY);
    delete_with_snapshot(second);
    engine_run_for(TENANCY);

    client_stall_watch(COLLECTION_CONTENTS, MOMENT);
    delete_with_snapshot(third);
    client_stall_watch(COLLECTION_CONTENTS, TENANCY);
    third->deletes = false;
    content_update(third);
    engine_run_for(2 * TENANCY);
    if (!thin_find(first->snapshot_id) || first->exists || second->exists || third->exists)
        sim_fail("no loss: the snapshot does not outlast its contents");

    ApiContent *early = content_take(SPACE_OWN, pv->volume->member.id, true);
    early->protected = early->terminating = true;
    content_update(early);
    end();
}

static void kill_agent(void *unused)
{
    process_die(DEATH_KILL);
}

/* A restore brings back a content whose snapshot has been deleted, and a claim whose copy has been wiped. */
void backup_outlasts_its_data(void)
{
    begin();
    const ApiPv *source = provision((Tenant){0});
    ApiContent *content = take(source, true);
    Tenant *claim = tenant_ask((Tenant){
        .size = 2 * CELL_BYTES, .lasting = true, .source_kind = SOURCE_CLAIM, .source = source->claim->name});
    backup_take();
    delete_with_snapshot(content);
    engine_run_for(TENANCY);

    _cleanup_free_ char *name = xasprintf(POOL_VOLUME_PREFIX CLAIM_UID, claim->id);
    if (!server_find(name))
        sim_fail("the scenario needs a copy");
    release(server_find(name));
    for (uint64_t limit = clock_now() + TENANCY; server_find(name) && clock_now() < limit;)
        engine_run_for(USEC_PER_MSEC);
    backup_restore();
    step_after(0, kill_agent, NULL);
    engine_run_for(2 * TENANCY);
    end();
}

/* The claim goes as the pool is told to take the snapshot, and the pool is slow. */
void snapshot_races_the_wipe(void)
{
    begin();
    ApiPv *pv = provision((Tenant){0});
    content_take(SPACE_OWN, pv->volume->member.id, true);
    process_delay_next_job(GRACE);
    for (uint64_t limit = clock_now() + TENANCY;
         !pools_are_working(inventory_pools(process_agent()->inventory));) {
        if (clock_now() > limit)
            sim_fail("the scenario needs a change to the pool");
        engine_run_for(USEC_PER_MSEC);
    }
    release(pv);
    engine_run_for(TENANCY);
    end();
}
