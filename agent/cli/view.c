#include "agent/cli/view.h"

#include "agent/cli/table.h"
#include "common/clock.h"
#include "common/quantity.h"

static const Colour state_colours[VOLUME_STATE_COUNT] = {
    [VOLUME_AVAILABLE] = COLOUR_GREEN, [VOLUME_WIPING] = COLOUR_CYAN,    [VOLUME_CHECKING] = COLOUR_CYAN,
    [VOLUME_RETAINED] = COLOUR_YELLOW, [VOLUME_WAITING] = COLOUR_YELLOW, [VOLUME_HELD] = COLOUR_YELLOW,
    [VOLUME_MISSING] = COLOUR_RED,     [VOLUME_SKIPPED] = COLOUR_DIM,
};

static void append_size(Buffer *out, const char *before, uint64_t bytes, const char *after)
{
    _cleanup_free_ char *size = quantity_human(bytes);
    buffer_printf(out, "%s%s%s", before, size, after);
}

char *view_progress(const ListedProgress *progress)
{
    if (!progress->method)
        return NULL;

    Buffer out = {0};
    buffer_printf(&out, "%s", progress->method);
    if (progress->total_bytes > 0) {
        double percent = 100.0 * (double)progress->done_bytes / (double)progress->total_bytes;
        buffer_printf(&out, " %u%%", percent < 100 ? (unsigned)percent : 100);
        append_size(&out, " of ", progress->total_bytes, "");
    } else if (progress->done_bytes > 0) {
        append_size(&out, " ", progress->done_bytes, " done");
    }
    if (progress->bytes_per_second > 0)
        append_size(&out, ", ", progress->bytes_per_second, "/s");

    bool estimated = progress->seconds_left > 0;
    _cleanup_free_ char *time =
        duration_human((estimated ? progress->seconds_left : progress->elapsed_seconds) * USEC_PER_SEC);
    buffer_printf(&out, ", %s %s", time, estimated ? "left" : "so far");
    return buffer_take(&out);
}

static char *describe_time(const Row *row)
{
    uint64_t now = clock_wall();
    if (row->wipe_at <= now)
        return view_progress(&row->progress);
    _cleanup_free_ char *left = duration_human((row->wipe_at - now) / USEC_PER_SEC * USEC_PER_SEC);
    return xasprintf("%s left until its wipe", left);
}

static void add_size(Table *table, uint64_t bytes, bool known)
{
    _cleanup_free_ char *size = known ? quantity_human(bytes) : NULL;
    table_add(table, size)->right_aligned = true;
}

static void add_state(Table *table, const Row *row)
{
    bool implied =
        row->state == VOLUME_CORDONED || row->state == VOLUME_RETIRED || row->state == VOLUME_SKIPPED;
    _cleanup_free_ char *state =
        xasprintf("%s%s", row->state_name, row->cordoned && !implied ? ",Cordoned" : "");
    table_add(table, state)->colour = state_colours[row->state];
}

static const char *known_health(const Row *row)
{
    if (json_is_true(json_object_get(row->json, "healthOverridden")))
        return "Failing,Overridden";
    return text_equal(row->health, health_names[HEALTH_UNKNOWN]) ? NULL : row->health;
}

static void add_health(Table *table, const Row *row)
{
    table_add(table, known_health(row))->colour =
        known_health(row) ? view_health_colour(row->health) : COLOUR_NONE;
}

static void view_notices(Buffer *out, const Listing *listing, const char *key, Colour colour,
                         const char *title)
{
    size_t index;
    const json_t *notice;

    json_array_foreach(json_object_get(listing->json, key), index, notice) {
        terminal_paint(out, colour, title);
        buffer_printf(out, " %s\n", json_is_string(notice) ? json_string_value(notice) : "");
    }
}

static void view_troubles(Buffer *out, const Listing *listing)
{
    view_notices(out, listing, "problems", COLOUR_RED, "Problem:");
    view_notices(out, listing, "warnings", COLOUR_YELLOW, "Warning:");
}

void view_readiness(Buffer *out, const Listing *listing)
{
    const char *node = json_text_in(listing->json, "node", NULL);
    bool ready = json_is_true(json_object_get(listing->json, "ready"));

    buffer_printf(out, "The agent on %s is ", node ? node : "this node");
    terminal_paint(out, ready ? COLOUR_GREEN : COLOUR_RED, ready ? "ready" : "not ready");
    buffer_printf(out, ".\n");
    view_troubles(out, listing);
    buffer_printf(out, "\n");
}

void view_explanation(Buffer *out, const Row *row)
{
    if (row->message)
        buffer_printf(out, "  %s\n", row->message);
    if (row->remedy)
        buffer_printf(out, "  Remedy: %s\n", row->remedy);
}

static void view_reasons(Buffer *out, const Listing *listing)
{
    for (const Row *row = listing->rows; row < listing->rows + listing->count; row++) {
        if (!row->reason && !row->message)
            continue;
        buffer_printf(out, "\n");
        terminal_paint(out, COLOUR_BOLD, row_label(row));
        buffer_printf(out, ": %s\n", row->reason ? row->reason : row->state_name);
        view_explanation(out, row);
    }
}

void view_volumes(Buffer *out, const Listing *listing)
{
    if (listing->count == 0) {
        buffer_printf(out, "No volumes. `localvol scan` shows each disk and why no class takes it.\n");
        return;
    }

    _cleanup_(table_clear) Table table =
        TABLE_OF("NAME", "CLASS", "STATE", "SIZE", "PATH", "DEVICE", "HEALTH", "CLAIM", "REASON", "PROGRESS");
    for (const Row *row = listing->rows; row < listing->rows + listing->count; row++) {
        _cleanup_free_ char *progress = describe_time(row);
        table_add(&table, row->name);
        table_add(&table, row->class_name);
        add_state(&table, row);
        add_size(&table, row->capacity, row->capacity > 0);
        table_add(&table, row->path);
        table_add(&table, row->device);
        add_health(&table, row);
        table_add(&table, row->claim);
        table_add(&table, row->reason);
        table_add(&table, progress);
    }
    table_render(&table, out);
    view_reasons(out, listing);
}

#define CLASS_COLUMNS "CLASS", "VOLUMES", "CAPACITY", "AVAILABLE", "LARGEST", "USED", "INODES USED"

static void add_count(Table *table, const json_t *object, const char *key)
{
    _cleanup_free_ char *count = xasprintf("%ju", (uintmax_t)json_number_at(object, key));
    table_add(table, json_object_get(object, key) ? count : NULL)->right_aligned = true;
}

static void add_class(Table *table, const json_t *class)
{
    static const char *const sizes[] = {"capacityBytes", "availableBytes", "maximumVolumeBytes"};
    const json_t *usage = json_object_get(class, "usage");

    table_add(table, json_text_in(class, "name", NULL));
    add_count(table, class, "volumes");
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
        add_size(table, json_number_at(class, sizes[i]), json_object_get(class, sizes[i]) != NULL);
    add_size(table, json_number_at(usage, "usedBytes"), usage != NULL);
    add_count(table, usage, "usedInodes");
}

void view_classes(Buffer *out, const Listing *listing)
{
    const json_t *classes = json_object_get(listing->json, "classes");
    if (json_array_size(classes) == 0)
        return;

    _cleanup_(table_clear) Table table = TABLE_OF(CLASS_COLUMNS);
    for (size_t i = 0; i < json_array_size(classes); i++)
        add_class(&table, json_array_get(classes, i));
    buffer_printf(out, "\n");
    table_render(&table, out);
}

static void view_mapping(Buffer *out, const json_t *mapping)
{
    _cleanup_(table_clear) Table table = TABLE_OF("GUEST CLASS", "INFRA CLASS");
    const char *guest;
    const json_t *value;
    json_object_foreach(json_object_get(mapping, "inForce"), guest, value)
        for (size_t i = 0; i < json_array_size(value); i++) {
            table_add(&table, guest);
            table_add(&table, json_string_value(json_array_get(value, i)));
        }
    if (json_object_size(json_object_get(mapping, "inForce")) > 0)
        table_render(&table, out);
    else
        buffer_printf(out, "No class mapping is in force.\n");

    json_object_foreach(json_object_get(mapping, "refused"), guest, value) {
        _cleanup_free_ char *text = text_printable(json_is_string(value) ? json_string_value(value) : guest);
        buffer_printf(out, "Refused: %s\n", text);
    }
    buffer_printf(out, "\n");
}

void view_snapshots(Buffer *out, const Listing *listing)
{
    const json_t *snapshots = json_object_get(listing->json, "snapshots");
    if (json_array_size(snapshots) == 0)
        return;

    _cleanup_(table_clear) Table table =
        TABLE_OF("SNAPSHOT", "CLASS", "STATE", "SIZE", "CREATED", "OF", "HANDLE");
    size_t index;
    const json_t *item;
    json_array_foreach(snapshots, index, item) {
        const char *name = json_text_in(item, "snapshot", NULL);
        table_add(&table, name ? name : "(no content)");
        table_add(&table, json_text_in(item, "class", NULL));
        table_add(&table, json_text_in(item, "state", NULL));
        add_size(&table, json_number_at(item, "restoreSizeBytes"), true);
        table_add(&table, json_text_in(item, "created", NULL));
        table_add(&table, json_text_in(item, "volume", NULL));
        table_add(&table, json_text_in(item, "handle", NULL));
    }
    buffer_printf(out, "\n");
    table_render(&table, out);
}

void view_cluster(Buffer *out, const json_t *status)
{
    _cleanup_(table_clear) Table sums = TABLE_OF(CLASS_COLUMNS, "NODES");
    _cleanup_(table_clear) Table nodes = TABLE_OF("NODE", CLASS_COLUMNS, "AGENT");
    size_t index;
    const json_t *item;

    json_array_foreach(json_object_get(status, "classes"), index, item) {
        add_class(&sums, item);
        add_count(&sums, item, "nodes");
    }
    json_array_foreach(json_object_get(status, "nodes"), index, item) {
        const json_t *classes = json_object_get(item, "classes");
        for (size_t i = 0; i == 0 || i < json_array_size(classes); i++) {
            table_add(&nodes, json_text_in(item, "name", NULL));
            add_class(&nodes, json_array_get(classes, i));
            table_add(&nodes, json_is_false(json_object_get(item, "ready")) ? "not ready" : NULL);
        }
    }

    if (json_object_get(status, "classMapping"))
        view_mapping(out, json_object_get(status, "classMapping"));
    if (json_array_size(json_object_get(status, "classes")) > 0) {
        table_render(&sums, out);
        buffer_printf(out, "\n");
    }
    if (json_array_size(json_object_get(status, "nodes")) > 0)
        table_render(&nodes, out);
    else
        buffer_printf(out, "No agent has published a LocalVolumeNode or a capacity object.\n");
}

void view_scan(Buffer *out, const Listing *listing)
{
    static const char *const verdicts[VOLUME_STATE_COUNT] = {[VOLUME_AVAILABLE] = "would offer",
                                                             [VOLUME_HELD] = "would hold",
                                                             [VOLUME_WAITING] = "would wait",
                                                             [VOLUME_SKIPPED] = "would skip"};

    view_troubles(out, listing);
    if (listing->count == 0) {
        buffer_printf(out, "No disks or entries were found.\n");
        return;
    }

    _cleanup_(table_clear) Table table =
        TABLE_OF("PATH", "DEVICE", "SIZE", "MEDIA", "MODEL", "HEALTH", "CLASS", "VERDICT", "REASON");
    for (const Row *row = listing->rows; row < listing->rows + listing->count; row++) {
        table_add(&table, row->path);
        table_add(&table, text_equal(row->device, row->path) ? NULL : row->device);
        add_size(&table, row->capacity, row->capacity > 0);
        table_add(&table, row->media);
        table_add(&table, row->model);
        add_health(&table, row);
        table_add(&table, row->class_name);
        table_add(&table, verdicts[row->state] ? verdicts[row->state] : row->state_name)->colour =
            state_colours[row->state];
        table_add(&table, row->reason);
    }
    table_render(&table, out);
    view_reasons(out, listing);
}

void view_volume(Buffer *out, const Row *row)
{
    _cleanup_free_ char *size = row->capacity > 0 ? quantity_human(row->capacity) : NULL;
    _cleanup_free_ char *progress = describe_time(row);
    const char *const fields[][2] = {
        {"Name:", row->name},
        {"Class:", row->class_name},
        {"Path:", row->path},
        {"Mode:", row->volume_mode},
        {"Size:", size},
        {"Device:", row->kind ? row->device : "absent"},
        {"Model:", row->model},
        {"Serial:", row->serial},
        {"Slot:", row->slot},
        {"Media:", row->media},
        {"Health:", known_health(row)},
        {row->weak_identity ? "Weak identity:" : "Identity:", row->identity},
        {"PV:", row->has_pv ? "exists" : "none"},
        {row->state == VOLUME_CLAIMED ? "Claim:" : "Last claim:", row->claim},
        {"State:", row->state_name},
        {"Cordoned:", row->cordoned ? "yes" : NULL},
        {"Progress:", progress},
        {"Reason:", row->reason},
        {"Message:", row->message},
        {"Remedy:", row->remedy},
    };

    _cleanup_(table_clear) Table table = {.columns = 2};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        if (!fields[i][1])
            continue;
        table_add(&table, fields[i][0]);
        table_add(&table, fields[i][1]);
    }
    table_render(&table, out);
}
