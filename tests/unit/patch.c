/* The three formats, and the loading of patches. tests/install/patches.bats holds them to kubectl. */
#include "agent/config/config.h"
#include "agent/manifests/trial.h"
#include "agent/objects/pv_patches.h"
#include "agent/patch/formats.h"
#include "agent/patch/patches.h"
#include "common/json.h"
#include "tests/unit/support.h"

/* JSON, with ' for ". */
static json_t *parse(const char *text)
{
    _cleanup_free_ char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    json_t *json = json_loads(copy, JSON_DECODE_ANY, NULL);
    ck_assert_msg(json, "not JSON: %s", text);
    return json;
}

static void assert_json(const json_t *actual, const char *expected)
{
    json_auto_t *wanted = parse(expected);
    _cleanup_free_ char *text = json_dumps(actual, JSON_ENCODE_ANY);
    ck_assert_msg(json_equal(actual, wanted), "%s is not %s", text, expected);
}

typedef struct Example {
    const char *document;
    const char *patch;
    const char *result; /* or, after a !, a part of the error */
} Example;

static void check_example(const Example *example, int (*apply)(json_t **, const json_t *, Error *))
{
    json_auto_t *document = parse(example->document);
    json_auto_t *patch = parse(example->patch);
    Error error = {0};
    int r = apply(&document, patch, &error);
    if (example->result[0] == '!') {
        ck_assert_int_lt(r, 0);
        assert_contains(error.message, example->result + 1);
    } else {
        assert_ok(r, &error);
        assert_json(document, example->result);
    }
    assert_json(patch, example->patch);
}

static const Example json_examples[] = {
    /* RFC 6902, appendix A. A.13, a duplicate key, is refused when the patch is read. */
    {"{'foo':'bar'}", "[{'op':'add','path':'/baz','value':'qux'}]", "{'baz':'qux','foo':'bar'}"},
    {"{'foo':['bar','baz']}", "[{'op':'add','path':'/foo/1','value':'qux'}]", "{'foo':['bar','qux','baz']}"},
    {"{'baz':'qux','foo':'bar'}", "[{'op':'remove','path':'/baz'}]", "{'foo':'bar'}"},
    {"{'foo':['bar','qux','baz']}", "[{'op':'remove','path':'/foo/1'}]", "{'foo':['bar','baz']}"},
    {"{'baz':'qux','foo':'bar'}", "[{'op':'replace','path':'/baz','value':'boo'}]",
     "{'baz':'boo','foo':'bar'}"},
    {"{'foo':{'bar':'baz','waldo':'fred'},'qux':{'corge':'grault'}}",
     "[{'op':'move','from':'/foo/waldo','path':'/qux/thud'}]",
     "{'foo':{'bar':'baz'},'qux':{'corge':'grault','thud':'fred'}}"},
    {"{'foo':['all','grass','cows','eat']}", "[{'op':'move','from':'/foo/1','path':'/foo/3'}]",
     "{'foo':['all','cows','eat','grass']}"},
    {"{'baz':'qux','foo':['a',2,'c']}",
     "[{'op':'test','path':'/baz','value':'qux'},{'op':'test','path':'/foo/1','value':2}]",
     "{'baz':'qux','foo':['a',2,'c']}"},
    {"{'baz':'qux'}", "[{'op':'test','path':'/baz','value':'bar'}]", "!the test fails"},
    {"{'foo':'bar'}", "[{'op':'add','path':'/child','value':{'grandchild':{}}}]",
     "{'foo':'bar','child':{'grandchild':{}}}"},
    {"{'foo':'bar'}", "[{'op':'add','path':'/baz','value':'qux','xyz':123}]", "{'foo':'bar','baz':'qux'}"},
    {"{'foo':'bar'}", "[{'op':'add','path':'/baz/bat','value':'qux'}]", "!its parent does not exist"},
    {"{'/':9,'~1':10}", "[{'op':'test','path':'/~01','value':10}]", "{'/':9,'~1':10}"},
    {"{'/':9,'~1':10}", "[{'op':'test','path':'/~01','value':'10'}]", "!the test fails"},
    {"{'foo':['bar']}", "[{'op':'add','path':'/foo/-','value':['abc','def']}]",
     "{'foo':['bar',['abc','def']]}"},

    {"{'a':{'b':[1]}}", "[{'op':'test','path':'/a','value':{'b':[1.0]}}]", "{'a':{'b':[1]}}"},
    {"{'a':{}}", "[{'op':'copy','from':'/a','path':'/b'},{'op':'add','path':'/b/','value':null}]",
     "{'a':{},'b':{'':null}}"},
    {"{'a':1}", "[{'op':'replace','path':'','value':[]}]", "[]"},
    {"[1,2]", "[{'op':'remove','path':'/01'}]", "!/01 does not exist"},
    {"[1,2]", "[{'op':'replace','path':'/-','value':1}]", "!/- does not exist"},
    {"[1,2]", "[{'op':'add','path':'/3','value':1}]", "!no such index"},
    {"{'a':{}}", "[{'op':'move','from':'/a','path':'/a/b'}]", "!into itself"},
    {"{}", "[{'op':'add','path':'/~','value':1}]", "!stray ~"},
    {"{}", "[{'op':'add','path':'/a','value':1},{'op':'add','path':'/a'}]",
     "!operation 1: \"value\" is missing"},
};

START_TEST(json_patches)
{
    check_example(&json_examples[_i], json_patch_apply);
}
END_TEST

/* RFC 7386, appendix A. */
static const Example merge_examples[] = {
    {"{'a':'b'}", "{'a':'c'}", "{'a':'c'}"},
    {"{'a':'b'}", "{'b':'c'}", "{'a':'b','b':'c'}"},
    {"{'a':'b'}", "{'a':null}", "{}"},
    {"{'a':'b','b':'c'}", "{'a':null}", "{'b':'c'}"},
    {"{'a':['b']}", "{'a':'c'}", "{'a':'c'}"},
    {"{'a':'c'}", "{'a':['b']}", "{'a':['b']}"},
    {"{'a':{'b':'c'}}", "{'a':{'b':'d','c':null}}", "{'a':{'b':'d'}}"},
    {"{'a':[{'b':'c'}]}", "{'a':[1]}", "{'a':[1]}"},
    {"['a','b']", "['c','d']", "['c','d']"},
    {"{'a':'b'}", "['c']", "['c']"},
    {"{'a':'foo'}", "null", "null"},
    {"{'a':'foo'}", "'bar'", "'bar'"},
    {"{'e':null}", "{'a':1}", "{'e':null,'a':1}"},
    {"[1,2]", "{'a':'b','c':null}", "{'a':'b'}"},
    {"{}", "{'a':{'bb':{'ccc':null}}}", "{'a':{'bb':{}}}"},
};

START_TEST(merge_patches)
{
    check_example(&merge_examples[_i], merge_patch_apply);
}
END_TEST

static const Example strategic_examples[] = {
    {"{}", "{'a':{'$patch':'replace','b':1},'c':{'$patch':'delete'}}", "{'a':{'b':1}}"},
    {"{}", "{'spec':{'volumes':[{'name':'a','$patch':'delete'},{'name':'b','$retainKeys':['name']}]}}",
     "{'spec':{'volumes':[{'name':'b'}]}}"},
    {"{}", "{'spec':{'containers':[{'image':'x'}]}}", "!lacks its merge key, \"name\""},
    {"{}", "{'spec':{'tolerations':[{'key':'a','$patch':'delete'}]}}", "!tolerations has no merge key"},
    {"{}", "{'$patch':'remove'}", "!$patch must be"},
    {"{}", "{'$retainkeys':[]}", "!is not a directive"},
    {"{}", "{'$retainKeys':['a'],'b':1}", "!leaves out"},
    {"{}", "{'spec':{'$setElementOrder/volumes':[{'name':'a'}],'volumes':[{'name':'b'}]}}", "!do not agree"},
};

START_TEST(strategic_patches)
{
    check_example(&strategic_examples[_i], strategic_patch_apply);
}
END_TEST

static void check_chain(const char *link, const char *error)
{
    _cleanup_(buffer_clear) Buffer patch = {0};
    for (size_t i = 0; i < 100; i++)
        buffer_printf(&patch, "%s%s%s", i ? "," : "[", link, i == 99 ? "]" : "");
    check_example(&(Example){"{'a':[]}", patch.data, error}, json_patch_apply);
}

START_TEST(chains_are_bounded)
{
    check_chain("{'op':'copy','from':'/a','path':'/a/-'}", "!copies and moves more than");
    check_chain("{'op':'add','path':'/b','value':[]},{'op':'move','from':'/a','path':'/b/0'},"
                "{'op':'move','from':'/b','path':'/a'}",
                "!nested deeper");
}
END_TEST

static int load(const char *patches, Config **ret, Error *error)
{
    _cleanup_free_ char *text =
        xasprintf("storageClassMap: {fast: {hostDir: /mnt/fast, labels: {tier: gold}}}\n"
                  "customizeComponents:\n  patches: [%s]\n",
                  patches);
    return config_load(scratch_file("config", text), ret, error);
}

#define PATCH(kind, name, type, body) \
    "{resourceType: " kind ", resourceName: '" name "', type: " type ", patch: " body "}"
#define ON_PV(type, body) PATCH("PersistentVolume", "*", type, body)
#define LABEL ON_PV("merge", "{metadata: {labels: {backup: 'no'}}}")
#define POLICY(policy) ON_PV("merge", "{spec: {persistentVolumeReclaimPolicy: " policy "}}")

static const char *const refusals[][2] = {
    {ON_PV("smart", "{}"), "use json, merge or strategic"},
    {ON_PV("merge", "'{\"a\": '"), "config:3"},
    {ON_PV("merge", "[]"), "use the type json"},
    {ON_PV("json", "{}"), "use the type merge"},
    {ON_PV("json", "'[{\"op\": \"add\", \"path\": \"/a\", \"value\": 1, \"op\": \"remove\"}]'"),
     "duplicate key"},
    {ON_PV("merge", "{spec: {$patch: delete}}"), "needs the type strategic"},
    {ON_PV("json", "[{op: remove, path: /spec/nothing}]"), "/spec/nothing does not exist"},
    {PATCH("DaemonSet", "localvol", "json", "[{op: remove, path: /spec/nothing}]"), "fails on a DaemonSet"},
    {ON_PV("merge", "{metadata: {labels: {backup: no}}}"), "put it in quotes"},
    {ON_PV("merge", "{metadata: {labels: {a: b c}}}"), "not a valid label value"},
    {ON_PV("merge", "{metadata: {annotations: {a b: c}}}"), "\"a b\" is not a valid key"},
    {ON_PV("merge", "{metadata: {ownerReferences: [{kind: Node, name: n1}]}}"),
     "apiVersion, kind, name and uid"},
    {ON_PV("merge", "{spec: {accessModes: [ReadWriteOnce, ReadWriteOncePod]}}"), "only by itself"},
    {PATCH("StorageClass", "*", "merge", "{parameters: {a: 1}}"), "parameters must be text"},
    {PATCH("StorageClass", "*", "merge", "{allowVolumeExpansion: 'true'}"), "true or false"},
    {PATCH("StorageClass", "*", "merge", "{allowedTopologies: [zone-a]}"), "matchLabelExpressions"},
    {POLICY("Recycle"), "Retain or Delete"},
    {ON_PV("merge", "{metadata: {name: x}}"), "change metadata.name"},
    {ON_PV("merge", "{metadata: {finalizers: [a/b]}}"), "change metadata.finalizers"},
    {ON_PV("merge", "{metadata: {labels: null}}"), "change metadata.labels.localvol.io/"},
    {ON_PV("merge", "{metadata: {annotations: {localvol.io/identity: x}}}"), "localvol.io/identity"},
    {ON_PV("merge", "{metadata: {annotations: {pv.kubernetes.io/provisioned-by: x}}}"), "provisioned-by"},
    {ON_PV("merge", "{spec: {local: {path: /etc}}}"), "change spec.local.path"},
    {ON_PV("merge", "{spec: {volumeMode: Block}}"), "change spec.volumeMode"},
    {ON_PV("merge", "{spec: {claimRef: null}}"), "change spec.claimRef"},
    {ON_PV("merge", "{spec: {storageClassName: x}}"), "change spec.storageClassName"},
    {ON_PV("merge", "{spec: {capacity: {storage: 1Ti}}}"), "change spec.capacity"},
    {ON_PV("merge", "{spec.mountOptions: [a]}"), "change spec.mountOptions"},
    {ON_PV("strategic", "{spec: {nodeAffinity: {$patch: delete}}}"), "change spec.nodeAffinity"},
    {ON_PV("json", "[{op: test, path: /kind, value: x}, {op: remove, path: /spec/local}]"),
     "spec.local.path"},
    {PATCH("StorageClass", "*", "merge", "{provisioner: x}"), "change provisioner"},
    {PATCH("CSIDriver", "*", "merge", "{spec: {storageCapacity: true}}"), "change spec.storageCapacity"},
    {PATCH("CSIStorageCapacity", "*", "merge", "{nodeTopology: null}"), "change nodeTopology"},
};

START_TEST(a_bad_patch_is_refused_with_index_and_cause)
{
    _cleanup_free_ char *patches = xasprintf("%s, %s", LABEL, refusals[_i][0]);
    Config *config = NULL;
    Error error = {0};
    ck_assert_int_lt(load(patches, &config, &error), 0);
    assert_contains(error.message, "customizeComponents.patches[1]");
    assert_contains(error.message, refusals[_i][1]);
}
END_TEST

static const struct {
    const char *patches;
    size_t warnings;
} accepted[] = {
    {ON_PV("json",
           "[{op: remove, path: /metadata/labels/tier}, {op: add, path: /spec/mountOptions/-, value: a}]"),
     0},
    {LABEL "," ON_PV("json", "[{op: remove, path: /metadata/labels/backup}]"), 0},
    {PATCH("'*'", "*", "merge", "{metadata: {labels: {a: b}}}"), 0},
    {ON_PV("merge", "{metadata: {annotations: {Example.com/a: b c}, ownerReferences: [{apiVersion: v1, kind: "
                    "Node, name: n1, uid: u}]}, spec: {accessModes: [ReadWriteOnce, ReadOnlyMany]}}"),
     0},
    {PATCH("StorageClass", "*", "merge",
           "{parameters: {a: '1'}, allowVolumeExpansion: false, allowedTopologies: [{matchLabelExpressions: "
           "[{key: zone, values: [a]}]}]}"),
     0},
    {PATCH("daemonset", "prod-localvol", "merge", "{}"), 0},
    {PATCH("PersistentVolume", "local-pv-1a", "merge", "{}"), 0},
    {PATCH("PersistentVolume", "disk-*", "merge", "{}"), 1},
    {PATCH("DemonSet", "*", "merge", "{}"), 1},
    {PATCH("DaemonSet", "agent", "merge", "{}"), 1},
    {PATCH("CSIDriver", "localvol", "merge", "{}"), 1},
    {PATCH("LocalVolumeNode", "*", "merge", "{}"), 1},
};

START_TEST(only_a_patch_that_can_match_nothing_is_a_warning)
{
    _cleanup_(config_freep) Config *config = NULL;
    Error error;
    assert_ok(load(accepted[_i].patches, &config, &error), &error);
    ck_assert_uint_eq(config->warnings.count, accepted[_i].warnings);
}
END_TEST

static json_t *new_pv(const char *policy, const char *patches, bool holds_data)
{
    _cleanup_free_ char *text =
        xasprintf("{'apiVersion':'v1','kind':'PersistentVolume','metadata':{'name':'local-pv-1','labels':{'"
                  "tier':'gold'}},"
                  "'spec':{'local':{'path':'/"
                  "a'},'accessModes':['ReadWriteOnce'],'persistentVolumeReclaimPolicy':'%s'}}",
                  policy);
    json_t *object = parse(text);
    _cleanup_(config_freep) Config *config = NULL;
    Error error;
    assert_ok(load(patches, &config, &error), &error);
    assert_ok(pv_patches_apply(config->patches, &object, holds_data, &error), &error);
    return object;
}

static void edit(json_t **object, const char *text)
{
    json_auto_t *patch = parse(text);
    merge_patch_apply(object, patch, NULL);
}

static Pv *judge(const json_t *object, const char *patches)
{
    _cleanup_(config_freep) Config *config = NULL;
    Error error;
    assert_ok(load(patches, &config, &error), &error);
    Pv *pv = xcalloc(1, sizeof *pv);
    *pv = (Pv){.name = xstrdup("local-pv-1"), .uid = xstrdup("1")};
    pv_patches_judge(config->patches, object, pv);
    return pv;
}

/* Does what the agent would, and gives the PV as the agent sees it afterwards. */
static Pv *repatch(json_t **object, const char *patches)
{
    _cleanup_(pv_freep) Pv *before = judge(*object, patches);
    ck_assert_ptr_nonnull(before->patching.update);
    edit(object, before->patching.update);
    Pv *after = judge(*object, patches);
    ck_assert_ptr_null(after->patching.update);
    return after;
}

static const char *policy_of(const json_t *object)
{
    return json_text_in(object, "spec", "persistentVolumeReclaimPolicy", NULL);
}

/* PVs keep both annotations across upgrades, so never edit these values. */
START_TEST(the_annotations_have_a_fixed_form)
{
    json_auto_t *object = new_pv("Delete", LABEL, false);
    ck_assert_str_eq(json_text_in(object, "metadata", "annotations", ANNOTATION_PATCH_HASH, NULL),
                     "a7b116202ab00c4e");
    ck_assert_str_eq(json_text_in(object, "metadata", "annotations", ANNOTATION_PATCHED, NULL),
                     "{\"fields\":{\"labels/backup\":[null,\"no\"]}}");
}
END_TEST

START_TEST(a_revert_leaves_what_others_wrote)
{
    json_auto_t *object = new_pv(
        "Delete",
        ON_PV("merge", "{metadata: {labels: {a: a, b: b, tier: null}}, spec: {mountOptions: [ro]}}"), false);
    assert_json(json_in(object, "metadata", "labels", NULL), "{'a':'a','b':'b'}");
    edit(&object, "{'metadata':{'labels':{'b':'theirs','c':'theirs'}}}");

    _cleanup_(pv_freep) Pv *pv = repatch(&object, "");
    assert_json(json_in(object, "metadata", "labels", NULL), "{'b':'theirs','c':'theirs','tier':'gold'}");
    assert_json(json_in(object, "metadata", "annotations", NULL), "{}");
    ck_assert_ptr_null(json_in(object, "spec", "mountOptions", NULL));
    ck_assert(!pv->patching.outdated);
}
END_TEST

START_TEST(the_planner_sees_the_base_and_replaces_once)
{
    const char *patch = ON_PV("merge", "{spec: {accessModes: [ReadWriteOncePod], local: {fsType: xfs}}}");
    json_auto_t *old = new_pv("Delete", "", false);
    _cleanup_(pv_freep) Pv *outdated = repatch(&old, patch);
    assert_json(json_in(old, "spec", "local", NULL), "{'path':'/a'}");
    ck_assert(outdated->patching.outdated);

    json_auto_t *new = new_pv("Delete", patch, false);
    _cleanup_(pv_freep) Pv *pv = judge(new, patch);
    assert_json(json_in(new, "spec", "local", NULL), "{'path':'/a','fsType':'xfs'}");
    ck_assert(!pv->patching.outdated && !pv->patching.update && !pv->fs_type);
    ck_assert_str_eq(pv->access_mode, "ReadWriteOnce");

    _cleanup_(pv_freep) Pv *reverted = repatch(&new, "");
    ck_assert(reverted->patching.outdated);
}
END_TEST

START_TEST(no_existing_pv_and_no_kept_data_gets_delete)
{
    json_auto_t *kept = new_pv("Retain", POLICY("Delete"), true);
    ck_assert_str_eq(policy_of(kept), "Retain");

    json_auto_t *reverted = new_pv("Delete", POLICY("Retain"), false);
    _cleanup_(pv_freep) Pv *replaceable = repatch(&reverted, "");
    ck_assert_str_eq(policy_of(reverted), "Retain");
    ck_assert(replaceable->patching.outdated);

    json_auto_t *by_hand = new_pv("Retain", POLICY("Delete"), false);
    ck_assert_str_eq(policy_of(by_hand), "Delete");
    edit(&by_hand, "{'spec':{'persistentVolumeReclaimPolicy':'Retain'}}");
    _cleanup_(pv_freep) Pv *staying = repatch(&by_hand, POLICY("Delete") "," LABEL);
    ck_assert_str_eq(policy_of(by_hand), "Retain");
    ck_assert(!staying->patching.outdated);
}
END_TEST

START_TEST(a_forged_annotation_reaches_no_protected_field)
{
    json_auto_t *object = new_pv("Retain", LABEL, false);
    json_object_set_new(
        json_in(object, "metadata", "annotations", NULL), ANNOTATION_PATCHED,
        json_string("{\"fields\": {\"labels/localvol.io/node\": [\"x\", null], \"path\": [\"/\", null],"
                    " \"reclaimPolicy\": [\"Delete\", \"Retain\"], \"fsType\": 7}}"));
    _cleanup_(pv_freep) Pv *pv = repatch(&object, "");
    ck_assert_ptr_null(json_in(object, "metadata", "labels", "localvol.io/node", NULL));
    assert_json(json_in(object, "spec", "local", NULL), "{'path':'/a'}");
    ck_assert_str_eq(policy_of(object), "Retain");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, json_patches, 0, ARRAY_SIZE(json_examples));
    tcase_add_loop_test(tests, merge_patches, 0, ARRAY_SIZE(merge_examples));
    tcase_add_loop_test(tests, strategic_patches, 0, ARRAY_SIZE(strategic_examples));
    tcase_add_test(tests, chains_are_bounded);
    tcase_add_loop_test(tests, a_bad_patch_is_refused_with_index_and_cause, 0, ARRAY_SIZE(refusals));
    tcase_add_loop_test(tests, only_a_patch_that_can_match_nothing_is_a_warning, 0, ARRAY_SIZE(accepted));
    tcase_add_test(tests, the_annotations_have_a_fixed_form);
    tcase_add_test(tests, a_revert_leaves_what_others_wrote);
    tcase_add_test(tests, the_planner_sees_the_base_and_replaces_once);
    tcase_add_test(tests, no_existing_pv_and_no_kept_data_gets_delete);
    tcase_add_test(tests, a_forged_annotation_reaches_no_protected_field);
}
