#include "agent/cli/heirs.h"

#include <string.h>

#include "agent/model/naming.h"
#include "agent/model/reasons.h"
#include "agent/objects/pv.h"

#define MAY_BE_OTHER_DATA "the old node held its volume as OtherData, so that may not be its data"

typedef struct Survey {
    Estate *estate;
    const Listing *here;
    json_t *old_pvs;
} Survey;

static Heir *obtain_heir(Estate *estate, const char *claim)
{
    Heir *heir = map_get(&estate->by_claim, claim);
    if (heir)
        return heir;
    heir = xcalloc(1, sizeof *heir);
    heir->claim = xstrdup(claim);
    map_put(&estate->by_claim, heir->claim, heir);
    return *ARRAY_APPEND(estate->heirs, estate->count) = heir;
}

static bool lists_foreign(const Row *pool, const char *name)
{
    size_t index;
    const json_t *item;
    json_array_foreach(json_in(pool->json, "foreign", "volumes", NULL), index, item)
        if (text_equal(json_string_value(item), name))
            return true;
    return false;
}

static bool bears_mark(const Row *pool, const char *node)
{
    const json_t *owner = json_in(pool->json, "foreign", "owner", NULL);
    return owner && pool->class_name &&
           json_integer_value(owner) == pool_mark(node, pool->class_name, NULL).owner;
}

/* A pool's volume has its name on the disk. Any other is known only by an identity that leaves no doubt. */
static const Row *find_storage(const Listing *here, const char *name, const char *identity)
{
    bool pooled = text_starts_with(name, POOL_VOLUME_PREFIX);
    const Row *found = NULL;
    for (const Row *row = here->rows; row < here->rows + here->count; row++) {
        bool fits = pooled ? lists_foreign(row, name) || (row->kind && text_equal(row->name, name))
                           : row->kind && row->name && identity && row_has_storage(row, identity);
        if (fits && (!found || found->state == VOLUME_SKIPPED))
            found = row;
    }
    return found;
}

/* `mode` and `class_name` are what the claim has had, or NULL. */
static void locate(Heir *heir, const Listing *here, const char *name, const char *identity, const char *mode,
                   const char *class_name)
{
    const Row *row = heir->volume ? NULL : find_storage(here, name, identity);
    if (!row)
        return;
    bool pooled = text_starts_with(name, POOL_VOLUME_PREFIX);
    heir->volume = xstrdup(pooled ? name : row->name);
    heir->identity = pooled ? NULL : xstrdup(row->identity);
    heir->place = xstrdup(row->device ? row->device : row_label(row));
    if (pooled)
        text_set(&heir->pv_name, name);
    else if (class_name && !text_equal(class_name, row->class_name))
        heir->obstacle = xasprintf("it was in the class %s, and is in %s here", class_name, row->class_name);
    else if (mode && !row->has_pv && !text_equal(mode, row->volume_mode))
        heir->obstacle =
            xasprintf("it was a %s volume, and its class here has volumeMode %s", mode, row->volume_mode);
}

static Pv *read_pv(const json_t *object)
{
    return pv_from_json(object, &(NodeContext){.node_name = "", .node_label = "", .node = &(NodeInfo){0}});
}

/* A PV that is bound comes before one that is only reserved for a claim of the same name. */
static void on_old_pv(json_t *object, void *userdata)
{
    const Survey *survey = userdata;
    bool bound = json_in(object, "spec", "claimRef", "uid", NULL) != NULL;
    json_array_insert(survey->old_pvs, bound ? 0 : json_array_size(survey->old_pvs), object);
}

static void add_old_pv(const Survey *survey, json_t *object)
{
    _cleanup_(pv_freep) Pv *pv = read_pv(object);
    const char *identity = json_text_in(object, "metadata", "annotations", ANNOTATION_IDENTITY, NULL);
    if (!pv || !pv->path)
        return;

    bool unclaimed = !pv->claim || pv->phase > PHASE_BOUND;
    if (unclaimed || map_get(&survey->estate->by_claim, pv->claim)) {
        if ((unclaimed || !pv->claim_uid) && find_storage(survey->here, pv->name, identity))
            json_array_append(survey->estate->leftovers, object);
        return;
    }
    Heir *heir = obtain_heir(survey->estate, pv->claim);
    text_set(&heir->pv_name, pv->name);
    text_set(&heir->old_pv_uid, pv->uid);
    text_set(&heir->claim_uid, pv->claim_uid);
    text_set(&heir->storage_class, pv->class_name);
    text_set(&heir->access_mode, pv->access_mode);
    text_set(&heir->root_state, pv->root_state);
    locate(heir, survey->here, pv->name, identity, volume_mode_names[pv->mode], pv->class_name);
    if (pv->hold == HOLD_OTHER_DATA)
        text_set(&heir->obstacle, MAY_BE_OTHER_DATA);
}

/* An earlier run may have ended just before it tied the new PV to its claim. */
static void on_own_pv(json_t *object, void *userdata)
{
    Survey *survey = userdata;
    _cleanup_(pv_freep) Pv *pv = read_pv(object);
    if (!pv || !pv->claim || pv->claim_uid || map_get(&survey->estate->by_claim, pv->claim))
        return;
    Heir *heir = obtain_heir(survey->estate, pv->claim);
    locate(heir, survey->here, pv->name,
           json_text_in(object, "metadata", "annotations", ANNOTATION_IDENTITY, NULL), NULL, NULL);
    text_set(&heir->pv_name, pv->name);
    heir->guessed = true;
}

static int list_pvs(Survey *survey, const Api *api, const char *node, KubeItemCallback *item, Error *error)
{
    _cleanup_free_ char *label = node_label_value(node);
    _cleanup_free_ char *selector = xasprintf(LABEL_NODE "=%s", label);
    return api_list(api, &(KubeQuery){.path = PV_COLLECTION, .label_selector = selector}, item, survey,
                    error);
}

/* Returns the heir if the row is the first to tell where its data is. */
static Heir *add_row(Estate *estate, const Listing *here, const Row *row, const char *claim, bool guessed)
{
    if (!claim || !row->name || json_object_get(row->json, "pool"))
        return NULL;
    Heir *heir = map_get(&estate->by_claim, claim);
    if (heir && heir->guessed && heir->volume && !text_equal(heir->volume, row->name) && !heir->obstacle)
        heir->obstacle =
            xasprintf("both %s and %s have had it; choose one with `localvol release --keep-data --claim`",
                      heir->volume, row->name);
    if (heir && (guessed || heir->volume))
        return NULL;

    heir = obtain_heir(estate, claim);
    heir->guessed = guessed;
    if (!heir->old_pv_uid) {
        text_set(&heir->storage_class, json_text_in(row->json, "storageClass", NULL));
        text_set(&heir->access_mode, json_text_in(row->json, "accessMode", NULL));
    }
    locate(heir, here, row->name, row->identity, row->volume_mode, row->class_name);
    return heir;
}

/* A saved status may be old, so whatever else is known of the storage counts for more. */
static void add_saved_row(Estate *estate, const Listing *here, const Row *saved)
{
    Heir *heir = add_row(estate, here, saved, saved->claim, false);
    if (!heir || !heir->volume || heir->obstacle)
        return;
    const Row *row = find_storage(here, saved->name, saved->identity);
    const char *since = text_equal(row->name, heir->volume) ? row->claim : NULL;
    for (size_t i = 0; i < estate->count; i++)
        if (estate->heirs[i] != heir && text_equal(estate->heirs[i]->volume, heir->volume))
            since = estate->heirs[i]->claim;

    if (text_equal(saved->reason, why_reason(WHY_OTHER_DATA)->name))
        heir->obstacle = xstrdup(MAY_BE_OTHER_DATA);
    else if (since && !text_equal(since, heir->claim))
        heir->obstacle = xasprintf("its storage has had the claim %s since", since);
}

/* The claim that the ledger speaks for, if the volume is reserved, or was the old node's and has lost its PV.
 */
static const char *remembered_claim(const Estate *estate, const Listing *here, const Row *row)
{
    const char *reserved_for = json_text_in(row->json, "reservedFor", NULL);
    if (reserved_for || !json_is_true(json_object_get(row->json, "oneTenant")))
        return reserved_for;
    const Row *pool = row->kind ? NULL : find_storage(here, row->name, NULL);
    bool same_node = text_equal(json_text_in(here->json, "node", NULL), estate->old_node);
    return (pool ? bears_mark(pool, estate->old_node) : same_node && row->kind) ? row->claim : NULL;
}

int heir_get_claim(const Heir *heir, const Api *api, json_t **ret, Error *error)
{
    size_t split = strcspn(heir->claim, "/");
    _cleanup_free_ char *namespace = xstrndup(heir->claim, split);
    _cleanup_free_ char *escaped = kube_escape(namespace);
    _cleanup_free_ char *collection = xasprintf("/api/v1/namespaces/%s/persistentvolumeclaims", escaped);
    return api_get(api, collection, heir->claim + split + (heir->claim[split] == '/'), ret, error);
}

/* A claim that names a PV can never have another. Returns 0 if the heir is to be left out. */
static int follow_claim(Heir *heir, const Api *api, const Listing *here, Error *error)
{
    json_auto_t *claim = NULL;
    json_auto_t *object = NULL;
    int r = heir_get_claim(heir, api, &claim, error);
    const char *name = json_text_in(claim, "spec", "volumeName", NULL);
    if (r >= 0 && name)
        r = api_get(api, PV_COLLECTION, name, &object, error);
    if (r < 0 || !name)
        return r < 0 ? r : heir->volume || !heir->guessed;

    _cleanup_(pv_freep) Pv *pv = read_pv(object);
    if (pv && text_equal(pv->uid, heir->old_pv_uid))
        return 1;
    const Row *row =
        pv ? find_storage(here, pv->name,
                          json_text_in(object, "metadata", "annotations", ANNOTATION_IDENTITY, NULL))
           : NULL;
    /* The PV may have been made since the agent was asked. */
    bool is_own = row &&
                  (row->has_pv || text_equal(json_text_in(row->json, "reservedFor", NULL), heir->claim)) &&
                  text_equal(row->name, pv->name) && text_equal(row->name, heir->volume);
    if (is_own || (!pv && (heir->identity || text_equal(name, heir->pv_name)))) {
        text_set(&heir->pv_name, name);
        return !is_own || !pv->claim_uid;
    }
    free(heir->obstacle);
    heir->obstacle = xasprintf(
        "it is bound to another volume, %s; if that has nothing of value, delete the claim and try again",
        name);
    return !heir->guessed;
}

static void heir_free(Heir *heir)
{
    char *const texts[] = {heir->claim,       heir->pv_name,    heir->old_pv_uid, heir->storage_class,
                           heir->access_mode, heir->root_state, heir->volume,     heir->identity,
                           heir->place,       heir->obstacle,   heir->claim_uid};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        free(texts[i]);
    free(heir);
}

static int follow_claims(Estate *estate, const Api *api, const Listing *here, Error *error)
{
    int r = 0;
    size_t kept = 0;
    map_clear(&estate->by_claim);
    for (size_t i = 0; i < estate->count; i++) {
        Heir *heir = estate->heirs[i];
        r = r < 0 ? r : follow_claim(heir, api, here, error);
        if (!heir->volume && !heir->obstacle)
            heir->obstacle =
                xstrdup("no class on this node has its storage, or nothing proves that it is the same");
        if (r > 0)
            estate->heirs[kept++] = heir;
        else
            heir_free(heir);
    }
    estate->count = kept;
    return r < 0 ? r : 0;
}

int estate_survey(Estate *estate, const Api *api, const Listing *here, const Listing *saved, Error *error)
{
    const char *node = json_text_in(here->json, "node", NULL);
    json_auto_t *old_pvs = must(json_array());
    Survey survey = {estate, here, old_pvs};
    estate->leftovers = must(json_array());
    int r =
        text_equal(node, estate->old_node) ? 0 : list_pvs(&survey, api, estate->old_node, on_old_pv, error);

    for (size_t i = 0; i < json_array_size(old_pvs); i++)
        add_old_pv(&survey, json_array_get(old_pvs, i));
    for (size_t i = 0; saved && i < saved->count; i++)
        if (saved->rows[i].state == VOLUME_CLAIMED)
            add_saved_row(estate, here, &saved->rows[i]);
    if (r >= 0 && node)
        r = list_pvs(&survey, api, node, on_own_pv, error);
    for (const Row *row = here->rows; row < here->rows + here->count; row++)
        add_row(estate, here, row, remembered_claim(estate, here, row), true);
    return r < 0 ? r : follow_claims(estate, api, here, error);
}

bool estate_has_pool(const Estate *estate, const Row *row)
{
    if (!json_in(row->json, "foreign", "owner", NULL) || !row->class_name)
        return false;
    for (size_t i = 0; i < estate->count; i++)
        if (!estate->heirs[i]->obstacle && lists_foreign(row, estate->heirs[i]->volume))
            return true;
    return bears_mark(row, estate->old_node);
}

void estate_clear(Estate *estate)
{
    for (size_t i = 0; i < estate->count; i++)
        heir_free(estate->heirs[i]);
    free(estate->heirs);
    map_clear(&estate->by_claim);
    json_decref(estate->leftovers);
}
