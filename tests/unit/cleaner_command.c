#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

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

START_TEST(the_command_inherits_only_the_lock)
{
    begin("test \"$(ls /proc/self/fd | xargs)\" = '0 1 2 3 40'; kill -USR1 $$; exit 3");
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

START_TEST(an_orphan_keeps_the_lock)
{
    begin("timeout 100 cat fifo &");
    ck_assert_int_eq(mkfifo("fifo", 0600), 0);
    trial_expect(WIPE_DONE, VERDICT_OK);
    ck_assert_int_eq(lock_verdict(), VERDICT_CLEANER_RUNNING);
    trial_expect(WIPE_REFUSED, VERDICT_CLEANER_RUNNING);
    close(open("fifo", O_WRONLY | O_CLOEXEC));
    await_unlock();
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
    tcase_add_test(tests, the_command_inherits_only_the_lock);
    tcase_add_test(tests, failures_are_explained_and_output_is_bounded);
    tcase_add_test(tests, a_hung_command_is_killed_with_its_children);
    tcase_add_test(tests, an_orphan_keeps_the_lock);
    tcase_add_test(tests, a_command_pauses_and_stops);
    tcase_add_loop_test(tests, only_a_pod_ends_a_command_that_mounts_its_device, 0, ARRAY_SIZE(newcomers));
    tcase_add_test(tests, a_mount_of_its_own_hides_no_pin_from_a_command);
    tcase_add_test(tests, use_that_cannot_be_read_fails_a_command);
}
