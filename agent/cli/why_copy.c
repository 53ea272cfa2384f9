/* What a restore or a clone waits for. Its source decides its node, so no other node's room matters. */
#include "agent/cli/why.h"

static Explanation check_rights(const Question *question)
{
    const Claim *claim = &question->claim->base;
    bool clone = claim->source_kind == SOURCE_CLAIM;
    const Resource needed[] = {clone ? RESOURCE_CLAIMS : RESOURCE_SNAPSHOTS,
                               clone ? RESOURCE_PVS : RESOURCE_CONTENTS, RESOURCE_NODES};
    for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
        if (question->facts->forbidden[needed[i]])
            return explain_unchecked(
                xasprintf("the claim %s waits for a copy of %s", claim->meta.name, claim->source), needed[i]);
    return NO_FINDING;
}

static Explanation check_pod(const Question *question, const char *node)
{
    const FullPod *pod = question->pod;
    if (!pod || !pod->node_name)
        return why_excluded(question, NULL);
    if (text_equal(pod->node_name, node))
        return why_excluded(&(Question){question->facts, question->claim, question->class, NULL, node}, NULL);
    return explanation_on(node, CAUSE_SCHEDULER_SKIPPED,
                          xasprintf("the pod's nodeName is %s, but the data source of its claim %s is on %s",
                                    pod->node_name, question->claim->base.meta.name, node),
                          xstrdup("make the pod again without nodeName"));
}

static Explanation check_label(const Question *question, const char *node)
{
    const Claim *claim = &question->claim->base;
    if (claim->node_label && text_equal(claim->selected_node, node))
        return NO_FINDING;

    char *lead =
        xasprintf("the claim %s waits for the controller to give it the node %s, which has its data source",
                  claim->meta.name, node);
    if (question->facts->controller == CONTROLLER_ABSENT)
        return explain_no_controller(lead);
    if (question->facts->controller == CONTROLLER_UNKNOWN)
        return explain_unchecked(lead, RESOURCE_LEASES);
    return explanation_on(node, CAUSE_PROVISIONING, lead,
                          xstrdup("wait; if that lasts, the controller's log gives the cause"));
}

static Explanation check_refusal(const Question *question, const char *node)
{
    const Claim *claim = &question->claim->base;
    const ClaimEvent *event = facts_event(question->facts, question->claim);
    const NodeReport *report = facts_report(question->facts, node);
    const ClassRoom *room = report_room(report, question->class);
    /* The controller may run on that node too, and its Events are about faults that have ended. */
    bool refused = event && text_equal(event->host, node) && !event->no_room &&
                   !text_starts_with(event->message, SOURCE_FAULT_LEAD);
    if (refused)
        return explanation_on(node, CAUSE_REFUSED,
                              xasprintf("the agent on %s refused the claim %s at %s: %s", node,
                                        claim->meta.name, event->time, event->message),
                              xstrdup("correct that; if the fault is the claim's, make it again"));
    if (!report || !report->itemised || (room && room->largest >= claim->size))
        return NO_FINDING;
    return explanation_on(
        node, CAUSE_NO_ROOM,
        xasprintf("only %s has the data source of the claim %s, which asks for %s, and the largest possible "
                  "volume there is %s",
                  node, claim->meta.name, size_text(claim->size).text,
                  size_text(room ? room->largest : 0).text),
        xasprintf("add a disk to the class %s on %s, or delete snapshots or claims there",
                  question->class->base.infra_class, node));
}

static Explanation check_companions(const Question *question, const char *node)
{
    const Claim *claim = &question->claim->base;
    if (!claim->companions || !question->pod)
        return NO_FINDING;
    return explanation_on(
        node, CAUSE_PROVISIONING,
        xasprintf("the claim %s gets its volume on %s together with the other claims of the pod %s",
                  claim->meta.name, node, question->pod->meta.name),
        xasprintf("wait; if that lasts, see `kubectl localvol why pod/%s -n %s`",
                  command_word(question->pod->meta.name), command_word(claim->meta.namespace)));
}

Explanation why_copy(const Question *question)
{
    static Explanation (*const checks[])(const Question *, const char *) = {check_pod, check_label, why_begun,
                                                                            check_refusal, check_companions};

    Explanation found = check_rights(question);
    if (found.reason)
        return found;

    const Claim *claim = &question->claim->base;
    const CopySource source = facts_source(question->facts, question->claim);
    Question placed = *question;
    placed.home = source.node ? source.node->meta.name : NULL;
    if (source.fault)
        return explanation_on(placed.home, CAUSE_NO_SOURCE,
                              xasprintf("the claim %s waits, as " SOURCE_FAULT_LEAD "%s %s", claim->meta.name,
                                        claim->source, source.fault),
                              xstrdup(source.remedy));

    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        found = checks[i](&placed, placed.home);
        if (found.reason)
            return found;
    }
    return why_awaiting_agent(&placed, placed.home);
}
