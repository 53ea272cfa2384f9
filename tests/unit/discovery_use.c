/* Use and content, on real devices. */
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "tests/unit/discovery_probe.h"

#define GIB (1024 * RIG_MIB)

static Finding content_of(const char *path, ContentScan *scan)
{
    _cleanup_(storage_clear) Storage storage = {0};
    _cleanup_close_ int fd = storage_open(test_host(), path, &probe_ok(path)->identity, O_RDONLY, &storage);
    ck_assert_msg(fd >= 0, "%s", storage.finding.detail);
    return scan ? content_check_clean(fd, &storage, scan) : content_check_blank(fd, &storage);
}

START_TEST(a_device_is_used_through_its_partitions)
{
    RigLoop loop = rig_loop("a.img", 32 * RIG_MIB, 0);
    const char *first = rig_partition(&loop, 1, RIG_MIB, 8 * RIG_MIB);
    const char *second = rig_partition(&loop, 2, 16 * RIG_MIB, 8 * RIG_MIB);
    assert_finding(use_of(loop.node), VERDICT_OK, "");

    rig_mkfs(first, "ext4");
    const char *path = rig_mount(first, "m", "ext4", NULL);
    assert_finding(use_of(loop.node), VERDICT_MOUNTED, first);
    assert_finding(use_of(second), VERDICT_OK, "");
    rig_unmount(path);

    RigLoop pin = rig_loop_attach(second, (RigLoopOptions){0});
    assert_finding(use_of(loop.node), VERDICT_LOOP_ON_TOP, pin.node);
    rig_loop_detach(&pin);
    assert_finding(use_of(second), VERDICT_OK, "");

    _cleanup_close_ int fd = open(second, O_RDONLY | O_EXCL | O_CLOEXEC);
    assert_finding(use_of(loop.node), VERDICT_BUSY, loop.node);
    assert_finding(use_check(test_host(), probe_ok(second), USE_HELD_BY_CALLER), VERDICT_OK, "");
}
END_TEST

START_TEST(loop_devices_may_share_a_file_but_no_byte)
{
    RigLoop all = rig_loop("a.img", 4 * RIG_MIB, 0);
    RigLoop low = rig_loop_attach(all.image, (RigLoopOptions){.size_limit = RIG_MIB});
    RigLoop high = rig_loop_attach(all.image, (RigLoopOptions){.offset = RIG_MIB});
    assert_finding(use_of(high.node), VERDICT_LOOP_ON_TOP, all.node);
    rig_loop_detach(&all);
    assert_finding(use_of(high.node), VERDICT_OK, "");
    ck_assert_int_eq(match(probe_ok(low.node), probe_ok(high.node)), IDENTITY_DIFFERENT);
}
END_TEST

START_TEST(a_tree_is_used_by_pods_mounts_and_loops)
{
    rig_mount("tmpfs", "m", "tmpfs", NULL);
    scratch_file("m/a/sub/file", "");
    scratch_file("m/a-b/file", "");
    const char *a = rig_bind(scratch_path("m/a"), "a"), *sibling = rig_bind(scratch_path("m/a-b"), "b");
    assert_finding(use_of(a), VERDICT_OK, "");

    static const struct {
        const char *source, *target;
        Verdict verdict;
    } mounts[] = {
        {"a", "k/pods/1/volumes/kubernetes.io~local-volume/pv", VERDICT_POD_MOUNT},
        {"a/sub", "k/pods/1/volume-subpaths/pv/app/0", VERDICT_POD_MOUNT},
        {"b", "a/sub", VERDICT_NESTED_MOUNT},
        {"b", "m/a/sub", VERDICT_NESTED_MOUNT},
    };
    for (size_t i = 0; i < ARRAY_SIZE(mounts); i++) {
        const char *target = rig_bind(scratch_path(mounts[i].source), mounts[i].target);
        assert_finding(use_of(a), mounts[i].verdict, target);
        assert_finding(use_of(sibling), VERDICT_OK, "");
        rig_unmount(target);
    }

    RigLoop loop = rig_loop("a/sub/a.img", RIG_MIB, 0);
    assert_finding(use_of(a), VERDICT_LOOP_ON_TOP, loop.node);
    assert_finding(use_of(sibling), VERDICT_OK, "");
}
END_TEST

START_TEST(the_table_of_the_node_counts_and_must_be_readable)
{
    const Storage *tree = probe_ok(rig_mount("tmpfs", "m", "tmpfs", NULL));
    _cleanup_(host_freep) Host *host = NULL;
    ck_assert_int_eq(host_new(scratch_path("proc"), &host, NULL), 0);
    assert_finding(use_check(host, tree, USE_TRY_EXCLUSIVE), VERDICT_UNREADABLE, "mountinfo");

    _cleanup_free_ char *line =
        xasprintf("9 1 0:%u / /k/pods/1/volumes/kubernetes.io~local-volume/pv rw - tmpfs tmpfs rw\n",
                  minor(tree->device_number));
    scratch_file("proc/1/mountinfo", line);
    assert_finding(use_check(host, tree, USE_TRY_EXCLUSIVE), VERDICT_POD_MOUNT, "/k/pods/1");

    scratch_file("proc/1/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda1 rw\nbroken\n");
    assert_finding(use_check(host, tree, USE_TRY_EXCLUSIVE), VERDICT_UNREADABLE, "mountinfo");
}
END_TEST

START_TEST(signatures_and_tables_are_data)
{
    RigLoop loop = rig_loop("a.img", 8 * RIG_MIB, 0);
    assert_finding(content_of(loop.node, NULL), VERDICT_OK, "");

    /* Written to the file, behind the page cache of the device. */
    write_table(loop.image, "label: gpt\n,\n");
    assert_finding(content_of(loop.node, NULL), VERDICT_PARTITION_TABLE, "gpt");
    rig_run("fallocate", "--punch-hole", "--length", "1MiB", loop.image);
    assert_finding(content_of(loop.node, NULL), VERDICT_PARTITION_TABLE, "gpt");

    rig_run("mkfs.ext4", "-qF", "-L", "orders", loop.node);
    assert_finding(content_of(loop.node, NULL), VERDICT_SIGNATURE, "ext4, labelled \"orders\"");
}
END_TEST

START_TEST(a_copy_of_the_ceph_label_is_data)
{
    RigLoop loop = rig_loop("a.img", 11 * GIB, 4096);
    write_at(loop.image, 10 * GIB, "bluestore block device\n");
    assert_finding(content_of(loop.node, NULL), VERDICT_SIGNATURE, "ceph_bluestore");
}
END_TEST

START_TEST(clean_means_zero_to_the_last_byte)
{
    uint64_t size = 2 * RIG_MIB + 512;
    RigLoop loop = rig_loop("a.img", size, 0);
    ContentScan scan = {0};
    assert_finding(content_of(loop.node, &scan), VERDICT_OK, "");
    ck_assert_uint_eq(scan.done_bytes, size);

    write_at(loop.image, size - 1, "x");
    assert_finding(content_of(loop.node, NULL), VERDICT_OK, "");
    assert_finding(content_of(loop.node, &scan), VERDICT_NOT_ZERO, "2097663");
    scan.cancelled = true;
    assert_finding(content_of(loop.node, &scan), VERDICT_UNREADABLE, "cancelled");
}
END_TEST

START_TEST(only_an_empty_lost_and_found_is_blank)
{
    const char *path = rig_filesystem("m", "ext4", 8 * RIG_MIB);
    assert_finding(content_of(path, NULL), VERDICT_OK, "");
    const char *found = scratch_file("m/lost+found/#12", "");
    assert_finding(content_of(path, NULL), VERDICT_FILES, "lost+found");
    ck_assert_int_eq(unlink(found), 0);
    ck_assert_int_eq(rmdir(scratch_path("m/lost+found")), 0);
    ck_assert_int_eq(symlink("nowhere", scratch_path("m/lost+found")), 0);
    assert_finding(content_of(path, NULL), VERDICT_FILES, "lost+found");
    scratch_file("m/.hidden", "");
    assert_finding(content_of(path, &(ContentScan){0}), VERDICT_FILES, ".hidden");
}
END_TEST

void add_tests(TCase *tests)
{
    if (!rig_available(tests))
        exit(text_equal(getenv("CI"), "true") ? EXIT_FAILURE : EXIT_SKIPPED);
    tcase_add_test(tests, a_device_is_used_through_its_partitions);
    tcase_add_test(tests, loop_devices_may_share_a_file_but_no_byte);
    tcase_add_test(tests, a_tree_is_used_by_pods_mounts_and_loops);
    tcase_add_test(tests, the_table_of_the_node_counts_and_must_be_readable);
    tcase_add_test(tests, signatures_and_tables_are_data);
    tcase_add_test(tests, a_copy_of_the_ceph_label_is_data);
    tcase_add_test(tests, clean_means_zero_to_the_last_byte);
    tcase_add_test(tests, only_an_empty_lost_and_found_is_blank);
}
