#include "agent/report/metrics.h"

#include <inttypes.h>

#include "agent/report/capacity.h"
#include "agent/report/disks.h"
#include "common/clock.h"
#include "common/map.h"

typedef enum MetricType {
    COUNTER,
    GAUGE,
    HISTOGRAM,
} MetricType;

static const char *const type_names[] = {[COUNTER] = "counter", [GAUGE] = "gauge", [HISTOGRAM] = "histogram"};

typedef enum MetricId {
    PV_CAPACITY,
    OFFERS,
    OFFER_DURATION,
    WIPES,
    WIPE_FAILURES,
    WIPE_DURATION,
    REQUESTS,
    REQUEST_FAILURES,
    REQUEST_DURATION,
    WIPES_RUNNING,
    WIPES_SUCCEEDED,
    WIPES_FAILED,
    STATE,
    VOLUME_INFO,
    CAPACITY,
    CLASS_VOLUMES,
    USED_BYTES,
    INODES,
    USED_INODES,
    CLASS_CAPACITY,
    CLASS_AVAILABLE,
    CLASS_LARGEST,
    CLASS_USED_BYTES,
    CLASS_INODES,
    CLASS_USED_INODES,
    THIN_SIZE,
    THIN_COMMITTED,
    THIN_USED,
    SNAPSHOTS,
    WIPE_DONE,
    WIPE_TOTAL,
    WIPE_ELAPSED,
    DISK_HEALTH,
    DISK_WEAR,
    DISK_TEMPERATURE,
    DISK_BAD_SECTORS,
    READY,
    RELOADS,
    LAST_RELOAD,
    BUILD_INFO,
    NODE_INFO,
    LEADER, /* from here on, the controller's alone */
    CLAIM_TROUBLE,
    AGENT_DOWN,
    METRIC_COUNT,
} MetricId;

#define LABEL_LIMIT 8

typedef struct Metric {
    const char *name;
    MetricType type;
    const char *help;
    const char *labels[LABEL_LIMIT];
} Metric;

/* Dashboards and alerts made for sig-storage-local-static-provisioner depend on these names and labels. */
#define UPSTREAM(name) "local_volume_provisioner_" name

static const Metric metric_table[METRIC_COUNT] = {
    [PV_CAPACITY] = {UPSTREAM("persistentvolume_capacity_bytes"),
                     GAUGE,
                     "Size of the volumes in service.",
                     {"mode"}},
    [OFFERS] = {UPSTREAM("persistentvolume_discovery_total"), COUNTER, "PVs created.", {"mode"}},
    [OFFER_DURATION] = {UPSTREAM("persistentvolume_discovery_duration_seconds"),
                        HISTOGRAM,
                        "Time taken to offer a volume.",
                        {"mode"}},
    [WIPES] = {UPSTREAM("persistentvolume_delete_total"), COUNTER, "Wipes completed.", {"mode", "type"}},
    [WIPE_FAILURES] = {UPSTREAM("persistentvolume_delete_failed_total"),
                       COUNTER,
                       "Wipes that failed.",
                       {"mode", "type"}},
    [WIPE_DURATION] = {UPSTREAM("persistentvolume_delete_duration_seconds"),
                       HISTOGRAM,
                       "Time taken by a completed wipe.",
                       {"mode", "type", "capacity", "cleanup_command"}},
    [REQUESTS] = {UPSTREAM("apiserver_requests_total"), COUNTER, "API requests made.", {"method"}},
    [REQUEST_FAILURES] = {UPSTREAM("apiserver_requests_failed_total"),
                          COUNTER,
                          "API requests that failed.",
                          {"method"}},
    [REQUEST_DURATION] = {UPSTREAM("apiserver_requests_duration_seconds"),
                          HISTOGRAM,
                          "Time taken by an API request.",
                          {"method"}},
    [WIPES_RUNNING] = {UPSTREAM("proctable_running"), GAUGE, "Wipes under way.", {NULL}},
    [WIPES_SUCCEEDED] = {UPSTREAM("proctable_succeeded"), GAUGE, "Wipes completed since the start.", {NULL}},
    [WIPES_FAILED] = {UPSTREAM("proctable_failed"), GAUGE, "Wipes that failed since the start.", {NULL}},
    [STATE] = {"localvol_volume_state",
               GAUGE,
               "1 for the state that a volume is in.",
               {"volume", "class", "path", "state", "reason"}},
    [VOLUME_INFO] = {"localvol_volume_info",
                     GAUGE,
                     "1 for a volume that has a reason or is being worked on, with what to call it.",
                     {"volume", "class", "path", "state", "reason", "node", "claim", "disk"}},
    [CAPACITY] = {"localvol_volume_capacity_bytes", GAUGE, "Size of a volume.", {"volume", "class", "path"}},
    [CLASS_VOLUMES] = {"localvol_class_volumes", GAUGE, "Volumes of a class in a state.", {"class", "state"}},
    [USED_BYTES] = {"localvol_volume_used_bytes",
                    GAUGE,
                    "Bytes in use on a mounted volume.",
                    {"volume", "class", "path"}},
    [INODES] = {"localvol_volume_inodes", GAUGE, "Inodes of a mounted volume.", {"volume", "class", "path"}},
    [USED_INODES] = {"localvol_volume_used_inodes",
                     GAUGE,
                     "Inodes in use on a mounted volume.",
                     {"volume", "class", "path"}},
    [CLASS_CAPACITY] = {"localvol_class_capacity_bytes",
                        GAUGE,
                        "Size of all the storage of a class.",
                        {"class"}},
    [CLASS_AVAILABLE] = {"localvol_class_available_bytes", GAUGE, "What can be claimed now.", {"class"}},
    [CLASS_LARGEST] = {"localvol_class_maximum_volume_bytes",
                       GAUGE,
                       "The largest claim that would succeed.",
                       {"class"}},
    [CLASS_USED_BYTES] = {"localvol_class_used_bytes",
                          GAUGE,
                          "Bytes in use on its mounted volumes.",
                          {"class"}},
    [CLASS_INODES] = {"localvol_class_inodes", GAUGE, "Inodes of its mounted volumes.", {"class"}},
    [CLASS_USED_INODES] = {"localvol_class_used_inodes",
                           GAUGE,
                           "Inodes in use on its mounted volumes.",
                           {"class"}},
    [THIN_SIZE] = {"localvol_thin_pool_size_bytes",
                   GAUGE,
                   "The data blocks of a class's thin pool.",
                   {"class"}},
    [THIN_COMMITTED] = {"localvol_thin_pool_committed_bytes",
                        GAUGE,
                        "The sizes of its volumes and snapshots together.",
                        {"class"}},
    [THIN_USED] = {"localvol_thin_pool_used_percent",
                   GAUGE,
                   "How full its data or its metadata is.",
                   {"class", "part"}},
    [SNAPSHOTS] = {"localvol_class_snapshots", GAUGE, "Snapshots of a class.", {"class"}},
    [WIPE_DONE] = {"localvol_wipe_done_bytes",
                   GAUGE,
                   "Progress of a wipe or check.",
                   {"volume", "class", "path"}},
    [WIPE_TOTAL] = {"localvol_wipe_total_bytes",
                    GAUGE,
                    "Bytes that a wipe or check has to cover.",
                    {"volume", "class", "path"}},
    [WIPE_ELAPSED] = {"localvol_wipe_elapsed_seconds",
                      GAUGE,
                      "How long a wipe or check has been running.",
                      {"volume", "class", "path"}},
    [DISK_HEALTH] = {"localvol_disk_health",
                     GAUGE,
                     "1 for the health that a disk is in.",
                     {"device", "serial", "slot", "model", "node", "health", "cause"}},
    [DISK_WEAR] = {"localvol_disk_wear_ratio",
                   GAUGE,
                   "Share of a disk's rated life that is used.",
                   {"device", "serial"}},
    [DISK_TEMPERATURE] = {"localvol_disk_temperature_celsius",
                          GAUGE,
                          "Temperature of a disk.",
                          {"device", "serial"}},
    [DISK_BAD_SECTORS] = {"localvol_disk_bad_sectors",
                          GAUGE,
                          "Replaced and unreadable sectors, or media errors.",
                          {"device", "serial"}},
    [READY] = {"localvol_ready", GAUGE, "1 if the agent is ready.", {NULL}},
    [RELOADS] = {"localvol_config_reloads_total", COUNTER, "Reloads of the configuration.", {"result"}},
    [LAST_RELOAD] = {"localvol_config_last_reload_successful",
                     GAUGE,
                     "0 while a refused edit is outstanding.",
                     {NULL}},
    [BUILD_INFO] = {"localvol_build_info", GAUGE, "1, labelled with the version.", {"version"}},
    [NODE_INFO] = {"localvol_node_info", GAUGE, "1, labelled with where this process runs.", {"node"}},
    [LEADER] = {"localvol_controller_leader", GAUGE, "1 if this controller holds the Lease.", {NULL}},
    [CLAIM_TROUBLE] = {"localvol_claim_trouble",
                       GAUGE,
                       "1 for a claim that waits, or whose data is in danger.",
                       {"claim", "reason", "class", "node", "volume", "path"}},
    [AGENT_DOWN] = {"localvol_agent_down", GAUGE, "1 for a node whose agent has gone silent.", {"node"}},
};

/* Prometheus's default buckets, as upstream uses them. */
static const uint64_t bucket_msec[] = {5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000};

/* Wipes never run in Jobs. */
static const char wipe_type[] = "process";

typedef struct Series {
    char *labels;   /* as they appear between the braces */
    uint64_t value; /* for a histogram, the number of observations */
    uint64_t sum_usec;
    uint64_t buckets[ARRAY_SIZE(bucket_msec)]; /* cumulative */
} Series;

typedef struct Family {
    Series **series; /* in order of appearance */
    size_t count;
    Map by_labels;
} Family;

struct Metrics {
    Family families[METRIC_COUNT];
};

static void append_label(Buffer *out, const char *name, const char *value)
{
    _cleanup_free_ char *printable = text_printable(value ? value : "");

    buffer_printf(out, "%s%s=\"", out->length > 0 ? "," : "", name);
    for (const char *at = printable; *at; at++) {
        if (*at == '"' || *at == '\\')
            buffer_append(out, "\\", 1);
        buffer_append(out, at, 1);
    }
    buffer_append(out, "\"", 1);
}

/* Finds or makes a series. Equal labels share one, because a duplicate makes Prometheus drop samples. */
static Series *find_series(Metrics *metrics, MetricId id, const char *const values[LABEL_LIMIT])
{
    Buffer text = {0};
    for (size_t i = 0; i < LABEL_LIMIT && metric_table[id].labels[i]; i++)
        append_label(&text, metric_table[id].labels[i], values[i]);
    _cleanup_free_ char *labels = buffer_take(&text);

    Family *family = &metrics->families[id];
    Series *series = map_get(&family->by_labels, labels);
    if (series)
        return series;

    series = xcalloc(1, sizeof *series);
    series->labels = take_ptr(&labels);
    map_put(&family->by_labels, series->labels, series);
    *ARRAY_APPEND(family->series, family->count) = series;
    return series;
}

#define SERIES(metrics, id, ...) find_series((metrics), (id), (const char *[LABEL_LIMIT]){__VA_ARGS__})

static void observe(Series *series, uint64_t duration_usec)
{
    series->value++;
    series->sum_usec += duration_usec;
    for (size_t i = 0; i < ARRAY_SIZE(bucket_msec); i++)
        series->buckets[i] += duration_usec <= bucket_msec[i] * USEC_PER_MSEC;
}

Metrics *metrics_new(void)
{
    Metrics *metrics = xcalloc(1, sizeof *metrics);

    /* A counter that first appears at 1 hides its first step from increase(). */
    for (size_t i = 0; i < ARRAY_SIZE(volume_mode_names); i++) {
        SERIES(metrics, OFFERS, volume_mode_names[i]);
        SERIES(metrics, WIPES, volume_mode_names[i], wipe_type);
        SERIES(metrics, WIPE_FAILURES, volume_mode_names[i], wipe_type);
    }
    SERIES(metrics, WIPES_SUCCEEDED, NULL);
    SERIES(metrics, WIPES_FAILED, NULL);
    SERIES(metrics, RELOADS, "success");
    SERIES(metrics, RELOADS, "failure");
    SERIES(metrics, LAST_RELOAD, NULL)->value = 1;
    SERIES(metrics, BUILD_INFO, PACKAGE_VERSION)->value = 1;
    return metrics;
}

static void metrics_clear(Metrics *metrics)
{
    for (Family *family = metrics->families; family < metrics->families + METRIC_COUNT; family++) {
        map_clear(&family->by_labels);
        for (size_t i = 0; i < family->count; i++) {
            free(family->series[i]->labels);
            free(family->series[i]);
        }
        free(family->series);
    }
}

void metrics_free(Metrics *metrics)
{
    if (metrics)
        metrics_clear(metrics);
    free(metrics);
}

void metrics_count_request(Metrics *metrics, const char *verb, bool failed, uint64_t duration_usec)
{
    SERIES(metrics, REQUESTS, verb)->value++;
    SERIES(metrics, REQUEST_FAILURES, verb)->value += failed;
    observe(SERIES(metrics, REQUEST_DURATION, verb), duration_usec);
}

void metrics_count_offer(Metrics *metrics, VolumeMode mode, uint64_t duration_usec)
{
    SERIES(metrics, OFFERS, volume_mode_names[mode])->value++;
    observe(SERIES(metrics, OFFER_DURATION, volume_mode_names[mode]), duration_usec);
}

void metrics_count_wipe(Metrics *metrics, VolumeMode mode, uint64_t capacity, const char *cleaner,
                        bool failed, uint64_t duration_usec)
{
    SERIES(metrics, failed ? WIPE_FAILURES : WIPES, volume_mode_names[mode], wipe_type)->value++;
    SERIES(metrics, failed ? WIPES_FAILED : WIPES_SUCCEEDED, NULL)->value++;
    if (failed)
        return;

    /* Upstream's label is the capacity rounded up to a multiple of 500 GiB. */
    const uint64_t step_gib = 500;
    const uint64_t step = step_gib << 30;
    _cleanup_free_ char *size =
        xasprintf("%" PRIu64 "G", (capacity / step + (capacity % step > 0)) * step_gib);
    observe(SERIES(metrics, WIPE_DURATION, volume_mode_names[mode], wipe_type, size, cleaner), duration_usec);
}

void metrics_count_reload(Metrics *metrics, bool failed)
{
    SERIES(metrics, RELOADS, failed ? "failure" : "success")->value++;
    SERIES(metrics, LAST_RELOAD, NULL)->value = !failed;
}

/* A missing disk and its replacement can share all three labels; the one that is there wins. */
static void set_volume_gauge(Metrics *gauges, MetricId id, const VolumeStatus *volume, uint64_t value)
{
    Series *series = SERIES(gauges, id, volume->name, volume->class_name, volume->path);
    if (series->value == 0 || volume_is_present(volume))
        series->value = value;
}

/* As someone in front of the machine would find it. */
static char *name_disk(const VolumeStatus *volume)
{
    const Storage *storage = volume_is_present(volume) ? volume->storage : NULL;
    const char *serial = storage ? storage->serial : volume->last_serial;
    const char *slot = storage ? storage->slot : volume->last_slot;
    const char *name = serial ? serial : storage ? storage->node : NULL;
    return name && slot ? xasprintf("%s in %s", name, slot) : xstrdup(name ? name : slot);
}

static void measure_volume(Metrics *gauges, const char *node, const VolumeStatus *volume)
{
    const char *reason = volume->reason ? volume->reason->name : NULL;
    SERIES(gauges, STATE, volume->name, volume->class_name, volume->path, volume_state_names[volume->state],
           reason)
        ->value = 1;
    if (reason || volume->wipe.method || volume->state == VOLUME_WIPING) {
        _cleanup_free_ char *disk = name_disk(volume);
        SERIES(gauges, VOLUME_INFO, volume->name, volume->class_name, volume->path,
               volume_state_names[volume->state], reason, node, volume->claim, disk)
            ->value = 1;
    }

    for (size_t state = 0; volume->class_name && state < VOLUME_STATE_COUNT; state++)
        SERIES(gauges, CLASS_VOLUMES, volume->class_name, volume_state_names[state])->value +=
            state == volume->state;

    if (volume->capacity > 0)
        set_volume_gauge(gauges, CAPACITY, volume, volume->capacity);
    if (volume->has_pv && volume->state != VOLUME_MISSING)
        SERIES(gauges, PV_CAPACITY, volume_mode_names[volume->volume_mode])->value += volume->capacity;
    if (volume->state == VOLUME_WIPING)
        SERIES(gauges, WIPES_RUNNING, NULL)->value++;

    if (volume->usage.known) {
        set_volume_gauge(gauges, USED_BYTES, volume, volume->usage.used_bytes);
        set_volume_gauge(gauges, INODES, volume, volume->usage.inodes);
        set_volume_gauge(gauges, USED_INODES, volume, volume->usage.used_inodes);
    }

    if (!volume->wipe.method)
        return;
    set_volume_gauge(gauges, WIPE_DONE, volume, volume->wipe.done_bytes);
    set_volume_gauge(gauges, WIPE_ELAPSED, volume, volume->wipe.elapsed_usec / USEC_PER_SEC);
    if (volume->wipe.total_bytes > 0)
        set_volume_gauge(gauges, WIPE_TOTAL, volume, volume->wipe.total_bytes);
}

static void measure_class(Metrics *gauges, const ClassCapacity *class)
{
    SERIES(gauges, CLASS_CAPACITY, class->name)->value = class->total;
    SERIES(gauges, CLASS_AVAILABLE, class->name)->value = class->available;
    SERIES(gauges, CLASS_LARGEST, class->name)->value = class->largest;
    if (!class->usage.known)
        return;
    SERIES(gauges, CLASS_USED_BYTES, class->name)->value = class->usage.used_bytes;
    SERIES(gauges, CLASS_INODES, class->name)->value = class->usage.inodes;
    SERIES(gauges, CLASS_USED_INODES, class->name)->value = class->usage.used_inodes;
}

static void measure_thin_pool(Metrics *gauges, const char *class_name, const ThinState *thin)
{
    SERIES(gauges, THIN_SIZE, class_name)->value = thin->size;
    SERIES(gauges, THIN_COMMITTED, class_name)->value = thin->committed;
    SERIES(gauges, THIN_USED, class_name, "data")->value = thin->data_percent;
    SERIES(gauges, THIN_USED, class_name, "metadata")->value = thin->metadata_percent;
}

static void measure_disk(Metrics *gauges, const char *node, const DiskHealth *disk)
{
    const DiskFacts *facts = &disk->facts;
    _cleanup_free_ char *device = xasprintf("/dev/%s", disk->disk.name);
    SERIES(gauges, DISK_HEALTH, device, facts->serial, facts->slot, facts->model, node,
           health_names[disk_health(disk)], disk_cause(disk))
        ->value = 1;
    if (disk->wear.known)
        SERIES(gauges, DISK_WEAR, device, facts->serial)->value = disk->wear.value;
    if (disk->celsius.known)
        SERIES(gauges, DISK_TEMPERATURE, device, facts->serial)->value = disk->celsius.value;
    if (disk->history.bad_sectors.known)
        SERIES(gauges, DISK_BAD_SECTORS, device, facts->serial)->value = disk->history.bad_sectors.value;
}

static void measure_node(Metrics *gauges, const NodeStatus *status)
{
    for (size_t i = 0; i < ARRAY_SIZE(volume_mode_names); i++)
        SERIES(gauges, PV_CAPACITY, volume_mode_names[i]);
    SERIES(gauges, WIPES_RUNNING, NULL);
    SERIES(gauges, NODE_INFO, status->node_name)->value = 1;
    SERIES(gauges, READY, NULL)->value = !status->problems || status->problems->count == 0;

    for (size_t i = 0; i < status->volume_count; i++)
        measure_volume(gauges, status->node_name, &status->volumes[i]);
    for (size_t i = 0; i < status->pool_count; i++)
        if (status->pools[i].thin.exists)
            measure_thin_pool(gauges, status->pools[i].class->name, &status->pools[i].thin);
    for (size_t i = 0; i < status->snapshot_count; i++)
        SERIES(gauges, SNAPSHOTS, status->snapshots[i].class_name)->value++;

    _cleanup_(disk_rows_clear) DiskRows disks = disk_rows_gather(status);
    for (size_t i = 0; i < disks.count && disks.items[i]->disk; i++)
        measure_disk(gauges, status->node_name, disks.items[i]->disk);

    _cleanup_(capacities_clear) Capacities capacities = capacities_sum(status);
    for (size_t i = 0; i < capacities.count; i++)
        measure_class(gauges, &capacities.classes[i]);
}

/* Every histogram has labels, so `le` always follows a comma. */
static void render_histogram(Buffer *out, const char *name, const Series *series)
{
    for (size_t i = 0; i < ARRAY_SIZE(bucket_msec); i++)
        buffer_printf(out, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", name, series->labels,
                      (double)bucket_msec[i] / 1000, series->buckets[i]);
    buffer_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, series->labels, series->value);
    buffer_printf(out, "%s_sum{%s} %" PRIu64 ".%06" PRIu64 "\n", name, series->labels,
                  series->sum_usec / USEC_PER_SEC, series->sum_usec % USEC_PER_SEC);
    buffer_printf(out, "%s_count{%s} %" PRIu64 "\n", name, series->labels, series->value);
}

static void render_family(Buffer *out, const Metric *metric, const Family *family)
{
    for (size_t i = 0; i < family->count; i++) {
        const Series *series = family->series[i];
        if (metric->type == HISTOGRAM)
            render_histogram(out, metric->name, series);
        else if (metric == &metric_table[DISK_WEAR]) /* kept in percent */
            buffer_printf(out, "%s{%s} %g\n", metric->name, series->labels, (double)series->value / 100);
        else if (*series->labels)
            buffer_printf(out, "%s{%s} %" PRIu64 "\n", metric->name, series->labels, series->value);
        else
            buffer_printf(out, "%s %" PRIu64 "\n", metric->name, series->value);
    }
}

static void render_metric(Buffer *out, MetricId id, const Metrics *metrics, const Metrics *gauges)
{
    const Metric *metric = &metric_table[id];
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                  type_names[metric->type]);
    render_family(out, metric, &metrics->families[id]);
    render_family(out, metric, &gauges->families[id]);
}

char *metrics_render(const Metrics *metrics, const NodeStatus *status)
{
    _cleanup_(metrics_clear) Metrics gauges = {0};
    measure_node(&gauges, status);

    Buffer out = {0};
    for (MetricId id = 0; id < LEADER; id++)
        render_metric(&out, id, metrics, &gauges);
    return buffer_take(&out);
}

char *metrics_render_controller(const Metrics *metrics, const ControllerStatus *status)
{
    static const MetricId shown[] = {REQUESTS, REQUEST_FAILURES, REQUEST_DURATION, READY,
                                     RELOADS,  LAST_RELOAD,      BUILD_INFO,       NODE_INFO,
                                     LEADER,   CLAIM_TROUBLE,    AGENT_DOWN};
    _cleanup_(metrics_clear) Metrics gauges = {0};
    SERIES(&gauges, READY, NULL)->value = status->ready;
    SERIES(&gauges, LEADER, NULL)->value = status->leading;
    SERIES(&gauges, NODE_INFO, status->node_name)->value = 1;
    for (size_t i = 0; i < status->trouble_count; i++) {
        const ClaimTrouble *trouble = status->troubles[i];
        SERIES(&gauges, CLAIM_TROUBLE, trouble->claim, trouble->reason, trouble->class_name, trouble->node,
               trouble->volume, trouble->path)
            ->value = 1;
    }
    for (size_t i = 0; i < status->silent_nodes.count; i++)
        SERIES(&gauges, AGENT_DOWN, status->silent_nodes.items[i])->value = 1;

    Buffer out = {0};
    for (size_t i = 0; i < ARRAY_SIZE(shown); i++)
        render_metric(&out, shown[i], metrics, &gauges);
    return buffer_take(&out);
}
