#include "cleaner/backing.h"

#include <fcntl.h>

#include "discovery/mapper.h"
#include "discovery/sysfs.h"

typedef enum Targets {
    TARGETS_OTHER,
    TARGETS_LINEAR, /* or striped: each byte is one byte of a device below */
    TARGETS_THIN,
} Targets;

static Targets classify(const char *type)
{
    if (text_equal(type, "linear") || text_equal(type, "striped"))
        return TARGETS_LINEAR;
    return text_equal(type, "thin") ? TARGETS_THIN : TARGETS_OTHER;
}

static Targets read_targets(dev_t number)
{
    _cleanup_(mapper_status_clear) MapperStatus status = {0};
    if (mapper_status(number, &status) < 0 || status.targets.count == 0)
        return TARGETS_OTHER;
    for (size_t i = 1; i < status.targets.count; i++)
        if (classify(status.targets.items[i]) != classify(status.targets.items[0]))
            return TARGETS_OTHER;
    return classify(status.targets.items[0]);
}

static Backing describe(const char *device, unsigned depth)
{
    _cleanup_(block_clear) Block block = {0};
    if (depth > BLOCK_DEPTH_LIMIT || block_from_path(device, &block, NULL) < 0)
        return (Backing){0};
    if (block.is_partition) {
        _cleanup_(block_clear) Block disk = {0};
        return block_parent(&block, &disk, NULL) < 0 ? (Backing){0} : describe(disk.directory, depth);
    }

    _cleanup_(text_list_clear) TextList slaves = {0};
    if (block_related(&block, "slaves", &slaves, NULL) < 0)
        return (Backing){0};
    if (slaves.count == 0)
        return (Backing){.may_trim = true};

    /* A cache may drop zeros that it has not written back, and the legs of a mirror may come to differ. */
    Targets targets = block_has(&block, "dm") ? read_targets(block.number) : TARGETS_OTHER;
    if (targets == TARGETS_OTHER)
        return (Backing){0};
    /* A second device is an external origin, which shows through wherever nothing is mapped. */
    if (targets == TARGETS_THIN)
        return (Backing){.thin = true, .may_trim = slaves.count == 1};

    Backing all = {.thin = true, .may_trim = true};
    for (size_t i = 0; i < slaves.count; i++) {
        Backing one = describe(slaves.items[i], depth + 1);
        all.thin &= one.thin;
        all.may_trim &= one.may_trim;
    }
    return all;
}

Backing backing_of(dev_t number)
{
    _cleanup_(block_clear) Block block = {0};
    if (block_from_number(number, &block, NULL) < 0)
        return (Backing){.chunk = 1};
    Backing backing = describe(block.directory, 0);
    const char *attribute = block.is_partition ? "../queue/discard_granularity" : "queue/discard_granularity";
    if (block_read_number(&block, attribute, &backing.chunk, NULL) < 0 || backing.chunk == 0)
        backing.chunk = 1;
    return backing;
}

int backing_open_copy(const Host *host, dev_t number, size_t index, int *ret_fd, Error *error)
{
    MirrorStatus mirror;
    _cleanup_(block_clear) Block block = {0};
    _cleanup_(text_list_clear) TextList slaves = {0};
    int r = block_from_number(number, &block, error);
    if (r < 0 || !block_has(&block, "dm") || !mapper_mirror_status(number, &mirror))
        return r;
    /* Then any read has come from the one that is left. */
    if (leg_has_failed(mirror.health[0]) || leg_has_failed(mirror.health[1]))
        return 0;

    /* Only LVM's names tell the copies from the mirror's own records. */
    _cleanup_free_ char *name = block_text(&block, "dm/name");
    _cleanup_free_ char *wanted = xasprintf("%s_rimage_", name ? name : "");
    r = block_list(&block, "slaves", &slaves, error);
    for (size_t i = 0; r >= 0 && i < slaves.count; i++) {
        _cleanup_(block_clear) Block slave = {0};
        _cleanup_free_ char *found =
            block_from_name(slaves.items[i], &slave, NULL) < 0 ? NULL : block_text(&slave, "dm/name");
        if (text_starts_with(found, wanted) && index-- == 0) {
            *ret_fd = block_open(host, &slave, O_DIRECT, error);
            return *ret_fd < 0 ? *ret_fd : 1;
        }
    }
    return r;
}
