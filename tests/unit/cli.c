/* The commands, each run in a process of its own against a scripted agent behind the real control socket. */
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "agent/cli/commands.h"
#include "agent/cli/starter.h"
#include "agent/cli/table.h"
#include "agent/manifests/trial.h"
#include "agent/node/run.h"
#include "agent/node/scan.h"
#include "common/clock.h"
#include "common/file.h"
#include "tests/unit/support.h"

#define ROW(name, state, more) \
    "{'name':'pv-" name "','class':'fast','path':'/d/" name "','identity':'id-" name \
    "','kind':'device','state':'" state "'" more "}"
#define ABSENT(name) "{'name':'pv-" name "','path':'/d/" name "','identity':'old-" name "','state':'Missing'}"
#define HELD \
    ROW("a", "Held", ",'reason':'HasData','message':'ext4 is on it','remedy':'release it','serial':'S1'")
#define RETIRED ROW("a", "Retired", ",'serial':'S1','slot':'bay 3'")
#define WIPING \
    ROW("a", "Wiping", \
        ",'cordoned':true,'wipe':{'method':'Zero','doneBytes':1024,'totalBytes':4096,'bytesPerSecond':100,'" \
        "secondsLeft':31}")

/* Each request is answered with the next list of volumes; the last one repeats. */
static const char *const *script;
#define AGENT(...) set_script((Script){{__VA_ARGS__}})

typedef struct {
    const char *answers[8]; /* up to the first NULL */
} Script;

static void set_script(Script next)
{
    static Script current;
    current = next;
    ck_assert_ptr_null(current.answers[ARRAY_SIZE(current.answers) - 1]);
    script = current.answers;
}

static bool agent_is_ready = true;
static const char *typed;   /* if set, standard input is a terminal with this on it */
static const char *stop_at; /* if set, the command is ended once it has printed this */
static Buffer orders;
static Buffer out;
static Buffer err;

static json_t *make_status(const char *volumes)
{
    _cleanup_free_ char *text =
        xasprintf("{'node':'n1','ready':%s,'volumes':[%s]}", agent_is_ready ? "true" : "false", volumes);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    return must(json_loads(text, 0, NULL));
}

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

static int answer(const ControlRequest *request, json_t **ret_status, Error *error, void *userdata)
{
    static const char *const names[] = {"status",   "wipe",   "keep",        "cordon",
                                        "uncordon", "retire", "retire-wipe", "forget"};

    if (request->command != CONTROL_STATUS)
        buffer_printf(&orders, "%s %s %s %s", names[request->command], request->all ? "all" : request->name,
                      or_dash(request->identity), or_dash(request->claim));
    if (text_equal(*script, "refuse"))
        return error_say(error, EBUSY, "it is in use");
    *ret_status = make_status(*script);
    script += script[1] != NULL;
    return 0;
}

/* These two stand in for the node agent, so that no test here can reach a cluster or a disk. */
ExitCode command_run(const Options *options)
{
    printf("run %s %s [%s] %s\n", options->node_name, or_dash(options->namespace), options->listen_address,
           options->config);
    return EXIT_OK;
}

int scan_node(const Options *options, const Config *config, json_t **ret_status, Error *error)
{
    *ret_status = make_status(*script);
    return 0;
}

static void become_command(const char *line, int input)
{
    const char *arguments[24];
    size_t count = 0;
    _cleanup_free_ char *words = xstrdup(line);
    for (char *rest = words; rest;)
        arguments[count++] = strsep(&rest, " ");
    arguments[count++] = "--state-dir=.";

    dup2(input, STDIN_FILENO);
    dup2(open("out", O_WRONLY), STDOUT_FILENO);
    dup2(open("err", O_WRONLY), STDERR_FILENO);
    exit((int)commands_main(count, arguments));
}

static void read_output(void)
{
    buffer_clear(&out);
    buffer_clear(&err);
    ck_assert_int_ge(file_read("out", SIZE_MAX / 2, &out, NULL), 0);
    ck_assert_int_ge(file_read("err", SIZE_MAX / 2, &err, NULL), 0);
}

static int serve_until_exit(pid_t child, sd_event *event)
{
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        sd_event_run(event, 5 * USEC_PER_MSEC);
        if (!stop_at)
            continue;
        read_output();
        if (strstr(out.data, stop_at))
            kill(child, SIGKILL);
    }
    return WEXITSTATUS(status);
}

/* Runs the command line, and checks its exit code and the orders that reached the agent. */
static void run(const char *line, ExitCode expected, const char *expected_orders)
{
    static sd_event *event;
    static ControlServer *server;
    Error error;

    scratch_file("out", "");
    scratch_file("err", "");
    buffer_clear(&orders);
    ck_assert_int_eq(chdir(scratch_path("")), 0);
    if (!event) {
        ck_assert_int_ge(sd_event_new(&event), 0);
        assert_ok(control_server_new(event, ".", answer, NULL, &server, &error), &error);
    }

    _cleanup_close_ int keyboard = -1;
    _cleanup_close_ int input = typed ? -1 : open("/dev/null", O_RDONLY);
    if (typed) {
        ck_assert_int_eq(openpty(&keyboard, &input, NULL, NULL, NULL), 0);
        ck_assert_int_eq(file_write_all(keyboard, typed, strlen(typed)), 0);
    }

    fflush(NULL);
    pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child == 0)
        become_command(line, input);

    int code = serve_until_exit(child, event);
    read_output();
    ck_assert_msg(code == (int)expected && !strstr(err.data, "Sanitizer"), "`%s` gave %d: %.2000s", line,
                  code, err.data);
    ck_assert_pstr_eq(orders.data, expected_orders);
}

START_TEST(flags_take_every_form_and_fall_back_to_the_environment)
{
    setenv("MY_NODE_NAME", "from-env", 1);
    setenv("MY_NAMESPACE", "ns", 1);
    run("/local-provisioner -v 4 -logtostderr --discovery-period=1s -config c", EXIT_OK, NULL);
    ck_assert_str_eq(out.data, "run from-env ns [:8080] c\n");
    run("localvol -node-name=n2 --listen-address= run --config=a=b -namespace x", EXIT_OK, NULL);
    ck_assert_str_eq(out.data, "run n2 x [] a=b\n");
}
END_TEST

static const char *const bad_usage[][2] = {
    {"localvol", "Usage:"},
    {"localvol stauts", "did you mean status?"},
    {"localvol status --wacth", "did you mean --watch?"},
    {"localvol status --wipe", "status does not take --wipe"},
    {"localvol status -y", "status does not take -y"},
    {"localvol run -v", ": -v needs a value"},
    {"localvol run x", "unexpected argument \"x\""},
    {"localvol run -v x", "takes a number"},
    {"localvol cordon", "needs a VOLUME or --all"},
    {"localvol cordon a b", "unexpected argument \"b\""},
    {"localvol retire a --all", "not both"},
    {"localvol retire --all --config --no-wait", "--config needs a value"},
    {"localvol release  --wipe", "is empty"},
    {"localvol release --all --wipe", "does not take --all"},
    {"localvol release a", "exactly one of"},
    {"localvol release a --wipe=false", "exactly one of"},
    {"localvol release a --wipe=no", "true or false"},
    {"localvol release a --wipe --keep-data", "exactly one of"},
    {"localvol release a --wipe --claim n/c", "goes with --keep-data"},
    {"localvol release a --keep-data --claim c", "NAMESPACE/NAME"},
    {"localvol release a --keep-data --claim n/c/d", "NAMESPACE/NAME"},
    {"localvol release a --keep-data --claim n/c-", "NAMESPACE/NAME"},
    {"localvol release a --keep-data --claim n-/c", "NAMESPACE/NAME"},
};

START_TEST(bad_usage_names_its_cause_and_orders_nothing)
{
    AGENT(HELD);
    run(bad_usage[_i][0], EXIT_USAGE, NULL);
    assert_contains(err.data, bad_usage[_i][1]);
    ck_assert_str_eq(out.data, "");
}
END_TEST

START_TEST(help_lists_the_flags_that_a_command_heeds)
{
    run("localvol status --help", EXIT_OK, NULL);
    assert_contains(out.data, "\n  --kubeconfig PATH");
    run("localvol manifests --help", EXIT_OK, NULL);
    assert_contains(out.data, "\n  --namespace NAME");
    ck_assert_ptr_null(strstr(out.data, "--kubeconfig"));
}
END_TEST

START_TEST(status_explains_and_shows_progress)
{
    AGENT(HELD "," WIPING);
    run("localvol status", EXIT_OK, NULL);
    ck_assert_str_eq(out.data,
                     "The agent on n1 is ready.\n\n"
                     "NAME  CLASS  STATE            PATH  REASON   PROGRESS\n"
                     "pv-a  fast   Held             /d/a  HasData  -\n"
                     "pv-a  fast   Wiping,Cordoned  /d/a  -        Zero 25% of 4 KiB, 100 B/s, 31s left\n"
                     "\n/d/a: HasData\n  ext4 is on it\n  Remedy: release it\n");

    AGENT(HELD "," ROW("b", "Available", ""));
    run("localvol status b --json", EXIT_OK, NULL);
    json_auto_t *printed = json_loads(out.data, 0, NULL);
    json_auto_t *expected = make_status(ROW("b", "Available", ""));
    ck_assert(json_equal(printed, expected));
}
END_TEST

START_TEST(a_watch_prints_changes_only)
{
    AGENT("", "", HELD);
    stop_at = "HasData";
    run("localvol status --watch --json", EXIT_OK, NULL);
    assert_contains(strchr(out.data, '\n'), "\n{\"node\":\"n1\",\"ready\":true,\"volumes\":[{");
    ck_assert_ptr_null(strstr(strchr(out.data, '\n'), "[]"));
}
END_TEST

START_TEST(a_volume_goes_by_many_names)
{
    static const char *const names[] = {"pv-a", "/d/a", "/d/a/", "a", "S1", "id-a", "/dev/null", "./link"};

    ck_assert_int_eq(symlink("/dev/null", scratch_path("link")), 0);
    AGENT(ROW("a", "Held", ",'serial':'S1','device':'/dev/null'") "," ROW("aa", "Held", ",'serial':'S11'"));
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        _cleanup_free_ char *line = xasprintf("localvol cordon %s", names[i]);
        run(line, EXIT_OK, "cordon pv-a id-a -");
    }
    run("localvol cordon link", EXIT_FAILED, NULL);
    assert_contains(err.data, "no volume matches");
    run("localvol uncordon --all", EXIT_OK, "uncordon all - -");
}
END_TEST

START_TEST(ambiguity_is_refused_except_between_a_disk_and_its_replacement)
{
    AGENT(HELD "," ROW("b", "Held", ",'serial':'S1'"));
    run("localvol release S1 --wipe --yes", EXIT_FAILED, NULL);
    assert_contains(err.data, "id-a\n");
    assert_contains(err.data, "id-b\n");

    AGENT(ABSENT("a") "," HELD);
    run("localvol forget a", EXIT_OK, "forget pv-a old-a -");
    run("localvol release pv-a --wipe --yes", EXIT_OK, "wipe pv-a id-a -");
    run("localvol cordon old-a", EXIT_OK, "cordon pv-a old-a -");

    AGENT("{'name':'pv-z','path':'/other/a','state':'Missing'}," HELD);
    run("localvol release a --wipe --yes", EXIT_FAILED, NULL);
}
END_TEST

START_TEST(release_shows_the_data_and_asks_on_a_terminal)
{
    AGENT(HELD);
    run("localvol release a --keep-data --claim db/data-0", EXIT_OK, "keep pv-a id-a db/data-0");
    assert_contains(out.data, "ext4 is on it");

    typed = "\n";
    run("localvol release a --wipe", EXIT_FAILED, NULL);
    assert_contains(err.data, "ext4 is on it");
    run("localvol retire --all --wipe", EXIT_FAILED, NULL);
    run("localvol release a --wipe --yes --json", EXIT_OK, "wipe pv-a id-a -");
    json_auto_t *printed = json_loads(out.data, 0, NULL);
    ck_assert_ptr_nonnull(printed);
    typed = "Y\n";
    run("localvol release a --wipe", EXIT_OK, "wipe pv-a id-a -");

    AGENT(HELD, "refuse");
    run("localvol release a --wipe", EXIT_FAILED, "wipe pv-a id-a -");
    assert_contains(err.data, "it is in use");
}
END_TEST

START_TEST(without_a_terminal_a_wipe_needs_yes)
{
    static const char *const lines[] = {"localvol release a --wipe", "localvol release a --wipe --json",
                                        "localvol release a --wipe --yes=false", "localvol retire a --wipe",
                                        "localvol retire --all --wipe --no-wait"};
    AGENT(HELD);
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
        run(lines[i], EXIT_FAILED, NULL);
        assert_contains(err.data, "add --yes");
    }
}
END_TEST

START_TEST(retire_waits_until_it_is_safe_to_pull)
{
    AGENT(HELD, ROW("a", "Waiting", ",'reason':'Mounted','message':'a pod has it'"), WIPING, RETIRED);
    run("localvol retire a --wipe --yes", EXIT_OK, "retire-wipe pv-a id-a -");
    assert_contains(err.data, "/d/a: Waiting (Mounted)\n  a pod has it\n/d/a: Wiping: Zero 25%");
    assert_contains(out.data, "/d/a is safe to pull: serial S1, slot bay 3\n");

    AGENT(ROW("a", "Retired", ",'reason':'HasData','message':'ext4 is on it'") "," ROW("b", "Skipped", ""));
    run("localvol retire --all", EXIT_OK, "retire all - -");
    assert_contains(out.data, "still holds data.\n  ext4 is on it");
    run("localvol retire --all --wipe -y", EXIT_FAILED, "retire-wipe all - -");

    AGENT(WIPING);
    run("localvol retire a --no-wait", EXIT_OK, "retire pv-a id-a -");
    ck_assert_ptr_null(strstr(out.data, "safe to pull"));
}
END_TEST

START_TEST(retire_never_waits_for_what_may_not_come)
{
    AGENT(HELD, WIPING "," ROW("b", "Claimed", ",'claim':'db/x'"),
          RETIRED "," ROW("b", "Claimed", ",'claim':'db/x'"));
    run("localvol retire --all", EXIT_FAILED, "retire all - -");
    assert_contains(out.data, "/d/a is safe to pull");
    assert_contains(err.data, "/d/b is not retired: it is Claimed (claim db/x).\n  The order stands");

    AGENT(HELD, WIPING, ROW("a", "Available", ""));
    run("localvol retire a", EXIT_FAILED, "retire pv-a id-a -");
    assert_contains(err.data, "uncordoned meanwhile");

    AGENT(ABSENT("a"), RETIRED);
    run("localvol retire a", EXIT_FAILED, "retire pv-a old-a -");
    ck_assert_str_eq(out.data, "");

    agent_is_ready = false;
    AGENT("");
    run("localvol retire --all", EXIT_FAILED, "retire all - -");
    assert_contains(err.data, "may not have seen every volume");
}
END_TEST

START_TEST(scan_speaks_of_what_would_happen)
{
    scratch_file("c.yaml", "storageClassMap: {fast: {hostDir: /d}}\n");
    AGENT(HELD "," ROW("b", "Available", ""));
    run("localvol scan --config c.yaml", EXIT_OK, NULL);
    assert_contains(out.data, "/d/a  fast   would hold   HasData\n/d/b  fast   would offer  -\n");
    run("localvol scan --config absent.yaml", EXIT_USAGE, NULL);
}
END_TEST

START_TEST(the_starter_config_selects_exactly_the_free_disks)
{
    Device items[] = {
        {.node = (char *)"/dev/sda"},
        {.node = (char *)"/dev/sdb1",
         .type = DEVICE_PARTITION,
         .stable_link = (char *)"/dev/disk/by-id/a\\x20*"},
        {.node = (char *)"/dev/sdc"},
        {.node = (char *)"/dev/sdd1",
         .type = DEVICE_PARTITION,
         .stable_link = (char *)"/dev/disk/by-id/a\\x20b"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(items); i++)
        if (items[i].stable_link)
            items[i].links = (TextList){&items[i].stable_link, 1};
    _cleanup_(listing_clear) Listing scan = listing_from_json(
        make_status("{'path':'/dev/sda','state':'Available'},{'path':'/dev/disk/by-id/"
                    "a\\\\x20*','state':'Available'},{'path':'/dev/sdc','state':'Skipped'}"));
    _cleanup_(starter_clear) Starter starter =
        starter_from_scan(&scan, &(DeviceList){items, ARRAY_SIZE(items)});

    _cleanup_(buffer_clear) Buffer yaml = {0};
    starter_to_yaml(&starter, &yaml);
    json_auto_t *json = starter_to_json(&starter);
    _cleanup_free_ char *json_text = json_dumps(json, 0);

    Error error;
    _cleanup_(config_freep) Config *config = NULL;
    assert_ok(config_load(scratch_file("c.yaml", _i ? json_text : yaml.data), &config, &error), &error);
    ck_assert_uint_eq(config->warnings.count, 0);
    for (size_t i = 0; i < ARRAY_SIZE(items); i++)
        ck_assert_int_eq(selector_matches(config->classes[0].device_selector, &items[i]), i < 2);
}
END_TEST

START_TEST(tables_align_by_display_width)
{
    _cleanup_(table_clear) Table table = TABLE_OF("A", "EMPTY", "B");
    const char *cells[] = {"磁盘", NULL, "1", "e\xcc\x81", NULL, "22", "\033", NULL, NULL};
    for (size_t i = 0; i < ARRAY_SIZE(cells); i++)
        table_add(&table, cells[i])->right_aligned = i % 3 == 2;

    table_render(&table, &out);
    ck_assert_str_eq(out.data, "A      B\n磁盘   1\ne\xcc\x81     22\n\\x1b   -\n");
}
END_TEST

START_TEST(colour_needs_a_terminal_and_obeys_no_color)
{
    _cleanup_close_ int screen = -1;
    _cleanup_close_ int terminal = -1;
    ck_assert_int_eq(openpty(&screen, &terminal, NULL, NULL, NULL), 0);
    dup2(terminal, STDOUT_FILENO);
    setenv("TERM", "xterm", 1);

    unsetenv("NO_COLOR");
    terminal_paint(&out, COLOUR_RED, "a");
    setenv("NO_COLOR", "1", 1);
    terminal_paint(&out, COLOUR_RED, "b");
    ck_assert_str_eq(out.data, "\033[31ma\033[0mb");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, flags_take_every_form_and_fall_back_to_the_environment);
    tcase_add_loop_test(tests, bad_usage_names_its_cause_and_orders_nothing, 0, ARRAY_SIZE(bad_usage));
    tcase_add_test(tests, help_lists_the_flags_that_a_command_heeds);
    tcase_add_test(tests, status_explains_and_shows_progress);
    tcase_add_test(tests, a_watch_prints_changes_only);
    tcase_add_test(tests, a_volume_goes_by_many_names);
    tcase_add_test(tests, ambiguity_is_refused_except_between_a_disk_and_its_replacement);
    tcase_add_test(tests, release_shows_the_data_and_asks_on_a_terminal);
    tcase_add_test(tests, without_a_terminal_a_wipe_needs_yes);
    tcase_add_test(tests, retire_waits_until_it_is_safe_to_pull);
    tcase_add_test(tests, retire_never_waits_for_what_may_not_come);
    tcase_add_test(tests, scan_speaks_of_what_would_happen);
    tcase_add_loop_test(tests, the_starter_config_selects_exactly_the_free_disks, 0, 2);
    tcase_add_test(tests, tables_align_by_display_width);
    tcase_add_test(tests, colour_needs_a_terminal_and_obeys_no_color);
}
