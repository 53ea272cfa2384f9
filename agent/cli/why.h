/* The decisions of `why`. All are pure, and state only what the facts establish. */
#pragma once

#include "agent/cli/why_explanation.h"

/* A claim, as one pod wants it. */
typedef struct Question {
    const Facts *facts;
    const FullClaim *claim;
    const FullClass *class; /* NULL if it has none, or that does not exist or was not read */
    const FullPod *pod;     /* NULL if none is known */
    const char *home;       /* the node that has the source of a copy, once that is known */
} Question;

static inline bool question_is_dynamic(const Question *question)
{
    return question->class && question->class->base.dynamic;
}

/* These always give a finding. `pod` may be NULL for a claim. */
Explanation why_pod(const Facts *facts, const FullPod *pod);
Explanation why_claim(const Facts *facts, const FullClaim *claim, const FullPod *pod);
Explanation why_pv(const Facts *facts, const FullPv *pv);

/* The same for a PV and the claim that it is bound to, which is NULL if there is none or it was not read. */
Explanation why_volume(const Facts *facts, const FullPv *pv, const FullClaim *claim);

/* The rest give NO_FINDING where they see nothing in the way. */

/* A PV that names the claim, or that the claim names, differs from what that asks for. */
Explanation why_unsuitable(const FullPv *pv, const FullClaim *claim);

/* The claim has no StorageClass that localvol serves. A waiting claim must pass this before the others. */
Explanation why_class(const Question *question);

/* A dynamic class can never serve the claim. */
Explanation why_unservable(const Question *question);

/* A restore or a clone that a dynamic class is to make. It always gives a finding. */
Explanation why_copy(const Question *question);

/* The agent on that node has begun the claim's volume. */
Explanation why_begun(const Question *question, const char *node);

/* Nothing is known to keep that node's agent from making the claim's volume. It always gives a finding. */
Explanation why_awaiting_agent(const Question *question, const char *node);

/* A dynamic claim that the scheduler has given a node. It always gives a finding. */
Explanation why_selected(const Question *question);

/* A dynamic claim that has no node, though one has room. */
Explanation why_unselected(const Question *question);

/* No node has a PV or room for the claim. */
Explanation why_shortage(const Question *question);

/* A volume that is not on offer would serve the claim, on a node that its pod may use. */
Explanation why_withheld(const Question *question);

/* Every node that has the claim's volume, or room for it, is ruled out. Otherwise `*ret_node` is one that is
 * not, or NULL if that is not known. */
Explanation why_excluded(const Question *question, const char **ret_node);

/* False only if something is known to keep the pod, or a volume of the class, off that node. */
bool question_admits(const Question *question, const char *node_name);

/* How to give a pod the node that its nodeName gave it, through the scheduler. */
char *remedy_for_node_name(const Facts *facts, const FullPod *pod);

/* What the scheduler has to say of a pod that has no node, to end a sentence with. */
char *scheduler_word(const FullPod *pod);
