#include <string.h>

#include "agent/kube/framing.h"
#include "agent/kube/watch.h"
#include "common/clock.h"
#include "common/json.h"
#include "tests/unit/fake_server.h"

#define OBJECT(name, version) "{'metadata':{'name':'" name "','resourceVersion':'" version "'}}"
#define EVENT(type, name, version) "{'type':'" type "','object':" OBJECT(name, version) "}\n"
#define PAGE(version, token, items) \
    "{'metadata':{'resourceVersion':'" version "','continue':'" token "'},'items':[" items "]}"

/* What the callbacks saw, as one line. */
typedef struct Scene {
    Fake fake;
    KubeWatch *watch;
    Buffer seen;
    Error last_failure;
} Scene;

static const KubeQuery query = {.path = "/api/v1/things", .label_selector = "a.io/b=c d"};

static void scene_start(Scene *scene)
{
    *scene = (Scene){0};
    buffer_append(&scene->seen, "", 0);
    fake_start(&scene->fake, "{}");
    /* The scripted server ends its streams at once, which is then on time. */
    kube_client_limits(scene->fake.client)->renewal = 0;
}

static void scene_clear(Scene *scene)
{
    kube_watch_free(scene->watch);
    fake_clear(&scene->fake);
    buffer_clear(&scene->seen);
}

static void on_event(KubeEvent event, json_t *object, void *userdata)
{
    static const char *const signs[] = {
        [KUBE_LIST_BEGIN] = "(", [KUBE_LISTED] = "",   [KUBE_LIST_END] = ")",
        [KUBE_CHANGED] = "+",    [KUBE_DELETED] = "-", [KUBE_TROUBLE] = "ok",
    };
    Scene *scene = userdata;
    const char *trouble = event == KUBE_TROUBLE ? kube_watch_trouble(scene->watch) : NULL;
    if (trouble)
        error_say(&scene->last_failure, EIO, "%s", trouble);
    const char *name = json_text_in(object, "metadata", "name", NULL);
    buffer_printf(&scene->seen, "%s%s ", trouble ? "trouble" : signs[event], name ? name : "");
}

static void on_item(json_t *object, void *userdata)
{
    on_event(KUBE_LISTED, object, userdata);
}

static void on_done(const KubeReply *reply, void *userdata)
{
    Scene *scene = userdata;
    if (reply->outcome != KUBE_OK)
        error_say(&scene->last_failure, EIO, "%s", reply->message);
    buffer_printf(&scene->seen, "%s.", reply->outcome == KUBE_OK ? "done" : "failed");
}

static void expect_list(Scene *scene, const char *expected)
{
    kube_list(scene->fake.client, &query, on_item, on_done, scene);
    fake_run_until(&scene->fake, strchr(scene->seen.data, '.'));
    ck_assert_str_eq(scene->seen.data, expected);
}

/* Runs the watch until it has used up the script and asks for more. */
static void expect_watch(Scene *scene, const char *expected)
{
    if (!scene->watch)
        scene->watch = kube_watch_new(scene->fake.client, &query, on_event, scene);
    fake_run_until(&scene->fake, scene->fake.requests.count > scene->fake.step_count);
    ck_assert_str_eq(scene->seen.data, expected);
}

static int collect(json_t *object, void *userdata, Error *error)
{
    return json_array_append(userdata, object);
}

START_TEST(a_list_is_framed_in_pieces_of_any_size)
{
    const char *text = "{\"kind\":\"items\",\"other\":[{\"items\":[{}]}], \"items\" : [\n"
                       "{\"a\":\"}]\\\"{\\\\\",\"items\":[{\"b\":[]}]} , {\"c\":\"\\u0001\"}],"
                       "\"metadata\":{\"resourceVersion\":\"7\"}}\n";
    size_t length = strlen(text);
    json_auto_t *whole = json_loads(text, 0, NULL);
    for (size_t piece = 1; piece <= length; piece++) {
        json_auto_t *items = json_array();
        json_auto_t *envelope = NULL;
        _cleanup_(kube_framer_reset)
            KubeFramer framer = {.framing = KUBE_FRAMING_LIST, .callback = collect, .userdata = items};
        Error error;
        for (size_t at = 0; at < length; at += piece)
            assert_ok(kube_framer_feed(&framer, text + at, piece < length - at ? piece : length - at, &error),
                      &error);
        assert_ok(kube_framer_envelope(&framer, &envelope, &error), &error);
        ck_assert(json_equal(items, json_object_get(whole, "items")));
        ck_assert_str_eq(json_text_in(envelope, "metadata", "resourceVersion", NULL), "7");
    }
}

static const struct {
    const char *sent, *read; /* `read` is NULL for what must be refused */
} oddities[] = {
    {"{\"a\\u0000b\":\"1\",\"a\":\"2\"}", "{\"a\ufffdb\":\"1\",\"a\":\"2\"}"},
    {"{\"path\":\"/mnt/a\\u0000b\",\"uid\":\"\\u0000\"}", "{\"path\":\"/mnt/a\ufffdb\",\"uid\":\"\ufffd\"}"},
    {"{\"a\":\"\\\\u0000\\\"\\u0000 1e999 \u00e9\U0001f4be\"}",
     "{\"a\":\"\\\\u0000\\\"\ufffd 1e999 \u00e9\U0001f4be\"}"},
    {"{\"a\":\"\\udc00\\ud83d\\udcbe\\ud83d\"}", "{\"a\":\"\ufffd\U0001f4be\ufffd\"}"},
    {"{\"a\xff\":\"\xc0\x80\xe2\x82\",\"b\":\"\xf0\"}",
     "{\"a\ufffd\":\"\ufffd\ufffd\ufffd\ufffd\",\"b\":\"\ufffd\"}"},
    {"{\"a\":[10000000000000000000,-1e999,9223372036854775807,-1.5,true]}",
     "{\"a\":[null,null,9223372036854775807,-1.5,true]}"},
    {"{\"a\":\"\\u0000", NULL},
    {"{\"a\":\"\\", NULL},
    {"{\"a\":\"\\u00\"}", NULL},
    {"{\"a\":1-}", NULL},
    {"{\"a\":\"\\u0000\"}}", NULL},
};

START_TEST(what_jansson_refuses_is_replaced_and_never_cut_short)
{
    _cleanup_(buffer_clear) Buffer text = {0};
    json_auto_t *object = NULL;
    buffer_printf(&text, "%s", oddities[_i].sent);
    kube_object_parse(&text, &object, NULL);
    _cleanup_free_ char *read = json_dumps(object, JSON_COMPACT);
    ck_assert_pstr_eq(read, oddities[_i].read);
}

START_TEST(deep_nesting_costs_only_itself)
{
    _cleanup_(buffer_clear) Buffer text = {0};
    buffer_printf(&text, "{\"deep\":");
    for (int i = 0; i < 10000; i++)
        buffer_printf(&text, "%s", i < 5000 ? "{\"]}\":[" : "]}");
    buffer_printf(&text, ",\"metadata\":{\"name\":\"a\"}}");

    Error error;
    json_auto_t *object = NULL;
    assert_ok(kube_object_parse(&text, &object, &error), &error);
    ck_assert_str_eq(json_text_in(object, "metadata", "name", NULL), "a");
}

START_TEST(a_list_is_paged_and_consistent)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    fake_script(&scene.fake, .body = PAGE("5", "a/b=", OBJECT("a", "1") "," OBJECT("b", "2")));
    fake_script(&scene.fake, .body = PAGE("5", "more", ""));
    fake_script(&scene.fake, .status = 429);
    fake_script(&scene.fake, .body = PAGE("5", "", OBJECT("c", "3")));
    expect_list(&scene, "a b c done.");
    assert_contains(scene.fake.requests.items[0],
                    "GET /api/v1/things?labelSelector=a.io%2Fb%3Dc%20d&limit=500 ");
    assert_contains(scene.fake.requests.items[1], "&limit=500&continue=a%2Fb%3D ");
}

static const FakeStep non_lists[] = {
    {.body = ""},
    {.body = "{}"},
    {.body = "<html>[</html>"},
    {.body = "{'items':[]}"},
    {.body = OBJECT("a", "1")},
    {.body = PAGE("5", "", "1")},
    {.body = PAGE("5", "", "{'a':}")},
    {.body = PAGE("5", "same", "")},
    {.body = "{'metadata':{'resourceVersion':'5'},'items':["},
    {.body = PAGE("5", "", ""), .action = FAKE_CUT},
    {.body = PAGE("5", "", OBJECT("b", "1")), .status = 203},
    {.status = 410, .body = "{'kind':'Status','metadata':{'continue':'inconsistent'}}"},
};

START_TEST(nothing_else_passes_for_the_end_of_a_list)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    fake_script(&scene.fake, .body = PAGE("5", "same", OBJECT("a", "1")));
    *ARRAY_APPEND(scene.fake.steps, scene.fake.step_count) = non_lists[_i];
    expect_list(&scene, "a failed.");
}

START_TEST(the_size_limit_is_for_each_object)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    _cleanup_free_ char *large = fake_padded("{'metadata':{'name':'a'},'x':'", KUBE_OBJECT_LIMIT / 2, "'}");
    _cleanup_free_ char *huge = fake_padded("{'x':'", KUBE_OBJECT_LIMIT, "'}");
    _cleanup_free_ char *body = xasprintf(PAGE("5", "", "%s,%s,%s"), large, large, huge);
    fake_script(&scene.fake, .body = body);
    expect_list(&scene, "a a failed.");
    assert_contains(scene.last_failure.message, "16 MiB");
}

START_TEST(a_list_in_flight_goes_with_its_client)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    fake_script(&scene.fake, .action = FAKE_OPEN, .body = "{'items':[" OBJECT("a", "1") ",{");
    kube_list(scene.fake.client, &query, on_item, on_done, &scene);
    fake_run_until(&scene.fake, scene.seen.length > 0);
    kube_client_free(take_ptr(&scene.fake.client));
    ck_assert_str_eq(scene.seen.data, "a ");
}

START_TEST(a_watch_that_ends_on_time_resumes_from_the_last_event)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    fake_script(&scene.fake, .body = PAGE("5", "", OBJECT("a", "1")));
    fake_script(&scene.fake, .body = EVENT("ADDED", "b", "6") EVENT("BOOKMARK", "", "9"));
    fake_script(&scene.fake, .body = EVENT("DELETED", "a", "10"));
    fake_script(&scene.fake, .body = EVENT("MODIFIED", "b", "11"));
    expect_watch(&scene, "( a ) +b -a +b ");

    char **requests = scene.fake.requests.items;
    assert_contains(requests[1], "c%20d&watch=true&allowWatchBookmarks=true&timeoutSeconds=");
    assert_contains(requests[1], "&resourceVersion=5 ");
    assert_contains(requests[2], "&resourceVersion=9 ");
    assert_contains(requests[3], "&resourceVersion=10 ");
    assert_contains(requests[4], "&resourceVersion=11 ");
}

static const struct {
    FakeStep step;
    const char *seen;
} gaps[] = {
    {{.status = 410}, "( ) ( a ) "},
    {{.action = FAKE_CUT, .body = EVENT("ADDED", "b", "6") "{'type':'MODI"}, "( ) +b ( a ) "},
    {{.action = FAKE_DROP}, "( ) trouble ( a ok ) "},
    {{.status = 503}, "( ) trouble ( a ok ) "},
    {{.body = "{'type':'ERROR','object':{'code':429}}"}, "( ) ( a ) "},
    {{.action = FAKE_OPEN, .body = "{'type':'ERROR','object':{'code':410}}"}, "( ) ( a ) "},
    {{.body = "{'type':'ERROR','object':{'code':500}}"}, "( ) trouble ( a ok ) "},
    {{.body = "{'type':'ADDED','object':{}}"}, "( ) trouble ( a ok ) "},
    {{.body = "nonsense" EVENT("ADDED", "b", "6")}, "( ) trouble ( a ok ) "},
    {{.status = 504, .body = "{'details':{'causes':[{'reason':'ResourceVersionTooLarge'}]}}"}, "( ) ( a ) "},
};

START_TEST(a_gap_leads_to_a_new_list)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    fake_script(&scene.fake, .body = PAGE("5", "", ""));
    *ARRAY_APPEND(scene.fake.steps, scene.fake.step_count) = gaps[_i].step;
    fake_script(&scene.fake, .body = PAGE("20", "", OBJECT("a", "1")));
    expect_watch(&scene, gaps[_i].seen);
    assert_contains(scene.fake.requests.items[3], "&resourceVersion=20 ");
}

START_TEST(a_server_that_ends_a_watch_early_may_come_back_restored)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    kube_client_limits(scene.fake.client)->renewal = USEC_PER_MINUTE;
    fake_script(&scene.fake, .body = PAGE("5", "", ""));
    fake_script(&scene.fake, .body = EVENT("ADDED", "b", "6"));
    fake_script(&scene.fake, .body = PAGE("20", "", OBJECT("a", "1")));
    expect_watch(&scene, "( ) +b ( a ) ");
}

START_TEST(a_watch_that_is_resumed_late_is_not_believed)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    kube_client_limits(scene.fake.client)->request = 900 * USEC_PER_MSEC;
    fake_script(&scene.fake, .body = PAGE("5", "", ""));
    fake_script(&scene.fake, .status = 403, .headers = "Retry-After: 1\r\n");
    fake_script(&scene.fake, .action = FAKE_OPEN, .body = EVENT("ADDED", "b", "6"));
    fake_script(&scene.fake, .body = PAGE("20", "", OBJECT("a", "1")));
    expect_watch(&scene, "( ) trouble ( a ok ) ");
}

START_TEST(an_expired_page_begins_the_list_again)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    fake_script(&scene.fake, .body = PAGE("5", "next", OBJECT("a", "1")));
    fake_script(&scene.fake, .status = 410);
    fake_script(&scene.fake, .body = PAGE("9", "", OBJECT("b", "8")));
    expect_watch(&scene, "( a trouble ( b ok ) ");
    ck_assert_ptr_null(strstr(scene.fake.requests.items[2], "continue"));
}

START_TEST(trouble_is_told_once_and_needs_no_new_list)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    fake_script(&scene.fake, .body = PAGE("5", "", ""));
    for (size_t i = 0; i < 2; i++)
        fake_script(&scene.fake, .status = 403, .body = "{'kind':'Status','message':'cannot watch things'}");
    fake_script(&scene.fake, .body = EVENT("ADDED", "a", "6"));
    expect_watch(&scene, "( ) trouble ok +a ");
    assert_contains(scene.last_failure.message, "cannot watch things");
}

START_TEST(watches_that_end_at_once_are_backed_off)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    fake_script(&scene.fake, .body = PAGE("5", "", ""));
    for (size_t i = 0; i < 5; i++)
        fake_script(&scene.fake, .body = EVENT("BOOKMARK", "", "5"));
    uint64_t start = clock_now();
    expect_watch(&scene, "( ) trouble ");
    ck_assert_uint_ge(clock_now() - start, (50 + 100 + 200 + 400 + 800) * USEC_PER_MSEC);
}

START_TEST(a_silent_watch_is_replaced)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    kube_client_limits(scene.fake.client)->silence = 100 * USEC_PER_MSEC;
    fake_script(&scene.fake, .body = PAGE("5", "", ""));
    fake_script(&scene.fake, .action = FAKE_OPEN, .body = EVENT("ADDED", "a", "6"));
    expect_watch(&scene, "( ) +a ( ");
    assert_contains(scene.fake.requests.items[2], "&limit=500 ");
}

static long timeout_of(const char *request)
{
    const char *query_part = must(strstr(request, "timeoutSeconds="));
    return strtol(query_part + strlen("timeoutSeconds="), NULL, 10);
}

START_TEST(streams_that_keep_being_cut_are_ended_sooner)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    kube_client_limits(scene.fake.client)->renewal = 30 * USEC_PER_SEC;
    kube_client_limits(scene.fake.client)->silence = 3100 * USEC_PER_MSEC;
    for (size_t i = 0; i < 2; i++) {
        fake_script(&scene.fake, .body = PAGE("5", "", ""));
        fake_script(&scene.fake, .action = FAKE_OPEN, .body = EVENT("BOOKMARK", "", "5"));
    }
    fake_script(&scene.fake, .body = PAGE("5", "", ""));
    expect_watch(&scene, "( ) ( ) ( ) ");
    ck_assert_int_ge(timeout_of(scene.fake.requests.items[3]), 30);
    ck_assert_int_lt(timeout_of(scene.fake.requests.items[5]), 10);
}

static void ignore_reply(const KubeReply *reply, void *userdata)
{
}

START_TEST(another_server_means_a_new_list)
{
    _cleanup_(scene_clear) Scene scene;
    scene_start(&scene);
    fake_script(&scene.fake, .body = PAGE("5", "", ""));
    fake_script(&scene.fake, .action = FAKE_OPEN, .body = EVENT("ADDED", "a", "6"));
    scene.watch = kube_watch_new(scene.fake.client, &query, on_event, &scene);
    fake_run_until(&scene.fake, strstr(scene.seen.data, "+a"));

    fake_write_kubeconfig(&scene.fake, "/other", "{}");
    kube_request(scene.fake.client, KUBE_GET, "/version", NULL, ignore_reply, NULL);
    for (size_t i = 0; i < 2; i++)
        fake_script(&scene.fake, .body = PAGE("2", "", OBJECT("b", "1")));
    expect_watch(&scene, "( ) +a ( b ) ");
    assert_contains(scene.fake.requests.items[4], "GET /other/api/v1/things?");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_list_is_framed_in_pieces_of_any_size);
    tcase_add_loop_test(tests, what_jansson_refuses_is_replaced_and_never_cut_short, 0, ARRAY_SIZE(oddities));
    tcase_add_test(tests, deep_nesting_costs_only_itself);
    tcase_add_test(tests, a_list_is_paged_and_consistent);
    tcase_add_loop_test(tests, nothing_else_passes_for_the_end_of_a_list, 0, ARRAY_SIZE(non_lists));
    tcase_add_test(tests, the_size_limit_is_for_each_object);
    tcase_add_test(tests, a_list_in_flight_goes_with_its_client);
    tcase_add_test(tests, a_watch_that_ends_on_time_resumes_from_the_last_event);
    tcase_add_loop_test(tests, a_gap_leads_to_a_new_list, 0, ARRAY_SIZE(gaps));
    tcase_add_test(tests, a_server_that_ends_a_watch_early_may_come_back_restored);
    tcase_add_test(tests, a_watch_that_is_resumed_late_is_not_believed);
    tcase_add_test(tests, an_expired_page_begins_the_list_again);
    tcase_add_test(tests, trouble_is_told_once_and_needs_no_new_list);
    tcase_add_test(tests, watches_that_end_at_once_are_backed_off);
    tcase_add_test(tests, a_silent_watch_is_replaced);
    tcase_add_test(tests, streams_that_keep_being_cut_are_ended_sooner);
    tcase_add_test(tests, another_server_means_a_new_list);
}
