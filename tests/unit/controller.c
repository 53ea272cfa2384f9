/* Why a claim stays Pending, from the API's JSON to the Event's message. */
#include <string.h>

#include "agent/controller/diagnosis.h"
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

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_static_claim_is_explained, 0, ARRAY_SIZE(static_cases));
    tcase_add_test(tests, a_bound_claim_costs_a_pass_nothing_unless_its_label_is_wrong);
}
