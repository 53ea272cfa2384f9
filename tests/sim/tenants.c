/* Claims and their pods. Each writes its own marker. */
#include <inttypes.h>
#include <string.h>

#include "agent/model/keys.h"
#include "common/json.h"
#include "tests/sim/keys.h"
#include "tests/sim/process.h"
#include "tests/sim/rules.h"
#include "tests/sim/world.h"

#define SHARED_NAMES 3 /* that several claims may have at once */

static Tenant claims[TENANT_LIMIT];
static unsigned claim_count;

void tenants_reset(void)
{
    memset(claims, 0, sizeof claims);
    claim_count = 0;
}

Tenant *tenant_by_id(unsigned id)
{
    return id > 0 && id <= claim_count ? &claims[id - 1] : NULL;
}

Tenant *tenant_by_uid(const char *uid)
{
    return tenant_by_id((unsigned)strtoul(strrchr(uid, '-') + 1, NULL, 10));
}

static ApiPv *pv_of(const Tenant *claim)
{
    FOREACH_PV(pv)
    if (pv->claim == claim)
        return pv;
    return NULL;
}

static json_t *render_source(const Tenant *claim)
{
    bool restores = claim->source_kind == SOURCE_SNAPSHOT;
    if (claim->source_kind == SOURCE_NONE)
        return NULL;
    return json_pack("{ss* ss so ss*}", "apiGroup", restores ? "snapshot.storage.k8s.io" : NULL, "kind",
                     restores ? "VolumeSnapshot" : "PersistentVolumeClaim", "name",
                     json_sprintf(restores ? SNAPSHOT_NAME : CLAIM_NAME, claim->source.number), "namespace",
                     claim->source.space == claim->name.space ? NULL : space_names[claim->source.space]);
}

static json_t *render(const Tenant *claim, uint64_t size)
{
    return json_pack("{s{ss so so s{ss}} s{so* ss ss s[s] s{s{so}}}}", "metadata", "namespace",
                     space_names[claim->name.space], "name", json_sprintf(CLAIM_NAME, claim->name.number),
                     "uid", json_sprintf(CLAIM_UID, claim->id), "annotations", ANNOTATION_SELECTED_NODE,
                     NODE_NAME, "spec", "dataSourceRef", render_source(claim), "storageClassName", POOL_CLASS,
                     "volumeMode", claim->filesystem ? "Filesystem" : "Block", "accessModes", "ReadWriteOnce",
                     "resources", "requests", "storage",
                     json_sprintf("%" PRIu64, size - config_pool_overhead()));
}

/* Shows the agent a claim that needs a volume from a pool, or stops showing it. */
static void set_waiting(const Tenant *claim, bool waiting)
{
    _cleanup_free_ char *name =
        xasprintf("%s/" CLAIM_NAME, space_names[claim->name.space], claim->name.number);
    _cleanup_free_ char *uid = xasprintf(CLAIM_UID, claim->id);
    if (!waiting &&
        !text_equal(uid, json_text_in(objects_in(COLLECTION_CLAIMS), name, "metadata", "uid", NULL)))
        return;
    object_remove(COLLECTION_CLAIMS, name);
    if (waiting)
        object_put(COLLECTION_CLAIMS, render(claim, claim->size));
}

void tenant_resize(ApiPv *pv, size_t cell_count)
{
    trace("claim %u is to have %zu cells", pv->claim->id, cell_count);
    set_waiting(pv->claim, false);
    json_t *object = render(pv->claim, cell_count * CELL_BYTES);
    json_object_set_new(json_object_get(object, "spec"), "volumeName", json_string(pv->name));
    json_object_set_new(
        object, "status",
        json_pack("{s{sO}}", "capacity", "storage", json_in(pv->base, "spec", "capacity", "storage", NULL)));
    object_put(COLLECTION_CLAIMS, object);
}

void tenant_note_status(const json_t *claim)
{
    const ApiPv *pv = server_find(json_text_in(claim, "spec", "volumeName", NULL));
    if (pv)
        promises_check_size(pv, json_text_in(claim, "status", "capacity", "storage", NULL));
}

static void delete_claim(void *argument)
{
    Tenant *claim = argument;
    if (!claim->exists)
        return;
    /* A claim waits for its pod, unless it is deleted by force. */
    if (claim->lasting || (claim->mounted && !world_strikes(FAULT_DELETIONS, 4))) {
        step_after(GRACE + random_span(GRACE), delete_claim, claim);
        return;
    }
    trace("claim %u is deleted", claim->id);
    claim->exists = false;
    claim->let_go = true;
    set_waiting(claim, false);
    ApiPv *pv = pv_of(claim);
    if (pv)
        server_update(pv);
}

static void unmount(Tenant *claim)
{
    if (!claim->mounted)
        return;
    trace("the pod of claim %u ends", claim->id);
    const Volume *volume = take_ptr(&claim->mounted);
    FOREACH_CELL(cell, volume)
    cell->users--;
    process_notify(CHANGE_USE, NULL, 0);
    process_notify(CHANGE_DEVICE, NULL, volume->number);
}

static void stop_pod(void *argument)
{
    Tenant *claim = argument;
    if (claim->mounted && claim->mounted->attachment &&
        (!claim->cipher || claim->mounted->mapping.cipher == claim->cipher))
        volume_write_encrypted(claim->mounted, claim->id, claim->excused, claim->cipher);
    unmount(claim);
}

/* What a pod does to storage that someone has put at its PV's path is beyond the agent, so none starts there.
 */
static void start_pod(void *argument)
{
    Tenant *claim = argument;
    const ApiPv *pv = pv_of(claim);
    if (!pv || !claim->exists || claim->mounted)
        return;
    if (pv->phase != PHASE_BOUND || !pv_is_reachable(pv, &claim->cipher)) {
        step_after(USEC_PER_SEC, start_pod, claim);
        return;
    }
    if (pv->astray || volume_at(pv->path) != pv->volume)
        return;

    trace("the pod of claim %u writes to %s", claim->id, pv->volume->name);
    tally->tenants++;
    claim->mounted = pv->volume;
    FOREACH_CELL(cell, pv->volume)
    cell->users++;
    volume_write_encrypted(pv->volume, claim->id, false, claim->cipher);
    step_after(GRACE + random_span(10 * USEC_PER_SEC), stop_pod, claim);
}

static void run_pod(Tenant *claim)
{
    uint64_t start = random_span(USEC_PER_SEC);
    step_after(start, start_pod, claim);
    step_after(start + random_span(60 * USEC_PER_SEC), delete_claim, claim);
}

void tenant_revive(Tenant *claim)
{
    claim->exists = true;
    claim->let_go = false;
    run_pod(claim);
}

static bool is_in_use(Name name)
{
    for (const Tenant *claim = claims; claim < claims + claim_count; claim++)
        if (claim->exists && name_equal(claim->name, name))
            return true;
    return false;
}

Tenant *tenant_ask(Tenant wanted)
{
    if (claim_count == ARRAY_SIZE(claims))
        return NULL;
    for (wanted.name.number = SHARED_NAMES;
         is_in_use(wanted.name) ||
         (wanted.source_kind == SOURCE_CLAIM && name_equal(wanted.name, wanted.source));)
        wanted.name.number++;
    Tenant *claim = &claims[claim_count++];
    *claim = wanted;
    claim->id = claim_count;
    claim->exists = true;

    json_auto_t *source = tracing ? render_source(claim) : NULL;
    _cleanup_free_ char *text = source ? json_dumps(source, 0) : NULL;
    trace("claim %u, %s/" CLAIM_NAME ", asks for %" PRIu64 " cells%s, of %s", claim->id,
          space_names[claim->name.space], claim->name.number, claim->size / CELL_BYTES,
          claim->filesystem ? " with a filesystem" : "", text ? text : "zeros");
    set_waiting(claim, true);
    step_after(random_below(USEC_PER_MINUTE), delete_claim, claim);
    return claim;
}

void tenant_request(size_t cell_count)
{
    if (world_has(FAULT_THIN)) {
        tenant_ask((Tenant){.size = cell_count * CELL_BYTES});
        return;
    }
    if (claim_count == ARRAY_SIZE(claims))
        return;
    Tenant *claim = &claims[claim_count++];
    *claim = (Tenant){.id = claim_count,
                      .name.number = claim_count % SHARED_NAMES,
                      .exists = true,
                      .size = cell_count * CELL_BYTES};
    trace("claim %u asks for %zu cells", claim->id, cell_count);
    set_waiting(claim, true);
    step_after(random_span(10 * USEC_PER_MINUTE) % USEC_PER_MINUTE, delete_claim, claim);
}

static void note_bound(void *claim)
{
    set_waiting(claim, false);
}

void tenant_take_provisioned(Tenant *claim, ApiPv *pv)
{
    promises_check_provisioned(pv, claim);
    claim->offer = server_offer_mark(pv);
    claim->let_go |= !claim->exists; /* it was lost before it could write anything */
    pv->claim = claim;
    pv->reserved = false;
    promises_note_claim(pv);
    step_after(random_lag(2 * USEC_PER_SEC), note_bound, claim);
    step_after(random_span(USEC_PER_SEC), start_pod, claim);
}

void tenants_follow_restore(void)
{
    for (Tenant *claim = claims; claim < claims + claim_count; claim++)
        if (claim->size > 0)
            set_waiting(claim, claim->exists && !pv_of(claim));
}

void tenant_claim(ApiPv *pv)
{
    if (claim_count == ARRAY_SIZE(claims))
        return;
    Tenant *claim = &claims[claim_count++];

    *claim = (Tenant){.id = claim_count,
                      .name.number = claim_count % SHARED_NAMES,
                      .exists = true,
                      .offer = server_offer_mark(pv)};
    if (pv->volume->store && !pv->reserved)
        claim->name.space = (Space)random_below(SPACE_COUNT);
    claim->came = clock_now();
    pv->claim = claim;
    pv->bound_by_controller |= !pv->reserved;
    pv->reserved = false;
    promises_note_claim(pv);
    rules_note_claim(pv);
    server_update(pv);
    run_pod(claim);
}

/* Whoever keeps or gives up the data of a pod that still runs does so with what it has yet to write. */
void tenants_excuse(const Volume *volume)
{
    for (size_t i = 0; i < claim_count; i++)
        claims[i].excused |= volumes_overlap(claims[i].mounted, volume);
}

void tenants_give_up(const Volume *volume)
{
    for (size_t i = 0; i < claim_count; i++)
        claims[i].gave_up |= volumes_overlap(claims[i].mounted, volume);
}

void tenants_lose_power(void)
{
    for (size_t i = 0; i < claim_count; i++)
        unmount(&claims[i]);
}

void tenants_lose_claims(void)
{
    for (size_t i = 0; i < claim_count; i++)
        claims[i].exists = false;
    tenants_follow_restore();
}
