/* Reads what the agents and the controller have published, and keeps the little that bears on a question. */
#include "agent/cli/why_gather.h"

#include <string.h>

#include "agent/cli/published.h"
#include "agent/cli/view.h"
#include "agent/cli/why_explanation.h"
#include "agent/controller/lease.h"
#include "common/quantity.h"

static NodeReport *obtain_report(Facts *facts, const char *node)
{
    NodeReport *report = map_get(&facts->reports, node);
    if (report)
        return report;
    report = xcalloc(1, sizeof *report);
    report->inventory.meta.name = report->inventory.meta.key = xstrdup(node);
    map_put(&facts->reports, report->inventory.meta.key, report);
    return report;
}

static bool is_wanted(const Facts *facts, const Row *row)
{
    bool serving = row->state == VOLUME_AVAILABLE || row->state == VOLUME_CLAIMED;
    if (facts_pv(facts, row->name) && (!serving || row->reason || row->progress.method))
        return true;
    MAP_FOREACH(const FullClaim, claim, &facts->claims.items)
        if (!serving && !claim->base.volume_name &&
            (facts_draws_on(facts, claim, row->class_name) ||
             (!facts_class(facts, claim) && text_equal(row->reason, REASON_NOT_MAPPED_YET))))
            return true;
    return false;
}

/* Whoever names a link or writes a claimRef chooses the words that an agent puts into its commands. */
static bool is_safe_to_paste(const Row *row)
{
    const char *const words[] = {row->name, row->path, row->claim};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (words[i] && strstr(row->remedy, words[i]) && !is_plain_word(words[i]))
            return false;
    return commands_are_plain(row->remedy);
}

static ReportedVolume read_volume(const Row *row, const char *node)
{
    bool withheld = row->remedy && !is_safe_to_paste(row);
    return (ReportedVolume){
        .name = xstrdup(row->name),
        .class_name = xstrdup(row->class_name),
        .label = xstrdup(row_label(row)),
        .reason = xstrdup(row->reason),
        .message = xstrdup(row->message),
        .remedy = withheld ? remedy_see_node(node) : xstrdup(row->remedy),
        .progress = view_progress(&row->progress),
        .capacity = row->capacity,
        .state = row->state,
        .mode = text_equal(row->volume_mode, volume_mode_names[VOLUME_MODE_BLOCK]) ? VOLUME_MODE_BLOCK
                                                                                   : VOLUME_MODE_FILESYSTEM,
    };
}

static bool has_directory_pool(const Listing *listing, const char *class_name)
{
    for (const Row *row = listing->rows; row < listing->rows + listing->count; row++)
        if (text_equal(row->class_name, class_name) && json_object_get(row->json, "pool"))
            return text_equal(row->kind, "directory");
    return false;
}

static void read_room(NodeReport *report, const Listing *listing, const FullClass *class)
{
    size_t index;
    const json_t *figures;
    json_array_foreach(json_object_get(listing->json, "classes"), index, figures)
        if (text_equal(json_text_in(figures, "name", NULL), class->base.infra_class))
            *ARRAY_APPEND(report->rooms, report->room_count) =
                (ClassRoom){class, json_number_at(figures, "maximumVolumeBytes"),
                            json_number_at(figures, "availableBytes"),
                            has_directory_pool(listing, class->base.infra_class),
                            json_is_true(json_object_get(figures, "thin"))};
}

static void on_status(json_t *status, void *userdata)
{
    Facts *facts = ((Gathering *)userdata)->facts;
    const char *node = json_text_in(status, "node", NULL);
    if (!node || facts_report(facts, node))
        return;

    NodeReport *report = obtain_report(facts, node);
    json_auto_t *object = must(json_pack("{sO}", "status", status));
    inventory_object_read(&report->inventory.meta, object);
    report->itemised = true;
    report->problem = xstrdup(json_string_value(json_array_get(json_object_get(status, "problems"), 0)));

    _cleanup_(listing_clear) Listing listing = listing_from_json(json_incref(status));
    for (const Row *row = listing.rows; row < listing.rows + listing.count; row++)
        if (is_wanted(facts, row))
            *ARRAY_APPEND(report->volumes, report->volume_count) = read_volume(row, node);
    MAP_FOREACH(const FullClaim, claim, &facts->claims.items) {
        const FullClass *class = facts_class(facts, claim);
        if (class && class->base.dynamic && !report_room(report, class))
            read_room(report, &listing, class);
    }
}

static bool has_run_out(const Gathering *gathering, const Heartbeat *lease)
{
    return kube_client_time(gathering->api->client).earliest > lease->renewed + lease->duration;
}

static void on_heartbeat(json_t *object, void *userdata)
{
    const Gathering *gathering = userdata;
    const char *node = json_text_in(object, "metadata", "name", NULL);
    Heartbeat lease = {0};
    heartbeat_read(&lease.meta, object);
    NodeReport *report = node ? obtain_report(gathering->facts, node) : NULL;
    if (!report || report->itemised || lease.renewed <= report->inventory.last_seen)
        return;
    report->inventory.last_seen = lease.renewed;
    report->inventory.agent_down = has_run_out(gathering, &lease);
}

static int read_one_status(Gathering *gathering, const char *node)
{
    json_auto_t *status = NULL;
    int r = published_read(gathering->api, node, &status, gathering->error);
    if (r >= 0)
        on_status(status, gathering);
    return r == -ECONNREFUSED || r == -EAGAIN ? 0 : r;
}

void gather_reports(Gathering *gathering, const char *node)
{
    if (gathering->result < 0)
        return;
    gathering_note(gathering, RESOURCE_INVENTORIES,
                   node ? read_one_status(gathering, node)
                        : published_visit(gathering->api, on_status, gathering, gathering->error));

    /* An agent that has no LocalVolumeNode still has a Lease. Asking also shows if Leases are forbidden. */
    const NodeReport *report = facts_report(gathering->facts, node);
    _cleanup_free_ char *fields = node ? xasprintf("metadata.name=%s", node) : NULL;
    if (!report || report->inventory.last_seen == 0)
        gathering_list(gathering, RESOURCE_LEASES, &(KubeQuery){LEASE_COLLECTION, LABEL_NODE, fields},
                       on_heartbeat);
}

static void on_capacity(json_t *object, void *userdata)
{
    Facts *facts = ((Gathering *)userdata)->facts;
    const json_t *owner = json_array_get(json_in(object, "metadata", "ownerReferences", NULL), 0);
    const char *node = json_text_in(owner, "name", NULL);
    FullClass *class = map_get(&facts->classes.items, json_text_in(object, "storageClassName", NULL));
    if (!node || !class || !class->base.dynamic)
        return;

    map_put(&facts->published, class->base.meta.name, class);
    NodeReport *report = obtain_report(facts, node);
    if (!report->itemised)
        *ARRAY_APPEND(report->rooms, report->room_count) =
            (ClassRoom){.class = class,
                        .largest = quantity_from_api(json_text_in(object, "maximumVolumeSize", NULL)),
                        .available = quantity_from_api(json_text_in(object, "capacity", NULL))};
}

static void on_driver(json_t *object, void *userdata)
{
    ((Gathering *)userdata)->facts->enforced = driver_enforces(&(WholeObject){.json = object});
}

void gather_capacities(Gathering *gathering)
{
    _cleanup_free_ char *path = capacity_collection(NULL);
    gathering_list(gathering, RESOURCE_CAPACITIES, &(KubeQuery){.path = path, .label_selector = LABEL_NODE},
                   on_capacity);
    gathering_list(gathering, RESOURCE_DRIVER,
                   &(KubeQuery){.path = DRIVER_COLLECTION, .field_selector = "metadata.name=" DRIVER_NAME},
                   on_driver);
}

static void on_controller(json_t *object, void *userdata)
{
    const Gathering *gathering = userdata;
    Heartbeat lease = {0};
    heartbeat_read(&lease.meta, object);
    if (json_text_in(object, "spec", "holderIdentity", NULL) && !has_run_out(gathering, &lease))
        gathering->facts->controller = CONTROLLER_LEADS;
}

void gather_controller(Gathering *gathering)
{
    Facts *facts = gathering->facts;
    gathering_list(gathering, RESOURCE_LEASES,
                   &(KubeQuery){.path = LEASE_COLLECTION, .field_selector = "metadata.name=" LEASE_NAME},
                   on_controller);
    if (facts->controller == CONTROLLER_UNKNOWN && !facts->forbidden[RESOURCE_LEASES])
        facts->controller = CONTROLLER_ABSENT;
}
