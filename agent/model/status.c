#include "agent/model/status.h"

#include <string.h>

const char *const volume_state_names[VOLUME_STATE_COUNT] = {
    [VOLUME_PENDING] = "Pending",   [VOLUME_AVAILABLE] = "Available", [VOLUME_CLAIMED] = "Claimed",
    [VOLUME_RETAINED] = "Retained", [VOLUME_WIPING] = "Wiping",       [VOLUME_CHECKING] = "Checking",
    [VOLUME_WAITING] = "Waiting",   [VOLUME_HELD] = "Held",           [VOLUME_MISSING] = "Missing",
    [VOLUME_CORDONED] = "Cordoned", [VOLUME_RETIRED] = "Retired",     [VOLUME_SKIPPED] = "Skipped",
};

bool volume_is_present(const VolumeStatus *volume)
{
    return volume->storage && volume->storage->kind != STORAGE_NONE;
}

char *volume_remedy(const VolumeStatus *volume)
{
    static const char placeholder[] = "VOLUME";

    if (!volume->reason || !volume->reason->remedy)
        return NULL;

    const char *name = volume->name ? volume->name : volume->path;
    const char *rest = volume->reason->remedy;
    Buffer remedy = {0};
    for (const char *at; name && (at = strstr(rest, placeholder)); rest = at + strlen(placeholder))
        buffer_printf(&remedy, "%.*s%s", (int)(at - rest), rest, name);
    buffer_printf(&remedy, "%s", rest);
    return buffer_take(&remedy);
}
