#include "agent/report/capacity.h"

#include <string.h>

#include "common/map.h"

/* What has been counted of one filesystem, or of one quota on it, in one class. */
typedef struct Share {
    char *key;
    uint64_t total;
    uint64_t available;
    bool usage_counted;
} Share;

static ClassCapacity *find_class(const Capacities *capacities, const char *name)
{
    for (size_t i = 0; i < capacities->count; i++)
        if (text_equal(capacities->classes[i].name, name))
            return &capacities->classes[i];
    return NULL;
}

static ClassCapacity *obtain_class(Capacities *capacities, const char *name)
{
    ClassCapacity *class = find_class(capacities, name);
    if (!class)
        class = ARRAY_APPEND(capacities->classes, capacities->count);
    class->name = name;
    return class;
}

static Share *obtain_share(Map *shares, const VolumeStatus *volume)
{
    _cleanup_free_ char *key = xasprintf("%ju %u %s", (uintmax_t)volume->storage->device_number,
                                         volume->usage.project, volume->class_name);
    Share *share = map_get(shares, key);
    if (!share) {
        share = xcalloc(1, sizeof *share);
        share->key = take_ptr(&key);
        map_put(shares, share->key, share);
    }
    return share;
}

/* Raises *counted to `size`, and gives the difference. */
static uint64_t raise_to(uint64_t *counted, uint64_t size)
{
    uint64_t more = size > *counted ? size - *counted : 0;
    *counted += more;
    return more;
}

static void add_usage(ClassCapacity *class, const Usage *usage)
{
    if (!usage->known)
        return;
    class->usage.known = true;
    class->usage.used_bytes += usage->used_bytes;
    class->usage.inodes += usage->inodes;
    class->usage.used_inodes += usage->used_inodes;
}

static void add_volume(ClassCapacity *class, Map *shares, const VolumeStatus *volume)
{
    class->states[volume->state]++;
    class->volumes += volume->state != VOLUME_SKIPPED && !volume->pool.present;
    /* A pool's usage is that of its volumes, which are counted one by one if they have quotas. */
    if (volume->pool.present && volume->pool.unmetered)
        add_usage(class, &volume->usage);
    if (volume->state == VOLUME_SKIPPED || volume->state == VOLUME_MISSING || volume->pool.present)
        return;

    Share alone = {0};
    bool is_tree = volume->storage && volume->storage->kind == STORAGE_TREE;
    Share *share = is_tree ? obtain_share(shares, volume) : &alone;

    class->total += raise_to(&share->total, volume->capacity);
    if (volume->state == VOLUME_AVAILABLE) {
        class->available += raise_to(&share->available, volume->capacity);
        raise_to(&class->largest, volume->capacity);
    }
    if (!share->usage_counted)
        add_usage(class, &volume->usage);
    share->usage_counted |= volume->usage.known;
}

static int compare_classes(const void *a, const void *b)
{
    return strverscmp(((const ClassCapacity *)a)->name, ((const ClassCapacity *)b)->name);
}

Capacities capacities_sum(const NodeStatus *status)
{
    Capacities capacities = {0};
    _cleanup_(map_clear) Map shares = {0};

    for (size_t i = 0; i < status->volume_count; i++)
        if (status->volumes[i].class_name)
            add_volume(obtain_class(&capacities, status->volumes[i].class_name), &shares,
                       &status->volumes[i]);
    MAP_FOREACH(Share, share, &shares) {
        free(share->key);
        free(share);
    }

    for (size_t i = 0; i < status->pool_count; i++) {
        const PoolCapacity *pool = &status->pools[i];
        ClassCapacity *class = obtain_class(&capacities, pool->class->name);
        class->total = pool->total;
        class->available = pool->available;
        class->largest = pool->largest;
        class->thin = class_is_thin(pool->class);
    }
    if (capacities.count > 1)
        qsort(capacities.classes, capacities.count, sizeof(ClassCapacity), compare_classes);
    return capacities;
}

void capacities_clear(Capacities *capacities)
{
    free(capacities->classes);
    *capacities = (Capacities){0};
}

const ClassCapacity *capacities_find(const Capacities *capacities, const char *name)
{
    static const ClassCapacity nothing;
    const ClassCapacity *class = find_class(capacities, name);
    return class ? class : &nothing;
}
