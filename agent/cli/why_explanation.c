#include "agent/cli/why_explanation.h"

#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/quantity.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define PLAIN LETTERS "0123456789-_./:+@=,"

static const struct {
    const char *name;
    Weight weight;
} causes[CAUSE_COUNT] = {
    [CAUSE_OK] = {"Ok", WEIGHT_FINE},
    [CAUSE_NOT_LOCALVOL] = {"NotLocalvol", WEIGHT_FINE},
    [CAUSE_ROOM_FOUND] = {"WaitingForScheduler", WEIGHT_FINE},
    [CAUSE_NO_POD] = {"WaitingForPod", WEIGHT_PASSING},
    [CAUSE_BINDING] = {"Binding", WEIGHT_PASSING},
    [CAUSE_PROVISIONING] = {"Provisioning", WEIGHT_PASSING},
    [CAUSE_GROWING] = {"Growing", WEIGHT_PASSING},
    [CAUSE_FILESYSTEM_GROWING] = {"FileSystemResizePending", WEIGHT_PASSING},
    [CAUSE_RESERVED] = {"Reserved", WEIGHT_PASSING},
    [CAUSE_RELEASED] = {"Released", WEIGHT_PASSING},
    [CAUSE_NOT_CHECKED] = {"NotChecked", WEIGHT_UNCHECKED},
    [CAUSE_OTHER_PROVISIONER] = {"OtherProvisioner", WEIGHT_TROUBLE},
    [CAUSE_CANNOT_GROW] = {"CannotGrow", WEIGHT_TROUBLE},
    [CAUSE_PV_DELETED] = {"VolumeDeleted", WEIGHT_TROUBLE},
    [CAUSE_RETAINED] = {"Retained", WEIGHT_TROUBLE},
    [CAUSE_AGENT_DOWN] = {"AgentDown", WEIGHT_TROUBLE},
    [CAUSE_AGENT_NOT_READY] = {"AgentNotReady", WEIGHT_TROUBLE},
    [CAUSE_NO_AGENT] = {"NoAgent", WEIGHT_TROUBLE},
    [CAUSE_OTHER_CLAIM] = {"ClaimsApart", WEIGHT_EXCLUDED},
    [CAUSE_NODE_SELECTOR] = {"NodeSelector", WEIGHT_EXCLUDED},
    [CAUSE_NODE_AFFINITY] = {"NodeAffinity", WEIGHT_EXCLUDED},
    [CAUSE_TOPOLOGY] = {"AllowedTopologies", WEIGHT_EXCLUDED},
    [CAUSE_UNSCHEDULABLE] = {"NodeUnschedulable", WEIGHT_EXCLUDED},
    [CAUSE_TAINT] = {"NodeTainted", WEIGHT_EXCLUDED},
    [CAUSE_NO_CLAIM] = {"NoSuchClaim", WEIGHT_BLOCKED},
    [CAUSE_CLAIM_NOT_OWNED] = {"ClaimNotOwned", WEIGHT_BLOCKED},
    [CAUSE_CLAIM_DELETED] = {"ClaimDeleted", WEIGHT_BLOCKED},
    [CAUSE_WRONG_USE] = {"WrongVolumeMode", WEIGHT_BLOCKED},
    [CAUSE_NO_CLASS] = {"NoSuchStorageClass", WEIGHT_BLOCKED},
    [CAUSE_NO_DEFAULT_CLASS] = {"NoStorageClass", WEIGHT_BLOCKED},
    [CAUSE_NO_CONTROLLER] = {"NoController", WEIGHT_BLOCKED},
    [CAUSE_BINDING_MODE] = {"WrongBindingMode", WEIGHT_BLOCKED},
    [CAUSE_BAD_PARAMETER] = {"BadParameter", WEIGHT_BLOCKED},
    [CAUSE_UNSUPPORTED] = {"UnsupportedClaim", WEIGHT_BLOCKED},
    [CAUSE_NO_SOURCE] = {"SourceUnavailable", WEIGHT_BLOCKED},
    [CAUSE_NO_MATCH] = {"NoMatchingVolume", WEIGHT_BLOCKED},
    [CAUSE_NONE_FREE] = {"NoFreeVolume", WEIGHT_BLOCKED},
    [CAUSE_NO_ROOM] = {"NoRoom", WEIGHT_BLOCKED},
    [CAUSE_NO_CAPACITY] = {"NoCapacityPublished", WEIGHT_BLOCKED},
    [CAUSE_SCHEDULER_SKIPPED] = {"SchedulerSkipped", WEIGHT_BLOCKED},
    [CAUSE_REFUSED] = {"ProvisioningRefused", WEIGHT_BLOCKED},
    [CAUSE_NO_PV] = {"NoSuchPV", WEIGHT_BLOCKED},
    [CAUSE_PV_TAKEN] = {"VolumeTaken", WEIGHT_BLOCKED},
    [CAUSE_NODE_GONE] = {"NodeGone", WEIGHT_BLOCKED},
    [CAUSE_NODE_RELABELLED] = {"NodeRelabelled", WEIGHT_BLOCKED},
};

Explanation explanation_on(const char *node, Cause cause, char *message, char *remedy)
{
    return (Explanation){causes[cause].weight, causes[cause].name, node, message, remedy};
}

Explanation explanation(Cause cause, char *message, char *remedy)
{
    return explanation_on(NULL, cause, message, remedy);
}

void explanation_clear(Explanation *found)
{
    free(found->message);
    free(found->remedy);
    *found = NO_FINDING;
}

Explanation heavier(Explanation first, Explanation second)
{
    bool swap = second.weight > first.weight;
    explanation_clear(swap ? &first : &second);
    return swap ? second : first;
}

Explanation explanation_after(char *lead, Weight weight, Explanation found)
{
    if (found.reason) {
        _cleanup_free_ char *rest = found.message;
        found.message = xasprintf("%s%s", lead, rest);
        found.weight = weight;
    }
    free(lead);
    return found;
}

Explanation explain_unchecked(char *known, Resource resource)
{
    bool in_viewer_role = resource != RESOURCE_PODS && resource != RESOURCE_EVENTS;
    return explanation_after(
        known, WEIGHT_UNCHECKED,
        explanation(
            CAUSE_NOT_CHECKED,
            xasprintf("; the rest could not be checked, as you may not read %s", resource_names[resource]),
            in_viewer_role
                ? xstrdup("ask for the ClusterRole localvol-viewer, or have someone who has it run this")
                : xasprintf(
                      "ask for the right to list %s in that namespace, or have someone who has it run this",
                      resource_names[resource])));
}

Explanation explain_no_controller(char *lead)
{
    return explanation_after(
        lead, WEIGHT_BLOCKED,
        explanation(
            CAUSE_NO_CONTROLLER, xstrdup(", and no controller holds the Lease localvol-controller"),
            xstrdup("start the controller: set controller.enabled in the chart, or run `systemctl enable "
                    "--now localvol-controller` on a host; if it runs, its log says why it does not lead")));
}

Explanation explain_silence(const Facts *facts, const char *node)
{
    const NodeReport *report = facts_report(facts, node);
    if (!report && !facts->forbidden[RESOURCE_INVENTORIES] && !facts->forbidden[RESOURCE_LEASES])
        return explanation_on(
            node, CAUSE_NO_AGENT,
            xasprintf("no agent has reported from %s: it has neither a LocalVolumeNode nor a Lease", node),
            xasprintf("run the agent on %s; if it runs, its log says why it cannot write those", node));
    if (!report || !report->inventory.agent_down)
        return NO_FINDING;

    _cleanup_free_ char *time =
        report->inventory.last_seen > 0 ? clock_format(report->inventory.last_seen) : NULL;
    return explanation_on(
        node, CAUSE_AGENT_DOWN,
        xasprintf("the agent on %s is down or cut off from the API server%s%s", node,
                  time ? ", and was last seen at " : "", time ? time : ""),
        xasprintf("start the agent on %s, or let it reach the API server; its log gives the cause", node));
}

Explanation explain_unready(const NodeReport *report)
{
    if (!report || !report->problem)
        return NO_FINDING;
    const char *node = report->inventory.meta.name;
    return explanation_on(node, CAUSE_AGENT_NOT_READY,
                          xasprintf("the agent on %s is not ready: %s", node, report->problem),
                          remedy_see_node(node));
}

Explanation explain_reported(const NodeReport *report, const ReportedVolume *volume)
{
    const char *node = report->inventory.meta.name;
    const char *state = volume_state_names[volume->state];
    bool named = volume->reason && !volume->reason[strspn(volume->reason, LETTERS "0123456789")];
    bool moving = !volume->reason && (volume->state == VOLUME_WIPING || volume->state == VOLUME_CHECKING ||
                                      volume->state == VOLUME_PENDING);

    Buffer message = {0};
    buffer_printf(&message, "%s on %s is %s", volume->label, node, state);
    if (volume->progress)
        buffer_printf(&message, " (%s)", volume->progress);
    if (volume->message)
        buffer_printf(&message, ": %s", volume->message);
    char *remedy = volume->remedy ? xstrdup(volume->remedy)
                   : moving       ? xasprintf("wait; `kubectl localvol status --node %s --watch` follows it",
                                              command_word(node))
                                  : remedy_see_node(node);
    return (Explanation){moving ? WEIGHT_PASSING : WEIGHT_TROUBLE, named ? volume->reason : state, node,
                         buffer_take(&message), remedy};
}

char *remedy_see_node(const char *node)
{
    return xasprintf("see `kubectl localvol status --node %s`", command_word(node));
}

bool is_plain_word(const char *text)
{
    return text[0] != '\0' && text[0] != '-' && text[strspn(text, PLAIN)] == '\0';
}

bool commands_are_plain(const char *remedy)
{
    for (const char *at = remedy; (at = strchr(at, '`')); at++) {
        at += 1 + strspn(at + 1, PLAIN " ");
        if (*at != '`')
            return false;
    }
    return true;
}

const char *command_word(const char *text)
{
    return text && is_plain_word(text) ? text : "NAME";
}

SizeText size_text(uint64_t bytes)
{
    SizeText size;
    _cleanup_free_ char *text = quantity_human(bytes);
    snprintf(size.text, sizeof size.text, "%s", text);
    return size;
}
