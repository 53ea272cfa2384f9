/* How a class wants its devices wiped. */
#pragma once

#include "common/text.h"

typedef enum WipeMethod {
    WIPE_ZERO,
    WIPE_QUICK,
    WIPE_DISCARD,
    WIPE_SHRED,
    WIPE_FORMAT,
    WIPE_QUICK_RESET, /* upstream's quick_reset.sh: discard where supported, then Quick */
    WIPE_COMMAND,
    WIPE_THIN_DISCARD, /* for our own thin volumes, which then read as zeros */
    WIPE_METHOD_COUNT,
} WipeMethod;

/* "Zero", "Quick", "Discard", "Shred", "Format", "QuickReset", "Command", "ThinDiscard" */
extern const char *const wipe_method_names[WIPE_METHOD_COUNT];

typedef enum WipeVerify {
    VERIFY_SAMPLE,
    VERIFY_FULL,
} WipeVerify;

/* What happens where the method cannot run. */
typedef enum WipeFallback {
    FALLBACK_ALLOW,
    FALLBACK_REFUSE,
} WipeFallback;

typedef struct WipePolicy {
    WipeMethod method;
    WipeVerify verify;
    WipeFallback fallback;
    unsigned shred_passes;
    TextList command;              /* for WIPE_COMMAND */
    uint64_t command_timeout_usec; /* 0 for none */
    uint64_t rate_limit;           /* bytes a second for each wipe; 0 for none */
    bool deactivate_mappings;
} WipePolicy;

WipePolicy wipe_policy_copy(const WipePolicy *policy);
void wipe_policy_clear(WipePolicy *policy);
