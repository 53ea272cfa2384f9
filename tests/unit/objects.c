/* Handles, and the objects that have them or name them: contents, and claims with a data source. */
#include <string.h>

#include "agent/model/handle.h"
#include "agent/model/naming.h"
#include "agent/objects/claim.h"
#include "agent/objects/content.h"
#include "tests/unit/support.h"

#define ID "0b6f6e2a-58d1-4c0e-9d6b-3f1f5a7c9e21"
#define TEN "aaaaaaaaaa"
#define PROTECTION "'snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection'"
#define BEING_DELETED "'snapshot.storage.kubernetes.io/volumesnapshot-being-deleted':'yes'"
#define DELETED(annotations) \
    "'metadata':{'deletionTimestamp':'2030-01-01T00:00:00Z','annotations':{" annotations "}}"

/* In `text`, ' stands for ". */
static json_t *parse(const char *text)
{
    _cleanup_free_ char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    json_t *object = json_loads(copy, 0, NULL);
    ck_assert_msg(object, "bad JSON: %s", copy);
    return object;
}

static void assert_json(json_t *found, const char *expected)
{
    json_auto_t *wanted = parse(expected);
    _cleanup_free_ char *text = json_dumps(found, JSON_COMPACT);
    ck_assert_msg(json_equal(found, wanted), "%s", text);
    json_decref(found);
}

static const char *const node_names[] = {"n1", "ip-10-0-0-1.ec2.internal", TEN TEN TEN TEN TEN TEN TEN};

START_TEST(a_handle_gives_back_its_node_and_id)
{
    _cleanup_free_ char *label = node_label_value(node_names[_i]);
    _cleanup_free_ char *handle = handle_make(label, ID);
    _cleanup_free_ char *node = handle_node(handle);
    ck_assert_pstr_eq(node, label);
    ck_assert_pstr_eq(handle_id(handle), ID);
}

static const char *const bad_handles[] = {
    NULL,
    "",
    ID,
    ":" ID,
    "n1:",
    "n1:" ID "0",
    "n1:n2:" ID,
    "n1:../" ID,
    "n/1:" ID,
    "-n1:" ID,
    TEN TEN TEN TEN TEN TEN TEN ":" ID,
};

START_TEST(anything_else_is_no_handle)
{
    ck_assert_ptr_null(handle_id(bad_handles[_i]));
    ck_assert_ptr_null(handle_node(bad_handles[_i]));
}

START_TEST(only_a_volumes_links_have_its_id)
{
    _cleanup_free_ char *link = thin_link_path(ID);
    _cleanup_free_ char *below = thin_below_link_path(ID);
    ck_assert_str_eq(link, "/dev/localvol/csi/pvc-" ID);
    ck_assert_pstr_eq(thin_link_id(link), ID);
    ck_assert_pstr_eq(thin_link_id(below), ID);
    ck_assert_ptr_null(thin_link_id("/dev/localvol/fast/pvc-" ID));
    ck_assert_ptr_null(thin_link_id("/dev/localvol/csi/pvc-" ID "/.."));
    ck_assert_ptr_null(thin_link_id(NULL));
}

static void content_drop(Content *content)
{
    content_clear(&content->meta);
    object_meta_clear(&content->meta);
}

/* As the snapshot-controller makes it, with those members on top. */
static Content content_with(const char *members)
{
    _cleanup_free_ char *text = xasprintf("{%s}", members);
    json_auto_t *overlay = parse(text);
    json_auto_t *object = parse("{'metadata':{'name':'c','uid':'u1','labels':{'localvol.io/node':'n1'},"
                                "'finalizers':['a.b/hold'," PROTECTION "]},"
                                "'spec':{'driver':'localvol.io','deletionPolicy':'Delete',"
                                "'source':{'volumeHandle':'n1:" ID "'},"
                                "'volumeSnapshotRef':{'namespace':'db','name':'s','uid':'u2'}}}");
    json_object_update_recursive(object, overlay);
    Content content = {0};
    ck_assert(object_meta_read(&content.meta, object));
    content_read(&content.meta, object);
    return content;
}

START_TEST(a_content_is_read_whole)
{
    _cleanup_(content_drop) Content asked =
        content_with("'status':{'readyToUse':true,'error':{'message':'full'}}");
    ck_assert(asked.ours && asked.deletes && !asked.ready && !asked.snapshot_handle);
    ck_assert_pstr_eq(asked.node_label, "n1");
    ck_assert_pstr_eq(asked.volume_handle, "n1:" ID);
    ck_assert_pstr_eq(asked.error, "full");

    _cleanup_(content_drop) Content ready =
        content_with("'spec':{'deletionPolicy':'Retain'},'status':{'readyToUse':true,'snapshotHandle':'h','"
                     "restoreSize':7}");
    ck_assert(ready.ready && !ready.deletes && ready.restore_size == 7);
    ck_assert_pstr_eq(ready.snapshot_handle, "h");

    _cleanup_(content_drop) Content foreign = content_with("'spec':{'driver':'a.b'}," DELETED(BEING_DELETED));
    ck_assert(!foreign.ours && !foreign.released && !foreign.node_label && !foreign.volume_handle);
}

#define IMPORTED(uid) "'spec':{'source':{'snapshotHandle':'h'},'volumeSnapshotRef':{'uid':'" uid "'}},"

static const struct {
    const char *members;
    bool released, confirmed;
} deletions[] = {
    {"'metadata':{'annotations':{" BEING_DELETED "}}", false, false},
    {DELETED(""), false, false},
    {DELETED(BEING_DELETED), true, false},
    {DELETED(BEING_DELETED ",'localvol.io/deleting':'u1'"), true, true},
    {DELETED(BEING_DELETED ",'localvol.io/deleting':'before-a-restore'"), true, false},
    {IMPORTED("") DELETED(""), true, false},
    {IMPORTED("u2") DELETED(""), false, false},
};

START_TEST(a_content_is_released_once_no_snapshot_needs_it)
{
    _cleanup_(content_drop) Content content = content_with(deletions[_i].members);
    ck_assert_int_eq(content.released, deletions[_i].released);
    ck_assert_int_eq(content.confirmed, deletions[_i].confirmed);
}

START_TEST(letting_go_keeps_other_finalizers)
{
    _cleanup_(content_drop) Content content = content_with(DELETED(BEING_DELETED));
    ck_assert(content.protected);
    assert_json(content_let_go_patch(&content), "{'metadata':{'finalizers':['a.b/hold']}}");
    assert_json(content_confirm_patch(&content),
                "{'metadata':{'annotations':{'localvol.io/deleting':'u1'}}}");
}

START_TEST(a_ready_content_has_its_time_in_nanoseconds)
{
    const PoolVolume snapshot = {.created = 1700000000000001, .size = 4096};
    assert_json(content_ready_patch("h", &snapshot),
                "{'status':{'snapshotHandle':'h','creationTime':1700000000000001000,'restoreSize':4096,"
                "'readyToUse':true,'error':null}}");
}

static const char *const references[] = {"", "'uid':''", "'uid':'u3'", "'name':'t'", "'namespace':'web'"};

START_TEST(a_binding_holds_only_both_ways)
{
    _cleanup_free_ char *members = xasprintf("'spec':{'volumeSnapshotRef':{%s}}", references[_i]);
    _cleanup_(content_drop) Content content = content_with(members);
    VolumeSnapshot snapshot = {{.key = (char[]){"db/s"}, .uid = (char[]){"u2"}}, (char[]){"c"}};
    ck_assert_int_eq(content_is_bound_to(&content, &snapshot), _i == 0);
    snapshot.content[0] = 'd';
    ck_assert(!content_is_bound_to(&content, &snapshot));
}

#define SNAPSHOT "'apiGroup':'snapshot.storage.k8s.io','kind':'VolumeSnapshot','name':'a'"
#define CLAIM "'kind':'PersistentVolumeClaim','name':'a'"

static const struct {
    const char *spec;
    SourceKind kind;
} sources[] = {
    {"", SOURCE_NONE},
    {"'dataSource':{" CLAIM "}", SOURCE_CLAIM},
    {"'dataSourceRef':{'apiGroup':''," CLAIM "}", SOURCE_CLAIM},
    {"'dataSource':{" SNAPSHOT "}", SOURCE_SNAPSHOT},
    {"'dataSourceRef':{'namespace':'db'," SNAPSHOT "}", SOURCE_SNAPSHOT},
    {"'dataSourceRef':{'namespace':'web'," SNAPSHOT "}", SOURCE_ELSEWHERE},
    {"'dataSourceRef':{'namespace':'web'," CLAIM "},'dataSource':{" CLAIM "}", SOURCE_ELSEWHERE},
    {"'dataSourceRef':{'apiGroup':'a.b'," CLAIM "}", SOURCE_POPULATOR},
    {"'dataSourceRef':{'apiGroup':'a.b','kind':'VolumeSnapshot','name':'a'}", SOURCE_POPULATOR},
};

START_TEST(a_claim_copies_only_from_its_own_namespace)
{
    _cleanup_free_ char *text =
        xasprintf("{'metadata':{'namespace':'db','name':'copy'},'spec':{%s}}", sources[_i].spec);
    json_auto_t *object = parse(text);
    Claim claim = {0};
    ck_assert(object_meta_read(&claim.meta, object));
    claim_read(&claim.meta, object);
    SourceKind kind = sources[_i].kind;
    ck_assert_int_eq(claim.source_kind, kind);
    ck_assert_pstr_eq(claim.source, kind == SOURCE_CLAIM || kind == SOURCE_SNAPSHOT ? "db/a" : NULL);
    claim_clear(&claim.meta);
    object_meta_clear(&claim.meta);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_handle_gives_back_its_node_and_id, 0, ARRAY_SIZE(node_names));
    tcase_add_loop_test(tests, anything_else_is_no_handle, 0, ARRAY_SIZE(bad_handles));
    tcase_add_test(tests, only_a_volumes_links_have_its_id);
    tcase_add_test(tests, a_content_is_read_whole);
    tcase_add_loop_test(tests, a_content_is_released_once_no_snapshot_needs_it, 0, ARRAY_SIZE(deletions));
    tcase_add_test(tests, letting_go_keeps_other_finalizers);
    tcase_add_test(tests, a_ready_content_has_its_time_in_nanoseconds);
    tcase_add_loop_test(tests, a_binding_holds_only_both_ways, 0, ARRAY_SIZE(references));
    tcase_add_loop_test(tests, a_claim_copies_only_from_its_own_namespace, 0, ARRAY_SIZE(sources));
}
