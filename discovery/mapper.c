#include "discovery/mapper.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#define REPLY_SIZE ((size_t)256 * 1024)

/* The flags in a uevent's cookie that CRYPT_ACTIVATE_PRIVATE stands for: no rules of subsystems, of disks or
 * of others, and the event is the first about this table. With no number in it, nobody waits for udev. */
#define PRIVATE_COOKIE ((0x02U | 0x04U | 0x08U | 0x40U) << 16)

#ifndef DM_GET_TARGET_VERSION
#define DM_GET_TARGET_VERSION _IOWR(DM_IOCTL, 17, struct dm_ioctl)
#endif

static struct dm_ioctl *request_new(void)
{
    struct dm_ioctl *request = xcalloc(1, REPLY_SIZE);
    *request = (struct dm_ioctl){
        .version = {DM_VERSION_MAJOR, 0, 0}, .data_size = REPLY_SIZE, .data_start = sizeof *request};
    return request;
}

/* A table can hold a key. */
static void request_free(struct dm_ioctl *request)
{
    explicit_bzero(request, REPLY_SIZE);
    free(request);
}

DEFINE_CLEANUP(struct dm_ioctl *, request_free)

static int ask(unsigned long command, struct dm_ioctl *request)
{
    _cleanup_close_ int fd = open("/dev/mapper/control", O_RDWR | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, command, request) < 0)
        return -errno;
    return request->flags & DM_BUFFER_FULL_FLAG ? -E2BIG : 0;
}

/* Asks for the status and not the table, which could hold a key. */
int mapper_status(dev_t number, MapperStatus *status)
{
    _cleanup_free_ struct dm_ioctl *reply = request_new();
    reply->flags = DM_NOFLUSH_FLAG;
    reply->dev = number;
    int r = ask(DM_TABLE_STATUS, reply);
    if (r < 0)
        return r;

    status->open_count = (unsigned)reply->open_count;
    for (uint32_t i = 0, at = 0; i < reply->target_count; i++) {
        const struct dm_target_spec *target = (const void *)((const char *)reply + reply->data_start + at);
        text_list_add(&status->targets, target->target_type);
        if (i == 0)
            status->words = text_split((const char *)(target + 1), " ");
        at = target->next;
    }
    return 0;
}

void mapper_status_clear(MapperStatus *status)
{
    text_list_clear(&status->targets);
    text_list_clear(&status->words);
}

static struct dm_ioctl *request_for(const char *uuid, uint32_t flags)
{
    struct dm_ioctl *request = request_new();
    request->flags = flags;
    snprintf(request->uuid, sizeof request->uuid, "%s", uuid);
    return request;
}

char *mapper_table(const char *uuid, const char *type, uint64_t *ret_sectors)
{
    _cleanup_(request_freep) struct dm_ioctl *reply =
        request_for(uuid, DM_STATUS_TABLE_FLAG | DM_SECURE_DATA_FLAG);
    if (ask(DM_TABLE_STATUS, reply) < 0 || reply->target_count != 1)
        return NULL;
    const struct dm_target_spec *target = (const void *)((const char *)reply + reply->data_start);
    *ret_sectors = target->length;
    return text_equal(target->target_type, type) ? xstrdup((const char *)(target + 1)) : NULL;
}

int mapper_replace(const char *uuid, const MapperLine *line)
{
    _cleanup_(request_freep) struct dm_ioctl *load = request_for(uuid, DM_SECURE_DATA_FLAG);
    _cleanup_free_ struct dm_ioctl *resume =
        request_for(uuid, line->freezes ? 0 : DM_NOFLUSH_FLAG | DM_SKIP_LOCKFS_FLAG);
    struct dm_target_spec *target = (void *)(load + 1);
    resume->event_nr = line->private ? PRIVATE_COOKIE : 0;
    load->target_count = 1;
    target->length = line->sectors;
    snprintf(target->target_type, sizeof target->target_type, "%s", line->type);
    snprintf((char *)(target + 1), REPLY_SIZE - sizeof *load - sizeof *target, "%s", line->parameters);
    int r = ask(DM_TABLE_LOAD, load);
    return r < 0 ? r : ask(DM_DEV_SUSPEND, resume);
}

int mapper_create(const char *name, const char *uuid, dev_t *ret_number)
{
    _cleanup_free_ struct dm_ioctl *request = request_for(uuid, 0);
    snprintf(request->name, sizeof request->name, "%s", name);
    int r = ask(DM_DEV_CREATE, request);
    *ret_number = request->dev;
    return r;
}

int mapper_find(const char *uuid, dev_t *ret_number)
{
    _cleanup_free_ struct dm_ioctl *request = request_for(uuid, 0);
    int r = ask(DM_DEV_STATUS, request);
    *ret_number = request->dev;
    return r;
}

/* The kernel finds the mapping to rename only by its name. */
int mapper_rename_private(const char *from, const char *to)
{
    _cleanup_free_ struct dm_ioctl *request = request_new();
    request->event_nr = PRIVATE_COOKIE;
    snprintf(request->name, sizeof request->name, "%s", from);
    snprintf((char *)(request + 1), DM_NAME_LEN, "%s", to);
    return ask(DM_DEV_RENAME, request);
}

int mapper_remove(const char *uuid)
{
    _cleanup_free_ struct dm_ioctl *request = request_for(uuid, 0);
    return ask(DM_DEV_REMOVE, request);
}

int mapper_remove_named(const char *name)
{
    _cleanup_free_ struct dm_ioctl *request = request_new();
    snprintf(request->name, sizeof request->name, "%s", name);
    return ask(DM_DEV_REMOVE, request);
}

bool mapper_has_target(const char *type)
{
    _cleanup_free_ struct dm_ioctl *request = request_new();
    snprintf(request->name, sizeof request->name, "%s", type);
    int r = ask(DM_GET_TARGET_VERSION, request);
    return r >= 0 || r == -ENOTTY;
}

static bool parse_legs(const char *health, const char *ratio, MirrorStatus *ret)
{
    char *rest;
    *ret = (MirrorStatus){.done = strtoull(ratio, &rest, 10)};
    if (strlen(health) != sizeof ret->health || *rest != '/')
        return false;
    memcpy(ret->health, health, sizeof ret->health);
    ret->total = strtoull(rest + 1, NULL, 10);
    return true;
}

/* "raid1 2 AA 9/9 idle ..." or "2 253:9 253:10 6/6 1 AA ..." */
bool mirror_status_parse(const MapperStatus *status, MirrorStatus *ret)
{
    char *const *word = status->words.items;
    if (status->targets.count != 1 || status->words.count < 6)
        return false;
    if (text_equal(status->targets.items[0], "mirror"))
        return text_equal(word[0], "2") && parse_legs(word[5], word[3], ret);
    if (!text_equal(status->targets.items[0], "raid") || !text_equal(word[0], "raid1") ||
        !parse_legs(word[2], word[3], ret))
        return false;
    ret->idle = text_equal(word[4], "idle");
    return true;
}

bool mapper_mirror_status(dev_t number, MirrorStatus *ret)
{
    _cleanup_(mapper_status_clear) MapperStatus status = {0};
    return mapper_status(number, &status) >= 0 && mirror_status_parse(&status, ret);
}

static bool parse_share(const char *word, uint64_t *ret_used, uint64_t *ret_total)
{
    char *end;
    *ret_used = strtoull(word, &end, 10);
    *ret_total = *end == '/' ? strtoull(end + 1, NULL, 10) : 0;
    return *ret_total > 0;
}

/* A pool that has failed says only that. */
bool thin_pool_status_parse(const MapperStatus *status, ThinPoolStatus *ret)
{
    char *const *word = status->words.items;
    if (status->targets.count != 1 || !text_equal(status->targets.items[0], "thin-pool"))
        return false;
    ThinPoolStatus found = {0};
    found.writable = status->words.count >= 5 &&
                     parse_share(word[1], &found.metadata_used, &found.metadata_total) &&
                     parse_share(word[2], &found.data_used, &found.data_total) &&
                     (text_equal(word[4], "rw") || (text_equal(word[4], "out_of_data_space") &&
                                                    text_list_contains(&status->words, "queue_if_no_space")));
    *ret = found;
    return true;
}

bool mapper_thin_pool_status(dev_t number, ThinPoolStatus *ret)
{
    _cleanup_(mapper_status_clear) MapperStatus status = {0};
    return mapper_status(number, &status) >= 0 && thin_pool_status_parse(&status, ret);
}
