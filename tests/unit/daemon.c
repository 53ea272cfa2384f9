/* Caches, the writer and the fence, against a scripted server. */
#include "agent/daemon/cache.h"
#include "agent/daemon/writer.h"
#include "agent/objects/object.h"
#include "common/clock.h"
#include "tests/unit/fake_server.h"

#define STATUS(reason) "{'kind':'Status','reason':'" reason "','message':'no'}"
#define OBJECT(name, version) "{'metadata':{'name':'" name "','resourceVersion':'" version "'}}"
#define LIST(items) "{'metadata':{'resourceVersion':'9'},'items':[" items "]}"

static const CacheType optional = {sizeof(WholeObject), whole_object_read, whole_object_clear,
                                   .if_refused = "doing without"};

static void ignore(void *userdata)
{
}
static const Wake no_wake = {ignore, NULL};

START_TEST(a_refused_collection_is_left_alone_until_a_retry)
{
    _cleanup_(fake_clear) Fake fake = {0};
    _cleanup_(cache_stop) Cache cache = {0};
    fake_start(&fake, "{token: t}");
    fake_script(&fake, .status = 403, .body = STATUS("Forbidden"));
    cache_start(&cache, fake.client, &optional, &(KubeQuery){.path = "/things"}, no_wake);

    fake_run_until(&fake, cache.refusal == 403);
    ck_assert(!cache.watch && !cache_trouble(&cache) && !cache_is_current(&cache));

    fake_script(&fake, .body = LIST(OBJECT("a", "1")));
    cache_retry(&cache);
    fake_run_until(&fake, cache_is_current(&cache));
    ck_assert(cache.refusal == 0 && map_get(&cache.items, "a"));
}

START_TEST(a_new_list_drops_what_was_deleted_unseen)
{
    _cleanup_(fake_clear) Fake fake = {0};
    _cleanup_(cache_stop) Cache cache = {0};
    fake_start(&fake, "{token: t}");
    fake_script(&fake, .body = LIST(OBJECT("a", "1") "," OBJECT("b", "2")));
    fake_script(&fake, .status = 410, .body = STATUS("Expired"));
    fake_script(&fake, .body = LIST(OBJECT("b", "3")));
    cache_start(&cache, fake.client, &optional, &(KubeQuery){.path = "/things"}, no_wake);

    fake_run_until(&fake, cache.items.count == 2);
    fake_run_until(&fake, cache.items.count == 1 && cache_is_current(&cache));
    ck_assert_str_eq(((const ObjectMeta *)map_get(&cache.items, "b"))->version, "3");
}

static unsigned lapses;

static void note_lapse(void *userdata)
{
    lapses += !cache_is_current(userdata);
}

START_TEST(even_a_routine_new_list_is_told_as_a_lapse)
{
    _cleanup_(fake_clear) Fake fake = {0};
    _cleanup_(cache_stop) Cache cache = {0};
    fake_start(&fake, "{token: t}");
    fake_script(&fake, .body = LIST(OBJECT("a", "1")));
    fake_script(&fake, .status = 410, .body = STATUS("Expired"));
    fake_script(&fake, .body = LIST(""));
    cache_start(&cache, fake.client, &optional, &(KubeQuery){.path = "/things"}, (Wake){note_lapse, &cache});

    fake_run_until(&fake, cache_is_current(&cache));
    lapses = 0;
    fake_run_until(&fake, cache.items.count == 0);
    ck_assert_uint_eq(lapses, 1);
}

static bool update(Writer *writer, const char *version, int value)
{
    json_auto_t *body = json_pack("{si}", "value", value);
    return writer_send(writer, &(Write){.method = KUBE_UPDATE,
                                        .collection = "/things",
                                        .name = "a",
                                        .uid = "u",
                                        .version = version,
                                        .body = body,
                                        .action = "write"});
}

static void writer_end(Writer *writer)
{
    writer_rescan(writer);
    map_clear(&writer->targets);
    sd_event_source_unref(writer->timer);
    free(writer->error);
}

START_TEST(a_write_is_guarded_and_not_repeated_in_vain)
{
    _cleanup_(fake_clear) Fake fake = {0};
    _cleanup_(writer_end) Writer writer = {0};
    fake_start(&fake, "{token: t}");
    writer_start(&writer, fake.client, 2, no_wake);
    writer.optional = true;
    fake_script(&fake, .body = OBJECT("a", "2"));
    fake_script(&fake, .status = 403, .body = STATUS("Forbidden"));

    ck_assert(update(&writer, "1", 7));
    ck_assert(!update(&writer, "1", 8));
    fake_run_until(&fake, writer.in_flight == 0);
    assert_contains(fake.requests.items[0], "\"metadata\":{\"uid\":\"u\",\"resourceVersion\":\"1\"}");

    /* A webhook that undoes the write must not cause a loop. */
    ck_assert(!update(&writer, "2", 7));
    ck_assert(update(&writer, "2", 8));
    fake_run_until(&fake, writer.in_flight == 0);
    ck_assert_str_eq(writer.error, "cannot write: no (HTTP 403)");
    ck_assert(!update(&writer, "3", 9));
}

START_TEST(a_denial_at_admission_is_not_taken_for_a_missing_right)
{
    _cleanup_(fake_clear) Fake fake = {0};
    _cleanup_(writer_end) Writer writer = {0};
    fake_start(&fake, "{token: t}");
    writer_start(&writer, fake.client, 2, no_wake);
    writer.optional = true;
    fake_script(&fake, .status = 403,
                .body = "{\"kind\":\"Status\",\"reason\":\"Forbidden\",\"message\":"
                        "\"ValidatingAdmissionPolicy p with binding p denied request: no\"}");
    fake_script(&fake, .body = OBJECT("a", "3"));

    ck_assert(update(&writer, "1", 7));
    fake_run_until(&fake, writer.in_flight == 0);
    assert_contains(writer.error, "denied request");
    ck_assert(update(&writer, "2", 7));
    fake_run_until(&fake, writer.in_flight == 0);
    ck_assert_ptr_null(writer.error);
}

static void on_reply(const KubeReply *reply, void *userdata)
{
    *(int *)userdata = (int)reply->outcome;
}

START_TEST(the_fence_cuts_off_writes_and_lets_reads_through)
{
    _cleanup_(fake_clear) Fake fake = {0};
    json_auto_t *body = json_object();
    int under_way = -1, late = -1, read = -1;
    fake_start(&fake, "{token: t}");
    fake_script(&fake, .action = FAKE_HANG);
    fake_script(&fake, .body = "{}");

    kube_client_fence(fake.client, clock_now() + 60 * USEC_PER_MINUTE, 0);
    kube_request(fake.client, KUBE_CREATE, "/first", body, on_reply, &under_way);
    fake_run_until(&fake, fake.requests.count == 1);

    kube_request(fake.client, KUBE_CREATE, "/late", body, on_reply, &late);
    kube_client_fence(fake.client, clock_now(), 0);
    fake_run_until(&fake, under_way >= 0 && late >= 0);
    kube_request(fake.client, KUBE_GET, "/read", NULL, on_reply, &read);
    fake_run_until(&fake, read >= 0);

    ck_assert_int_eq(under_way, KUBE_UNKNOWN);
    ck_assert_int_eq(late, KUBE_REJECTED);
    ck_assert_int_eq(read, KUBE_OK);
    ck_assert_uint_eq(fake.requests.count, 2);
    assert_contains(fake.requests.items[1], "GET /read ");
}

static unsigned long timeout_ms(const char *request)
{
    static const char start[] = "DELETE /thing?timeout=";
    ck_assert_msg(text_starts_with(request, start), "%s", request);
    return strtoul(request + sizeof start - 1, NULL, 10);
}

START_TEST(a_write_that_is_sent_again_gets_only_the_time_that_is_left)
{
    _cleanup_(fake_clear) Fake fake = {0};
    int outcome = -1;
    fake_start(&fake, "{token: t}");
    fake_script(&fake, .status = 429, .body = STATUS("TooManyRequests"));
    fake_script(&fake, .body = "{}");

    kube_client_fence(fake.client, clock_now() + 60 * USEC_PER_MINUTE, 60 * USEC_PER_MINUTE);
    kube_request(fake.client, KUBE_DELETE, "/thing", NULL, on_reply, &outcome);
    fake_run_until(&fake, outcome >= 0);

    ck_assert_int_eq(outcome, KUBE_OK);
    ck_assert_uint_gt(timeout_ms(fake.requests.items[0]), 3600000);
    ck_assert_uint_lt(timeout_ms(fake.requests.items[1]), timeout_ms(fake.requests.items[0]));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_refused_collection_is_left_alone_until_a_retry);
    tcase_add_test(tests, a_new_list_drops_what_was_deleted_unseen);
    tcase_add_test(tests, even_a_routine_new_list_is_told_as_a_lapse);
    tcase_add_test(tests, a_write_is_guarded_and_not_repeated_in_vain);
    tcase_add_test(tests, a_denial_at_admission_is_not_taken_for_a_missing_right);
    tcase_add_test(tests, the_fence_cuts_off_writes_and_lets_reads_through);
    tcase_add_test(tests, a_write_that_is_sent_again_gets_only_the_time_that_is_left);
}
