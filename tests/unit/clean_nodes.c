/* When nodeCleanup acts: the reconciler on filled caches, with a scripted server for its lists and writes. */
#include <string.h>

#include "agent/controller/controller.h"
#include "common/timer.h"
#include "tests/unit/fake_server.h"

#define DELAY USEC_PER_MINUTE

#define NODE(host) "{'metadata':{'name':'node-" host "','labels':{'host':'" host "'}}}"
#define NODE_LIST(items) "{'metadata':{'resourceVersion':'9'},'items':[" items "]}"
#define TERM(host) "{'matchExpressions':[{'key':'host','operator':'In','values':['" host "']}]}"
#define MARK(name) ",'localvol.io/cleanup':'claim-" name "'"
#define REPORT(stamp) ",'localvol.io/replaced-by':'wwid:new " stamp "'"
#define PV(name, phase, policy, terms, annotations) \
    "{'metadata':{'name':'" name "','uid':'pv-" name "','resourceVersion':'1'," \
    "'annotations':{'pv.kubernetes.io/provisioned-by':'localvol.io'" annotations "}}," \
    "'status':{'phase':'" phase "'},'spec':{'storageClassName':'fast','local':{}," \
    "'persistentVolumeReclaimPolicy':'" policy "','nodeAffinity':{'required':{'nodeSelectorTerms':[" terms \
    "]}},'claimRef':{'namespace':'db','name':'" name "','uid':'claim-" name "'}}}"
#define CLAIM(name) \
    "{'metadata':{'namespace':'db','name':'" name "','uid':'claim-" name "','resourceVersion':'2'}," \
    "'spec':{'volumeName':'" name "'}}"

/* Static, like the real controller: the reconciler and its writer live as long as the process. */
static Fake fake;
static Controller controller;
static Reconciler reconciler;
static bool woken;

static int on_pass(sd_event_source *source, uint64_t time, void *userdata)
{
    woken = true;
    return 0;
}

static void ignore(void *userdata)
{
}

/* In `object`, ' stands for ". */
static void put(CacheId id, const char *object)
{
    _cleanup_free_ char *text = xstrdup(object);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_auto_t *json = json_loads(text, 0, NULL);
    ck_assert_msg(json, "bad JSON: %s", text);
    cache_notice(&controller.caches[id], KUBE_CHANGED, json);
}

/* With the claim db/a, and the PV that is given. */
static void begin(const char *pv)
{
    static char class_name[] = "fast";
    static char *class_names[] = {class_name};
    static NodeCleanup cleanup = {
        .class_names = {class_names, 1}, .delay_usec = DELAY, .delete_claims = true, .max_lost_nodes = 1};
    static const Config config = {.node_cleanup = &cleanup};

    fake_start(&fake, "{token: t}");
    controller = (Controller){.daemon.client = fake.client,
                              .config = &config,
                              .events = {.client = fake.client, .node_name = "test"},
                              .pass_timer = oneshot_new(fake.event, on_pass, NULL)};
    for (CacheId id = 0; id < CACHE_COUNT; id++)
        controller.caches[id] = (Cache){.type = cache_type_of(id), .wake = {ignore, NULL}};
    reconciler = (Reconciler){.type = &clean_nodes_reconciler,
                              .controller = &controller,
                              .state = xcalloc(1, clean_nodes_reconciler.state_size)};
    writer_start(&reconciler.writer, fake.client, 8, (Wake){ignore, NULL});
    put(CACHE_CLAIMS, CLAIM("a"));
    put(CACHE_PVS, pv);
}

/* Lets the reconciler see the caches as if one delay ago. The clock may have started more recently than that.
 */
static void reconcile_earlier(void)
{
    uint64_t now = clock_now();
    NodeCleanup *cleanup = controller.config->node_cleanup;
    cleanup->delay_usec = now > DELAY ? DELAY : now;
    clean_nodes_reconciler.reconcile(&reconciler, now - cleanup->delay_usec);
}

/* Lets it see them now, and again once the server has answered its list. Gives the number of its writes. */
static size_t reconcile_with_node_listing(FakeStep answer)
{
    *ARRAY_APPEND(fake.steps, fake.step_count) = answer;
    uint64_t now = clock_now();
    clean_nodes_reconciler.reconcile(&reconciler, now);
    ck_assert_uint_eq(reconciler.writer.in_flight, 0);

    woken = false;
    fake_run_until(&fake, woken);
    assert_contains(fake.requests.items[0], "GET /api/v1/nodes?limit=");
    clean_nodes_reconciler.reconcile(&reconciler, clock_now());
    return reconciler.writer.in_flight;
}

static void assert_sent(const char *request_line, const char *content)
{
    for (size_t seen = 0;; seen++) {
        fake_run_until(&fake, fake.requests.count > seen);
        if (text_starts_with(fake.requests.items[seen], request_line)) {
            assert_contains(fake.requests.items[seen], content);
            return;
        }
    }
}

START_TEST(a_claim_under_delete_is_first_retained)
{
    begin(PV("a", "Bound", "Delete", TERM("h1"), MARK("a")));
    reconcile_earlier();
    ck_assert_uint_eq(reconcile_with_node_listing((FakeStep){.body = NODE_LIST(NODE("h2"))}), 1);
    assert_sent("PATCH /api/v1/persistentvolumes/a ", "\"persistentVolumeReclaimPolicy\":\"Retain\"");
}

START_TEST(only_the_claim_that_was_seen_is_deleted)
{
    begin(PV("a", "Bound", "Retain", TERM("h1"), MARK("a")));
    reconcile_earlier();
    ck_assert_uint_eq(reconcile_with_node_listing((FakeStep){.body = NODE_LIST(NODE("h2"))}), 1);
    assert_sent("DELETE /api/v1/namespaces/db/persistentvolumeclaims/a ",
                "\"preconditions\":{\"uid\":\"claim-a\",\"resourceVersion\":\"2\"}");
}

static const FakeStep no_proofs[] = {
    {.body = NODE_LIST(NODE("h1"))},
    {.status = 403, .body = "{'kind':'Status','reason':'Forbidden'}"},
    {.status = 404, .body = "{'kind':'Status','reason':'NotFound'}"},
    {.body = "{}"},
    {.action = FAKE_CUT, .body = "{'metadata':{'resourceVersion':'9'},'items':[" NODE("h2")},
};

START_TEST(a_list_that_fails_or_has_the_node_restarts_the_delay)
{
    begin(PV("a", "Bound", "Retain", TERM("h1"), MARK("a")));
    reconcile_earlier();
    ck_assert_uint_eq(reconcile_with_node_listing(no_proofs[_i]), 0);

    uint64_t now = clock_now() + 2 * USEC_PER_SEC;
    ck_assert_uint_eq(clean_nodes_reconciler.reconcile(&reconciler, now),
                      now + controller.config->node_cleanup->delay_usec);
}

START_TEST(a_node_that_only_the_list_lacks_counts_as_lost)
{
    begin(PV("a", "Bound", "Retain", TERM("h1"), MARK("a")));
    put(CACHE_PVS, PV("b", "Bound", "Delete", TERM("h2"), ""));
    put(CACHE_NODES, NODE("h2"));
    reconcile_earlier();
    ck_assert_uint_eq(reconcile_with_node_listing((FakeStep){.body = NODE_LIST("")}), 0);
    assert_contains(reconciler.trouble, "2 nodes with claims are lost");
}

START_TEST(pvs_that_are_left_for_good_do_not_block_later_cleanups)
{
    begin(PV("a", "Bound", "Retain", TERM("h1"), MARK("a")));
    put(CACHE_PVS, PV("b", "Failed", "Delete", TERM("h2"), ""));
    put(CACHE_PVS, PV("c", "Released", "Retain", TERM("h3"), ""));
    reconcile_earlier();
    ck_assert_pstr_eq(reconciler.trouble, NULL);
    ck_assert_uint_eq(reconcile_with_node_listing((FakeStep){.body = NODE_LIST("")}), 1);
}

START_TEST(a_renewed_report_costs_the_claim)
{
    begin(PV("a", "Bound", "Delete", TERM("h1"), REPORT("1")));
    put(CACHE_NODES, NODE("h1"));
    reconcile_earlier();
    put(CACHE_PVS, PV("a", "Bound", "Delete", TERM("h1"), REPORT("2")));
    ck_assert_uint_eq(reconcile_with_node_listing((FakeStep){.body = NODE_LIST(NODE("h1"))}), 1);
}

START_TEST(one_node_does_not_speak_for_a_shared_disk)
{
    begin(PV("a", "Bound", "Delete", TERM("h1") "," TERM("h2"), REPORT("1")));
    put(CACHE_NODES, NODE("h1"));
    put(CACHE_NODES, NODE("h2"));
    /* No delay has begun. */
    ck_assert_uint_eq(clean_nodes_reconciler.reconcile(&reconciler, clock_now()), UINT64_MAX);
}

#define UID "0b6f6e2a-58d1-4c0e-9d6b-3f1f5a7c9e21"
#define BY(rest) "'annotations':{'pv.kubernetes.io/provisioned-by':'local-volume-provisioner-" rest "'}"
#define CARVED(more) "'annotations':{'pv.kubernetes.io/provisioned-by':'localvol.io'" more "}"
#define NAMED(name, uid) "{'metadata':{'name':'" name "','uid':'" uid "','labels':{'host':'changed'}}}"

/* No Node satisfies the PV's affinity. */
static const struct {
    const char *metadata, *node;
    bool claim_goes, free_pv_goes;
} origins[] = {
    {BY("n1-" UID), NAMED("n1", UID), false, false},
    {BY("n1-" UID), NAMED("n1", "other"), false, true},
    {BY("n1-" UID), NAMED("n10", "other"), true, true},
    {BY("n1-" UID), NAMED("n1-" UID, "other"), false, false},
    {BY("n1"), NAMED("n1", UID), false, false},
    {BY("n1-b"), NAMED("n1", UID), true, true},
    {CARVED(",'localvol.io/node-name':'n1','localvol.io/node-uid':'u'"), NAMED("n1", "u"), false, false},
    {CARVED(",'localvol.io/node-name':'n1','localvol.io/node-uid':'u'"), NAMED("n1", "v"), false, true},
    {CARVED("") ",'labels':{'localvol.io/node':'n1'}", NAMED("n1", UID), false, false},
};

static bool begins_a_delay(const char *metadata, const char *phase, const char *claim)
{
    _cleanup_free_ char *pv = xasprintf(
        "{'metadata':{'name':'a','uid':'pv-a',%s},'status':{'phase':'%s'},'spec':{'storageClassName':'fast',"
        "'local':{},'nodeAffinity':{'required':{'nodeSelectorTerms':[" TERM("h1") "]}}%s}}",
        metadata, phase, claim);
    put(CACHE_PVS, pv);
    return clean_nodes_reconciler.reconcile(&reconciler, clock_now()) != UINT64_MAX;
}

START_TEST(a_node_is_known_by_its_name_whatever_its_labels)
{
    begin(PV("a", "Bound", "Delete", TERM("h1"), ""));
    put(CACHE_NODES, origins[_i].node);
    const char *claim = ",'claimRef':{'namespace':'db','name':'a','uid':'claim-a'}";
    ck_assert_int_eq(begins_a_delay(origins[_i].metadata, "Bound", claim), origins[_i].claim_goes);
    ck_assert_int_eq(begins_a_delay(origins[_i].metadata, "Available", ""), origins[_i].free_pv_goes);
}

START_TEST(a_relabelled_node_that_only_the_list_has_saves_the_claim)
{
    begin(PV("a", "Bound", "Retain", TERM("h1"), MARK("a") ",'localvol.io/node-name':'n1'"));
    reconcile_earlier();
    ck_assert_uint_eq(reconcile_with_node_listing((FakeStep){.body = NODE_LIST(NAMED("n1", UID))}), 0);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_node_is_known_by_its_name_whatever_its_labels, 0, ARRAY_SIZE(origins));
    tcase_add_test(tests, a_relabelled_node_that_only_the_list_has_saves_the_claim);
    tcase_add_test(tests, a_claim_under_delete_is_first_retained);
    tcase_add_test(tests, only_the_claim_that_was_seen_is_deleted);
    tcase_add_loop_test(tests, a_list_that_fails_or_has_the_node_restarts_the_delay, 0,
                        ARRAY_SIZE(no_proofs));
    tcase_add_test(tests, a_node_that_only_the_list_lacks_counts_as_lost);
    tcase_add_test(tests, pvs_that_are_left_for_good_do_not_block_later_cleanups);
    tcase_add_test(tests, a_renewed_report_costs_the_claim);
    tcase_add_test(tests, one_node_does_not_speak_for_a_shared_disk);
}
