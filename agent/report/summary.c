#include "agent/report/summary.h"

#include "common/json.h"

#define TROUBLE_LIMIT 20

typedef enum Rank {
    RANK_TROUBLED,
    RANK_SKIPPED,
    RANK_HEALTHY,
    RANK_COUNT,
} Rank;

static Rank rank_of(const json_t *volume)
{
    int state = text_lookup(volume_state_names, VOLUME_STATE_COUNT, json_text_in(volume, "state", NULL));
    if (state == VOLUME_SKIPPED)
        return RANK_SKIPPED;
    bool serving = state == VOLUME_AVAILABLE || state == VOLUME_CLAIMED;
    /* An order must be able to name a pool. */
    return serving && !json_object_get(volume, "reason") && !json_object_get(volume, "pool") ? RANK_HEALTHY
                                                                                             : RANK_TROUBLED;
}

static Rank rank_of_disk(const json_t *disk)
{
    return disk_has_problem(disk) ? RANK_TROUBLED : RANK_HEALTHY;
}

/* Nothing else in the cluster shows one that no content names. */
static Rank rank_of_snapshot(const json_t *snapshot)
{
    return json_object_get(snapshot, "content") ? RANK_HEALTHY : RANK_TROUBLED;
}

/* Keeps summary[list] within `limit` bytes, and says under `count_key` how many items that has cost. */
static void select_items(json_t *summary, const char *list, const char *count_key, size_t limit,
                         Rank (*ranker)(const json_t *))
{
    const json_t *items = json_object_get(summary, list);
    _cleanup_free_ bool *kept = xcalloc(json_array_size(items) + 1, sizeof(bool));
    size_t bytes = 0;
    size_t index;
    json_t *item;

    for (Rank rank = 0; rank < RANK_COUNT; rank++)
        json_array_foreach(items, index, item)
            if (bytes <= limit && ranker(item) == rank) {
                bytes += json_dumpb(item, NULL, 0, JSON_COMPACT) + 1;
                kept[index] = bytes <= limit;
            }

    json_t *selected = must(json_array());
    json_array_foreach(items, index, item)
        if (kept[index])
            json_array_append(selected, item);
    json_object_set_new(summary, count_key,
                        json_integer((json_int_t)(json_array_size(items) - json_array_size(selected))));
    json_object_set_new(summary, list, selected);
}

static void shorten(json_t *array)
{
    while (json_array_size(array) > TROUBLE_LIMIT)
        json_array_remove(array, json_array_size(array) - 1);
}

static bool is_full_pool(const VolumeStatus *volume)
{
    return volume->state == VOLUME_AVAILABLE && volume->pool.present && volume->pool.largest == 0;
}

json_t *summary_render(const NodeStatus *status, const char *lease_namespace)
{
    static const char *const columns[VOLUME_STATE_COUNT] = {[VOLUME_AVAILABLE] = "free",
                                                            [VOLUME_CLAIMED] = "claimed",
                                                            [VOLUME_WIPING] = "wiping",
                                                            [VOLUME_HELD] = "held"};

    json_t *summary = status_to_json(status);
    select_items(summary, "volumes", "omittedVolumes", SUMMARY_VOLUME_BYTES, rank_of);
    select_items(summary, "disks", "omittedDisks", SUMMARY_DISK_BYTES, rank_of_disk);
    if (status->snapshot_count > 0)
        select_items(summary, "snapshots", "omittedSnapshots", SUMMARY_DISK_BYTES, rank_of_snapshot);
    json_object_del(summary, "node");
    json_object_set_new(summary, "leaseNamespace", json_string(lease_namespace));
    shorten(json_object_get(summary, "problems"));
    shorten(json_object_get(summary, "warnings"));

    json_int_t counts[VOLUME_STATE_COUNT] = {0};
    for (size_t i = 0; i < status->volume_count; i++)
        counts[status->volumes[i].state] += !is_full_pool(&status->volumes[i]);
    for (VolumeState state = 0; state < VOLUME_STATE_COUNT; state++)
        if (columns[state])
            json_object_set_new(summary, columns[state], json_integer(counts[state]));
    return summary;
}

/* Replaces summary[list] with copies of its items that lack `key`, and leaves the originals as they are. */
static void strip(json_t *summary, const char *list, const char *key)
{
    json_t *stripped = must(json_array());
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(summary, list), index, item) {
        json_t *copy = json_object_get(item, key) ? json_copy(item) : json_incref(item);
        json_object_del(copy, key);
        json_array_append_new(stripped, copy);
    }
    json_object_set_new(summary, list, stripped);
}

SummaryMarks summary_marks(const json_t *summary)
{
    json_auto_t *rest = json_copy((json_t *)summary);
    SummaryMarks marks = {.usage = json_digest(rest)};
    strip(rest, "volumes", "usage");
    strip(rest, "classes", "usage");
    strip(rest, "disks", "temperatureCelsius");
    marks.progress = json_digest(rest);
    strip(rest, "volumes", "wipe");
    marks.states = json_digest(rest);
    return marks;
}
