/* No descriptor of another namespace's table is kept, since it would keep that namespace's mounts alive. */
#include "discovery/users.h"

#include <string.h>

#include "common/clock.h"
#include "common/map.h"

/* However many checks there are, those that accept a recent scan spend a tenth of their time on it. */
#define REUSE_FACTOR 10
#define REUSE_LIMIT USEC_PER_SEC
#define WAIT_LIMIT (30 * USEC_PER_SEC)

typedef struct Gathering {
    Host *host;
    Users *users;
    MountTable *known[VIEW_COUNT];
    Processes processes; /* its files are sorted by mount, and lose their path once they are placed */
    Map overlays;        /* the device numbers of those that are done, as text */
} Gathering;

static void gathering_clear(Gathering *gathering)
{
    for (MountView view = 0; view < VIEW_COUNT; view++)
        cached_unref(gathering->known[view]);
    processes_clear(&gathering->processes);
    MAP_FOREACH(char, key, &gathering->overlays)
        free(key);
    map_clear(&gathering->overlays);
}

static void users_destroy(void *cached)
{
    Users *users = cached;
    cached_unref(users->mounts);
    layers_clear(&users->layers);
    writers_clear(&users->devices);
    writers_clear(&users->files);
    writers_clear(&users->unplaced);
}

static void sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}

static int compare_mount_ids(const void *a, const void *b)
{
    const Writer *first = a, *second = b;
    return (first->mount_id > second->mount_id) - (first->mount_id < second->mount_id);
}

static void place_files(Gathering *gathering, const Mount *mount)
{
    Writers *files = &gathering->processes.files, *placed = &gathering->users->files;
    size_t low = 0;
    for (size_t high = files->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (files->items[middle].mount_id < mount->id)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = low; i < files->count && files->items[i].mount_id == mount->id; i++) {
        Writer *file = &files->items[i];
        char *inner_path =
            file->place.path && *file->place.path ? mount_inner_path(mount, file->place.path) : NULL;
        if (!inner_path)
            continue;
        free(take_ptr(&file->place.path));
        *ARRAY_APPEND(placed->items, placed->count) =
            (Writer){.place = {mount->root.filesystem, inner_path}, .pid = file->pid};
    }
}

/* An overlay shows in the namespace that made it and in its container's. The first that is seen counts. */
static void note_overlay(Gathering *gathering, const Mount *mount, const Viewpoint *seen)
{
    _cleanup_free_ char *key = xasprintf("%jx", (uintmax_t)mount->root.filesystem);
    if (map_get(&gathering->overlays, key))
        return;
    map_put(&gathering->overlays, key, key);
    key = NULL;
    layers_add(&gathering->users->layers, mount, seen,
               &(Viewpoint){host_process(gathering->host, VIEW_NODE), gathering->known[VIEW_NODE]});
}

static void note_mount(Gathering *gathering, const Mount *mount, const Viewpoint *seen)
{
    place_files(gathering, mount);
    if (mount->overlay_options)
        note_overlay(gathering, mount, seen);
}

/* A copy is at the same path, or on the same directory if it came along with a directory above it. */
static bool is_copy(const Gathering *gathering, const Mount *mount)
{
    for (MountView view = 0; view < VIEW_COUNT; view++) {
        const PlaceEntry *entries = gathering->known[view]->by_root;
        Span span = mounts_within(gathering->known[view], &mount->root);
        for (size_t i = span.first; i < span.end && place_compare(&entries[i].place, &mount->root) == 0;
             i++) {
            const Mount *original = entries[i].mount;
            bool same_spot =
                text_equal(original->target, mount->target) ||
                (*mount->covered.path && place_compare(&original->covered, &mount->covered) == 0);
            if (same_spot && (original->writable || !mount->writable))
                return true;
        }
    }
    return false;
}

static bool has_root_of_its_own(const Gathering *gathering, const MountTable *table)
{
    for (MountView view = 0; table->top && view < VIEW_COUNT; view++) {
        const Mount *top = gathering->known[view]->top;
        if (top && place_compare(&top->root, &table->top->root) == 0)
            return false;
    }
    return true;
}

/* A runtime mounts a volume on the container's root or on another of the pod's volumes. What lies on any
 * other mount came along with a directory of the node, as in a monitoring agent's view of "/". */
static bool was_given(const MountTable *table, const Mount *mount)
{
    const Mount *parent = mount_by_id(table, mount->parent_id);
    return !parent || text_equal(parent->target, "/") || strstr(parent->root.path, "/volumes/kubernetes.io~");
}

/* Returns 1, or 0 if the process has ended. */
static int read_namespace(Gathering *gathering, pid_t pid, Error *error)
{
    _cleanup_free_ char *process = xasprintf("%s/%d", host_procfs(gathering->host), pid);
    _cleanup_free_ char *path = path_join(process, "mountinfo");
    _cleanup_cached_ MountTable *table = NULL;
    int r = mount_table_read(path, 0, &table, error);
    if (r == -ENOENT || r == -ESRCH || r == -EINVAL ||
        r == -ENODATA) /* the last: its root has no mount in it */
        return 0;
    if (r < 0)
        return r;

    bool is_container = has_root_of_its_own(gathering, table);
    for (size_t i = 0; i < table->count; i++) {
        Mount mount = table->mounts[i];
        mount.viewer = pid;
        mount.in_container = is_container && was_given(table, &mount);
        note_mount(gathering, &mount, &(Viewpoint){process, table});
        if (!mount_is_virtual(&mount) && !is_copy(gathering, &mount))
            mount_table_add(gathering->users->mounts, &mount);
    }
    return 1;
}

/* A process in a chroot sees only a part of its namespace. */
static bool sees_all(const Gathering *gathering, pid_t pid)
{
    _cleanup_free_ char *path = xasprintf("%s/%d/root", host_procfs(gathering->host), pid);
    char root[2];
    return readlink(path, root, sizeof root) == 1;
}

/* Reads one table for the members of one namespace. */
static int read_members(Gathering *gathering, const Member *members, size_t count, Error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && count > 1 && i < count; i++)
        if (sees_all(gathering, members[i].pid))
            r = read_namespace(gathering, members[i].pid, error);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = read_namespace(gathering, members[i].pid, error);
    return r;
}

static int read_namespaces(Gathering *gathering, Error *error)
{
    for (MountView view = VIEW_COUNT; view-- > 0;) {
        int r = host_mounts(gathering->host, view, &gathering->known[view], error);
        if (r < 0)
            return r;
        const MountTable *table = gathering->known[view];
        for (size_t i = 0; i < table->count; i++)
            note_mount(gathering, &table->mounts[i],
                       &(Viewpoint){host_process(gathering->host, view), table});
    }

    const Member *members = gathering->processes.members;
    for (size_t first = 0, end = 0; first < gathering->processes.member_count; first = end) {
        uint64_t namespace = members[end++].namespace;
        while (namespace != 0 && end < gathering->processes.member_count &&
               members[end].namespace == namespace)
            end++;
        int r = read_members(gathering, members + first, end - first, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int gather(Host *host, Users *users, Error *error)
{
    _cleanup_(gathering_clear) Gathering gathering = {.host = host, .users = users};
    int r = processes_read(host, &gathering.processes, error);
    if (r < 0)
        return r;
    Writers *files = &gathering.processes.files;
    sort(files->items, files->count, sizeof *files->items, compare_mount_ids);
    r = read_namespaces(&gathering, error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].place.path) {
            *ARRAY_APPEND(users->unplaced.items, users->unplaced.count) = files->items[i];
            files->items[i].place.path = NULL;
        }
    users->devices = gathering.processes.devices;
    gathering.processes.devices = (Writers){0};

    mount_table_index(users->mounts);
    sort(users->layers.items, users->layers.count, sizeof(Layer), place_compare);
    sort(users->devices.items, users->devices.count, sizeof(Writer), place_compare);
    sort(users->files.items, users->files.count, sizeof(Writer), place_compare);
    return 0;
}

static Users *scan(Host *host)
{
    uint64_t cpu_before = clock_cpu();
    Users *users = cached_new(sizeof *users, clock_now(), users_destroy);
    users->mounts = mount_table_new(0);
    if (gather(host, users, &users->failure) >= 0)
        users->failure.code = 0;

    uint64_t reuse = (clock_cpu() - cpu_before) * REUSE_FACTOR;
    users->good_until = clock_now() + (reuse < REUSE_LIMIT ? reuse : REUSE_LIMIT);
    host_remember(host, CACHE_USERS, users);
    return users;
}

static Users *recall(Host *host, Freshness freshness, uint64_t asked)
{
    _cleanup_cached_ Users *users = host_recall(host, CACHE_USERS);
    bool good = users && (freshness == SCAN_FRESH ? users->cached.stamp > asked : users->good_until >= asked);
    return good ? take_ptr(&users) : NULL;
}

int users_get(Host *host, Freshness freshness, Users **ret, Error *error)
{
    uint64_t asked = clock_now();
    _cleanup_cached_ Users *users = recall(host, freshness, asked);
    if (!users) {
        if (!host_begin_scan(host, asked + WAIT_LIMIT))
            return error_say(error, ETIMEDOUT, "the look at the processes in %s does not come to an end",
                             host_procfs(host));
        users = recall(host, freshness, asked);
        if (!users)
            users = scan(host);
        host_end_scan(host);
    }
    if (users->failure.code != 0)
        return error_say(error, users->failure.code, "%s", users->failure.message);
    *ret = take_ptr(&users);
    return 0;
}
