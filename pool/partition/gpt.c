#include "pool/partition/gpt.h"

#include <ctype.h>
#include <inttypes.h>
#include <libfdisk.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

/* The disk GUID is 6c766f6c-RRRR-8RRR-8EEE-EEEEOOOOOOOO: "lvol", random digits, the Node UID digest and the
 * owner. */
#define MARK_PREFIX "6c766f6c-"

/* Attribute bits 48 to 63 are the partition type's own. */
#define ATTRIBUTE_HANDED_OUT (UINT64_C(1) << 48)
#define ATTRIBUTE_RAW (UINT64_C(1) << 49)
#define ATTRIBUTE_FORMATTED (UINT64_C(1) << 50)
#define ATTRIBUTE_SPARE (UINT64_C(1) << 51)

DEFINE_CLEANUP(struct fdisk_partition *, fdisk_unref_partition)
DEFINE_CLEANUP(struct fdisk_parttype *, fdisk_unref_parttype)
DEFINE_CLEANUP(struct fdisk_script *, fdisk_unref_script)

/* libfdisk tells of damage, and asks its questions, through this. */
static int say_nothing(struct fdisk_context *context, struct fdisk_ask *ask, void *userdata)
{
    int type = fdisk_ask_get_type(ask);
    return type == FDISK_ASKTYPE_INFO || type == FDISK_ASKTYPE_WARN || type == FDISK_ASKTYPE_WARNX ? 0
                                                                                                   : -EINVAL;
}

int gpt_open(Gpt *gpt, int fd, const char *path, bool writable, Error *error)
{
    *gpt = (Gpt){.context = must(fdisk_new_context()), .path = path};
    fdisk_set_ask(gpt->context, say_nothing, NULL);
    fdisk_disable_dialogs(gpt->context, 1);

    /* A grain of one sector keeps libfdisk from moving a volume to suit the disk's optimal I/O size. */
    fdisk_save_user_grain(gpt->context, 512);
    int r = fdisk_assign_device_by_fd(gpt->context, fd, path, !writable);
    if (r < 0)
        return error_set(error, r, "cannot read the partition table of %s", path);
    gpt->sector = fdisk_get_sector_size(gpt->context);
    return 0;
}

void gpt_close(Gpt *gpt)
{
    /* Otherwise libfdisk would sync every filesystem of the node. */
    if (gpt->context && fdisk_get_devfd(gpt->context) >= 0)
        fdisk_deassign_device(gpt->context, 1);
    fdisk_unref_context(take_ptr(&gpt->context));
}

static void copy_lowered(char to[UUID_TEXT_SIZE], const char *text)
{
    snprintf(to, UUID_TEXT_SIZE, "%s", text ? text : "");
    for (char *at = to; *at; at++)
        *at = (char)tolower((unsigned char)*at);
}

bool gpt_parse_mark(const char *guid, PoolMark *ret)
{
    char text[UUID_TEXT_SIZE];
    copy_lowered(text, guid);
    if (!pool_id_is_valid(text) || !text_starts_with(text, MARK_PREFIX) || text[14] != '8' || text[19] != '8')
        return false;

    uint64_t tail = strtoull(text + 24, NULL, 16);
    uint64_t uid_digest = (strtoull(text + 20, NULL, 16) << 16) | (tail >> 32);
    *ret = (PoolMark){.owner = (uint32_t)tail, .uid_digest = (uint32_t)uid_digest};
    return true;
}

/* Returns 1 for one of our volumes, and 0 for anything else. */
static int read_entry(Gpt *gpt, size_t index, PoolVolume *ret, Error *error)
{
    _cleanup_(fdisk_unref_partitionp) struct fdisk_partition *partition = NULL;
    uint64_t attributes = 0;
    int r = fdisk_get_partition(gpt->context, index, &partition);
    if (r >= 0)
        r = fdisk_gpt_get_partition_attrs(gpt->context, index, &attributes);
    if (r < 0)
        return error_set(error, r, "cannot read partition %zu of %s", index + 1, gpt->path);

    *ret = (PoolVolume){
        .fresh = !(attributes & ATTRIBUTE_HANDED_OUT),
        .raw = attributes & ATTRIBUTE_RAW,
        .formatted = attributes & ATTRIBUTE_FORMATTED,
        .spare = (attributes & (ATTRIBUTE_SPARE | ATTRIBUTE_HANDED_OUT)) == ATTRIBUTE_SPARE,
        .number = (uint32_t)index + 1,
        .start = fdisk_partition_get_start(partition) * gpt->sector,
        .size = fdisk_partition_get_size(partition) * gpt->sector,
    };
    copy_lowered(ret->id, fdisk_partition_get_name(partition));
    copy_lowered(ret->uuid, fdisk_partition_get_uuid(partition));

    char type[UUID_TEXT_SIZE];
    copy_lowered(type, fdisk_parttype_get_string(fdisk_partition_get_type(partition)));
    return text_equal(type, GPT_VOLUME_TYPE) && pool_id_is_valid(ret->id);
}

static int compare_members(const void *left, const void *right)
{
    const PoolMember *a = left;
    const PoolMember *b = right;
    return (a->volume.start > b->volume.start) - (a->volume.start < b->volume.start);
}

static void check_places(const Gpt *gpt, PoolLayout *layout)
{
    uint64_t at = layout->start;
    for (size_t i = 0; i < layout->member_count; i++) {
        const PoolVolume *volume = &layout->members[i].volume;
        bool aligned = volume->start % POOL_GRAIN == 0 && volume->size % POOL_GRAIN == 0;
        if (!aligned || volume->start < at || volume->start > layout->end ||
            volume->size > layout->end - volume->start ||
            layout_find(layout, volume->id) != &layout->members[i]) {
            layout_set_fault(layout, POOL_FOREIGN_PARTS,
                             xasprintf("partition %" PRIu32 " of %s was moved, resized or copied",
                                       volume->number, gpt->path));
            /* Volumes may overlap, so none is safe to wipe. */
            layout->member_count = 0;
            return;
        }
        at = volume->start + volume->size;
    }
}

int gpt_describe(Gpt *gpt, PoolLayout *layout, Error *error)
{
    struct fdisk_context *context = gpt->context;
    _cleanup_free_ char *guid = NULL;
    if (!fdisk_has_label(context) || !fdisk_is_label(context, GPT) ||
        fdisk_get_disklabel_id(context, &guid) < 0 || !gpt_parse_mark(guid, &layout->mark))
        return 0;

    /* libfdisk has already repaired its own copy, if that was needed. */
    layout->marked = true;
    layout->damaged = fdisk_label_is_changed(fdisk_get_label(context, NULL));

    /* A table that was made to suit the disk's optimal I/O size allows no partition before that. */
    uint64_t first = pool_round(fdisk_get_first_lba(context) * gpt->sector);
    if (first > layout->start)
        layout->start = first < layout->end ? first : layout->end;

    size_t entries = fdisk_get_npartitions(context);
    if (entries != GPT_ENTRIES)
        layout_set_fault(layout, POOL_FOREIGN_PARTS, xasprintf("the table of %s was resized", gpt->path));
    for (size_t i = 0; i < entries; i++) {
        if (!fdisk_is_partition_used(context, i))
            continue;
        PoolVolume volume;
        int r = read_entry(gpt, i, &volume, error);
        if (r < 0)
            return r;
        if (r > 0)
            *ARRAY_APPEND(layout->members, layout->member_count) = (PoolMember){.volume = volume};
        else
            layout_set_fault(layout, POOL_FOREIGN_PARTS,
                             xasprintf("partition %zu of %s was not made by localvol", i + 1, gpt->path));
    }
    if (layout->member_count > 1)
        qsort(layout->members, layout->member_count, sizeof(PoolMember), compare_members);
    check_places(gpt, layout);
    return 0;
}

static int changed(Gpt *gpt, int result, const char *action, Error *error)
{
    gpt->changed = true;
    return result == 0 ? 0 : error_set(error, result, "cannot %s on %s", action, gpt->path);
}

int gpt_set_mark(Gpt *gpt, PoolMark mark, Error *error)
{
    uint32_t chance;
    if (getrandom(&chance, sizeof chance, 0) < 0)
        return error_set(error, errno, "cannot draw a random number");

    _cleanup_free_ char *guid =
        xasprintf(MARK_PREFIX "%04" PRIx32 "-8%03" PRIx32 "-8%03" PRIx32 "-%04" PRIx32 "%08" PRIx32,
                  chance >> 16, chance & 0xfff, mark.uid_digest >> 16, mark.uid_digest & 0xffff, mark.owner);
    return changed(gpt, fdisk_set_disklabel_id_from_string(gpt->context, guid), "set the disk GUID", error);
}

int gpt_create(Gpt *gpt, PoolMark mark, Error *error)
{
    /* Left to itself, libfdisk has the usable space begin at the disk's optimal I/O size. */
    _cleanup_(fdisk_unref_scriptp) struct fdisk_script *script = must(fdisk_new_script(gpt->context));
    _cleanup_free_ char *first = xasprintf("%" PRIu64, POOL_GRAIN / gpt->sector);
    int r = fdisk_script_set_header(script, "first-lba", first);
    if (r == 0)
        r = fdisk_set_script(gpt->context, script);
    if (r == 0)
        r = fdisk_create_disklabel(gpt->context, "gpt");
    fdisk_set_script(gpt->context, NULL);
    r = changed(gpt, r, "make a partition table", error);
    return r < 0 ? r : gpt_set_mark(gpt, mark, error);
}

int gpt_set_state(Gpt *gpt, const PoolVolume *volume, Error *error)
{
    uint64_t attributes = (volume->fresh ? 0 : ATTRIBUTE_HANDED_OUT) | (volume->raw ? ATTRIBUTE_RAW : 0) |
                          (volume->formatted && !volume->fresh ? ATTRIBUTE_FORMATTED : 0) |
                          (volume->spare ? ATTRIBUTE_SPARE : 0);
    return changed(gpt, fdisk_gpt_set_partition_attrs(gpt->context, volume->number - 1, attributes),
                   "set a partition's state", error);
}

int gpt_add(Gpt *gpt, PoolVolume *volume, Error *error)
{
    _cleanup_(fdisk_unref_parttypep) struct fdisk_parttype *type = must(fdisk_new_parttype());
    _cleanup_(fdisk_unref_partitionp) struct fdisk_partition *partition = must(fdisk_new_partition());
    fdisk_parttype_set_typestr(type, GPT_VOLUME_TYPE);
    fdisk_partition_set_type(partition, type);
    fdisk_partition_set_name(partition, volume->id);
    fdisk_partition_set_start(partition, volume->start / gpt->sector);
    fdisk_partition_set_size(partition, volume->size / gpt->sector);
    fdisk_partition_size_explicit(partition, 1);
    fdisk_partition_partno_follow_default(partition, 1);

    size_t index = 0;
    PoolVolume made = {0};
    int r = changed(gpt, fdisk_add_partition(gpt->context, partition, &index), "add a partition", error);
    if (r >= 0)
        r = read_entry(gpt, index, &made, error);
    if (r < 0)
        return r;
    if (r == 0 || made.start != volume->start || made.size != volume->size)
        return error_say(error, ERANGE, "%s has no room at byte %" PRIu64, gpt->path, volume->start);

    volume->number = made.number;
    memcpy(volume->uuid, made.uuid, sizeof volume->uuid);
    volume->fresh = true;
    return gpt_set_state(gpt, volume, error);
}

int gpt_resize(Gpt *gpt, const PoolVolume *volume, Error *error)
{
    _cleanup_(fdisk_unref_partitionp) struct fdisk_partition *partition = must(fdisk_new_partition());
    fdisk_partition_set_size(partition, volume->size / gpt->sector);
    fdisk_partition_size_explicit(partition, 1);

    PoolVolume made = {0};
    size_t index = volume->number - 1;
    int r = changed(gpt, fdisk_set_partition(gpt->context, index, partition), "resize a partition", error);
    if (r >= 0)
        r = read_entry(gpt, index, &made, error);
    if (r >= 0 && (made.start != volume->start || made.size != volume->size))
        return error_say(error, ERANGE, "%s has no room behind partition %zu", gpt->path, index + 1);
    return r;
}

int gpt_remove(Gpt *gpt, const PoolVolume *volume, Error *error)
{
    return changed(gpt, fdisk_delete_partition(gpt->context, volume->number - 1), "remove a partition",
                   error);
}

int gpt_write(Gpt *gpt, Error *error)
{
    int r = fdisk_write_disklabel(gpt->context);
    if (r != 0 || fsync(fdisk_get_devfd(gpt->context)) < 0)
        return error_set(error, r != 0 ? r : errno, "cannot write the partition table of %s", gpt->path);
    gpt->changed = false;
    return 0;
}
