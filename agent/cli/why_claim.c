/* What a claim waits for. The checks follow the order in which Kubernetes binds one. */
#include "agent/cli/why.h"

static Explanation check_deletion(const Question *question)
{
    const Claim *claim = &question->claim->base;
    if (!claim->meta.terminating)
        return NO_FINDING;

    const FullPv *pv = question->claim->bound ? facts_pv(question->facts, claim->volume_name) : NULL;
    const FullPod *pod = question->pod;
    Buffer message = {0};
    Buffer remedy = {0};
    buffer_printf(&message, "the claim %s is deleted, so no new pod can use it, and it goes once ",
                  claim->meta.name);
    if (pv && pv->base.reclaim_delete)
        buffer_printf(&remedy,
                      "to keep its data, first run `kubectl patch pv %s -p "
                      "'{\"spec\":{\"persistentVolumeReclaimPolicy\":\"Retain\"}}'`; then ",
                      command_word(pv->base.meta.name));
    if (pod) {
        buffer_printf(&message, "the pod %s has gone", pod->meta.name);
        buffer_printf(&remedy, "let it go with `kubectl delete pod %s -n %s`", command_word(pod->meta.name),
                      command_word(claim->meta.namespace));
    } else {
        buffer_printf(&message, "no pod or finalizer holds it");
        buffer_printf(&remedy, "see what holds it with `kubectl describe pvc %s -n %s`",
                      command_word(claim->meta.name), command_word(claim->meta.namespace));
    }
    return explanation(CAUSE_CLAIM_DELETED, buffer_take(&message), buffer_take(&remedy));
}

Explanation why_unsuitable(const FullPv *pv, const FullClaim *claim)
{
    if (pv_suits(pv, claim))
        return NO_FINDING;
    _cleanup_free_ char *wanted = access_modes_text(claim->base.access_modes);
    _cleanup_free_ char *offered = access_modes_text(pv->base.access_modes);
    return explanation_on(
        pv_node_name(pv), CAUSE_NO_MATCH,
        xasprintf("the PV %s is meant for the claim %s, but it has %s, %s, %s, and the claim asks "
                  "for %s, %s, %s",
                  pv->base.meta.name, claim->base.meta.name, size_text(pv->base.capacity).text,
                  volume_mode_names[pv->base.mode], offered, size_text(claim->base.size).text,
                  volume_mode_names[claim->base.mode], wanted),
        xstrdup("make the claim again with the PV's size, volumeMode and accessModes"));
}

static Explanation explain_binding(const FullPv *pv, const FullClaim *claim)
{
    return explanation_on(pv_node_name(pv), CAUSE_BINDING,
                          xasprintf("the PV %s fits the claim %s, and Kubernetes has yet to bind it",
                                    pv->base.meta.name, claim->base.meta.name),
                          xstrdup("wait; if that lasts, check that kube-controller-manager runs"));
}

static Explanation explain_bound(const Question *question, const FullPv *pv)
{
    const FullPod *pod = question->pod;
    Explanation found = why_volume(question->facts, pv, question->claim);
    if (!pod || !pod->node_name)
        return pod ? heavier(found, why_excluded(question, NULL)) : found;

    /* With other labels the PV's own Node fails this test too, and that has its own finding. */
    const FullNode *node = facts_node(question->facts, pod->node_name);
    if (!node || !pv->base.node_label || pv_reaches(pv, node) || text_equal(pod->node_name, pv_node_name(pv)))
        return found;
    return heavier(
        found, explanation_on(pv_node_name(pv), CAUSE_SCHEDULER_SKIPPED,
                              xasprintf("the pod's nodeName is %s, but the volume of its claim %s is on %s",
                                        pod->node_name, question->claim->base.meta.name, pv_node_name(pv)),
                              xstrdup("make the pod again without nodeName")));
}

static Explanation explain_taken(const Question *question, const FullPv *pv)
{
    const char *name = question->claim->base.meta.name;
    if (pv->base.phase >= PHASE_RELEASED)
        return explanation_after(xasprintf("the claim %s names the PV %s, which another claim has released; ",
                                           name, pv->base.meta.name),
                                 WEIGHT_BLOCKED, why_volume(question->facts, pv, NULL));
    return explanation(CAUSE_PV_TAKEN,
                       xasprintf("the claim %s names the PV %s, which belongs to the claim %s", name,
                                 pv->base.meta.name, pv->base.claim),
                       xstrdup("make the claim again with another volumeName, or none"));
}

static Explanation check_named_pv(const Question *question)
{
    const FullClaim *claim = question->claim;
    const char *name = claim->base.meta.name;
    const char *wanted = claim->base.volume_name;
    const FullPv *pv = facts_pv(question->facts, wanted);
    if (!wanted)
        return NO_FINDING;
    if (!pv && question->facts->forbidden[RESOURCE_PVS])
        return explain_unchecked(
            xasprintf("the claim %s %s the PV %s", name, claim->bound ? "is bound to" : "names", wanted),
            RESOURCE_PVS);
    if (!pv)
        return explanation(
            CAUSE_NO_PV, xasprintf("the claim %s names the PV %s, which does not exist", name, wanted),
            xstrdup(
                "find its volume with `kubectl localvol disks`, or make the claim again without volumeName"));
    if (pv->base.claim && !pv_is_promised_to(pv, claim))
        return explain_taken(question, pv);
    if (claim->bound)
        return explain_bound(question, pv);

    if (!pv->base.claim && !text_equal(pv->base.class_name, claim->base.class_name))
        return explanation(
            CAUSE_NO_MATCH,
            xasprintf("the claim %s names the PV %s, which is of another StorageClass", name, wanted),
            xasprintf("make the claim again with storageClassName: \"%s\"",
                      pv->base.class_name ? pv->base.class_name : ""));
    return heavier(why_unsuitable(pv, claim), explain_binding(pv, claim));
}

/* Kubernetes binds these without a pod, and does not ask whether their StorageClass exists. */
static Explanation check_ready_pv(const Question *question)
{
    const Facts *facts = question->facts;
    const FullClaim *claim = question->claim;
    const FullPv *promised = facts_find_pv(facts, claim, pv_is_promised_to);
    if (promised && pv_suits(promised, claim))
        return explain_binding(promised, claim);

    bool at_once =
        question->class ? !question->class->base.waits_for_consumer : !facts->forbidden[RESOURCE_CLASSES];
    const FullPv *offer = at_once ? facts_find_offer(facts, claim) : NULL;
    return offer ? explain_binding(offer, claim) : NO_FINDING;
}

static Explanation check_copy(const Question *question)
{
    /* why_unservable() lets a claim pass that a free PV would serve. */
    return question_is_dynamic(question) && question->claim->base.source &&
                   !facts_find_offer(question->facts, question->claim)
               ? why_copy(question)
               : NO_FINDING;
}

static Explanation check_selected(const Question *question)
{
    return question_is_dynamic(question) && question->claim->base.selected_node ? why_selected(question)
                                                                                : NO_FINDING;
}

static Explanation check_node_name(const Question *question)
{
    const FullPod *pod = question->pod;
    if (!pod || !pod->node_name || !question->class->base.waits_for_consumer)
        return NO_FINDING;
    return explanation_on(
        pod->node_name, CAUSE_SCHEDULER_SKIPPED,
        xasprintf("the pod %s sets nodeName: %s and so skips the scheduler, and only the scheduler "
                  "finds a volume for the claim %s",
                  pod->meta.name, pod->node_name, question->claim->base.meta.name),
        remedy_for_node_name(question->facts, pod));
}

/* Nothing is known to be in the way. `node` has room, if it is not NULL. */
static Explanation explain_wait(const Question *question, const char *node)
{
    const Facts *facts = question->facts;
    const char *name = question->claim->base.meta.name;
    _cleanup_free_ char *room = node ? xasprintf("%s has room for it, and ", node) : xstrdup("");
    _cleanup_free_ char *lead =
        xasprintf("the claim %s gets a volume when a pod that uses it is scheduled", name);

    if (!question->pod && !facts->forbidden[RESOURCE_PODS])
        return explanation_on(node, CAUSE_NO_POD, xasprintf("%s; %sno pod uses it yet", lead, room),
                              xstrdup("create a pod that uses the claim"));
    if (!question->pod)
        return explain_unchecked(node ? xasprintf("%s, and %s has room for it", lead, node) : take_ptr(&lead),
                                 RESOURCE_PODS);
    if (!node && facts->forbidden[RESOURCE_NODES])
        return explain_unchecked(take_ptr(&lead), RESOURCE_NODES);
    if (!node)
        return explanation(
            CAUSE_NOT_CHECKED,
            xasprintf("%s; no LocalVolumeNode or capacity object could be read to tell which nodes have room",
                      lead),
            xstrdup("run `localvol status` on the nodes"));

    _cleanup_free_ char *word = scheduler_word(question->pod);
    return explanation_on(
        node, CAUSE_ROOM_FOUND,
        xasprintf("%s; %sthe pod %s has no node yet; %s", lead, room, question->pod->meta.name, word),
        xasprintf("see `kubectl describe pod %s -n %s`", command_word(question->pod->meta.name),
                  command_word(facts->namespace)));
}

static Explanation explain_placement(const Question *question)
{
    const char *node = NULL;
    Explanation found = why_shortage(question);
    if (found.weight < WEIGHT_TROUBLE)
        found = heavier(found, why_excluded(question, &node));
    if (found.weight < WEIGHT_TROUBLE)
        found = heavier(found, why_unselected(question));
    return found.reason ? found : explain_wait(question, node);
}

Explanation why_claim(const Facts *facts, const FullClaim *claim, const FullPod *pod)
{
    static Explanation (*const checks[])(const Question *) = {check_deletion, check_named_pv, check_ready_pv,
                                                              why_class,      why_unservable, check_copy,
                                                              check_selected, check_node_name};

    bool waits = pod && (claim->base.meta.terminating || !pod->finished);
    const Question question = {facts, claim, facts_class(facts, claim), waits ? pod : NULL, NULL};
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        Explanation found = checks[i](&question);
        if (found.reason)
            return found;
    }
    return explain_placement(&question);
}
