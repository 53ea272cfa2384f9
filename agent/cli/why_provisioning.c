/* What a claim on a dynamic class waits for, other than room. */
#include "agent/cli/why.h"

#include "agent/controller/diagnosis.h"
#include "pool/kind.h"

#define NEEDS_LABEL "an agent sees it only once the controller has labelled it"

/* The configuration is not in the API, but the pools show what kind the class has. */
static bool has_only_directories(const Question *question)
{
    bool found = false;
    MAP_FOREACH(const NodeReport, report, &question->facts->reports) {
        const ClassRoom *room = report_room(report, question->class);
        if (room && room->largest > 0 && !room->directory)
            return false;
        found |= room && room->directory;
    }
    return found;
}

/* Only a LocalVolumeNode tells, so without one a claim for a copy is taken at its word. */
static bool is_thin(const Question *question)
{
    bool known = false;
    MAP_FOREACH(const NodeReport, report, &question->facts->reports) {
        const ClassRoom *room = report_room(report, question->class);
        if (room && room->thin)
            return true;
        known |= room && report->itemised;
    }
    return !known && question->claim->base.source_kind != SOURCE_NONE;
}

/* NULL where the kind has no bearing on which claims are served. */
static const PoolKind *infer_kind(const Question *question)
{
    bool thin = is_thin(question);
    bool tree = has_only_directories(question);
    for (const PoolKind *const *kind = pool_kinds; *kind; kind++)
        if (thin ? (*kind)->thin : tree && class_has_pool_of(&(ClassConfig){.pool = *kind}, STORAGE_TREE))
            return *kind;
    return NULL;
}

Explanation why_unservable(const Question *question)
{
    if (!question_is_dynamic(question) || facts_find_offer(question->facts, question->claim))
        return NO_FINDING;

    const StorageClass *class = &question->class->base;
    const ClassConfig infra = {.pool = infer_kind(question)};
    _cleanup_free_ char *fault = claim_fault_on(&question->claim->base, class, &infra);
    if (!fault)
        return NO_FINDING;

    char *message =
        xasprintf("no volume can be made for the claim %s: %s", question->claim->base.meta.name, fault);
    if (!class->waits_for_consumer)
        return explanation(CAUSE_BINDING_MODE, message,
                           xasprintf("delete the StorageClass %s, and make it again with volumeBindingMode: "
                                     "WaitForFirstConsumer",
                                     class->meta.name));
    if (class->parameter_error || (class_is_thin(&infra) && !thin_serves_fs_type(class->fs_type)))
        return explanation(
            CAUSE_BAD_PARAMETER, message,
            xasprintf("delete the StorageClass %s, and make it again with that corrected", class->meta.name));
    return explanation(CAUSE_UNSUPPORTED, message,
                       xstrdup("make the claim again with that changed, or on another class"));
}

static char *remedy_choose_again(const Claim *claim)
{
    return xasprintf(
        "have the scheduler choose again: `kubectl annotate pvc %s -n %s " ANNOTATION_SELECTED_NODE "-`",
        command_word(claim->meta.name), command_word(claim->meta.namespace));
}

static char *remedy_for_full_node(const Facts *facts, const char *node)
{
    if (facts->enforced)
        return xstrdup("wait; the claim goes back to the scheduler, which heeds each node's room");
    return xasprintf(
        "make room on %s, or keep the scheduler from choosing it again: set storageCapacity: Enforce, or "
        "give the pod a nodeSelector",
        node);
}

static Explanation explain_event(const Question *question, const ClaimEvent *event, const char *node)
{
    char *remedy = node && event->no_room ? remedy_for_full_node(question->facts, node)
                                          : xstrdup("correct that, and the claim goes ahead by itself");
    return explanation_on(node, CAUSE_REFUSED,
                          xasprintf("%s%s refused the claim %s at %s: %s",
                                    node ? "the agent on " : "the controller", node ? node : "",
                                    question->claim->base.meta.name, event->time, event->message),
                          remedy);
}

static Explanation check_node(const Question *question, const char *node)
{
    const Facts *facts = question->facts;
    const Claim *claim = &question->claim->base;
    if (!facts->forbidden[RESOURCE_NODES] && !facts_node(facts, node))
        return explanation_on(
            node, CAUSE_NODE_GONE,
            xasprintf("the scheduler chose the node %s for the claim %s, and it does not exist", node,
                      claim->meta.name),
            remedy_choose_again(claim));

    Explanation found =
        explanation_after(xasprintf("the scheduler chose %s for the claim %s, but ", node, claim->meta.name),
                          WEIGHT_BLOCKED, explain_silence(facts, node));
    if (found.reason && !facts_report(facts, node)) {
        _cleanup_free_ char *again = remedy_choose_again(claim);
        free(found.remedy);
        found.remedy = xasprintf("run the agent on %s; or keep the pod off that node, and %s", node, again);
    }
    return found;
}

static Explanation check_label(const Question *question, const char *node)
{
    const Facts *facts = question->facts;
    const Claim *claim = &question->claim->base;
    const ClaimEvent *event = facts_event(facts, question->claim);
    if (claim->node_label)
        return NO_FINDING;

    _cleanup_free_ char *lead =
        xasprintf("the scheduler chose %s for the claim %s, but " NEEDS_LABEL, node, claim->meta.name);
    if (facts->controller == CONTROLLER_ABSENT)
        return explain_no_controller(take_ptr(&lead));
    if (facts->controller == CONTROLLER_UNKNOWN)
        return explain_unchecked(take_ptr(&lead), RESOURCE_LEASES);
    /* Only the controller's configuration tells of this fault. Its other Events are about nodes, and may be
     * old. */
    if (event && text_starts_with(event->message, "the StorageClass "))
        return explain_event(question, event, NULL);
    if (facts->forbidden[RESOURCE_EVENTS])
        return explain_unchecked(take_ptr(&lead), RESOURCE_EVENTS);
    return explanation_on(node, CAUSE_PROVISIONING, take_ptr(&lead),
                          xstrdup("wait; if that lasts, the controller's log gives the cause"));
}

/* Once the volume is begun it has taken its room, so the figures no longer say whether it fits. */
Explanation why_begun(const Question *question, const char *node)
{
    const Claim *claim = &question->claim->base;
    const NodeReport *report = facts_report(question->facts, node);
    _cleanup_free_ char *name = xasprintf(POOL_VOLUME_PREFIX "%s", claim->meta.uid);
    const ReportedVolume *volume = report_volume(report, name);
    if (!volume)
        return NO_FINDING;
    if (!volume->reason)
        return explanation_on(node, CAUSE_PROVISIONING,
                              xasprintf("the agent on %s is making the volume of the claim %s%s%s", node,
                                        claim->meta.name, volume->progress ? ": " : "",
                                        volume->progress ? volume->progress : ""),
                              xstrdup("wait"));
    return explanation_after(xasprintf("the volume of the claim %s has no PV yet: ", claim->meta.name),
                             WEIGHT_BLOCKED, explain_reported(report, volume));
}

static Explanation check_refusal(const Question *question, const char *node)
{
    const Facts *facts = question->facts;
    const Claim *claim = &question->claim->base;
    const NodeReport *report = facts_report(facts, node);
    const ClassRoom *room = report_room(report, question->class);
    const ClaimEvent *event = facts_event(facts, question->claim);
    bool refused = event && text_equal(event->host, node);
    bool full = report && report->itemised && (!room || room->largest < claim->size);
    if (!refused && !full)
        return NO_FINDING;

    /* If the claim would fare no better elsewhere, that is the cause. */
    Explanation found = full || event->no_room ? why_shortage(question) : NO_FINDING;
    if (!found.reason && (full || event->no_room))
        found = why_excluded(question, NULL);
    if (found.weight >= WEIGHT_TROUBLE)
        return found;
    explanation_clear(&found);
    if (refused)
        return explain_event(question, event, node);
    return explanation_on(
        node, CAUSE_REFUSED,
        xasprintf("the scheduler chose %s for the claim %s, which asks for %s, and the largest "
                  "possible volume there is %s",
                  node, claim->meta.name, size_text(claim->size).text,
                  size_text(room ? room->largest : 0).text),
        remedy_for_full_node(facts, node));
}

Explanation why_awaiting_agent(const Question *question, const char *node)
{
    const Facts *facts = question->facts;
    _cleanup_free_ char *lead = xasprintf("the claim %s waits for the agent on %s to make its volume",
                                          question->claim->base.meta.name, node);
    Explanation unready = explanation_after(xasprintf("%s, and ", lead), WEIGHT_BLOCKED,
                                            explain_unready(facts_report(facts, node)));
    if (unready.reason)
        return unready;
    if (facts->forbidden[RESOURCE_EVENTS])
        return explain_unchecked(take_ptr(&lead), RESOURCE_EVENTS);
    return explanation_on(
        node, CAUSE_PROVISIONING, take_ptr(&lead),
        xasprintf("wait; if that lasts, see `kubectl localvol status --node %s`", command_word(node)));
}

Explanation why_selected(const Question *question)
{
    static Explanation (*const checks[])(const Question *, const char *) = {check_node, check_label,
                                                                            why_begun, check_refusal};
    const char *node = question->claim->base.selected_node;
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        Explanation found = checks[i](question, node);
        if (found.reason)
            return found;
    }
    return why_awaiting_agent(question, node);
}

Explanation why_unselected(const Question *question)
{
    const Facts *facts = question->facts;
    const Claim *claim = &question->claim->base;
    if (!question_is_dynamic(question) || facts_find_offer(facts, question->claim))
        return NO_FINDING;
    if (facts->controller == CONTROLLER_ABSENT)
        return explain_no_controller(
            xasprintf("the claim %s is on a dynamic class, so " NEEDS_LABEL, claim->meta.name));
    if (facts->enforced && !facts->forbidden[RESOURCE_CAPACITIES] &&
        !map_get(&facts->published, claim->class_name))
        return explanation(
            CAUSE_NO_CAPACITY,
            xasprintf("the scheduler heeds capacity objects, and no agent publishes one for the "
                      "StorageClass %s of the claim %s",
                      claim->class_name, claim->meta.name),
            xstrdup("check that infraStorageClassEnforcement allows the class, and that the agents may "
                    "write CSIStorageCapacity objects; or set storageCapacity: Publish"));

    /* Between two turns of a loop the claim has no node, and only the Event tells. */
    const ClaimEvent *event = facts_event(facts, question->claim);
    const ClassRoom *room = event ? report_room(facts_report(facts, event->host), question->class) : NULL;
    bool still_full = event && event->no_room && event->host && (!room || room->largest < claim->size);
    return question->pod && still_full && !facts->enforced ? explain_event(question, event, event->host)
                                                           : NO_FINDING;
}
