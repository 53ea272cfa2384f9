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

/* Whether STEP_RETAIN was taken for the PV's present claim, and still holds. */
bool recovery_has_begun(const ClusterPv *pv);

/* The claim that is bound to the PV, or NULL. */
const Claim *recovery_claim(const Cache *claims, const ClusterPv *pv);

/* For a PV that is lost. `claim` is recovery_claim(); the caller decides whether that may go. */
Step recovery_next_step(const ClusterPv *pv, const Claim *claim);

/* Sends the step's write, unless the writer holds it back. `cause` is a clause for the log and Events. */
void recovery_take_step(Reconciler *reconciler, Step step, const ClusterPv *pv, const char *cause);

/* Says what would go, and changes nothing. */
void recovery_rehearse(Reconciler *reconciler, const ClusterPv *pv, const char *cause);

/* Takes the mark off a PV that is no longer lost. */
void recovery_call_off(Reconciler *reconciler, const ClusterPv *pv);

/* A Warning on the claim that is bound to the PV, else on the PV. */
void recovery_warn(Reconciler *reconciler, const ClusterPv *pv, const char *reason, const char *message);
