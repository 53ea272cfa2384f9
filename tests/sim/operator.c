/* The operator's choices, and what each of them allows the agent to do. */
#include <string.h>

#include "tests/sim/process.h"
#include "tests/sim/rules.h"
#include "tests/sim/world.h"

static void keep_data(const Volume *volume)
{
    promises_note_kept(volume);
    volumes[volume - volumes].watched = false;
    tenants_excuse(volume);
    FOREACH_PV(pv)
    if (pv->volume == volume && pv->claim)
        pv->claim->intrudes = false;
}

void operator_clear_claim_ref(ApiPv *pv)
{
    trace("an operator clears the claimRef of %s", pv->name);
    pv->cleared = pv->reclaim_delete;
    if (pv->cleared)
        rules_note_ambush();
    else
        keep_data(pv->volume);
    pv->claim = NULL;
    server_update(pv);
}

void operator_flip_policy(ApiPv *pv)
{
    pv->reclaim_delete = !pv->reclaim_delete;
    /* An agent that has seen neither step cannot tell their order. */
    if (pv->cleared && !pv->reclaim_delete)
        keep_data(pv->volume);
    server_update(pv);
}

static void allow_on(ControlCommand command, const Volume *volume)
{
    if (command == CONTROL_RELEASE_KEEP)
        keep_data(volume);
    if (command == CONTROL_RELEASE_WIPE)
        tenants_give_up(volume);
    if (command == CONTROL_RELEASE_WIPE || command == CONTROL_RETIRE_WIPE)
        volumes[volume - volumes].watched = false;
    FOREACH_CELL(cell, volume)
    {
        cell->condemned |= command == CONTROL_RELEASE_WIPE;
        cell->ordered |= command == CONTROL_RELEASE_WIPE;
        cell->retiring |= command == CONTROL_RETIRE_WIPE;
        cell->bytes.given_up |= command == CONTROL_RELEASE_WIPE;
    }
}

/* What is said of a pool's disk holds for the thin volumes on it, as for any other. */
static void allow(ControlCommand command, const Volume *volume)
{
    FOREACH_VOLUME(each)
    if (each == volume || (each->store && volumes_overlap(each, volume)))
        allow_on(command, each);
}

void operator_allow(ControlCommand command, const Shown *volume)
{
    static const char *const names[CONTROL_COMMAND_COUNT] = {
        "status",   "release --wipe", "release --keep-data", "cordon",
        "uncordon", "retire",         "retire --wipe",       "forget"};
    trace("localvol %s %s (%s)", names[command], volume ? volume->name : "--all",
          volume && volume->identity ? volume->identity : "");

    if (volume)
        allow(command, volume->found ? volume->found : volume->recorded);
    else
        FOREACH_VOLUME(each)
    allow(command, each);
    if (volume && volume->recorded && volume->found && volume->recorded != volume->found)
        promises_note_lost(volume->recorded);
    ApiPv *pv = volume ? server_find(volume->name) : NULL;
    if (pv && command == CONTROL_FORGET)
        pv->forgotten = true;
    if (volume && volume->recorded && command == CONTROL_FORGET)
        volume->recorded->forgotten = true;
}

void operator_order(ControlCommand command, const Shown *volume)
{
    /* An agent that dies before it answers may have taken the order. */
    Cell before[CELL_LIMIT];
    memcpy(before, cells, sizeof cells);
    operator_allow(command, volume);

    const ControlRequest request = {.command = command,
                                    .all = !volume,
                                    .name = volume ? volume->name : NULL,
                                    .identity = volume ? volume->identity : NULL,
                                    .claim =
                                        command == CONTROL_RELEASE_KEEP && one_in(2) ? "ns/data0" : NULL};
    if (process_order(&request) < 0)
        memcpy(cells, before, sizeof cells);
}
