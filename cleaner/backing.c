#include "cleaner/backing.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <sys/ioctl.h>

#include "discovery/sysfs.h"

#define STATUS_SIZE ((size_t)256 * 1024)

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

/* Asks for the status and not the table, which could hold a key. */
static Targets read_targets(dev_t number)
{
    _cleanup_close_ int fd = open("/dev/mapper/control", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return TARGETS_OTHER;
    _cleanup_free_ struct dm_ioctl *status = xcalloc(1, STATUS_SIZE);
    *status = (struct dm_ioctl){
        .version = {DM_VERSION_MAJOR, 0, 0},
        .data_size = STATUS_SIZE,
        .data_start = sizeof *status,
        .flags = DM_NOFLUSH_FLAG,
        .dev = number,
    };
    if (ioctl(fd, DM_TABLE_STATUS, status) < 0 || (status->flags & DM_BUFFER_FULL_FLAG))
        return TARGETS_OTHER;

    Targets targets = TARGETS_OTHER;
    for (uint32_t i = 0, at = 0; i < status->target_count; i++) {
        const struct dm_target_spec *target = (const void *)((const char *)status + status->data_start + at);
        if (i > 0 && classify(target->target_type) != targets)
            return TARGETS_OTHER;
        targets = classify(target->target_type);
        at = target->next;
    }
    return targets;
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
