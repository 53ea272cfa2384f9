#include "tests/sim/node.h"

#include <string.h>

#include "discovery/content.h"
#include "discovery/device.h"
#include "discovery/use.h"
#include "tests/sim/files.h"
#include "tests/sim/keys.h"
#include "tests/sim/pools.h"
#include "tests/sim/process.h"
#include "tests/sim/rules.h"
#include "tests/sim/world.h"

#define BY_ID "/dev/disk/by-id/"
#define KERNEL_NAME "/dev/sd"

static const Volume models[STATIC_COUNT + POOL_DISK_COUNT] = {
    {"whole", "wwid:whole", IDENTITY_DISK, .unit = 0, .first_cell = 0, .cell_count = 4},
    {"part1", "part:1", IDENTITY_PARTITION, .unit = 0, .first_cell = 0, .cell_count = 2},
    {"part2", "part:2", IDENTITY_PARTITION, .unit = 0, .first_cell = 2, .cell_count = 2},
    {"disk", "wwid:disk", IDENTITY_DISK, .unit = 3, .first_cell = 4, .cell_count = 3},
    {"nameless1", NULL, IDENTITY_DISK, .weak = true, .unit = 4, .first_cell = 7, .cell_count = 2},
    {"nameless2", NULL, IDENTITY_DISK, .weak = true, .unit = 5, .first_cell = 9, .cell_count = 2},
    {"twin1", "serial:twin", IDENTITY_DISK, .weak = true, .unit = 6, .first_cell = 11, .cell_count = 2},
    {"twin2", "serial:twin", IDENTITY_DISK, .weak = true, .unit = 6, .first_cell = 13, .cell_count = 2},
    {"tree", "fs:tree", IDENTITY_FILESYSTEM, .unit = 8, .first_cell = 15, .cell_count = 3},
    {"subtree", "fs:tree/sub", IDENTITY_FILESYSTEM, .unit = 8, .first_cell = 16, .cell_count = 2},
    {"pool1", "wwid:pool1", IDENTITY_DISK, .unit = 10, .first_cell = 18, .cell_count = 3},
    {"pool2", "wwid:pool2", IDENTITY_DISK, .unit = 11, .first_cell = 21, .cell_count = 3},
};

Cell cells[CELL_LIMIT];
Volume volumes[VOLUME_LIMIT];
size_t volume_count;
static unsigned attachments;

static bool is_tree(const Volume *volume)
{
    return volume->kind == IDENTITY_FILESYSTEM;
}

static Volume *volume_numbered(unsigned number)
{
    FOREACH_VOLUME(volume)
    if (volume->attachment && volume->number == number)
        return volume;
    return NULL;
}

char *volume_kernel_name(const Volume *volume)
{
    return xasprintf(KERNEL_NAME "%u", volume->number);
}

void node_reset(void)
{
    memset(cells, 0, sizeof cells);
    memcpy(volumes, models, sizeof models);
    volume_count = ARRAY_SIZE(models);
    attachments = 0;
    FOREACH_VOLUME(volume)
    volume->size = volume->cell_count * CELL_BYTES;
    FOREACH_VOLUME(volume)
    node_plug(volume);
}

void node_announce_links(void)
{
    for (SimLink *link = sim_links; link < sim_links + LINK_LIMIT; link++) {
        const Volume *volume = link->path ? volume_at(link->path) : NULL;
        unsigned attachment = volume ? volume->attachment : 0;
        if (link->path && attachment != link->attachment)
            process_notify(CHANGE_PATH, link->path, 0);
        link->attachment = attachment;
    }
}

bool volume_is_pool_disk(const Volume *volume)
{
    return volume >= volumes + STATIC_COUNT && volume < volumes + ARRAY_SIZE(models);
}

bool volume_is_pooled(const Volume *volume)
{
    return volume && volume >= volumes + ARRAY_SIZE(models);
}

static bool has_its_disks(const Volume *volume)
{
    FOREACH_POOL_DISK(disk)
    if (volumes_overlap(disk, volume) && !disk->attachment)
        return false;
    return volume->in_table;
}

/* A volume of a group comes only when it is activated. */
static bool comes_with(const Volume *volume, const Volume *unit)
{
    if (!volume_is_pooled(volume))
        return volume->unit == unit->unit && !volume_is_pooled(unit);
    return has_its_disks(volume) && (!volume->group || volume == unit);
}

void node_plug(const Volume *unit)
{
    FOREACH_VOLUME(volume)
    {
        if (volume->attachment || !comes_with(volume, unit))
            continue;
        /* The kernel gives the lowest free name. Trees stay out of the disks' way. */
        for (volume->number = volume->weak ? 1 : is_tree(volume) ? 30 : 3; volume_numbered(volume->number);)
            volume->number++;
        volume->attachment = ++attachments;
        volume->appeared = process_is_up() ? clock_now() : 0;
        if (attachments > ARRAY_SIZE(models))
            trace("%s comes as " KERNEL_NAME "%u", volume->name, volume->number);
        process_notify(CHANGE_DEVICE, NULL, volume->number);
    }
    node_announce_links();
}

void node_detach(Volume *volume)
{
    mapping_lose(volume);
    volume->attachment = 0;
    volume->writes = 0;
    rules_note_detached(volume);
    rules_note_count_lost(volume);
    process_notify(CHANGE_DEVICE, NULL, volume->number);
}

void node_pull(const Volume *unit)
{
    FOREACH_VOLUME(volume)
    {
        bool goes = volume_is_pooled(volume) ? !has_its_disks(volume) : volume->unit == unit->unit;
        if (!goes || !volume->attachment)
            continue;
        FOREACH_CELL(cell, volume)
        {
            if (cell->unflushed.tenant)
                cell->bytes = cell->unflushed;
            cell->unflushed = (Bytes){0};
            cell->called_clean = false;
        }
        node_detach(volume);
    }
    node_announce_links();
}

void node_reboot(void)
{
    const size_t count = ARRAY_SIZE(models);
    bool present[ARRAY_SIZE(models)];
    for (size_t i = 0; i < count; i++)
        present[i] = volumes[i].attachment > 0;
    FOREACH_VOLUME(volume)
    node_pull(volume);

    size_t shift = one_in(2) ? random_below(count) : 0;
    for (size_t i = shift; i < shift + count; i++)
        if (present[i % count])
            node_plug(&volumes[i % count]);
}

void node_release_locks(void)
{
    FOREACH_VOLUME(volume)
    volume->locked = false;
}

void volume_link(const Volume *volume, const char *path, bool lasting)
{
    bool by_id = is_tree(volume) || (lasting && !volume->weak);
    _cleanup_free_ char *target = by_id ? xasprintf(BY_ID "%s", volume->name) : volume_kernel_name(volume);
    link_set(path, target);
}

Volume *volume_at(const char *path)
{
    if (!path)
        return NULL;
    if (text_starts_with(path, KERNEL_NAME))
        return volume_numbered((unsigned)strtoul(path + strlen(KERNEL_NAME), NULL, 10));
    if (!text_starts_with(path, BY_ID))
        return volume_at(link_target(path));

    FOREACH_VOLUME(volume)
    if (volume->attachment && text_equal(volume->name, path + strlen(BY_ID)))
        return volume;
    return NULL;
}

/* An attachment is opaque to the agent, so it can carry the truth. */
static Identity identity_of(const Volume *volume)
{
    return (Identity){.kind = volume->kind,
                      .primary = xstrdup(volume->id),
                      .attachment = xasprintf("at:%s/%u", volume->name, volume->attachment),
                      .weak = volume->weak};
}

Volume *volume_of(const Identity *identity)
{
    FOREACH_VOLUME(volume)
    if (identity && identity->attachment && path_below(identity->attachment + strlen("at:"), volume->name))
        return volume;
    return NULL;
}

Cell *volume_cell(const Volume *volume, size_t index)
{
    if (index >= volume->cell_count)
        return NULL;
    return &cells[volume_is_pooled(volume) ? volume->own[index] : volume->first_cell + index];
}

Cell *volume_cell_after(const Volume *volume, const Cell *cell)
{
    size_t index = 0;
    while (volume_cell(volume, index) != cell)
        index++;
    return volume_cell(volume, index + 1);
}

uint32_t cells_of(const Volume *volume)
{
    if (!volume_is_pooled(volume))
        return ((1U << volume->cell_count) - 1) << volume->first_cell;
    uint32_t set = 0;
    for (size_t i = 0; !volume->store && i < volume->cell_count; i++)
        set |= 1U << volume->own[i];
    return set;
}

/* Retiring is about the disk. */
void cell_take_over(Cell *cell, const Cell *model)
{
    bool retiring = cell->retiring;
    *cell = *model;
    cell->retiring = retiring;
}

void cell_leave_copy(Cell *cell, const Cell *model)
{
    cell->bytes = model->bytes;
    cell->unflushed = model->unflushed;
    cell->bytes.given_up = cell->unflushed.given_up = true;
}

void volume_move_cell(Volume *volume, size_t index, size_t to)
{
    Cell *from = volume_cell(volume, index);
    cell_take_over(&cells[to], from);
    cell_leave_copy(from, from);
    from->users = 0;
    volume->own[index] = (uint8_t)to;
}

bool volumes_overlap(const Volume *a, const Volume *b)
{
    if (!a || !b)
        return false;
    if (a->store || b->store) {
        const Volume *thin = a->store ? a : b, *other = a->store ? b : a;
        return thin->in_table &&
               (thin == other || (volume_is_pool_disk(other) && cells_of(other) & cells_of(thin->store)));
    }
    return cells_of(a) & cells_of(b);
}

static bool is_zero(const Bytes *bytes)
{
    return !bytes->tenant && !bytes->noise && !bytes->header.of;
}

static bool is_clean(const Volume *volume)
{
    FOREACH_CELL(cell, volume)
    if (!is_zero(&cell->bytes))
        return false;
    return true;
}

bool volume_is_blank(const Volume *volume)
{
    return is_tree(volume)
               ? is_clean(volume)
               : !volume->marked && !volume_cell(volume, 0)->bytes.signature && !volume_header(volume);
}

/* A sample misses every other cell of a device, and all but the first behind a header. */
bool volume_passes_sample(const Volume *volume)
{
    if (volume_header(volume))
        return !volume_cell(volume, 0)->bytes.tenant && !volume->has_filesystem;
    for (size_t i = 0; volume_cell(volume, i); i += is_tree(volume) ? 1 : 2)
        if (!is_zero(&volume_cell(volume, i)->bytes))
            return false;
    return true;
}

bool volume_is_used(const Volume *volume)
{
    FOREACH_CELL(cell, volume)
    if (cell->users > 0)
        return true;
    for (const Volume *thin = volumes; volume_is_pool_disk(volume) && thin < volumes + volume_count; thin++)
        if (thin->store && volumes_overlap(thin, volume) && volume_cell(thin, 0)->users > 0)
            return true;
    return false;
}

/* A disk counts the writes to its partitions too, but not the other way round. */
void volume_count_write(const Volume *volume)
{
    volumes[volume - volumes].writes++;
    if (!volume->group && volumes_overlap(volume, &volumes[volume->unit]))
        volumes[volume->unit].writes++;
}

void volume_write(const Volume *volume, unsigned tenant, bool excused)
{
    volume_write_encrypted(volume, tenant, excused, 0);
}

/* A tenant of a raw device may well leave no signature. */
void volume_write_encrypted(const Volume *volume, unsigned tenant, bool excused, unsigned cipher)
{
    volume_count_write(volume);
    FOREACH_CELL(cell, volume)
    {
        if (one_in(3))
            continue;
        cell->bytes = (Bytes){.header = cipher ? cell->bytes.header : (Header){0},
                              .cipher = cipher,
                              .tenant = tenant,
                              .signature = !cipher && cell == volume_cell(volume, 0) &&
                                           (tenant == HOST ? one_in(2) : tenant % 2 == 1),
                              .excused = excused,
                              .evident = tenant == HOST && volume->watched,
                              .in_ambush = rules_ambushed(),
                              .written = cipher && cell->bytes.header.of ? cell->bytes.written : clock_now()};
        cell->unflushed = (Bytes){0};
    }
}

void volume_flush(const Volume *volume)
{
    FOREACH_CELL(cell, volume)
    cell->unflushed = (Bytes){0};
}

STAND_IN(void, storage_probe, Host *host, const char *path, Storage *ret)
{
    const Volume *volume = volume_at(path);
    if (!volume) {
        *ret = (Storage){.finding = finding_make(link_target(path) ? VERDICT_DANGLING_LINK : VERDICT_ABSENT,
                                                 "nothing is at %s", path)};
        return;
    }
    *ret = (Storage){.kind = is_tree(volume) ? STORAGE_TREE : STORAGE_DEVICE,
                     .identity = identity_of(volume),
                     .size = volume->size,
                     .device_number = volume->number,
                     .node = volume_kernel_name(volume)};
    mapping_describe(volume, &ret->mapping);
    _cleanup_(identity_clear) Identity disk = identity_of(&volumes[volume->unit]);
    health_add_disk(ret, &disk, volumes[volume->unit].number);
    FOREACH_VOLUME(parent)
    if (parent != volume && parent == &volumes[parent->unit] &&
        cells_of(parent) & cells_taken(volume->store ? volume->store : volume) && parent->attachment &&
        volume != &volumes[volume->unit])
        text_list_add(&ret->beneath, parent->id);
}

STAND_IN(int, storage_open, Host *host, const char *path, const Identity *expected, int flags, Storage *ret)
{
    __wrap_storage_probe(host, path, ret);
    if (ret->finding.verdict == VERDICT_OK && identity_compare(expected, &ret->identity) != IDENTITY_SAME)
        ret->finding = finding_make(VERDICT_REPLACED, "%s is other storage", path);
    return ret->finding.verdict == VERDICT_OK ? VOLUME_FD + (int)(volume_at(path) - volumes) : -1;
}

STAND_IN(int, storage_list_directory, const char *path, TextList *ret, Error *error)
{
    for (const SimLink *link = sim_links; link < sim_links + LINK_LIMIT; link++)
        if (link->path && path_below(link->path, path))
            text_list_add(ret, path_below(link->path, path));
    return 0;
}

STAND_IN(int, device_list_read, Host *host, DeviceList *ret, Error *error)
{
    FOREACH_VOLUME(volume)
    if (volume->attachment && (volume->selected || volume_is_pool_disk(volume)) && !is_tree(volume))
        *ARRAY_APPEND(ret->items, ret->count) = (Device){
            .node = volume_kernel_name(volume),
            .number = volume->number,
            .stable_link = volume->weak ? NULL : xasprintf(BY_ID "%s", volume->name),
            .model = xstrdup(volume->selected ? "selected" : "pool"),
            .size = volume->size,
            .appeared = volume->appeared,
        };
    return 0;
}

static Finding verdict_if(bool condition, Verdict verdict, const Volume *volume)
{
    return condition ? finding_make(verdict, "%s", volume->name) : (Finding){0};
}

STAND_IN(Finding, volume_lock_check, const char *lock_dir, const Identity *identity)
{
    const Volume *volume = volume_of(identity);
    return verdict_if(volume->locked, VERDICT_CLEANER_RUNNING, volume);
}

STAND_IN(Finding, use_check, Host *host, const Storage *storage, UseProbe probe)
{
    const Volume *volume = volume_of(&storage->identity);
    Finding finding = verdict_if(volume_is_used(volume), VERDICT_MOUNTED, volume);
    FOREACH_VOLUME(other)
    finding.by_host |= other->mounted_by_host && volumes_overlap(other, volume);
    return finding;
}

STAND_IN(Finding, content_check_blank, int fd, const Storage *storage)
{
    const Volume *volume = volume_of(&storage->identity);
    return verdict_if(!volume_is_blank(volume), is_tree(volume) ? VERDICT_FILES : VERDICT_SIGNATURE, volume);
}

STAND_IN(Finding, content_check_sample, int fd, const Storage *storage)
{
    const Volume *volume = volume_of(&storage->identity);
    if (!volume_is_blank(volume))
        return __wrap_content_check_blank(fd, storage);
    return verdict_if(!volume_passes_sample(volume), VERDICT_NOT_ZERO, volume);
}

STAND_IN(Finding, content_fingerprint, int fd, const Storage *storage, Fingerprint *ret)
{
    const Volume *volume = volume_of(&storage->identity);
    *ret = (Fingerprint){.known = true, .written = is_tree(volume) ? 0 : volume->writes};
    for (size_t i = 0; i < (is_tree(volume) ? volume->cell_count : 1); i++)
        ret->digest = ret->digest * 31 + volume_cell(volume, i)->bytes.written;
    return (Finding){0};
}

STAND_IN(Finding, content_check_clean, int fd, const Storage *storage, Progress *scan)
{
    const Volume *volume = volume_of(&storage->identity);
    return verdict_if(!is_clean(volume), VERDICT_NOT_ZERO, volume);
}
