/* What a tenant can set on a tree's root. Each result is read with the filesystem's own tools. */
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/fscrypt.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include "cleaner/root_state.h"
#include "tests/unit/cleaner.h"

#define DESCRIBE \
    "cd $1; describe() { ls -A; stat -c '%u %g %a' .; lsattr -dv .; getfattr -dm - .;" \
    "  xfs_io -rc 'stat' . | grep -E 'fsxattr.(xflags|projid|extsize|cowextsize)' | sed 's/0x[^ ]*//; " \
    "s/X]/-]/';" \
    "  btrfs property get . 2>/dev/null || true; };"

static const char *root;
static char *state;

static void mount_new(const char *type, const char *options)
{
    RigLoop loop = rig_loop("image", 320 * RIG_MIB, 0);
    rig_run("sh", "-ec", "mkfs.$0 -q $1 $2 >/dev/null", type, options, loop.node);
    root = rig_mount(loop.node, "volume", type, NULL);
    close_fd(&loop.fd);
}

static void offer(void)
{
    Error error;
    _cleanup_close_ int root_fd = open(root, O_RDONLY | O_CLOEXEC);
    assert_ok(root_state_capture(root_fd, &state, &error), &error);
    run_script(DESCRIBE "describe >../first", root);
    trial_begin(root, WIPE_ZERO);
    trial.request.root_state = state;
}

static void expect_as_first_offered(void)
{
    trial_expect(WIPE_DONE, VERDICT_OK);
    run_script(DESCRIBE "describe | diff ../first -", root);
}

static const struct {
    const char *type, *options, *host, *tenant;
} changes[] = {
    {"btrfs", "", "", "touch file; btrfs property set -ts . ro true"},
    {"btrfs", "", "", "btrfs property set . compression zstd"},
    {"btrfs", "", "btrfs property set . compression zstd", "chattr +A ."},
    {"btrfs", "", "btrfs property set . compression zstd", "chattr -c .; chattr +C ."},
    {"btrfs", "", "chattr +C .", "chattr -C .; chattr +c ."},
    {"xfs", "", "", "xfs_io -c 'extsize 16m' -c 'cowextsize 8m' -c 'chproj 7' -c 'chattr +PnfSt' ."},
    {"xfs", "-d extszinherit=256,projinherit=5", "", "xfs_io -c 'extsize 0' -c 'chproj 7' -c 'chattr -P' ."},
    {"xfs", "", "", "mkdir lost+found"},
    {"ext4", "", "", "rmdir lost+found"},
    {"ext4", "", "", "chattr -e .; chattr +DST ."},
    {"ext4", "-O ^metadata_csum", "", "chattr -v 1234 ."},
};

START_TEST(the_root_is_as_first_offered)
{
    mount_new(changes[_i].type, changes[_i].options);
    rig_run("env", "-C", root, "sh", "-ec", changes[_i].host);
    offer();
    rig_run("env", "-C", root, "sh", "-ec", changes[_i].tenant);
    run_script(DESCRIBE "! describe | cmp -s ../first -", root);
    expect_as_first_offered();
}

START_TEST(a_record_of_the_first_version_clears_hints_and_keeps_an_inherited_project)
{
    mount_new("xfs", _i ? "-d projinherit=5" : "");
    offer();
    trial.request.root_state = _i ? "v1 0 0 755 20000000" : "v1 0 0 755 0";
    run_script("xfs_io -c 'extsize 16m' -c 'chattr +n' $1; chmod 700 $1", root);
    if (!_i)
        run_script("xfs_io -c 'chproj 7' -c 'chattr +P' $1", root);
    expect_as_first_offered();
}

START_TEST(a_subvolume_that_was_offered_read_only_stays_so)
{
    mount_new("btrfs", "");
    run_script("touch $1/file; btrfs property set -ts $1 ro true", root);
    offer();
    trial_expect(WIPE_FAILED, VERDICT_UNREADABLE);
    run_script(DESCRIBE "describe | diff ../first -", root);
}

START_TEST(a_received_uuid_goes)
{
    mount_new("btrfs", "");
    offer();
    _cleanup_close_ int fd = open(root, O_RDONLY | O_CLOEXEC);
    struct btrfs_ioctl_received_subvol_args received = {.uuid = "tenant-secret", .stransid = 7};
    ck_assert_int_eq(ioctl(fd, BTRFS_IOC_SET_RECEIVED_SUBVOL, &received), 0);
    expect_as_first_offered();
    struct btrfs_ioctl_get_subvol_info_args info = {0};
    ck_assert_int_eq(ioctl(fd, BTRFS_IOC_GET_SUBVOL_INFO, &info), 0);
    ck_assert(info.received_uuid[0] == 0 && info.stransid == 0);
}

START_TEST(more_attributes_than_can_be_listed_go)
{
    mount_new(_i ? "btrfs" : "xfs", "");
    run_script("setfattr -n user.operator -v kept $1", root);
    offer();
    for (int i = 0; i < 1000; i++) {
        _cleanup_free_ char *name = xasprintf("user.%0200d", i);
        ck_assert_int_eq(setxattr(root, name, "tenant-secret", 13, 0), 0);
    }
    expect_as_first_offered();
}

START_TEST(a_root_that_was_encrypted_is_not_offered_again)
{
    mount_new("ext4", "-O encrypt");
    run_script("mkdir $1/part", root);
    const char *directory = scratch_path("volume/part");
    root = rig_bind(directory, "part");
    offer();
    int fd = open(root, O_RDONLY | O_CLOEXEC);
    struct fscrypt_policy_v1 policy = {.contents_encryption_mode = FSCRYPT_MODE_AES_256_XTS,
                                       .filenames_encryption_mode = FSCRYPT_MODE_AES_256_CTS};
    ck_assert_int_eq(ioctl(fd, FS_IOC_SET_ENCRYPTION_POLICY, &policy), 0);
    close(fd);
    trial_expect(WIPE_FAILED, VERDICT_UNREADABLE);
    assert_contains(trial.finding.detail, "encryption policy");

    trial.request.single_use = true;
    trial_expect(WIPE_DONE, VERDICT_OK);

    trial.request.single_use = false;
    rig_unmount(root);
    run_script("rmdir $1; mkdir $1", directory);
    rig_bind(directory, "part");
    trial_expect(WIPE_DONE, VERDICT_OK);
}

/* No kernel that the tests run on has ZFS, so its answers are injected. */
START_TEST(zfs_snapshots_hold_a_volume_back_and_nounlink_does_not)
{
    root = rig_mount("tmpfs", "volume", "tmpfs", NULL);
    trial_begin(root, WIPE_ZERO);
    const char *snapshot = scratch_file("volume/.zfs/snapshot/daily/file", "tenant-secret");
    const char *file = scratch_file("volume/file", "tenant-secret");
    faults.zfs = true;
    faults.zfs_flags = ZFS_NOUNLINK | ZFS_ARCHIVE;
    trial_expect(WIPE_REFUSED, VERDICT_SNAPSHOTS);
    assert_contains(trial.finding.detail, "daily");
    ck_assert(access(snapshot, F_OK) == 0 && access(file, F_OK) < 0);
    ck_assert_uint_eq(faults.zfs_flags, ZFS_ARCHIVE);

    run_script("rm -r $1/.zfs/snapshot/daily", root);
    trial_expect(WIPE_DONE, VERDICT_OK);

    faults.zfs = false; /* anywhere else it is a tenant's */
    trial_expect(WIPE_DONE, VERDICT_OK);
    ck_assert_int_lt(access(scratch_path("volume/.zfs"), F_OK), 0);
}

void add_root_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_root_is_as_first_offered, 0, ARRAY_SIZE(changes));
    tcase_add_loop_test(tests, a_record_of_the_first_version_clears_hints_and_keeps_an_inherited_project, 0,
                        2);
    tcase_add_test(tests, a_subvolume_that_was_offered_read_only_stays_so);
    tcase_add_test(tests, a_received_uuid_goes);
    tcase_add_loop_test(tests, more_attributes_than_can_be_listed_go, 0, 2);
    tcase_add_test(tests, a_root_that_was_encrypted_is_not_offered_again);
    tcase_add_test(tests, zfs_snapshots_hold_a_volume_back_and_nounlink_does_not);
}
