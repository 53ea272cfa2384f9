/* Node affinity, the steps of a cleanup, and the configuration of both it and the class mapping. */
#include "tests/unit/support.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/controller/affinity.h"
#include "agent/controller/recovery.h"
#include "agent/manifests/trial.h"
#include "agent/plan/exposure.h"
#include "agent/plan/planner.h"

#define TEXT(literal) ((char[]){literal})
#define TERM(key, op, values) \
    "{'matchExpressions': [{'key': '" key "', 'operator': '" op "', 'values': [" values "]}]}"
#define NAMED(name) "{'matchFields': [{'key': 'metadata.name', 'operator': 'In', 'values': ['" name "']}]}"

static const struct {
    const char *terms;
    bool matches;
} affinities[] = {
    {TERM("host", "In", "'h2', 'h1'"), true},
    {TERM("host", "In", "'n1'"), false},
    {TERM("host", "NotIn", "'h1'"), false},
    {TERM("zone", "NotIn", "'a'"), true},
    {TERM("host", "Exists", ""), true},
    {TERM("zone", "Exists", ""), false},
    {TERM("host", "DoesNotExist", ""), false},
    {TERM("rack", "Gt", "'9'"), true},
    {TERM("rack", "Lt", "'9'"), false},
    {TERM("host", "Gt", "'-1'"), false},
    {TERM("host", "Resembles", "'x'"), true},
    {TERM("host", "In", "'h2'") "," TERM("rack", "In", "'10'"), true},
    {"{'matchExpressions': [{'key': 'host', 'operator': 'Exists'}, {'key': 'zone', 'operator': 'Exists'}]}",
     false},
    {NAMED("n1"), true},
    {NAMED("h1"), false},
    {"{}", false},
    {"", true},
};

START_TEST(affinity_follows_kubernetes)
{
    _cleanup_free_ char *text = xasprintf("[%s]", affinities[_i].terms);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_auto_t *terms = must(json_loads(text, 0, NULL));
    const Labels labels = {(Label[]){{TEXT("host"), TEXT("h1")}, {TEXT("rack"), TEXT("10")}}, 2};
    ck_assert_msg(affinity_matches(terms, "n1", &labels) == affinities[_i].matches, "%s", text);
}

START_TEST(nothing_with_data_is_deleted_before_retain)
{
    Claim claim = {0};
    ClusterPv pv = {.claim = TEXT("a/b"),
                    .claim_uid = TEXT("1"),
                    .phase = PHASE_BOUND,
                    .reclaim_delete = true,
                    .cleanup_mark = TEXT("1")};
    ck_assert_int_eq(recovery_next_step(&pv, NULL), STEP_NONE);
    ck_assert_int_eq(recovery_next_step(&pv, &claim), STEP_RETAIN);
    pv.phase = PHASE_RELEASED;
    ck_assert_int_eq(recovery_next_step(&pv, NULL), STEP_RETAIN);

    pv.reclaim_delete = false;
    ck_assert_int_eq(recovery_next_step(&pv, NULL), STEP_DELETE_PV);
    pv.cleanup_mark = TEXT("an earlier claim");
    ck_assert_int_eq(recovery_next_step(&pv, NULL), STEP_NONE);

    pv = (ClusterPv){.claim = TEXT("a/reserved"), .phase = PHASE_AVAILABLE};
    ck_assert_int_eq(recovery_next_step(&pv, NULL), STEP_NONE);
}

static int load(const char *text, Config **ret, Error *error)
{
    _cleanup_close_ int fd = memfd_create("config", MFD_CLOEXEC);
    _cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
    ck_assert_int_gt(dprintf(fd, "%s%s\n",
                             text[0] == '{' ? "" : "storageClassMap: {a: {hostDir: /a}, b: {hostDir: /b}}\n",
                             text),
                     0);
    return config_load(path, ret, error);
}

#define MANUAL(items) "storageDriver: {type: Manual, manual: {storageClassMapping: [" items "]}}"
#define PAIR(infra, guest) "{infraStorageClassName: " infra ", guestStorageClassName: " guest "},"

static const char *const faults[][2] = {
    {MANUAL(PAIR("c", "x")), "storageClassMap has no class c"},
    {MANUAL(PAIR("a", "x") PAIR("a", "y")), "a is mapped twice"},
    {MANUAL(PAIR("a", "Not_A_Name")), "Not_A_Name"},
    {MANUAL(PAIR("a", "x") PAIR("b", "x, reclaimPolicy: Retain")), "the same reclaimPolicy"},
    {MANUAL(PAIR("a", "x, reclaimPolcy: Retain")), "did you mean reclaimPolicy"},
    {MANUAL("{infraStorageClassName: a}"), "guestStorageClassName is missing"},
    {"storageDriver: {type: Manual}", "needs manual.storageClassMapping"},
    {"storageDriver: {manual: {storageClassMapping: []}}", "needs type: Manual"},
    {"storageDriver: {type: Default}", "needs default: true"},
    {"{storageClassMap: {a: {hostDir: /a, default: true}, b: {hostDir: /b, default: true}}, storageDriver: "
     "{type: Default}}",
     "keep one"},
    {"infraStorageClassEnforcement: {allowList: [c]}", "has no class c"},
    {"infraStorageClassEnforcement: {allowList: [a, a]}", "listed twice"},
    {"nodeCleanup: {delay: 1m}", "storageClassNames is missing"},
    {"nodeCleanup: {storageClassNames: [a], delay: 0s}", "at least 1s"},
    {"nodeCleanup: {storageClassNames: [a], dryRn: true}", "did you mean dryRun"},
};

START_TEST(bad_configurations_name_the_cause)
{
    Error error;
    Config *config = NULL;
    ck_assert_int_lt(load(faults[_i][0], &config, &error), 0);
    ck_assert_msg(strstr(error.message, faults[_i][1]), "%s", error.message);
}

START_TEST(the_effective_configuration_loads_again)
{
    Error error;
    _cleanup_(config_freep) Config *first = NULL;
    _cleanup_(config_freep) Config *second = NULL;
    ck_assert_int_eq(
        load(MANUAL(PAIR("a", "x") PAIR("b", "x")) "\nnodeCleanup: {storageClassNames: x}", &first, &error),
        0);
    json_auto_t *json = config_to_json(first);
    _cleanup_free_ char *text = must(json_dumps(json, 0));
    ck_assert_int_eq(load(text, &second, &error), 0);

    ck_assert_uint_eq(second->guest_count, 1);
    ck_assert_uint_eq(second->guests[0].infra_classes.count, 2);
    ck_assert_uint_eq(second->node_cleanup->delay_usec, USEC_PER_MINUTE);
    ck_assert_uint_eq(second->node_cleanup->max_lost_nodes, 3);
    ck_assert(!second->node_cleanup->delete_claims);
}

START_TEST(allow_default_covers_only_a_class_that_names_none)
{
    const Config config = {.enforcement = &(Enforcement){.allow_default = true}};
    ck_assert(class_is_allowed(&config, &(StorageClass){0}, "a"));
    ck_assert(!class_is_allowed(&config, &(StorageClass){.names_infra_class = true}, "a"));
    ck_assert(class_is_allowed(&(Config){0}, &(StorageClass){.names_infra_class = true}, "a"));
}

/* A selected disk is gone, and a blank one has been offered. */
static bool is_reported(const char *slot, const char *node_uid, const char *other_node_uid)
{
    NodeCleanup cleanup = {
        .class_names = {(char *[]){TEXT("fast")}, 1}, .delay_usec = USEC_PER_MINUTE, .delete_claims = true};
    const Config config = {.node_cleanup = &cleanup};
    const NodeInfo node = {.uid = (char *)node_uid};
    const Snapshot snapshot = {.config = &config, .node = &node};
    const Record record = {.identity = {.kind = IDENTITY_DISK, .primary = TEXT("wwid:old")},
                           .slot = TEXT("PCI slot 1")};
    const Entry entry = {
        .origin = ORIGIN_SELECTOR,
        .probed = true,
        .storage = {.identity = {.kind = IDENTITY_DISK, .primary = TEXT("wwid:new")}, .slot = (char *)slot}};
    const Pv lost = {.class_name = TEXT("fast"), .phase = PHASE_BOUND, .node_uid = TEXT("first")};
    const Pv offered = {.node_uid = (char *)other_node_uid};
    Volume volumes[] = {{.record = &record, .pv = &lost, .placement = PLACE_ABSENT},
                        {.entry = &entry, .pv = &offered}};

    _cleanup_(plan_clear) Plan plan = {0};
    Planner planner = {
        .snapshot = &snapshot, .plan = &plan, .volumes = volumes, .volume_count = ARRAY_SIZE(volumes)};
    plan_replacement_report(&planner, &volumes[0]);
    return plan.action_count == 1 && text_starts_with(plan.actions[0].message, "wwid:new ");
}

START_TEST(a_spare_disk_is_no_successor)
{
    ck_assert(is_reported("PCI slot 1", "second", "second"));
    ck_assert(!is_reported("PCI slot 2", "second", "second"));
    ck_assert(!is_reported(NULL, "second", "second"));
    ck_assert(!is_reported("PCI slot 1", "first", "first"));
    ck_assert(!is_reported("PCI slot 1", "second", "first"));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, affinity_follows_kubernetes, 0, ARRAY_SIZE(affinities));
    tcase_add_test(tests, nothing_with_data_is_deleted_before_retain);
    tcase_add_loop_test(tests, bad_configurations_name_the_cause, 0, ARRAY_SIZE(faults));
    tcase_add_test(tests, the_effective_configuration_loads_again);
    tcase_add_test(tests, allow_default_covers_only_a_class_that_names_none);
    tcase_add_test(tests, a_spare_disk_is_no_successor);
}
