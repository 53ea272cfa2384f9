#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "cleaner/lock.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "tests/unit/cleaner.h"

static RigLoop loop;
static unsigned logged;

static void count_line(int priority, const char *volume, const char *message)
{
    logged++;
}

/* The script runs in the scratch directory, where "link" is the volume's path. */
static void begin_on(RigLoop disk, const char *script)
{
    loop = disk;
    ck_assert_int_eq(chdir(scratch_path("")), 0);
    ck_assert_int_eq(symlink(loop.node, "link"), 0);
    trial_begin(scratch_path("link"), WIPE_COMMAND);
    text_list_add(&trial.policy.command, "sh");
    text_list_add(&trial.policy.command, "-ec");
    text_list_add(&trial.policy.command, script);
    log_set_sink(count_line);
}

static void begin(const char *script)
{
    begin_on(used_loop("disk", RIG_MIB, 0), script);
}

static Verdict lock_verdict(void)
{
    Finding finding = volume_lock_check(trial.request.lock_dir, trial.request.identity);
    free(finding.detail);
    return finding.verdict;
}

static void await_unlock(void)
{
    while (lock_verdict() != VERDICT_OK)
        usleep(1000);
}

START_TEST(the_command_gets_the_checked_device_unheld)
{
    begin("ln -sf nowhere link; blkdiscard -z $LOCAL_PV_BLKDEVICE");
    trial_expect(WIPE_DONE, VERDICT_OK);
    ck_assert_uint_eq(count_bytes(loop.fd, 0, RIG_MIB, 0), RIG_MIB);
    ck_assert_int_eq(lock_verdict(), VERDICT_OK);
}

START_TEST(the_command_inherits_only_its_guards_descriptors)
{
    begin("test \"$(ls /proc/self/fd | xargs)\" = '0 1 2 3 40 41'; kill -USR1 $$; exit 3");
    _cleanup_close_ int stray = fcntl(loop.fd, F_DUPFD, 20);
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGALRM);
    sigprocmask(SIG_BLOCK, &all, NULL);
    signal(SIGUSR1, SIG_IGN);
    trial_expect(WIPE_FAILED, VERDICT_UNREADABLE);
    assert_contains(trial.finding.detail, "killed by signal");
}

START_TEST(failures_are_explained_and_output_is_bounded)
{
    begin("seq 50000; printf 'no luck' >&2; exit 7");
    trial_expect(WIPE_FAILED, VERDICT_UNREADABLE);
    assert_contains(trial.finding.detail, "status 7: no luck");
    ck_assert_uint_eq(logged, 201);
    text_set(&trial.policy.command.items[0], scratch_path("missing"));
    trial_expect(WIPE_FAILED, VERDICT_UNREADABLE);
    assert_contains(trial.finding.detail, "No such file");
}

START_TEST(a_hung_command_is_killed_with_its_children)
{
    begin("trap '' TERM; sleep 600 & sleep 600");
    trial.policy.command_timeout_usec = 200 * USEC_PER_MSEC;
    trial_expect(WIPE_FAILED, VERDICT_UNREADABLE);
    assert_contains(trial.finding.detail, "timed out");
    await_unlock();
}

START_TEST(what_a_command_leaves_running_is_waited_for)
{
    begin("setsid bash -c 'exec 40>&-; sleep 0.3; blkdiscard -z $LOCAL_PV_BLKDEVICE' &");
    trial_expect(WIPE_DONE, VERDICT_OK);
    ck_assert_uint_eq(count_bytes(loop.fd, 0, RIG_MIB, 0), RIG_MIB);
    ck_assert_int_eq(lock_verdict(), VERDICT_OK);
}

START_TEST(a_command_may_clean_up_after_a_time_out)
{
    begin("trap 'sleep 0.4; touch tidy; exit' TERM; sleep 600 & wait");
    trial.policy.command_timeout_usec = USEC_PER_SEC;
    trial_expect(WIPE_FAILED, VERDICT_UNREADABLE);
    ck_assert_int_eq(access("tidy", F_OK), 0);
}

/* Each link leads to a process's directory in /proc. The daemon sheds all that ties it to the command. */
#define LINK_GUARD "ln -s /proc/$PPID inner; ln -s /proc/$(cut -d' ' -f4 inner/stat) outer; "
#define DAEMON \
    LINK_GUARD "(setsid bash -c 'trap \"\" TERM HUP; exec 40>&- 41>&- &>/dev/null; ln -s /proc/$$ daemon; " \
               "exec sleep 100' &); sleep 100"

static pid_t pid_of(const char *link)
{
    char target[32] = {0};
    ck_assert_int_gt(readlink(link, target, sizeof target - 1), 0);
    return (pid_t)strtol(target + strlen("/proc/"), NULL, 10);
}

/* 'X' if the process has ended, or has yet to make its link. */
static char state_of(const char *link)
{
    _cleanup_free_ char *path = path_join(link, "stat");
    _cleanup_(buffer_clear) Buffer stat = {0};
    if (file_read(path, 4096, &stat, NULL) < 0 || strstr(stat.data, ") Z "))
        return 'X';
    return strrchr(stat.data, ')')[2];
}

static void await_state(const char *link, char state)
{
    uint64_t deadline = clock_now() + 30 * USEC_PER_SEC;
    while (state_of(link) != state) {
        if (clock_now() > deadline)
            ck_abort_msg("%s is in the state %c, not %c", link, state_of(link), state);
        usleep(1000);
    }
}

static pid_t fork_agent(void)
{
    /* To that agent, this process would be someone who has the device open for writing. */
    _cleanup_close_ int writable = loop.fd;
    loop.fd = open(loop.node, O_RDONLY | O_CLOEXEC);
    ck_assert_int_ge(loop.fd, 0);
    close_fd(&writable);

    pid_t agent = fork();
    ck_assert_int_ge(agent, 0);
    if (agent == 0)
        _exit((int)wipe_run(trial.host, &trial.request, NULL, &trial.finding));
    return agent;
}

START_TEST(a_daemon_pauses_with_the_agent_and_dies_with_it)
{
    begin(DAEMON);
    pid_t agent = fork_agent();
    await_state("daemon", 'S');
    kill(agent, SIGSTOP);
    await_state("daemon", 'T');
    kill(pid_of("daemon"), SIGCONT);
    await_state("daemon", 'T');
    kill(agent, SIGCONT);
    await_state("daemon", 'S');

    kill(agent, SIGKILL);
    waitpid(agent, NULL, 0);
    await_unlock();
    ck_assert_int_eq(state_of("daemon"), 'X');
}

static WipeSignal stop_once_daemonised(void)
{
    return state_of("daemon") == 'X' ? WIPE_GO : WIPE_STOP;
}

START_TEST(a_stop_ends_a_daemon_before_the_wipe_returns)
{
    begin(DAEMON);
    trial.poll = stop_once_daemonised;
    trial_expect(WIPE_STOPPED, VERDICT_OK);
    ck_assert_int_eq(state_of("daemon"), 'X');
}

static const struct {
    const char *link;
    int signal;
} guard_faults[] = {{"inner", SIGKILL}, {"inner", SIGSTOP}, {"inner", SIGTERM}, {"outer", SIGKILL}};

START_TEST(a_daemon_does_not_outlast_its_guard)
{
    begin(DAEMON);
    pid_t agent = fork_agent();
    await_state("daemon", 'S');
    kill(agent, SIGSTOP);
    kill(pid_of(guard_faults[_i].link), guard_faults[_i].signal);
    await_state("daemon", 'X');

    int status = 0;
    kill(agent, SIGCONT);
    waitpid(agent, &status, 0);
    ck_assert_int_eq(WEXITSTATUS(status), WIPE_FAILED);
}

START_TEST(the_kernel_ends_the_group_if_agent_and_guard_are_killed_together)
{
    begin(LINK_GUARD "trap '' HUP TERM; sh -c 'ln -s /proc/$$ child; exec sleep 100'; true");
    pid_t agent = fork_agent();
    await_state("child", 'S');
    /* In this order none of them gets to act. */
    kill(pid_of("outer"), SIGSTOP);
    await_state("outer", 'T');
    kill(pid_of("inner"), SIGKILL);
    kill(pid_of("outer"), SIGKILL);
    kill(agent, SIGKILL);
    waitpid(agent, NULL, 0);
    await_state("child", 'X');
}

/* With CLONE_VFORK the parent waits in the kernel, where only SIGKILL reaches it. */
START_TEST(a_command_that_cannot_be_paused_is_killed)
{
    _cleanup_free_ char *script =
        xasprintf("ln -s /proc/$$ command; exec perl -e 'syscall(%d, %d, 0, 0, 0, 0); sleep 100'", SYS_clone,
                  CLONE_VFORK | SIGCHLD);
    begin(script);
    pid_t agent = fork_agent();
    while (state_of("command") != 'D' || (usleep(200000), state_of("command") != 'D'))
        usleep(1000);
    kill(agent, SIGSTOP);
    await_state("command", 'X');
    kill(agent, SIGKILL);
    waitpid(agent, NULL, 0);
}

/* Pauses until the command is seen stopped, lets it go until it is seen running, then stops the wipe. */
static WipeSignal pause_go_stop(void)
{
    static bool was_stopped;
    _cleanup_(buffer_clear) Buffer status = {0};
    if (file_read("self/status", 65536, &status, NULL) < 0)
        return WIPE_GO;
    bool stopped = strstr(status.data, "T (stopped)");
    was_stopped |= stopped;
    return !was_stopped ? WIPE_PAUSE : stopped ? WIPE_GO : WIPE_STOP;
}

START_TEST(a_command_pauses_and_stops)
{
    begin("ln -s /proc/$$ self & exec sleep 600");
    trial.poll = pause_go_stop;
    trial_expect(WIPE_STOPPED, VERDICT_OK);
    await_unlock();
}

#define POD_PATH "pods/1/volumes/kubernetes.io~local-volume/pv"

/* What comes while the command runs, and whether that ends it. The command has the device mounted itself. */
static const struct {
    const char *type;
    const char *script;
    Verdict verdict;
} newcomers[] = {
    {"ext4", "true", VERDICT_OK},
    {"ext4", "mkdir -p " POD_PATH "; mount --bind own " POD_PATH, VERDICT_POD_MOUNT},
    {"btrfs", "mkdir -p " POD_PATH "; mount --bind own " POD_PATH, VERDICT_POD_MOUNT},
};

START_TEST(only_a_pod_ends_a_command_that_mounts_its_device)
{
    _cleanup_free_ char *script =
        xasprintf("mkdir own; mount $LOCAL_PV_BLKDEVICE own; %s", newcomers[_i].script);
    begin_on(rig_loop("disk", 128 * RIG_MIB, 0), script);
    rig_mkfs(loop.node, newcomers[_i].type);
    trial_expect(newcomers[_i].verdict == VERDICT_OK ? WIPE_DONE : WIPE_REFUSED, newcomers[_i].verdict);
}

static WipeSignal pin_once_mounted(void)
{
    static bool pinned;
    if (pinned || access("mounted", F_OK) < 0)
        return WIPE_GO;
    pinned = true;
    rig_loop_attach(loop.node, (RigLoopOptions){.read_only = true});
    return WIPE_PAUSE;
}

START_TEST(a_mount_of_its_own_hides_no_pin_from_a_command)
{
    begin_on(rig_loop("disk", 8 * RIG_MIB, 0),
             "mkdir own; mount $LOCAL_PV_BLKDEVICE own; touch mounted; sleep 60");
    rig_mkfs(loop.node, "ext4");
    trial.poll = pin_once_mounted;
    trial_expect(WIPE_REFUSED, VERDICT_LOOP_ON_TOP);
}

START_TEST(use_that_cannot_be_read_fails_a_command)
{
    begin("mount -t tmpfs tmpfs /sys/kernel");
    trial_expect(WIPE_FAILED, VERDICT_UNREADABLE);
    assert_contains(trial.finding.detail, "uevent_seqnum");
}

void add_command_tests(TCase *tests)
{
    tcase_add_test(tests, the_command_gets_the_checked_device_unheld);
    tcase_add_test(tests, the_command_inherits_only_its_guards_descriptors);
    tcase_add_test(tests, failures_are_explained_and_output_is_bounded);
    tcase_add_test(tests, a_hung_command_is_killed_with_its_children);
    tcase_add_test(tests, what_a_command_leaves_running_is_waited_for);
    tcase_add_test(tests, a_command_may_clean_up_after_a_time_out);
    tcase_add_test(tests, a_daemon_pauses_with_the_agent_and_dies_with_it);
    tcase_add_test(tests, a_stop_ends_a_daemon_before_the_wipe_returns);
    tcase_add_loop_test(tests, a_daemon_does_not_outlast_its_guard, 0, ARRAY_SIZE(guard_faults));
    tcase_add_test(tests, the_kernel_ends_the_group_if_agent_and_guard_are_killed_together);
    tcase_add_test(tests, a_command_that_cannot_be_paused_is_killed);
    tcase_add_test(tests, a_command_pauses_and_stops);
    tcase_add_loop_test(tests, only_a_pod_ends_a_command_that_mounts_its_device, 0, ARRAY_SIZE(newcomers));
    tcase_add_test(tests, a_mount_of_its_own_hides_no_pin_from_a_command);
    tcase_add_test(tests, use_that_cannot_be_read_fails_a_command);
}
