/* A watch follows its path step by step, and subscribes to a topic for each thing that could change where the
 * path leads. An event is looked up by topic, so its cost does not grow with the number of watches.
 *
 *   "7"       inotify watch 7 has ended; it is kept for as long as this topic has subscribers
 *   "7/name"  that name in the directory of watch 7
 *   "7/"      the file of watch 7, or any name in its directory
 *   "/a/b"    a mount at that path
 */
#include "discovery/watches.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/queue.h>

#include "discovery/path.h"

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)
#define TOPIC_KEY_BYTES (NAME_MAX + 16)

/* Bounds one dispatch, so that a flood of events cannot starve the caller's loop. */
#define READS_PER_DISPATCH 64

typedef struct Watch Watch;
typedef struct Topic Topic;

typedef struct Subscription {
    Watch *watch;
    Topic *topic;
    LIST_ENTRY(Subscription) of_topic;
    struct Subscription *next_of_watch;
} Subscription;

struct Topic {
    char *key;
    int descriptor; /* the inotify watch that ends with this topic, or -1 */
    LIST_HEAD(, Subscription) subscriptions;
};

struct Watch {
    char *path;
    unsigned references;
    Subscription *subscriptions;
};

/* One walk along a watch's path. */
typedef struct Walk {
    Watches *watches;
    Watch *watch;
    Error *error;
    int result;
} Walk;

static Topic *subscribe(Walk *walk, const char *key)
{
    Topic *topic = map_get(&walk->watches->topics, key);
    if (!topic) {
        topic = xcalloc(1, sizeof *topic);
        *topic = (Topic){.key = xstrdup(key), .descriptor = -1};
        map_put(&walk->watches->topics, topic->key, topic);
    }
    Subscription *subscription = xcalloc(1, sizeof *subscription);
    *subscription =
        (Subscription){.watch = walk->watch, .topic = topic, .next_of_watch = walk->watch->subscriptions};
    walk->watch->subscriptions = subscription;
    LIST_INSERT_HEAD(&topic->subscriptions, subscription, of_topic);
    return topic;
}

static void unsubscribe_all(Watches *watches, Subscription *subscription)
{
    while (subscription) {
        Subscription *next = subscription->next_of_watch;
        Topic *topic = subscription->topic;
        LIST_REMOVE(subscription, of_topic);
        free(subscription);
        subscription = next;
        if (!LIST_EMPTY(&topic->subscriptions))
            continue;

        if (topic->descriptor >= 0)
            inotify_rm_watch(watches->fd, topic->descriptor);
        map_remove(&watches->topics, topic->key);
        free(topic->key);
        free(topic);
    }
}

static void watch_inode(Walk *walk, const char *path, uint32_t events, const char *name)
{
    int descriptor =
        inotify_add_watch(walk->watches->fd, path, events | IN_MASK_ADD | IN_DONT_FOLLOW | IN_EXCL_UNLINK);
    if (descriptor < 0) {
        /* If the step is missing, the directory before it tells when that changes. */
        if (errno == ENOSPC)
            walk->result = error_say(walk->error, ENOSPC,
                                     "cannot watch %s: raise the sysctl fs.inotify.max_user_watches", path);
        else if (errno != ENOENT && errno != ENOTDIR && errno != EACCES)
            walk->result = error_set(walk->error, errno, "cannot watch %s", path);
        return;
    }

    char key[TOPIC_KEY_BYTES];
    snprintf(key, sizeof key, "%d", descriptor);
    subscribe(walk, key)->descriptor = descriptor;
    snprintf(key, sizeof key, "%d/%s", descriptor, name);
    subscribe(walk, key);
}

static void watch_step(const char *directory, const char *name, void *userdata)
{
    _cleanup_free_ char *path = path_join(directory, name);
    watch_inode(userdata, directory, NAME_EVENTS | IN_ONLYDIR, name);
    subscribe(userdata, path);
}

static int follow(Watches *watches, Watch *watch, Error *error)
{
    /* The old subscriptions go last, so that the steps that stay the same are never unwatched. */
    Subscription *old = take_ptr(&watch->subscriptions);
    Walk walk = {watches, watch, error, 0};
    _cleanup_free_ char *target = path_resolve(watch->path, watch_step, &walk);

    /* Writes are watched here and not in the directory above, where every use of /dev/null would wake us. */
    watch_inode(&walk, target, NAME_EVENTS | IN_CLOSE_WRITE, "");
    unsubscribe_all(watches, old);
    return walk.result;
}

static void watch_free(Watches *watches, Watch *watch)
{
    map_remove(&watches->by_path, watch->path);
    map_remove(&watches->stale, watch->path);
    unsubscribe_all(watches, watch->subscriptions);
    free(watch->path);
    free(watch);
}

int watches_init(Watches *watches, Error *error)
{
    *watches = (Watches){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    if (watches->fd < 0 && errno == EMFILE)
        return error_say(error, EMFILE,
                         "cannot start inotify: raise the sysctl fs.inotify.max_user_instances");
    return watches->fd < 0 ? error_set(error, errno, "cannot start inotify") : 0;
}

void watches_clear(Watches *watches)
{
    close_fd(&watches->fd);
    MAP_FOREACH(Watch, watch, &watches->by_path)
        watch_free(watches, watch);
    map_clear(&watches->by_path);
    map_clear(&watches->topics);
    map_clear(&watches->stale);
}

int watches_add(Watches *watches, const char *path, Error *error)
{
    Watch *watch = map_get(&watches->by_path, path);
    if (watch) {
        watch->references++;
        return 0;
    }

    watch = xcalloc(1, sizeof *watch);
    *watch = (Watch){.path = xstrdup(path), .references = 1};
    map_put(&watches->by_path, watch->path, watch);
    int r = follow(watches, watch, error);
    if (r < 0)
        watch_free(watches, watch);
    return r;
}

void watches_remove(Watches *watches, const char *path)
{
    Watch *watch = map_get(&watches->by_path, path);
    if (watch && --watch->references == 0)
        watch_free(watches, watch);
}

static const Subscription *first_subscription(const Watches *watches, const char *key)
{
    const Topic *topic = map_get(&watches->topics, key);
    return topic ? LIST_FIRST(&topic->subscriptions) : NULL;
}

static void mark_stale(Watches *watches, const char *key)
{
    for (const Subscription *at = first_subscription(watches, key); at; at = LIST_NEXT(at, of_topic))
        map_put(&watches->stale, at->watch->path, at->watch);
}

void watches_note_mount(Watches *watches, const char *target)
{
    mark_stale(watches, target);
}

static void handle_event(Watches *watches, const struct inotify_event *event, MonitorCallback *callback,
                         void *userdata)
{
    char key[TOPIC_KEY_BYTES];
    if (event->mask & (IN_IGNORED | IN_UNMOUNT)) {
        snprintf(key, sizeof key, "%d", event->wd);
        mark_stale(watches, key);
        return;
    }

    const char *name = event->len > 0 ? event->name : "";
    if (!*name || (event->mask & NAME_EVENTS)) {
        snprintf(key, sizeof key, "%d/%s", event->wd, name);
        mark_stale(watches, key);
    }

    snprintf(key, sizeof key, "%d/", event->wd);
    for (const Subscription *at = first_subscription(watches, key); at && *name;
         at = LIST_NEXT(at, of_topic)) {
        _cleanup_free_ char *child = path_join(at->watch->path, name);
        callback(&(Change){.kind = CHANGE_PATH, .path = child}, userdata);
    }
}

/* Returns whether events were dropped. */
static bool read_events(Watches *watches, MonitorCallback *callback, void *userdata)
{
    bool lost = false;
    for (int reads = 0; reads < READS_PER_DISPATCH; reads++) {
        _Alignas(struct inotify_event) char events[16384];
        ssize_t length = read(watches->fd, events, sizeof events);
        if (length <= 0)
            break;
        for (size_t offset = 0; offset < (size_t)length;) {
            const struct inotify_event *event = (const void *)(events + offset);
            if (event->mask & IN_Q_OVERFLOW)
                lost = true;
            else
                handle_event(watches, event, callback, userdata);
            offset += sizeof *event + event->len;
        }
    }
    return lost;
}

void watches_dispatch(Watches *watches, MonitorCallback *callback, void *userdata)
{
    bool lost = read_events(watches, callback, userdata);
    if (lost) {
        MAP_FOREACH(Watch, watch, &watches->by_path)
            follow(watches, watch, NULL);
    }

    /* Followed before it is reported, so that no later change falls between the caller's look and the watch.
     */
    MAP_FOREACH(Watch, watch, &watches->stale) {
        if (follow(watches, watch, NULL) < 0)
            lost = true;
        callback(&(Change){.kind = CHANGE_PATH, .path = watch->path}, userdata);
    }
    map_clear(&watches->stale);
    if (lost)
        callback(&(Change){.kind = CHANGE_LOST}, userdata);
}
