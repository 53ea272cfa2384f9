#include "cleaner/policy.h"

const char *const wipe_method_names[WIPE_METHOD_COUNT] = {
    [WIPE_ZERO] = "Zero",       [WIPE_QUICK] = "Quick",
    [WIPE_DISCARD] = "Discard", [WIPE_SHRED] = "Shred",
    [WIPE_FORMAT] = "Format",   [WIPE_QUICK_RESET] = "QuickReset",
    [WIPE_COMMAND] = "Command", [WIPE_THIN_DISCARD] = "ThinDiscard",
};

WipePolicy wipe_policy_copy(const WipePolicy *policy)
{
    WipePolicy copy = *policy;
    copy.command = text_list_copy(&policy->command);
    return copy;
}

void wipe_policy_clear(WipePolicy *policy)
{
    text_list_clear(&policy->command);
}
