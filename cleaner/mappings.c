#include "cleaner/mappings.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <linux/major.h>
#include <linux/raid/md_u.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/log.h"
#include "discovery/sysfs.h"

#define DEPTH_LIMIT 32
#define BUSY_ATTEMPTS 10 /* udev may be probing it */

/* Adds the device, its partitions and all above them to `inside`, and the mappings among them to `order`. */
static int collect(const char *directory, unsigned depth, TextList *inside, TextList *order, Error *error)
{
    if (text_list_contains(inside, directory))
        return 0;
    if (depth > DEPTH_LIMIT)
        return error_say(error, ELOOP, "the mappings are stacked more than %d deep", DEPTH_LIMIT);
    text_list_add(inside, directory);

    _cleanup_(text_list_clear) TextList above = {0};
    _cleanup_(block_clear) Block block = {0};
    int r = block_from_path(directory, &block, NULL);
    if (r >= 0)
        r = block_related(&block, BLOCK_PARTITIONS, &above, NULL);
    if (r >= 0)
        r = block_related(&block, "holders", &above, NULL);
    if (r < 0)
        return error_set(error, r, "cannot read what holds %s", basename(directory));
    for (size_t i = 0; r >= 0 && i < above.count; i++)
        r = collect(above.items[i], depth + 1, inside, order, error);
    if (r >= 0 && depth > 0 && !block.is_partition)
        text_list_add(order, directory);
    return r;
}

static int judge(const char *directory, const TextList *inside, Error *error)
{
    const char *name = basename(directory);
    _cleanup_(block_clear) Block block = {0};
    int r = block_from_path(directory, &block, error);
    if (r < 0)
        return r;
    if (block_has(&block, "dm")) {
        _cleanup_free_ char *uuid = NULL;
        if (!block_has(&block, "dm/uuid") || block_read(&block, "dm/uuid", &uuid, NULL) < 0)
            return error_say(error, EIO, "the UUID of %s cannot be read", name);
        /* Only a multipath target makes a mapping request-based, which gives it an mq directory. */
        if (text_starts_with(uuid, "mpath-") || block_has(&block, "mq"))
            return error_say(error, EBUSY, "%s is a multipath map", name);
    } else if (!block_has(&block, "md")) {
        return error_say(error, EBUSY, "%s is neither a device-mapper nor an md device", name);
    }

    _cleanup_(text_list_clear) TextList slaves = {0};
    r = block_related(&block, "slaves", &slaves, NULL);
    if (r < 0 || slaves.count == 0)
        return error_set(error, r, "cannot read what %s is built on", name);
    for (size_t i = 0; i < slaves.count; i++)
        if (!text_list_contains(inside, slaves.items[i]))
            return error_say(error, EBUSY, "%s also uses %s", name, basename(slaves.items[i]));
    return 0;
}

int mappings_plan(const char *directory, TextList *order, Error *error)
{
    _cleanup_free_ char *resolved = realpath(directory, NULL);
    if (!resolved)
        return error_set(error, errno, "cannot read %s", directory);
    _cleanup_(text_list_clear) TextList inside = {0};
    int r = collect(resolved, 0, &inside, order, error);
    for (size_t i = 0; r >= 0 && i < order->count; i++)
        r = judge(order->items[i], &inside, error);
    if (r < 0)
        text_list_clear(order);
    return r;
}

/* The kernel refuses this, as it does STOP_ARRAY, while anyone else has the device open. */
static int remove_dm(dev_t number)
{
    _cleanup_close_ int fd = open("/dev/mapper/control", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct dm_ioctl request = {
        .version = {DM_VERSION_MAJOR, 0, 0},
        .data_size = sizeof request,
        .data_start = sizeof request,
        .dev = number,
    };
    return ioctl(fd, DM_DEV_REMOVE, &request) < 0 ? -errno : 0;
}

static int stop_md(const char *name, dev_t number)
{
    _cleanup_free_ char *node = path_join("/dev", name);
    _cleanup_close_ int fd = open(node, O_RDONLY | O_EXCL | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return -errno;
    if (!S_ISBLK(st.st_mode) || st.st_rdev != number)
        return -ENODEV;
    return ioctl(fd, STOP_ARRAY, NULL) < 0 ? -errno : 0;
}

static int take_down(const char *directory, Error *error)
{
    const char *name = basename(directory);
    _cleanup_(block_clear) Block block = {0};
    int r = block_from_path(directory, &block, NULL);
    if (r >= 0)
        r = block_has(&block, "dm") ? remove_dm(block.number) : stop_md(name, block.number);
    if (r == -EBUSY)
        return error_say(error, r, "%s is open", name);
    return r < 0 ? error_set(error, r, "cannot take down %s", name) : 0;
}

int mappings_deactivate(WipeJob *job, const char *holders)
{
    _cleanup_(block_clear) Block block = {0};
    _cleanup_(text_list_clear) TextList removed = {0};
    Error error;
    if (block_from_number(job->storage.device_number, &block, &error) < 0)
        return job_end(job, finding_unreadable(&error));
    /* Device numbers are reused, so each step follows a new plan. */
    for (unsigned busy = 0; busy < BUSY_ATTEMPTS;) {
        int r = job_wait(job, busy > 0 ? clock_now() + JOB_POLL_USEC : 0);
        if (r < 0)
            return r;
        _cleanup_(text_list_clear) TextList order = {0};
        r = mappings_plan(block.directory, &order, &error);
        if (r >= 0 && order.count == 0)
            return 0;
        if (r < 0 && removed.count == 0)
            break;
        /* What was taken down can linger in sysfs for a moment. */
        if (r >= 0 && text_list_contains(&removed, order.items[0]))
            r = error_say(&error, EBUSY, "%s is active again", basename(order.items[0]));
        if (r < 0 || take_down(order.items[0], &error) < 0) {
            busy++;
            continue;
        }
        log_message(LOG_INFO, job->request->name, "took down %s, which lay inside %s",
                    basename(order.items[0]), job_subject(job));
        text_list_add(&removed, order.items[0]);
        busy = 0;
    }
    return job_end(job, finding_make(VERDICT_HOLDERS, "%s; left active: %s", holders, error.message));
}
