#include "tests/unit/support.h"

#include <string.h>

#include "agent/manifests/trial.h"
#include "agent/model/handle.h"
#include "agent/model/keys.h"
#include "agent/model/pv_tracker.h"
#include "agent/objects/pv.h"
#include "agent/objects/pv_patches.h"

#define NODE_UID "5f0c1f0e-8a53-4c0b-9d55-0d3c1b6a7e21"
#define IDENTITY "disk;id=wwid:eui.0025385b71b07e2f;also=serial:S9;at=boot:9"
#define TEXT(literal) ((char[]){literal})
#define _cleanup_pv_ _cleanup_(pv_freep)

static const NodeInfo node = {
    .exists = true,
    .uid = TEXT(NODE_UID),
    .labels = {&(Label){TEXT("kubernetes.io/hostname"), TEXT("host-1")}, 1},
};
static const NodeContext context = {.node_name = "n1", .node_label = "n1", .node = &node};

/* As release 0.1 writes it. Clusters keep such PVs for years, so never edit the file. */
static json_t *load_fixture(void)
{
    const char *top = getenv("srcdir");
    _cleanup_free_ char *path = path_join(top ? top : ".", "tests/fixtures/pv/0.1.json");
    json_t *object = json_load_file(path, 0, NULL);
    ck_assert_ptr_nonnull(object);
    return object;
}

/* NULL removes the key. */
static void set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_string(text));
    else
        json_object_del(object, key);
}

static json_t *stored_fixture(void)
{
    json_t *object = load_fixture();
    set_text(json_object_get(object, "metadata"), "uid", "pv-1");
    set_text(json_object_get(object, "metadata"), "resourceVersion", "7");
    return object;
}

static Pv *parse_with(const char *overlay)
{
    json_auto_t *object = stored_fixture();
    json_auto_t *patch = json_loads(overlay, 0, NULL);
    ck_assert_int_eq(json_object_update_recursive(object, patch), 0);
    return must(pv_from_json(object, &context));
}

START_TEST(a_new_pv_is_the_fixture)
{
    const char *path = scratch_file("config", "storageClassMap: {fast: {hostDir: /mnt/fast, fsType: xfs,"
                                              " labels: {tier: gold}}}");
    _cleanup_(config_freep) Config *config = NULL;
    Error error;
    assert_ok(config_load(path, &config, &error), &error);
    NodeContext configured = context;
    configured.config = config;

    Record record = {.name = TEXT("local-pv-1a2b3c4d"),
                     .class_name = TEXT("fast"),
                     .path = TEXT("/mnt/fast/a"),
                     .offer = TEXT("00000000000000a9")};
    assert_ok(identity_parse(IDENTITY, &record.identity, &error), &error);
    const Entry entry = {.class = &config->classes[0],
                         .storage = {.kind = STORAGE_DEVICE,
                                     .media = MEDIA_NVME,
                                     .size = 1000204886016,
                                     .model = TEXT("Fast Disk 9000")}};
    const StorageClass class = {.reclaim_delete = true};

    json_auto_t *expected = load_fixture();
    json_object_set_new(json_in(expected, "metadata", "annotations", NULL), ANNOTATION_CLASS_SETTINGS,
                        json_string("dc673e73b5c13aea"));
    json_auto_t *made = pv_render(&configured, &record, &entry, &class);
    _cleanup_free_ char *text = json_dumps(made, JSON_COMPACT);
    ck_assert_msg(json_equal(made, expected), "%s", text);

    record.reserved_for = TEXT("db/data");
    json_auto_t *reserved = pv_render(&configured, &record, &entry, &class);
    ck_assert_str_eq(json_text_in(reserved, "spec", "persistentVolumeReclaimPolicy", NULL), "Retain");
    ck_assert_str_eq(json_text_in(reserved, "spec", "claimRef", "namespace", NULL), "db");
    ck_assert_str_eq(json_text_in(reserved, "spec", "claimRef", "name", NULL), "data");
    identity_clear(&record.identity);
}

START_TEST(the_fixture_is_read_whole)
{
    _cleanup_pv_ Pv *pv = parse_with("{}");
    _cleanup_free_ char *identity = identity_format(&pv->identity);
    ck_assert_str_eq(identity, IDENTITY);
    ck_assert_str_eq(pv->name, "local-pv-1a2b3c4d");
    ck_assert_str_eq(pv->class_name, "fast");
    ck_assert_str_eq(pv->path, "/mnt/fast/a");
    ck_assert_str_eq(pv->fs_type, "xfs");
    ck_assert_str_eq(pv->access_mode, "ReadWriteOnce");
    ck_assert_str_eq(pv->offer, "00000000000000a9");
    ck_assert_str_eq(pv->node_uid, NODE_UID);
    ck_assert_uint_eq(pv->capacity, UINT64_C(931) << 30);
    ck_assert(pv->owner == PV_OURS && pv->mode == VOLUME_MODE_FILESYSTEM && pv->phase == PHASE_PENDING);
    ck_assert(pv->reclaim_delete && !pv->was_claimed && !pv->terminating && !pv->claim);

    json_auto_t *without_uid = load_fixture();
    ck_assert_ptr_null(pv_from_json(without_uid, &context));
}

START_TEST(the_cleanup_mark_keeps_the_data_of_that_claim_alone)
{
    _cleanup_free_ char *overlay =
        xasprintf("{\"metadata\":{\"annotations\":{\"" ANNOTATION_CLEANUP "\":\"claim-0\"}},"
                  "\"spec\":{\"claimRef\":{\"uid\":\"claim-%d\"}}}",
                  _i);
    _cleanup_pv_ Pv *pv = parse_with(overlay);
    ck_assert_int_eq(pv->reclaim_delete, _i != 0);
}

static const struct {
    const char *label;
    const char *provisioner;
    const char *hostname;
    PvOwner owner;
} ownerships[] = {
    {"n1", PROVISIONER_PREFIX "n1", "host-1", PV_OURS},
    {NULL, PROVISIONER_PREFIX "n1", "host-1", PV_ADOPTABLE},
    {NULL, PROVISIONER_PREFIX "n1-" NODE_UID, "host-1", PV_ADOPTABLE},
    {NULL, PROVISIONER_PREFIX "n10-" NODE_UID, "host-10", PV_ELSEWHERE},
    {NULL, PROVISIONER_PREFIX "n10", "host-1", PV_FOREIGN},
    {NULL, PROVISIONER_PREFIX "n1-b", "host-1", PV_FOREIGN},
    {NULL, PROVISIONER_PREFIX "n1-b-" NODE_UID, "host-1", PV_FOREIGN},
    {NULL, PROVISIONER_PREFIX "n1", "relabelled", PV_ADOPTABLE},
    {NULL, PROVISIONER_PREFIX "n1-" NODE_UID, "relabelled", PV_ADOPTABLE},
    {NULL, PROVISIONER_PREFIX "n1-00000000-0000-0000-0000-000000000000", "earlier", PV_ELSEWHERE},
    {NULL, NULL, "n1", PV_ELSEWHERE},
    {NULL, NULL, "host-1", PV_FOREIGN},
    {"n10", PROVISIONER_PREFIX "n1", "host-1", PV_FOREIGN},
    {"n1", PROVISIONER_PREFIX "n10", "host-10", PV_ELSEWHERE},
    {"n1", PROVISIONER_PREFIX "n1", "relabelled", PV_OURS},
};

START_TEST(ownership_takes_label_provisioner_and_affinity)
{
    json_auto_t *object = stored_fixture();
    set_text(json_in(object, "metadata", "labels", NULL), LABEL_NODE, ownerships[_i].label);
    set_text(json_in(object, "metadata", "annotations", NULL), ANNOTATION_PROVISIONER,
             ownerships[_i].provisioner);
    json_t *terms = json_in(object, "spec", "nodeAffinity", "required", "nodeSelectorTerms", NULL);
    json_t *requirement = json_array_get(json_object_get(json_array_get(terms, 0), "matchExpressions"), 0);
    json_object_set_new(requirement, "values", json_pack("[s]", ownerships[_i].hostname));

    /* Only the first term counts. */
    json_array_append_new(terms, json_pack("{s[{ss ss s[s]}]}", "matchFields", "key", "metadata.name",
                                           "operator", "In", "values", "n1"));
    _cleanup_pv_ Pv *pv = pv_from_json(object, &context);
    ck_assert_int_eq(pv->owner, ownerships[_i].owner);
}

START_TEST(a_digest_is_trusted_only_beside_the_full_name)
{
    const NodeContext digested = {.node_name = "n1", .node_label = "n_1", .node = &node};
    json_auto_t *object = stored_fixture();
    json_t *annotations = json_in(object, "metadata", "annotations", NULL);
    set_text(json_in(object, "metadata", "labels", NULL), LABEL_NODE, "n_1");
    set_text(annotations, ANNOTATION_PROVISIONER, PROVISIONER_PREFIX "n2");
    _cleanup_pv_ Pv *named = pv_from_json(object, &digested);
    ck_assert_int_eq(named->owner, PV_OURS);

    set_text(annotations, ANNOTATION_NODE_NAME, "n2");
    _cleanup_pv_ Pv *planted = pv_from_json(object, &digested);
    ck_assert_int_eq(planted->owner, PV_FOREIGN);
}

START_TEST(a_reservation_is_no_claim)
{
    _cleanup_pv_ Pv *reserved = parse_with("{\"spec\":{\"claimRef\":{\"namespace\":\"db\",\"name\":\"a\"}}}");
    ck_assert_str_eq(reserved->claim, "db/a");
    ck_assert(!reserved->claim_uid && !reserved->was_claimed);

    _cleanup_pv_ Pv *binding = parse_with("{\"spec\":{\"claimRef\":{\"name\":\"a\",\"uid\":\"c\"}}}");
    _cleanup_pv_ Pv *cleared = parse_with("{\"status\":{\"phase\":\"Released\"}}");
    ck_assert(binding->was_claimed && cleared->was_claimed);
}

START_TEST(what_is_not_understood_is_not_trusted)
{
    _cleanup_pv_ Pv *pv = parse_with("{\"metadata\":{\"annotations\":{\"" ANNOTATION_IDENTITY "\":\"?\"}},"
                                     "\"spec\":{\"persistentVolumeReclaimPolicy\":\"Recycle\"},"
                                     "\"status\":{\"phase\":\"Novel\"}}");
    ck_assert(pv->identity_unreadable && !pv->reclaim_delete && pv->phase == PHASE_PENDING);
}

START_TEST(losing_the_label_is_no_deletion)
{
    _cleanup_(trackers_clear) Map trackers = {0};
    PvTracker *tracker = trackers_obtain(&trackers, "pv");
    tracker_watched_deletion(tracker, parse_with("{\"metadata\":{\"finalizers\":[\"x\"]}}"));
    ck_assert_ptr_null(tracker->deleted);

    tracker_watched_deletion(tracker, parse_with("{}"));
    ck_assert_ptr_nonnull(tracker->deleted);
    tracker_begin_call(tracker, 1);
    tracker_end_read(tracker, parse_with("{}"), 2);
    ck_assert_ptr_null(tracker->deleted);
}

START_TEST(a_claim_that_no_pass_saw_is_remembered_if_cleared_under_delete)
{
    _cleanup_(trackers_clear) Map trackers = {0};
    PvTracker *tracker = trackers_obtain(&trackers, "pv");
    const char *cleared = _i ? "{}" : "{\"spec\":{\"persistentVolumeReclaimPolicy\":\"Retain\"}}";
    tracker_watched(tracker, parse_with("{\"spec\":{\"claimRef\":{\"uid\":\"c\"}}}"));
    tracker_watched(tracker, parse_with(cleared));
    tracker_watched(tracker, parse_with("{}"));
    ck_assert_int_eq(tracker->cached->cleared_under_delete, _i);
}

START_TEST(a_read_that_the_watch_overtook_is_void)
{
    _cleanup_(trackers_clear) Map trackers = {0};
    PvTracker *tracker = trackers_obtain(&trackers, "pv");
    tracker_begin_call(tracker, 1);
    tracker_watched(tracker, parse_with("{\"status\":{\"phase\":\"Bound\"}}"));
    tracker_end_read(tracker, parse_with("{\"status\":{\"phase\":\"Released\"}}"), 2);
    ck_assert(!tracker->reading.valid);

    tracker_watched(tracker, parse_with("{}"));
    ck_assert(tracker->cached->was_claimed);
}

#define THIN_ID "0b6f6e2a-58d1-4c0e-9d6b-3f1f5a7c9e21"
#define THIN_LINK THIN_LINK_DIRECTORY "/pvc-" THIN_ID
#define THIN_BELOW THIN_LINK_DIRECTORY "/below-" THIN_ID
#define THIN_CLASS "storageClassMap: {dev: {provisioning: Thin, volumeGroup: vg}}\n"
#define THIN_PATCHED(patch) \
    THIN_CLASS "customizeComponents: {patches: [{resourceType: PersistentVolume, resourceName: '*', " \
               "type: merge, patch: " patch "}]}"

static Config *config_of(const char *text)
{
    Config *config = NULL;
    Error error;
    assert_ok(config_load(scratch_file("config", text), &config, &error), &error);
    return config;
}

static Pv *parse_under(const Config *config, const json_t *object)
{
    NodeContext configured = context;
    configured.config = config;
    return must(pv_from_json(object, &configured));
}

/* As the agent sends it, and the server stores it. */
static json_t *thin_pv(const Config *config, bool encrypted)
{
    NodeContext configured = context;
    configured.config = config;
    const Record record = {.kind = KIND_POOL_VOLUME,
                           .name = TEXT("pvc-" THIN_ID),
                           .storage_class = TEXT("dev"),
                           .claim = TEXT("db/data"),
                           .claim_uid = TEXT(THIN_ID),
                           .path = encrypted ? TEXT(THIN_BELOW) : TEXT(THIN_LINK),
                           .mapped_path = encrypted ? TEXT(THIN_LINK) : NULL,
                           .encryption = encrypted ? ENCRYPTION_PER_VOLUME : ENCRYPTION_NONE};
    Entry disk = {0};
    const Entry entry = {.class = &config->classes[0],
                         .from_pool = &disk,
                         .pool_volume = {.id = THIN_ID, .fs_type = "xfs"},
                         .storage = {.kind = STORAGE_DEVICE, .size = 1 << 30}};
    json_t *object = pv_render(&configured, &record, &entry, &(StorageClass){.reclaim_delete = true});
    Error error;
    assert_ok(pv_patches_apply(config->patches, &object, false, &error), &error);
    pv_settle_source(object);
    set_text(json_object_get(object, "metadata"), "uid", "pv-1");

    json_auto_t *source =
        json_pack("{ss ss ss}", "driver", "localvol.io", "volumeHandle", "n1:" THIN_ID, "fsType", "xfs");
    ck_assert(json_equal(json_in(object, "spec", "csi", NULL), source));
    ck_assert_ptr_null(json_in(object, "spec", "local", NULL));
    return object;
}

START_TEST(a_thin_pv_is_read_back_as_its_link)
{
    bool encrypted = _i;
    _cleanup_(config_freep) Config *config = config_of(THIN_CLASS);
    json_auto_t *object = thin_pv(config, encrypted);
    _cleanup_pv_ Pv *pv = parse_under(config, object);
    ck_assert(pv->owner == PV_OURS && pv->pooled && !pv->patching.update);
    ck_assert_int_eq(pv->encryption, encrypted ? ENCRYPTION_PER_VOLUME : ENCRYPTION_NONE);
    ck_assert_pstr_eq(pv->path, encrypted ? THIN_BELOW : THIN_LINK);
    ck_assert_pstr_eq(pv->mapped_path, encrypted ? THIN_LINK : NULL);
    ck_assert_pstr_eq(pv->fs_type, "xfs");

    ClusterPv listed = {0};
    cluster_pv_read(&listed.meta, object);
    ck_assert(listed.pooled && listed.affinity);
    ck_assert_pstr_eq(listed.path, encrypted ? THIN_BELOW "/" : THIN_LINK "/");
    cluster_pv_clear(&listed.meta);

    set_text(json_in(object, "spec", "csi", NULL), "driver", "other.example.com");
    _cleanup_pv_ Pv *foreign = parse_under(config, object);
    ck_assert(foreign->owner != PV_OURS && !foreign->path);
}

START_TEST(patches_reach_a_thin_pv_but_never_its_source)
{
    _cleanup_(config_freep) Config *plain = config_of(THIN_CLASS);
    _cleanup_(config_freep) Config *patched =
        config_of(THIN_PATCHED("{metadata: {labels: {tier: gold}}, spec: {local: {fsType: ext3}}}"));
    json_auto_t *early = thin_pv(plain, false);
    json_auto_t *late = thin_pv(patched, false);
    ck_assert_pstr_eq(json_text_in(late, "metadata", "labels", "tier", NULL), "gold");

    _cleanup_pv_ Pv *settled = parse_under(patched, late);
    ck_assert(!settled->patching.update && !settled->patching.outdated);
    ck_assert_pstr_eq(settled->fs_type, "xfs");

    _cleanup_pv_ Pv *gaining = parse_under(patched, early);
    _cleanup_pv_ Pv *losing = parse_under(plain, late);
    assert_contains(gaining->patching.update, "\"tier\":\"gold\"");
    assert_contains(losing->patching.update, "\"tier\":null");
    ck_assert(!strstr(gaining->patching.update, "\"spec\"") && !strstr(losing->patching.update, "\"spec\""));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_thin_pv_is_read_back_as_its_link, 0, 2);
    tcase_add_test(tests, patches_reach_a_thin_pv_but_never_its_source);
    tcase_add_test(tests, a_new_pv_is_the_fixture);
    tcase_add_test(tests, the_fixture_is_read_whole);
    tcase_add_loop_test(tests, the_cleanup_mark_keeps_the_data_of_that_claim_alone, 0, 2);
    tcase_add_loop_test(tests, ownership_takes_label_provisioner_and_affinity, 0, ARRAY_SIZE(ownerships));
    tcase_add_test(tests, a_digest_is_trusted_only_beside_the_full_name);
    tcase_add_test(tests, a_reservation_is_no_claim);
    tcase_add_test(tests, what_is_not_understood_is_not_trusted);
    tcase_add_test(tests, losing_the_label_is_no_deletion);
    tcase_add_loop_test(tests, a_claim_that_no_pass_saw_is_remembered_if_cleared_under_delete, 0, 2);
    tcase_add_test(tests, a_read_that_the_watch_overtook_is_void);
}
