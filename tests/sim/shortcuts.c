/* A shortcut must do for its entries just what a full plan of the same snapshot would. */
#include "agent/plan/plan.h"
#include "tests/sim/promises.h"

void __real_plan_make(const Snapshot *snapshot, Plan *ret);
bool __real_plan_shortcut(const Snapshot *snapshot, const Footprint *footprint, Plan *ret);

static bool has_action(const Plan *plan, const Action *wanted)
{
    for (const Action *action = plan->actions; action < plan->actions + plan->action_count; action++)
        if (action->kind == wanted->kind && action->entry == wanted->entry && action->need == wanted->need &&
            text_equal(action->name, wanted->name))
            return true;
    return false;
}

STAND_IN(bool, plan_shortcut, const Snapshot *snapshot, const Footprint *footprint, Plan *ret)
{
    if (!__real_plan_shortcut(snapshot, footprint, ret))
        return false;

    _cleanup_(plan_clear) Plan full = {0};
    __real_plan_make(snapshot, &full);
    for (const Action *action = ret->actions; action < ret->actions + ret->action_count; action++) {
        trace("    by a shortcut: action %d for %s", (int)action->kind, action->name);
        if (!has_action(&full, action))
            sim_fail("no shortcut may differ from the full plan, but that for %s does", action->name);
        tally->shortcuts += action->kind == ACTION_CREATE;
    }
    return true;
}
