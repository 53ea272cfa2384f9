/* The HTTP endpoint and the control socket, over real sockets on this machine. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/report/control_wire.h"
#include "agent/report/http.h"
#include "common/clock.h"
#include "common/file.h"
#include "tests/unit/rig.h"

#define NOBODY 65534

static sd_event *event;
static HttpServer *http;
static ControlServer *control;
static TextList problems;
static Error error;

static char *render_metrics(void *userdata)
{
    return xasprintf("up 1\n%*s# end\n", 1000000, "");
}

static const TextList *get_problems(void *userdata)
{
    return &problems;
}

static const HttpHandlers handlers = {render_metrics, get_problems, NULL};

static int echo(const ControlRequest *request, json_t **ret_status, Error *refusal, void *userdata)
{
    if (text_equal(request->name, "refused"))
        return error_say(refusal, EBUSY, "it is \xff busy");

    _cleanup_free_ char *padding = render_metrics(NULL);
    *ret_status =
        json_pack("{si sb ss* ss* ss* ss}", "command", request->command, "all", request->all, "name",
                  request->name, "identity", request->identity, "claim", request->claim, "padding", padding);
    return 0;
}

static void start_http(void)
{
    ck_assert_int_ge(sd_event_new(&event), 0);
    assert_ok(http_server_new(event, "127.0.0.1:0", "/m", &handlers, &http, &error), &error);
}

static void start_control(const char *state_dir)
{
    ck_assert_int_ge(sd_event_new(&event), 0);
    assert_ok(control_server_new(event, state_dir, echo, NULL, &control, &error), &error);
}

static void stop(void)
{
    http_server_free(take_ptr(&http));
    control_server_free(take_ptr(&control));
    event = sd_event_unref(event);
    text_list_clear(&problems);
}

static int connect_http(uint32_t source)
{
    struct sockaddr_in from = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK + source)};
    struct sockaddr_in to = {.sin_family = AF_INET,
                             .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
                             .sin_port = htons(http_server_port(http))};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&from, sizeof from), 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&to, sizeof to), 0);
    return fd;
}

static int connect_control(void)
{
    _cleanup_close_ int directory = open(scratch_path(""), O_PATH);
    struct sockaddr_un address = control_address(scratch_path(""), directory);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

/* Runs the loop until the server hangs up, and closes `fd`. */
static void assert_answer(int fd, const char *request, const char *first, const char *second)
{
    _cleanup_(buffer_clear) Buffer answer = {0};
    ck_assert_int_eq(file_write_all(fd, request, strlen(request)), 0);

    for (;;) {
        char bytes[65536];
        ssize_t length = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
        if (length > 0)
            buffer_append(&answer, bytes, (size_t)length);
        else if (length < 0 && errno == EAGAIN)
            sd_event_run(event, 10 * USEC_PER_MSEC);
        else
            break;
    }
    close(fd);
    assert_contains(answer.data, first);
    assert_contains(answer.data, second);
}

static void assert_http(const char *line, const char *code, const char *body)
{
    _cleanup_free_ char *request = xasprintf("%s HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n", line);
    assert_answer(connect_http(0), request, code, body);
}

static void run_until_idle(void)
{
    while (sd_event_run(event, 50 * USEC_PER_MSEC) > 0)
        continue;
}

START_TEST(http_serves_its_three_paths_and_then_sleeps)
{
    start_http();
    assert_http("GET /m?x=1", " 200 ", "# end\n");
    assert_http("HEAD /m", " 200 ", "version=0.0.4");
    assert_http("GET /ready", " 200 ", "ok\n");
    text_list_add(&problems, "no Node");
    text_list_add(&problems, "no API");
    assert_http("GET /ready", " 503 ", "\nno Node\nno API\n");
    assert_http("GET /healthz", " 200 ", "ok\n");
    assert_http("GET /metrics", " 404 ", "try /m,");
    assert_http("POST /m", " 405 ", "Allow: GET, HEAD");

    _cleanup_free_ char *oversized = xasprintf("GET /%0*d", 20000, 0);
    assert_http(oversized, " 414 ", "");
    run_until_idle();
    stop();
}
END_TEST

START_TEST(http_serves_again_after_reaching_its_limit)
{
    int silent[64];

    start_http();
    for (uint32_t i = 0; i < ARRAY_SIZE(silent); i++)
        silent[i] = connect_http(1 + i);
    int waiting = connect_http(0);
    run_until_idle();

    for (size_t i = 0; i < ARRAY_SIZE(silent); i++)
        close(silent[i]);
    assert_answer(waiting, "GET /healthz HTTP/1.0\r\n\r\n", " 200 ", "ok\n");
    stop();
}
END_TEST

START_TEST(http_names_a_bad_address_or_path)
{
    static const char *const malformed[] = {"8080",    "127.0.0.1",       "::1:80",       "[::1]",
                                            "[::1:80", "127.0.0.1:65536", "127.0.0.1:-1", "127.0.0.1:x y"};
    HttpServer *second = NULL;

    start_http();
    for (size_t i = 0; i < ARRAY_SIZE(malformed); i++) {
        ck_assert_int_eq(http_server_new(event, malformed[i], "/m", &handlers, &second, &error), -EINVAL);
        assert_contains(error.message, malformed[i]);
    }
    ck_assert_int_eq(http_server_new(event, "127.0.0.1:0", "m", &handlers, &second, &error), -EINVAL);
    ck_assert_int_eq(http_server_new(event, "127.0.0.1:0", "/ready", &handlers, &second, &error), -EINVAL);

    _cleanup_free_ char *taken = xasprintf("127.0.0.1:%u", http_server_port(http));
    ck_assert_int_eq(http_server_new(event, taken, "/m", &handlers, &second, &error), -EADDRINUSE);
    stop();
}
END_TEST

typedef struct Call {
    const char *state_dir;
    const ControlRequest *request;
    json_t **ret_status;
    int result;
    atomic_bool done;
} Call;

static void *call_in_thread(void *userdata)
{
    Call *call = userdata;
    call->result = control_call(call->state_dir, call->request, call->ret_status, &error);
    call->done = true;
    return NULL;
}

static int call_agent(const char *state_dir, const ControlRequest *request, json_t **ret_status)
{
    Call call = {.state_dir = state_dir, .request = request, .ret_status = ret_status};
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, call_in_thread, &call), 0);
    while (!call.done)
        sd_event_run(event, 10 * USEC_PER_MSEC);
    pthread_join(thread, NULL);
    return call.result;
}

START_TEST(control_carries_an_order_through_a_long_path_over_a_stale_socket)
{
    _cleanup_free_ char *name = xasprintf("%0*d", _i ? 200 : 1, 0);
    _cleanup_free_ char *socket_name = path_join(name, CONTROL_SOCKET_NAME);
    const char *socket_path = scratch_file(socket_name, "stale");
    start_control(scratch_path(name));

    struct stat status;
    ck_assert_int_eq(stat(socket_path, &status), 0);
    ck_assert_int_eq(status.st_mode, S_IFSOCK | 0600);

    json_auto_t *reply = NULL;
    ControlRequest request = {
        .command = CONTROL_RELEASE_KEEP, .name = "pv", .identity = "id", .claim = "ns/c"};
    assert_ok(call_agent(scratch_path(name), &request, &reply), &error);
    json_object_del(reply, "padding");
    json_auto_t *expected = json_pack("{si sb ss ss ss}", "command", CONTROL_RELEASE_KEEP, "all", false,
                                      "name", "pv", "identity", "id", "claim", "ns/c");
    ck_assert(json_equal(reply, expected));

    request.name = "refused";
    ck_assert_int_eq(call_agent(scratch_path(name), &request, &reply), -EBUSY);
    ck_assert_str_eq(error.message, "it is \\xff busy");
    request.identity = "\xff";
    ck_assert_int_eq(call_agent(scratch_path(name), &request, &reply), -EINVAL);

    stop();
    ck_assert_int_lt(stat(socket_path, &status), 0);
    ck_assert_int_eq(control_call(scratch_path(name), &(ControlRequest){0}, &reply, &error), -ECONNREFUSED);
    assert_contains(error.message, "no agent is running");
}
END_TEST

START_TEST(control_refuses_bad_requests_while_a_silent_client_waits)
{
    static const char *const cases[][2] = {
        {"hello\n", "not JSON"},
        {"{\"command\":\"explode\"}\n", "has no command"},
        {"{\"command\":\"cordon\"}\n", "either one volume or all"},
        {"{\"command\":\"cordon\",\"all\":true,\"name\":\"a\"}\n", "either one volume or all"},
        {"{\"command\":\"release-wipe\",\"all\":true}\n", "one volume at a time"},
        {"{\"command\":\"release-wipe\",\"name\":\"a\",\"claim\":\"b/c\"}\n", "takes no claim"},
        {"{\"command\":\"release-wipe\",\"name\":\"a\",\"dryRun\":true}\n", "does not understand"},
    };

    start_control(scratch_path(""));
    _cleanup_close_ int silent = connect_control();
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_answer(connect_control(), cases[i][0], "\"errno\"", cases[i][1]);

    _cleanup_free_ char *endless = xasprintf("%*s", 70000, "");
    assert_answer(connect_control(), endless, "\"errno\"", "longer than");
    stop();
}
END_TEST

START_TEST(control_serves_again_after_reaching_its_limit)
{
    int silent[20];

    start_control(scratch_path(""));
    for (size_t i = 0; i < ARRAY_SIZE(silent); i++)
        silent[i] = connect_control();
    int waiting = connect_control();
    run_until_idle();

    for (size_t i = 0; i < ARRAY_SIZE(silent); i++)
        close(silent[i]);
    assert_answer(waiting, "{\"command\":\"status\"}\n", "{\"status\":", "# end");
    stop();
}
END_TEST

START_TEST(control_is_for_root_even_if_the_mode_was_loosened)
{
    json_auto_t *reply = NULL;
    ck_assert_int_eq(chdir(scratch_path("")), 0);
    ck_assert_int_eq(chmod(".", 0755), 0);
    start_control(".");

    ck_assert_int_eq(seteuid(NOBODY), 0);
    ck_assert_int_eq(control_call(".", &(ControlRequest){0}, &reply, &error), -EACCES);
    assert_contains(error.message, "only root");
    ck_assert_int_eq(seteuid(0), 0);

    ck_assert_int_eq(chmod(CONTROL_SOCKET_NAME, 0666), 0);
    struct sockaddr_un address = control_address(".", -1);
    ck_assert_int_eq(seteuid(NOBODY), 0);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(seteuid(0), 0);
    assert_answer(fd, "{\"command\":\"status\"}\n", "\"errno\"", "only root");
    stop();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, http_serves_its_three_paths_and_then_sleeps);
    tcase_add_test(tests, http_serves_again_after_reaching_its_limit);
    tcase_add_test(tests, http_names_a_bad_address_or_path);
    tcase_add_loop_test(tests, control_carries_an_order_through_a_long_path_over_a_stale_socket, 0, 2);
    tcase_add_test(tests, control_refuses_bad_requests_while_a_silent_client_waits);
    tcase_add_test(tests, control_serves_again_after_reaching_its_limit);
    if (rig_available(tests))
        tcase_add_test(tests, control_is_for_root_even_if_the_mode_was_loosened);
}
