/* lvm suspends a volume to change it, and leaves it so if it is killed then. Its pod would hang. */
#include <string.h>

#include "discovery/path.h"
#include "discovery/sysfs.h"
#include "pool/lvm/session.h"

/* "GROUP/VOLUME" for a mapping of one of our volumes or thin pools, else NULL. The mapping's name has each
 * dash doubled. */
static char *volume_of(const char *mapping)
{
    Buffer name = {0};
    for (const char *at = mapping; *at; at++) {
        bool parts = at[0] == '-' && at[1] != '-';
        at += at[0] == '-' && !parts;
        buffer_append(&name, parts ? "/" : at, 1);
    }
    const char *volume = name.data ? strchr(name.data, '/') : NULL;
    const char *rest =
        volume && text_starts_with(volume, "/" NAME_PREFIX) ? volume + strlen("/" NAME_PREFIX) : "";
    _cleanup_free_ char *id = xstrndup(rest, UUID_TEXT_SIZE - 1);
    if (pool_id_is_valid(id) && (!rest[strlen(id)] || text_equal(rest + strlen(id), THIN_POOL_SUFFIX)) &&
        name.data && *name.data != '-')
        return buffer_take(&name);
    buffer_clear(&name);
    return NULL;
}

/* A plain resume would put a table to use that lvm had loaded and never committed. */
int lvm_resume(Host *host, Error *error)
{
    _cleanup_(text_list_clear) TextList words =
        lvm_words("lvchange", "--refresh", "--poll=n", "--activationmode=partial", NULL);
    _cleanup_(text_list_clear) TextList names = {0};
    size_t bare = words.count;
    int r = path_list("/sys/block", &names, error);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        _cleanup_(block_clear) Block block = {0};
        if (!text_starts_with(names.items[i], "dm-") || block_from_name(names.items[i], &block, NULL) < 0)
            continue;
        _cleanup_free_ char *mapping = block_text(&block, "dm/name");
        _cleanup_free_ char *volume = mapping ? volume_of(mapping) : NULL;
        if (volume && mapping_is_suspended(names.items[i]))
            text_list_add(&words, volume);
    }
    return words.count > bare ? lvm_run(host, &(LvmCommand){.words = &words, .lock = -1}, error) : r;
}
