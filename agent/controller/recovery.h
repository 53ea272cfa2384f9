/* The steps that remove a PV whose node or storage is lost. Each follows from the objects alone, so another
 * controller can take over between any two. */
#pragma once

#include "agent/controller/controller.h"

typedef enum Step {
    STEP_NONE,
    STEP_RETAIN, /* and mark the PV as one that is being removed */
    STEP_DELETE_CLAIM,
    STEP_DELETE_PV,
} Step;

bool recovery_has_begun(const ClusterPv *pv);

/* The claim that is bound to the PV, or NULL. */
const ClusterClaim *recovery_claim(const Cache *claims, const ClusterPv *pv);

/* `claim` is NULL if there is none, or if it must stay. */
Step recovery_next_step(const ClusterPv *pv, const ClusterClaim *claim);

/* `cause` is a clause. */
void recovery_take_step(Shift *shift, Step step, const ClusterPv *pv, const char *cause);
void recovery_rehearse(Shift *shift, const ClusterPv *pv, const char *cause);
void recovery_call_off(Shift *shift, const ClusterPv *pv);
void recovery_warn(Shift *shift, const ClusterPv *pv, const char *reason, const char *message);
