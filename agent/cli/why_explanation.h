/* An answer of `why`: one cause and one remedy. Pure. */
#pragma once

#include "agent/cli/why_facts.h"
#include "agent/model/reasons.h"

#define REASON_NOT_MAPPED_YET (why_reason(WHY_MAPPING_NOT_IN_FORCE)->name)

/* docs/reference/why.md explains each. */
typedef enum Cause {
    CAUSE_OK,
    CAUSE_NOT_LOCALVOL,
    CAUSE_ROOM_FOUND,
    CAUSE_NO_POD,
    CAUSE_BINDING,
    CAUSE_PROVISIONING,
    CAUSE_GROWING,
    CAUSE_FILESYSTEM_GROWING,
    CAUSE_RESERVED,
    CAUSE_RELEASED,
    CAUSE_NOT_CHECKED,
    CAUSE_OTHER_PROVISIONER,
    CAUSE_CANNOT_GROW,
    CAUSE_PV_DELETED,
    CAUSE_RETAINED,
    CAUSE_AGENT_DOWN,
    CAUSE_AGENT_NOT_READY,
    CAUSE_NO_AGENT,
    CAUSE_OTHER_CLAIM,
    CAUSE_NODE_SELECTOR,
    CAUSE_NODE_AFFINITY,
    CAUSE_TOPOLOGY,
    CAUSE_UNSCHEDULABLE,
    CAUSE_TAINT,
    CAUSE_NO_CLAIM,
    CAUSE_CLAIM_NOT_OWNED,
    CAUSE_CLAIM_DELETED,
    CAUSE_WRONG_USE,
    CAUSE_NO_CLASS,
    CAUSE_NO_DEFAULT_CLASS,
    CAUSE_NO_CONTROLLER,
    CAUSE_BINDING_MODE,
    CAUSE_BAD_PARAMETER,
    CAUSE_UNSUPPORTED,
    CAUSE_NO_SOURCE,
    CAUSE_NO_MATCH,
    CAUSE_NONE_FREE,
    CAUSE_NO_ROOM,
    CAUSE_NO_CAPACITY,
    CAUSE_SCHEDULER_SKIPPED,
    CAUSE_REFUSED,
    CAUSE_NO_PV,
    CAUSE_PV_TAKEN,
    CAUSE_NODE_GONE,
    CAUSE_NODE_RELABELLED,
    CAUSE_COUNT,
} Cause;

/* Of several findings, the heaviest is told. */
typedef enum Weight {
    WEIGHT_NONE, /* there is no finding */
    WEIGHT_FINE,
    WEIGHT_PASSING,
    WEIGHT_UNCHECKED,
    WEIGHT_TROUBLE,  /* it needs someone, but keeps no pod from being scheduled */
    WEIGHT_EXCLUDED, /* there is storage, but not where the pod may go */
    WEIGHT_BLOCKED,
} Weight;

/* The texts are raw, and whoever prints them makes them printable. */
typedef struct Explanation {
    Weight weight;
    const char *reason; /* this and `node` are constant, or borrowed from the facts */
    const char *node;   /* the one that the cause lies on, or NULL */
    char *message;
    char *remedy;
} Explanation;

#define NO_FINDING ((Explanation){0})

/* These take the texts. */
Explanation explanation(Cause cause, char *message, char *remedy);
Explanation explanation_on(const char *node, Cause cause, char *message, char *remedy);
void explanation_clear(Explanation *found);

/* Takes both, and gives the first unless the second is heavier. */
Explanation heavier(Explanation first, Explanation second);

/* Takes both. If there is a finding, puts `lead` before its message and gives it that weight. */
Explanation explanation_after(char *lead, Weight weight, Explanation found);

/* Takes `known`, which says how far the answer got. */
Explanation explain_unchecked(char *known, Resource resource);

/* Takes `lead`, which says what that means for the subject. */
Explanation explain_no_controller(char *lead);

/* A finding if that node's agent is down, or has never reported. */
Explanation explain_silence(const Facts *facts, const char *node);
Explanation explain_unready(const NodeReport *report);

/* A volume's own reason, message and remedy. */
Explanation explain_reported(const NodeReport *report, const ReportedVolume *volume);

char *remedy_see_node(const char *node);

/* Whether a shell takes the text for one word, and a program does not take it for a flag. */
bool is_plain_word(const char *text);

/* Whether all between backquotes is such words and flags. */
bool commands_are_plain(const char *remedy);

/* For a command: the text if it is a plain word, or else a placeholder. */
const char *command_word(const char *text);

typedef struct SizeText {
    char text[32];
} SizeText;

SizeText size_text(uint64_t bytes);
