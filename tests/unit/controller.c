/* From the API's JSON to the controller's findings: why a claim stays Pending, and which PVs share storage.
 */
#include <string.h>
#include <time.h>

#include "agent/controller/diagnosis.h"
#include "agent/controller/shared_paths.h"
#include "tests/unit/support.h"

static void ignore(void *userdata)
{
}

/* In `objects`, a JSON array, ' stands for ". */
static Cache cache_of(CacheId id, const char *objects)
{
    _cleanup_free_ char *text = xasprintf("[%s]", objects);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_auto_t *array = json_loads(text, 0, NULL);
    ck_assert_msg(array, "bad JSON: %s", text);

    Cache cache = {.type = cache_type_of(id), .wake = {ignore, NULL}};
    for (size_t i = 0; i < json_array_size(array); i++)
        cache_notice(&cache, KUBE_CHANGED, json_array_get(array, i));
    return cache;
}

#define PV(name, phase, mode, access, size, more) \
    "{'metadata':{'name':'" name "','labels':{'localvol.io/node':'n7'}},'status':{'phase':'" phase "'}," \
    "'spec':{'storageClassName':'fast','volumeMode':'" mode "','accessModes':['" access "']," \
    "'capacity':{'storage':'" size "'}" more "}}"
#define FREE(name, mode, access, size) PV(name, "Available", mode, access, size, "")
#define TAKEN(name, phase, claim, more) \
    PV(name, phase, "Block", "ReadWriteOnce", "2Gi", ",'claimRef':{'namespace':'db'," claim "}" more)
#define WIPING(name) \
    TAKEN(name, "Released", "'name':'x','uid':'1'", ",'persistentVolumeReclaimPolicy':'Delete'")
#define NODE(name, states) \
    "{'metadata':{'name':'" name "'},'status':{'classes':[{'name':'fast','states':{" states "}}]}}"
#define MISFIT "no Available PV of the class fast fits: "
#define NONE_FREE "no volume of the class fast is free: "

/* The claim asks for 2Gi, Block and ReadWriteOnce. */
static const struct {
    const char *pvs, *nodes, *message;
} static_cases[] = {
    {FREE("a", "Filesystem", "ReadWriteOnce", "9Gi") "," FREE("b", "Block", "ReadWriteOnce", "2Gi"), "",
     NULL},
    {TAKEN("a", "Bound", "'name':'data','uid':'1'", ""), "", NULL},
    {FREE("a", "Filesystem", "ReadWriteOnce", "2Gi"), "",
     MISFIT "volumeMode is Block, and all are Filesystem"},
    {FREE("a", "Block", "ReadWriteOncePod", "2Gi"), "",
     MISFIT "accessModes has ReadWriteOnce, and they offer ReadWriteOncePod"},
    {FREE("a", "Block", "ReadWriteOnce", "2G"), "",
     MISFIT "resources.requests.storage is 2Gi, and the largest has 1953125Ki"},
    {FREE("a", "Filesystem", "ReadWriteOnce", "1Gi"), "",
     MISFIT
     "volumeMode is Block, and all are Filesystem; resources.requests.storage is 2Gi, and the largest has "
     "1Gi"},
    {FREE("a", "Filesystem", "ReadWriteOnce", "9Gi") "," FREE("b", "Block", "ReadWriteOnce", "1Gi"), "",
     MISFIT "resources.requests.storage is 2Gi, and the largest that suits otherwise has 1Gi"},
    {FREE("a", "Filesystem", "ReadWriteOnce", "2Gi") "," FREE("b", "Block", "ReadOnlyMany", "2Gi"), "",
     MISFIT "none has both volumeMode Block and accessModes ReadWriteOnce"},
    {"", "", NONE_FREE "no node has offered one"},
    {WIPING("a") "," WIPING("b") "," TAKEN("c", "Available", "'name':'x'", ""), "",
     NONE_FREE "2 wiping on n7; 1 reserved for other claims"},
    {WIPING("a") "," TAKEN("b", "Bound", "'name':'x','uid':'1'", ""),
     NODE("n7", "'Wiping':1,'Held':1,'Claimed':1"), NONE_FREE "1 claimed; 1 wiping on n7; 1 held on n7"},
    {"", NODE("d", "'Held':1") "," NODE("b", "'Held':2") "," NODE("c", "'Held':1") "," NODE("a", "'Held':1"),
     NONE_FREE "5 held on a, b, c and other nodes"},
};

START_TEST(a_static_claim_is_explained)
{
    _cleanup_(cache_stop) Cache pvs = cache_of(CACHE_PVS, static_cases[_i].pvs);
    _cleanup_(cache_stop) Cache nodes = cache_of(CACHE_INVENTORIES, static_cases[_i].nodes);
    _cleanup_(cache_stop) Cache claims = cache_of(
        CACHE_CLAIMS,
        "{'metadata':{'namespace':'db','name':'data'},'spec':{'storageClassName':'fast',"
        "'volumeMode':'Block','accessModes':['ReadWriteOnce'],'resources':{'requests':{'storage':'2Gi'}}}}");
    _cleanup_(supply_clear) Supply supply = {0};
    supply_count(&supply, &pvs, &nodes);

    Diagnosis diagnosis = supply_explain(&supply, map_get(&claims.active, "db/data"));
    _cleanup_free_ char *message = diagnosis.message;
    ck_assert_pstr_eq(message, static_cases[_i].message);
    ck_assert(!diagnosis.reason == !message);
}

#define BOUND_CLAIM(name, label, node) \
    "{'metadata':{'name':'" name "','labels':{" label "},'annotations':{" node \
    "}},'spec':{'volumeName':'pv'}}"
#define LABEL "'localvol.io/node':'n1'"
#define SELECTED(node) "'volume.kubernetes.io/selected-node':'" node "'"

START_TEST(a_bound_claim_costs_a_pass_nothing_unless_its_label_is_wrong)
{
    _cleanup_(cache_stop) Cache claims =
        cache_of(CACHE_CLAIMS,
                 BOUND_CLAIM("right", LABEL, SELECTED("n1")) "," BOUND_CLAIM(
                     "others", "",
                     SELECTED("n1")) "," BOUND_CLAIM("wrong", LABEL,
                                                     SELECTED("n2")) "," BOUND_CLAIM("stale", LABEL, ""));
    ck_assert_uint_eq(claims.items.count, 4);
    ck_assert_uint_eq(claims.active.count, 2);
    ck_assert(map_get(&claims.active, "wrong") && map_get(&claims.active, "stale"));
}

#define TERM(key, op, values) \
    "{'matchExpressions':[{'key':'" key "','operator':'" op "','values':[" values "]}]}"
#define ON(host) TERM("host", "In", "'" host "'")
#define HOST(name, host) "{'metadata':{'name':'" name "','labels':{'host':'" host "','rack':'r1'}}}"
#define LOCAL(name, metadata, path, terms, spec) \
    "{'metadata':{'name':'" name "'" metadata "},'spec':{'local':{'path':'" path "'}," \
    "'nodeAffinity':{'required':{'nodeSelectorTerms':[" terms "]}}" spec "}},"
#define AGENT(node, annotations) \
    ",'labels':{'localvol.io/node':'" node "'},'annotations':{'pv.kubernetes.io/provisioned-by':" \
    "'local-volume-provisioner-" node "'" annotations "}"
#define BY_HAND(name, path, terms) LOCAL(name, "", path, terms, "")
#define CLAIMED ",'claimRef':{'name':'x','uid':'1'}"
#define BOTH HOST("n1", "h1") "," HOST("n2", "h2")

typedef struct Sharing {
    char *names; /* on the PV "ours" */
    bool cut;
    size_t marked;              /* of all PVs */
    clock_t reading, searching; /* processor time */
} Sharing;

static void note_sharing(const ClusterPv *pv, const char *names, bool cut, void *userdata)
{
    Sharing *sharing = userdata;
    sharing->marked += names != NULL;
    if (text_equal(pv->meta.name, "ours")) {
        sharing->names = xstrdup(names);
        sharing->cut = cut;
    }
}

/* Our PV is at /mnt/disks/a on n1, whose label was h1. Its annotation names the PV "old". */
static Sharing find_sharing(const char *others, const char *node_objects)
{
    _cleanup_free_ char *objects =
        xasprintf("%s" LOCAL("ours", AGENT("n1", ",'localvol.io/shared-with':'old'"), "/mnt/disks/a",
                             ON("h1"), "") "{}",
                  others);
    clock_t start = clock();
    _cleanup_(cache_stop) Cache pvs = cache_of(CACHE_PVS, objects);
    _cleanup_(cache_stop) Cache nodes = cache_of(CACHE_NODES, node_objects);
    Sharing sharing = {.reading = clock() - start};
    shared_paths_find(&pvs, &nodes, note_sharing, &sharing);
    sharing.searching = clock() - start - sharing.reading;
    return sharing;
}

static const struct {
    const char *others, *nodes, *names;
} sharing_cases[] = {
    {"", BOTH, NULL},
    {BY_HAND("x", "/mnt/disks/a", ON("h1")), BOTH, "x"},
    {BY_HAND("x", "/mnt//disks/./a/", ON("h1")), BOTH, "x"},
    {BY_HAND("x", "mnt/disks/a/b", ON("h1")), BOTH, "x"},
    {BY_HAND("y", "/", ON("h1")) BY_HAND("x", "/mnt/disks", ON("h1")), BOTH, "x,y"},
    {BY_HAND("x", "/mnt/disks/ab", ON("h1")) BY_HAND("y", "/mnt/disk", ON("h1")), BOTH, NULL},
    {BY_HAND("x", "/dev/sdb", ON("h1")) BY_HAND("y", "/devel", ON("h1")), BOTH, "x"},
    {BY_HAND("x", "/mnt/disks/a", ON("h2")) BY_HAND("y", "/dev/sdb", ON("h2")), BOTH, NULL},

    {BY_HAND("x", "/mnt/disks/a", TERM("host", "In", "'h2','h1','h1'")), BOTH, "x"},
    {BY_HAND("x", "/mnt/disks/a", ON("h2") "," TERM("rack", "Exists", "") "," ON("h1")), BOTH, "x"},
    {BY_HAND("x", "/mnt/disks/a", TERM("host", "NotIn", "'h1'")), BOTH, NULL},
    {BY_HAND("x", "/mnt/disks/a",
             "{'matchFields':[{'key':'metadata.name','operator':'In','values':['n1']}]}"),
     BOTH, "x"},
    {BY_HAND("x", "/mnt/disks/a", "{}"), BOTH, NULL},

    /* The agent's own, one with just its label, and another agent's on a shared disk. */
    {LOCAL("x", AGENT("n1", ""), "/dev/localvol/b", ON("h1") "," ON("h2"), ""), BOTH, NULL},
    {LOCAL("x", ",'labels':{'localvol.io/node':'n1'}", "/mnt/disks/a", ON("h1"), ""), BOTH, "x"},
    {LOCAL("x", AGENT("n2", ""), "/mnt/disks/a", ON("h2") "," ON("h1"), ""), BOTH, "x"},

    /* The Node is gone, is relabelled, or has swapped its label with another. */
    {BY_HAND("x", "/mnt/disks/a", ON("h1")), "", "x"},
    {BY_HAND("x", "/mnt/disks/a", ON("h1")) BY_HAND("y", "/mnt/disks/a", ON("h3")), HOST("n1", "h3"), "x,y"},
    {LOCAL("x", AGENT("n2", ""), "/mnt/disks/a", ON("h1"), "")
         LOCAL("y", AGENT("n2", ""), "/mnt/disks/a", ON("h2"), ""),
     HOST("n1", "h2") "," HOST("n2", "h1"), "y"},
    {LOCAL("old", "", "/mnt/disks/a", ON("h9"), CLAIMED), BOTH, "old"},
    {LOCAL("old", "", "/mnt/disks/a", ON("h9"), ""), BOTH, NULL},
    {LOCAL("old", "", "/mnt/disks/b", ON("h1"), CLAIMED), BOTH, NULL},
};

START_TEST(the_pvs_that_may_share_storage_are_named)
{
    Sharing sharing = find_sharing(sharing_cases[_i].others, sharing_cases[_i].nodes);
    ck_assert_pstr_eq(sharing.names, sharing_cases[_i].names);
    ck_assert(!sharing.cut);
    free(sharing.names);
}

START_TEST(a_full_list_keeps_the_path_that_overlaps)
{
    _cleanup_(buffer_clear) Buffer others = {0};
    for (int i = 1; i < SHARED_WITH_LIMIT + _i; i++)
        buffer_printf(&others, BY_HAND("d%03d", "/dev/d%03d", ON("h1")), i, i);
    buffer_printf(&others, BY_HAND("z", "/mnt/disks/a", ON("h1")));

    Sharing sharing = find_sharing(others.data, BOTH);
    ck_assert_str_eq(strstr(sharing.names, "d099"), "d099,z");
    ck_assert_uint_eq(strlen(sharing.names), strlen("d001,") * (SHARED_WITH_LIMIT - 1) + 1);
    ck_assert_int_eq(sharing.cut, _i > 0);
    free(sharing.names);
}

/* All have one path. Comparing them in pairs would take far longer than reading them. */
START_TEST(a_large_cluster_is_not_compared_in_pairs)
{
    const int count = 10000;
    _cleanup_(buffer_clear) Buffer others = {0};
    _cleanup_(buffer_clear) Buffer nodes = {0};
    for (int i = 0; i < count; i++) {
        buffer_printf(&nodes, HOST("m%d", "g%d") ",", i, i);
        buffer_printf(&others, LOCAL("p%d", AGENT("m%d", ""), "/mnt/disks/a", ON("g%d"), ""), i, i, i, i);
        if (i % 2 == 0)
            buffer_printf(&others, BY_HAND("q%d", "/mnt/disks/a", ON("g%d")), i, i);
    }
    buffer_printf(&nodes, BOTH);
    Sharing sharing = find_sharing(others.data, nodes.data);
    ck_assert_uint_eq(sharing.marked, count / 2);
    ck_assert_int_lt(sharing.searching, 2 * sharing.reading);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_pvs_that_may_share_storage_are_named, 0, ARRAY_SIZE(sharing_cases));
    tcase_add_loop_test(tests, a_full_list_keeps_the_path_that_overlaps, 0, 3);
    tcase_add_test(tests, a_large_cluster_is_not_compared_in_pairs);
    tcase_add_loop_test(tests, a_static_claim_is_explained, 0, ARRAY_SIZE(static_cases));
    tcase_add_test(tests, a_bound_claim_costs_a_pass_nothing_unless_its_label_is_wrong);
}
