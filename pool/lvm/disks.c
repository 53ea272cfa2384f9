/* Which disks make up which group. */
#include "pool/lvm/group.h"

#include <fcntl.h>

#include "common/json.h"

void disks_open(Host *host, const PoolRequest *request, LvmDisks *ret)
{
    *ret = (LvmDisks){xcalloc(request->disk_count + 1, sizeof(LvmDisk)), request->disk_count};
    for (size_t i = 0; i < ret->count; i++) {
        LvmDisk *disk = &ret->items[i];
        disk->given = &request->disks[i];
        disk->fd = storage_open(host, disk->given->path, &disk->given->identity, O_RDONLY, &disk->storage);
        if (disk->fd < 0)
            error_format(&disk->error, ENODEV, false, "%s", disk->storage.finding.detail);
    }
    disks_read(ret);
}

void disks_read(LvmDisks *disks)
{
    const LvmLabel *known = NULL;
    for (LvmDisk *disk = disks->items; disk < disks->items + disks->count; disk++) {
        if (disk->fd < 0)
            continue;
        lvm_label_clear(&disk->label);
        disk->error.code = 0;
        if (lvm_label_read(disk->fd, disk->storage.node, known, &disk->label, &disk->error) < 0)
            lvm_label_clear(&disk->label);
        known = disk->label.metadata ? &disk->label : known;
    }
}

void disks_clear(LvmDisks *disks)
{
    for (size_t i = 0; i < disks->count; i++) {
        close_fd(&disks->items[i].fd);
        storage_clear(&disks->items[i].storage);
        lvm_label_clear(&disks->items[i].label);
    }
    free(disks->items);
    *disks = (LvmDisks){0};
}

LvmDisk *disks_find(const LvmDisks *disks, const char *path)
{
    for (size_t i = 0; i < disks->count; i++)
        if (text_equal(disks->items[i].given->path, path))
            return &disks->items[i];
    return NULL;
}

static bool lists_pv(const LvmLabel *source, const char *uuid)
{
    const char *name;
    json_t *section;
    char listed[LVM_UUID_LENGTH + 1];
    json_object_foreach(json_object_get(lvm_label_group(source, NULL), "physical_volumes"), name, section)
        if (lvm_uuid_read(section, listed) && text_equal(listed, uuid))
            return true;
    return false;
}

static const char *group_id(const LvmLabel *label)
{
    return json_text_in(lvm_label_group(label, NULL), "id", NULL);
}

static json_int_t sequence_of(const LvmLabel *label)
{
    return json_integer_value(json_object_get(lvm_label_group(label, NULL), "seqno"));
}

static bool is_ours(const LvmDisk *disk)
{
    return disk->given->standing.role != ROLE_FOREIGN;
}

/* Among the disks that are ours, or else among the rest. */
static const LvmLabel *find_newest(const LvmDisks *disks, const char *id, bool ours)
{
    const LvmLabel *newest = NULL;
    for (const LvmDisk *disk = disks->items; id && disk < disks->items + disks->count; disk++)
        if (is_ours(disk) == ours && text_equal(group_id(&disk->label), id) &&
            (!newest || sequence_of(&disk->label) > sequence_of(newest)))
            newest = &disk->label;
    return newest;
}

/* A disk that keeps no copy is known only by the others'. */
static const char *group_id_of(const LvmDisks *disks, const LvmDisk *disk)
{
    for (size_t i = 0; !disk->label.metadata && i < disks->count; i++)
        if (lists_pv(&disks->items[i].label, disk->label.uuid))
            return group_id(&disks->items[i].label);
    return group_id(&disk->label);
}

/* A disk that has been taken out of its group while it was away still has the old metadata. */
static const LvmLabel *find_source(const LvmDisks *disks, const LvmDisk *disk)
{
    const char *id = *disk->label.uuid ? group_id_of(disks, disk) : NULL;
    const LvmLabel *ours = find_newest(disks, id, true);
    const LvmLabel *others = find_newest(disks, id, false);
    const LvmLabel *source = is_ours(disk) ? ours : others;
    if (ours && (!source || sequence_of(ours) >= sequence_of(source)))
        source = ours;
    source = source ? source : others;
    return source && lists_pv(source, disk->label.uuid) ? source : NULL;
}

static void find_free(Group *group)
{
    _cleanup_(extents_clear) Extents used = {0};
    FOREACH_LV_OF(lv, group)
        extents_add_all(&used, &lv->own);

    FOREACH_PV_OF(pv, group) {
        /* At the very end a tenant could write what the host takes for a RAID member's superblock. */
        uint64_t size = pv->disk ? pv->disk->storage.size : 0;
        uint64_t count =
            size > pv->start + POOL_GRAIN ? (size - pv->start - POOL_GRAIN) / group->extent_size : 0;
        if (pv->allocatable)
            extents_add(&group->free,
                        (ExtentRun){pv->key, 0, count < pv->extent_count ? count : pv->extent_count});
    }
    extents_remove(&group->free, &used);
}

int group_assemble(Group *group, const LvmDisks *disks, const LvmDisk *disk, const PoolRequest *request,
                   Error *error)
{
    if (disk->error.code)
        return error_say(error, disk->error.code, "%s", disk->error.message);
    const LvmLabel *source = find_source(disks, disk);
    if (!source)
        return 0;
    int r = group_parse(group, source, request, error);
    if (r < 0) {
        error_prefix(error, "%s", disk->storage.node);
        return r;
    }

    FOREACH_PV_OF(pv, group) {
        for (const LvmDisk *other = disks->items; other < disks->items + disks->count; other++)
            if (text_equal(other->label.uuid, pv->uuid) && is_ours(other) == is_ours(disk) && !pv->disk)
                pv->disk = other;
        group->lost_count += !pv->disk;
    }
    find_free(group);
    return 1;
}

/* Where udev has looked, that spares us a read of each other disk, which could hang. */
static bool may_be_pv(const Device *device)
{
    if (device->type == DEVICE_LVM || device->type == DEVICE_OTHER || device->suspended || device->size == 0)
        return false;
    for (size_t i = 0; i < device->properties.count; i++)
        if (text_starts_with(device->properties.items[i], "USEC_INITIALIZED="))
            return text_list_contains(&device->properties, "ID_FS_TYPE=LVM2_member");
    return !device->awaits_udev;
}

void disks_find_group(Host *host, const DeviceList *devices, const char *name, TextList *nodes)
{
    _cleanup_free_ LvmLabel *labels = xcalloc(devices->count + 1, sizeof *labels);
    for (size_t i = 0; i < devices->count; i++) {
        const Device *device = &devices->items[i];
        _cleanup_close_ int fd = may_be_pv(device) ? open(device->node, O_PATH | O_CLOEXEC) : -1;
        if (fd >= 0)
            lvm_label_read(fd, device->node, NULL, &labels[i], NULL);
    }

    for (size_t i = 0; i < devices->count; i++) {
        const char *found = NULL;
        if (!lvm_label_group(&labels[i], &found) || !text_equal(found, name))
            continue;
        for (size_t j = 0; j < devices->count; j++)
            if (lists_pv(&labels[i], labels[j].uuid) && !text_list_contains(nodes, devices->items[j].node))
                text_list_add(nodes, devices->items[j].node);
    }
    for (size_t i = 0; i < devices->count; i++)
        lvm_label_clear(&labels[i]);
}
