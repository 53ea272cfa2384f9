#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "cleaner/root_state.h"
#include "discovery/path.h"
#include "tests/unit/cleaner.h"

static const char *const types[] = {"tmpfs", "ext4", "xfs", "btrfs"};
static const char *root;

/* Version 2; owner rwx, user 1000 rwx, group r-x, mask rwx, others r-x. */
static const uint8_t acl[] = {2, 0,   0,   0,   1,   0,   7,  0, 255, 255, 255, 255, 2,   0,  7,
                              0, 232, 3,   0,   0,   4,   0,  5, 0,   255, 255, 255, 255, 16, 0,
                              7, 0,   255, 255, 255, 255, 32, 0, 5,   0,   255, 255, 255, 255};

static void begin(const char *type)
{
    root = text_equal(type, "tmpfs")
               ? rig_mount("tmpfs", "volume", "tmpfs", "size=32m")
               : rig_filesystem("volume", type, (text_equal(type, "ext4") ? 64 : 320) * RIG_MIB);
    trial_begin(root, WIPE_SHRED);
}

static void expect_empty(void)
{
    trial_expect(WIPE_DONE, VERDICT_OK);
    run_script("test -z \"$(find $1 -mindepth 1 ! '(' -path $1/lost+found -type d ')')\"", root);
}

static char *capture(const char *path)
{
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *text = NULL;
    Error error;
    assert_ok(root_state_capture(fd, &text, &error), &error);
    return text;
}

static void set_attribute(const char *path, const char *name, const void *value, size_t length)
{
    ck_assert_msg(setxattr(path, name, value, length, 0) == 0, "cannot set %s", name);
}

START_TEST(whatever_a_tenant_leaves_goes)
{
    begin(types[_i % 4]);
    faults.unknown_types = faults.no_openat2 = _i >= 4;
    scratch_file("outside/precious", "kept");
    set_attribute(root, "trusted.operator", "a\0b", 3);
    set_attribute(root, "system.posix_acl_access", acl, sizeof acl);
    _cleanup_free_ char *before = capture(root);
    trial.request.root_state = before;

    set_attribute(root, "trusted.operator", "tenant", 6);
    set_attribute(root, "trusted.tenant", "", 0);
    set_attribute(root, "system.posix_acl_default", acl, sizeof acl);
    ck_assert_int_eq(mknod(scratch_path("volume/socket"), S_IFSOCK | 0600, 0), 0);
    run_script("cd $1; mkdir -p a/b/lost+found closed lost+found/x; touch a/b/f a/log closed/f 'new\nline';"
               "ln a/b/f hard; ln -s ../outside link; ln -s ../../outside/precious a/link; mkfifo a/fifo;"
               "mknod a/node c 1 3; for d in 1 2 3; do mkdir $d; (cd $d; seq 400 | xargs touch); done;"
               "chmod 0 closed; chown 12:34 . lost+found; chmod 3700 . lost+found;"
               "chattr +a a/log a; chattr +i a/b/f a/b lost+found; chattr +iA .",
               root);
    expect_empty();
    _cleanup_free_ char *after = capture(root);
    ck_assert_str_eq(after, before);
    run_script(text_equal(types[_i % 4], "ext4") ? "test \"$(stat -c '%u %g %a' $1)\" = '0 0 700'"
                                                 : "test ! -e $1",
               scratch_path("volume/lost+found"));
    ck_assert_int_eq(access(scratch_path("outside/precious"), F_OK), 0);
}

START_TEST(without_a_record_the_root_keeps_owner_and_mode)
{
    begin("ext4");
    set_attribute(root, "user.tenant", "x", 1);
    set_attribute(root, "system.posix_acl_access", acl, sizeof acl);
    run_script("cd $1; rmdir lost+found; ln -s .. lost+found; chown 12:34 .; chmod 750 .; chattr +i .", root);
    expect_empty();
    _cleanup_free_ char *after = capture(root);
    ck_assert_str_eq(after, "v2 12 34 750 0 8 0 0 0 0 0");
}

START_TEST(a_full_filesystem_is_emptied)
{
    begin(types[_i]);
    run_script("cd $1; mkdir -p a/b; n=0; for size in 16M 1M 64K 4K; do"
               "  while fallocate -l $size a/b/$n 2>/dev/null; do n=$((n + 1)); done; done;"
               "! head -c 64M /dev/zero 2>/dev/null >a/b/0",
               root);
    expect_empty();
}

START_TEST(depth_needs_few_descriptors)
{
    begin("tmpfs");
    if (_i) { /* a part of a filesystem, where the wipe has to climb */
        scratch_file("volume/part/file", "");
        root = rig_bind(scratch_path("volume/part"), "part");
        storage_clear(&trial.storage);
        host_free(trial.host);
        trial_begin(root, WIPE_SHRED);
    }
    ck_assert_int_eq(chdir(root), 0);
    for (int i = 0; i < 30000; i++)
        if (mkdir("d", 0700) < 0 || chdir("d") < 0)
            ck_abort_msg("cannot build level %d", i);
    ck_assert_int_eq(chdir("/"), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){48, 48}), 0);
    expect_empty();
}

START_TEST(subvolumes_and_snapshots_go)
{
    begin("btrfs");
    run_script(
        "cd $1; exec >/dev/null; btrfs subvolume create a; btrfs subvolume create a/b; touch a/f a/b/f;"
        "chattr +i a/f; btrfs subvolume snapshot -r a snapshot; btrfs property set a ro true;"
        "btrfs subvolume create lost+found",
        root);
    expect_empty();
    ck_assert_int_lt(access(scratch_path("volume/lost+found"), F_OK), 0);
}

static void begin_bind(void)
{
    rig_mount("tmpfs", "base", "tmpfs", NULL);
    scratch_file("base/outside/precious", "kept");
    scratch_file("base/inside/a/b/file", "gone");
    root = rig_bind(scratch_path("base/inside"), "volume");
    trial_begin(root, WIPE_ZERO);
}

static WipeSignal mount_after_the_check(void)
{
    trial.poll = NULL;
    rig_bind(scratch_path("base/outside"), "volume/a/b");
    return WIPE_GO;
}

START_TEST(a_bind_of_the_same_filesystem_is_not_entered)
{
    begin_bind();
    faults.no_openat2 = _i;
    trial.poll = mount_after_the_check;
    trial_expect(WIPE_REFUSED, VERDICT_NESTED_MOUNT);
    trial_expect(WIPE_REFUSED, VERDICT_NESTED_MOUNT);
    rig_unmount(scratch_path("volume/a/b"));
    expect_empty();
    ck_assert_int_eq(access(scratch_path("base/outside/precious"), F_OK), 0);
}

static void move_out(void)
{
    faults.before_unlink = NULL;
    ck_assert_int_eq(rename(scratch_path("base/inside/a/b"), scratch_path("base/outside/b")), 0);
}

START_TEST(a_directory_that_moves_out_is_not_followed)
{
    begin_bind();
    scratch_file("base/inside/a/b/c/precious", "kept");
    faults.before_unlink = move_out;
    expect_empty();
    ck_assert_int_eq(access(scratch_path("base/outside/precious"), F_OK), 0);
    ck_assert_int_eq(access(scratch_path("base/outside/b/c/precious"), F_OK), 0);
}

static char *moving;

static void move_out_of_pool_volume(void)
{
    faults.before_unlink = NULL;
    ck_assert_int_eq(rename(moving, scratch_path("pool/saved")), 0);
}

START_TEST(a_directory_that_moves_out_of_a_pool_volume_keeps_its_files)
{
    static const struct {
        int depth, kept; /* the removal that is under way cannot be called back */
    } cases[] = {{1, 99}, {64, 99}, {200, 91}};

    rig_mount("tmpfs", "pool", "tmpfs", NULL);
    scratch_file("pool/volume/localvol-volume", "size=1048576\n");
    root = scratch_path("pool/volume/data");
    _cleanup_(buffer_clear) Buffer path = {0};
    buffer_printf(&path, "%s", root);
    for (int i = 0; i < cases[_i].depth; i++)
        buffer_printf(&path, "/d");
    moving = path.data;
    run_script("mkdir -p $1; cd $1; seq 100 | xargs touch", moving);

    trial_begin(root, WIPE_ZERO);
    faults.before_unlink = move_out_of_pool_volume;
    expect_empty();
    _cleanup_(text_list_clear) TextList saved = {0};
    ck_assert_int_eq(path_list(scratch_path("pool/saved"), &saved, NULL), 0);
    ck_assert_int_ge((int)saved.count, cases[_i].kept);
}

static void dawdle(void)
{
    usleep(1000);
}

static WipeSignal pause_midway_then_stop(void)
{
    static uint64_t paused_at;
    static unsigned polls;
    if (faults.changes < 650)
        return WIPE_GO;
    if (polls++ == 0)
        paused_at = faults.changes;
    ck_assert_uint_eq(faults.changes, paused_at);
    return polls < 4 ? WIPE_PAUSE : WIPE_STOP;
}

START_TEST(a_pause_holds_every_thread)
{
    begin("tmpfs");
    run_script("cd $1; for d in $(seq 20); do mkdir $d; (cd $d; seq 100 | xargs touch); done", root);
    faults.before_unlink = dawdle;
    trial.poll = pause_midway_then_stop;
    trial_expect(WIPE_STOPPED, VERDICT_OK);
    ck_assert_uint_lt(faults.changes, 2000);
    faults.before_unlink = NULL;
    trial.poll = NULL;
    expect_empty();
}

START_TEST(an_absent_mount_or_a_damaged_record_removes_nothing)
{
    const char *beneath = scratch_file("volume/precious", "kept");
    begin("tmpfs");
    scratch_file("volume/file", "kept");
    trial.request.root_state = "v1 nonsense";
    trial_expect(WIPE_FAILED, VERDICT_UNREADABLE);
    ck_assert_uint_eq(faults.changes, 0);
    rig_unmount(root);
    trial_expect(WIPE_REFUSED, VERDICT_NOT_A_MOUNT);
    ck_assert_int_eq(access(beneath, F_OK), 0);
}

void add_tree_tests(TCase *tests)
{
    tcase_add_loop_test(tests, whatever_a_tenant_leaves_goes, 0, ARRAY_SIZE(types) + 1);
    tcase_add_test(tests, without_a_record_the_root_keeps_owner_and_mode);
    tcase_add_loop_test(tests, a_full_filesystem_is_emptied, 0, ARRAY_SIZE(types));
    tcase_add_loop_test(tests, depth_needs_few_descriptors, 0, 2);
    tcase_add_test(tests, subvolumes_and_snapshots_go);
    tcase_add_loop_test(tests, a_bind_of_the_same_filesystem_is_not_entered, 0, 2);
    tcase_add_test(tests, a_directory_that_moves_out_is_not_followed);
    tcase_add_loop_test(tests, a_directory_that_moves_out_of_a_pool_volume_keeps_its_files, 0, 3);
    tcase_add_test(tests, a_pause_holds_every_thread);
    tcase_add_test(tests, an_absent_mount_or_a_damaged_record_removes_nothing);
}
