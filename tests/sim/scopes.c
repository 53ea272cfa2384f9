/* A plan of a scope must do just what a plan of everything would. */
#include "agent/node/agent.h"
#include "tests/sim/process.h"
#include "tests/sim/promises.h"
#include "tests/sim/rules.h"

void __real_plan_make(const Snapshot *snapshot, Plan *ret);

static json_t *deeds_of(const Plan *plan)
{
    json_t *deeds = json_pack("[o I]", ledger_change_to_json(&plan->change), (json_int_t)plan->wake);
    for (const Action *action = plan->actions; action < plan->actions + plan->action_count; action++)
        json_array_append_new(deeds, json_pack("[i s? s? i I]", action->kind, action->name,
                                               action->entry ? action->entry->local_path : NULL, action->need,
                                               (json_int_t)action->until));
    for (const PoolStep *step = plan->steps; step < plan->steps + plan->step_count; step++)
        json_array_append_new(deeds, json_pack("[s b i s s]", step->pool->local_path, step->only_look,
                                               step->op.kind, step->op.volume.id, step->op.volume.origin));
    for (const TaskOrder *order = plan->tasks; order < plan->tasks + plan->task_count; order++)
        json_array_append_new(deeds, json_pack("[s i s b]", order->pool->local_path, order->task.kind,
                                               order->task.volume.id, order->may_start));
    for (size_t i = 0; i < plan->update_count; i++)
        json_array_append_new(deeds,
                              json_pack("[s i]", plan->updates[i].claim->meta.uid, plan->updates[i].resize));
    for (size_t i = 0; i < plan->refusal_count; i++)
        json_array_append_new(deeds, json_string(plan->refusals[i].message));
    for (size_t i = 0; i < plan->content_update_count; i++) {
        const ContentUpdate *update = &plan->content_updates[i];
        json_array_append_new(deeds,
                              json_pack("[s i s? s?]", update->content->meta.name, update->step,
                                        update->snapshot ? update->snapshot->id : NULL, update->message));
    }
    return deeds;
}

static void compare_plans(const Plan *narrow, const Plan *full)
{
    json_auto_t *done = deeds_of(narrow);
    json_auto_t *due = deeds_of(full);
    if (!json_equal(done, due))
        sim_fail("no volume may be left out of a plan, but it has %s for %s", json_dumps(done, 0),
                 json_dumps(due, 0));
    tally->narrow_plans += narrow->volume_count < full->volume_count;
}

static void compare_states(const Scope *scope, const Plan *full)
{
    size_t states[VOLUME_STATE_COUNT] = {0};
    for (size_t i = 0; i < full->volume_count; i++)
        states[full->volumes[i].state]++;
    for (size_t state = 0; state < VOLUME_STATE_COUNT; state++)
        if (states[state] != scope->states[state])
            sim_fail("no volume may be left out of a plan, but %zu count as %s, not %zu",
                     scope->states[state], volume_state_names[state], states[state]);
}

void scopes_check(const Snapshot *snapshot, const Plan *plan)
{
    Agent *agent = process_agent();
    Snapshot whole = *snapshot;
    whole.ledger = ledger_file_content(agent->ledger);
    whole.covered = NULL;
    whole.changed_pvs = NULL;
    inventory_list(agent->inventory, &whole);

    _cleanup_(plan_clear) Plan full = {0};
    __real_plan_make(&whole, &full);
    compare_plans(plan, &full);
    if (!full.provisional)
        compare_states(&agent->scope, &full);
    rules_check_plan(&whole, &full);
}
