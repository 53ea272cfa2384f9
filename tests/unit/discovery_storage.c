#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/clock.h"
#include "discovery/device.h"
#include "tests/unit/discovery_probe.h"

static Verdict verdict_of(const char *path)
{
    return probe(path)->finding.verdict;
}

START_TEST(what_is_no_storage_says_why)
{
    ck_assert_int_eq(mkdir(scratch_path("plain"), 0755), 0);
    ck_assert_int_eq(mkdir(scratch_path("lost+found"), 0755), 0);
    ck_assert_int_eq(mkfifo(scratch_path("fifo"), 0644), 0);
    ck_assert_int_eq(symlink("plain", scratch_path("to-plain")), 0);
    ck_assert_int_eq(symlink("to-plain/later", scratch_path("dangling")), 0);
    ck_assert_int_eq(symlink("circle", scratch_path("circle")), 0);

    ck_assert_int_eq(verdict_of(scratch_path("missing")), VERDICT_ABSENT);
    ck_assert_int_eq(verdict_of(scratch_path("plain")), VERDICT_NOT_A_MOUNT);
    ck_assert_int_eq(verdict_of(scratch_path("to-plain")), VERDICT_NOT_A_MOUNT);
    ck_assert_int_eq(verdict_of(scratch_path("lost+found")), VERDICT_LOST_AND_FOUND);
    ck_assert_int_eq(verdict_of(scratch_path("fifo")), VERDICT_NOT_STORAGE);
    ck_assert_int_eq(verdict_of(scratch_file("file", "")), VERDICT_NOT_STORAGE);
    ck_assert_int_eq(verdict_of(scratch_path("circle")), VERDICT_DANGLING_LINK);
    ck_assert_int_eq(verdict_of(scratch_path("dangling")), VERDICT_DANGLING_LINK);
    assert_contains(probe(scratch_path("dangling"))->target, "/plain/later");
}
END_TEST

START_TEST(a_directory_is_listed_in_order_up_to_a_limit)
{
    const char *file = scratch_file("d/b", "");
    scratch_file("d/a \xc3\xa9", "");
    _cleanup_(text_list_clear) TextList names = {0};
    ck_assert_int_eq(storage_list_directory(scratch_path("d"), &names, NULL), 0);
    ck_assert_uint_eq(names.count, 2);
    ck_assert_str_eq(names.items[1], "b");

    for (int i = 2; i <= DIRECTORY_ENTRY_LIMIT; i++) {
        _cleanup_free_ char *path = xasprintf("%s%d", file, i);
        ck_assert_int_eq(link(file, path), 0);
    }
    ck_assert_int_eq(storage_list_directory(scratch_path("d"), &names, NULL), -E2BIG);
    ck_assert_int_eq(storage_list_directory(scratch_path("none"), &names, NULL), -ENOENT);
}
END_TEST

START_TEST(a_loop_device_is_its_file)
{
    RigLoop loop = rig_loop("a.img", 8 * RIG_MIB, 4096);
    const Storage *first = probe_ok(loop.node);
    ck_assert_uint_eq(first->size, 8 * RIG_MIB);
    ck_assert(!first->identity.weak);

    rig_mkfs(loop.node, "ext4");
    ck_assert_int_eq(match(first, probe_ok(loop.node)), IDENTITY_SAME);
    rig_loop_detach(&loop);

    loop = rig_loop_attach(loop.image, (RigLoopOptions){0});
    const Storage *again = probe_ok(loop.node);
    ck_assert_int_eq(match(first, again), IDENTITY_SAME);
    ck_assert_str_ne(first->identity.attachment, again->identity.attachment);

    ck_assert_int_eq(unlink(loop.image), 0);
    ck_assert_int_eq(match(again, probe_ok(loop.node)), IDENTITY_SAME);
    rig_loop_detach(&loop);

    loop = rig_loop("a.img", 8 * RIG_MIB, 0);
    ck_assert_int_eq(match(first, probe_ok(loop.node)), IDENTITY_DIFFERENT);
}
END_TEST

START_TEST(open_proves_identity)
{
    RigLoop loop = rig_loop("a.img", RIG_MIB, 0), other = rig_loop("b.img", RIG_MIB, 0);
    const Identity *expected = &probe_ok(loop.node)->identity;
    _cleanup_(storage_clear) Storage opened = {0}, wrong = {0}, busy = {0};

    _cleanup_close_ int fd = storage_open(test_host(), loop.node, expected, O_RDWR | O_EXCL, &opened);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(storage_open(test_host(), other.node, expected, O_RDWR | O_EXCL, &wrong), -1);
    ck_assert_int_eq(wrong.finding.verdict, VERDICT_REPLACED);
    ck_assert_int_eq(storage_open(test_host(), loop.node, expected, O_RDWR | O_EXCL, &busy), -1);
    ck_assert_int_eq(busy.finding.verdict, VERDICT_BUSY);
}
END_TEST

START_TEST(all_that_is_on_a_device_has_it_beneath)
{
    RigLoop loop = rig_loop("a.img", 32 * RIG_MIB, 0);
    write_table(loop.image, "label: gpt\nstart=2048,size=16384,uuid=11111111-2222-3333-4444-555555555555\n"
                            "start=20480,size=2048,type=21686148-6449-6E6F-744E-656564454649\n");
    const char *node = rig_partition(&loop, 1, RIG_MIB, 8 * RIG_MIB);
    const Storage *disk = probe_ok(loop.node), *partition = probe_ok(node);
    assert_contains(partition->identity.primary, "11111111-2222-3333-4444-555555555555@2048");
    ck_assert(is_on(partition, disk) && !is_on(disk, partition));
    ck_assert_int_eq(verdict_of(rig_partition(&loop, 2, 10 * RIG_MIB, RIG_MIB)), VERDICT_BOOT_PARTITION);

    ck_assert(is_on(probe_ok(rig_loop_attach(node, (RigLoopOptions){0}).node), disk));

    rig_mkfs(node, "ext4");
    const Storage *tree = probe_ok(rig_mount(node, "m", "ext4", NULL));
    const Storage *inner = probe_ok(rig_loop("m/inner.img", RIG_MIB, 0).node);
    ck_assert(is_on(tree, partition) && is_on(tree, disk));
    ck_assert(is_on(inner, tree) && is_on(inner, disk));
}
END_TEST

static const char *const filesystem_types[] = {"ext4", "xfs", "btrfs"};

START_TEST(a_mount_is_its_uuid_and_root)
{
    const char *type = filesystem_types[_i];
    RigLoop loop = rig_loop("a.img", 320 * RIG_MIB, 0);
    rig_mkfs(loop.node, type);
    const Storage *whole = probe_ok(rig_mount(loop.node, "m", type, NULL));
    ck_assert(!whole->identity.weak && is_on(whole, probe_ok(loop.node)));
    assert_finding(use_of(loop.node), VERDICT_MOUNTED, scratch_path("m"));

    scratch_file("m/a/inner/file", "");
    scratch_file("m/a b/file", "");
    const Storage *a = probe_ok(rig_bind(scratch_path("m/a"), "a"));
    const Storage *sibling = probe_ok(rig_bind(scratch_path("m/a b"), "b"));
    const Storage *inner = probe_ok(rig_bind(scratch_path("m/a/inner"), "inner"));
    ck_assert_int_eq(match(a, sibling), IDENTITY_DIFFERENT);
    ck_assert(is_on(a, whole) && is_on(inner, a) && !is_on(sibling, a) && !is_on(a, sibling));

    ck_assert_int_eq(symlink("a", scratch_path("link")), 0);
    ck_assert_int_eq(match(a, probe_ok(scratch_path("link"))), IDENTITY_SAME);
    ck_assert_int_eq(match(whole, probe_ok(rig_mount(loop.node, "again", type, NULL))), IDENTITY_SAME);
}
END_TEST

START_TEST(a_mounted_clone_makes_both_weak)
{
    RigLoop loop = rig_loop("a.img", 8 * RIG_MIB, 0);
    rig_mkfs(loop.node, "ext4");
    rig_run("cp", loop.image, scratch_path("b.img"));
    const Storage *alone = probe_ok(rig_mount(loop.node, "a", "ext4", NULL));

    RigLoop copy = rig_loop_attach(scratch_path("b.img"), (RigLoopOptions){0});
    const Storage *clone = probe_ok(rig_mount(copy.node, "b", "ext4", NULL));
    const Storage *original = probe_ok(scratch_path("a"));
    ck_assert(clone->identity.weak && original->identity.weak);
    ck_assert_str_ne(identity_key(&clone->identity), identity_key(&original->identity));
    ck_assert_int_eq(match(alone, original), IDENTITY_SAME);
    ck_assert_int_eq(match(alone, clone), IDENTITY_IN_DOUBT);
}
END_TEST

START_TEST(a_filesystem_without_a_uuid_is_weak)
{
    RigLoop loop = rig_loop("a.img", 8 * RIG_MIB, 0);
    rig_run("mkfs.ext4", "-qF", "-U", "clear", loop.node);
    ck_assert(probe_ok(rig_mount(loop.node, "m", "ext4", NULL))->identity.weak);
    probe_ok(rig_loop("m/inner.img", RIG_MIB, 0).node);
}
END_TEST

START_TEST(a_new_tmpfs_is_other_storage)
{
    const char *path = rig_mount("tmpfs", "up/m", "tmpfs", "size=1m");
    const Storage *first = probe_ok(path);
    ck_assert_uint_eq(first->size, RIG_MIB);

    ck_assert_int_eq(rename(scratch_path("up"), scratch_path("moved")), 0);
    ck_assert_int_eq(match(first, probe_ok(scratch_path("moved/m"))), IDENTITY_SAME);
    rig_unmount(scratch_path("moved/m"));
    ck_assert_int_eq(verdict_of(scratch_path("moved/m")), VERDICT_NOT_A_MOUNT);

    const Storage *second = probe_ok(rig_mount("tmpfs", "up/m", "tmpfs", "size=1m"));
    ck_assert_int_ne(match(first, second), IDENTITY_SAME);
    ck_assert_str_ne(first->identity.attachment, second->identity.attachment);
}
END_TEST

START_TEST(unusable_storage_keeps_its_identity)
{
    RigLoop loop = rig_loop_attach(scratch_file("a.img", ""), (RigLoopOptions){0});
    ck_assert_int_eq(verdict_of(loop.node), VERDICT_EMPTY);
    ck_assert_int_eq(truncate(loop.image, RIG_MIB), 0);
    const Storage *read_only = probe(rig_loop_attach(loop.image, (RigLoopOptions){.read_only = true}).node);
    ck_assert_int_eq(read_only->finding.verdict, VERDICT_READ_ONLY);
    ck_assert_int_eq(read_only->identity.kind, IDENTITY_LOOP);

    ck_assert_int_eq(verdict_of(rig_mount("ramfs", "empty", "ramfs", NULL)), VERDICT_EMPTY);
    const char *path = rig_mount("tmpfs", "m", "tmpfs", NULL);
    ck_assert_int_eq(mount(NULL, path, NULL, MS_REMOUNT | MS_RDONLY, NULL), 0);
    ck_assert_int_eq(verdict_of(path), VERDICT_READ_ONLY);
}
END_TEST

START_TEST(a_new_loop_device_is_listed_with_its_links)
{
    _cleanup_(device_list_clear) DeviceList before = {0}, list = {0};
    Error error;
    assert_ok(device_list_read(test_host(), &before, &error), &error);
    uint64_t start = clock_now();
    RigLoop loop = rig_loop("a.img", RIG_MIB, 0);
    ck_assert_int_eq(symlink(loop.node, scratch_path("link")), 0);

    _cleanup_(text_list_clear) TextList globs = {0};
    text_list_add(&globs, scratch_path("*"));
    assert_ok(device_list_read(test_host(), &list, &error), &error);
    device_list_add_links(&list, &globs);

    size_t found = 0;
    for (size_t i = 0; i < list.count; i++) {
        const Device *device = &list.items[i];
        if (!text_list_contains(&device->links, scratch_path("link")))
            continue;
        found++;
        ck_assert_str_eq(device->node, loop.node);
        ck_assert(device->type == DEVICE_LOOP && device->size == RIG_MIB && !device->stable_link);
        ck_assert_uint_ge(device->appeared, start - USEC_PER_SEC);
    }
    ck_assert_uint_eq(found, 1);
}
END_TEST

static bool awaits_udev(const RigLoop *loop)
{
    _cleanup_(device_list_clear) DeviceList list = {0};
    Error error;
    assert_ok(device_list_read(test_host(), &list, &error), &error);
    size_t i = 0;
    while (i < list.count && list.items[i].number != loop->number)
        i++;
    ck_assert_uint_lt(i, list.count);
    return list.items[i].awaits_udev;
}

START_TEST(a_device_awaits_udev_only_where_that_keeps_records)
{
    rig_enter();
    scratch_file("run/other", "");
    ck_assert_int_eq(mount(scratch_path("run"), "/run", NULL, MS_BIND, NULL), 0);
    RigLoop loop = rig_loop("a.img", RIG_MIB, 0);
    ck_assert(!awaits_udev(&loop));

    scratch_file("run/udev/data/c1:3", "");
    ck_assert(awaits_udev(&loop));
    _cleanup_free_ char *record = xasprintf("run/udev/data/b%u:%u", major(loop.number), minor(loop.number));
    scratch_file(record, "I:1\n");
    ck_assert(!awaits_udev(&loop));
}
END_TEST

START_TEST(a_container_is_told_what_to_mount)
{
    rig_enter();
    _cleanup_(text_list_clear) TextList directories = {0}, problems = {0};
    const char *disks = rig_mount("tmpfs", "disks", "tmpfs", NULL);
    text_list_add(&directories, disks);
    ck_assert_int_eq(setenv("container", "test", 1), 0);

    const char *volume = rig_filesystem("node", "ext4", 8 * RIG_MIB);
    scratch_file("node/pods/1/volumes/kubernetes.io~empty-dir/state/file", "");
    const char *empty_dir =
        rig_bind(scratch_path("node/pods/1/volumes/kubernetes.io~empty-dir/state"), "state");
    host_check_container(test_host(), empty_dir, &directories, &problems);
    ck_assert_uint_ge(problems.count, 2);
    assert_contains(problems.items[0], "would be lost");
    assert_contains(problems.items[problems.count - 1], "HostToContainer");

    size_t count = problems.count;
    text_list_clear(&problems);
    ck_assert_int_eq(mount(NULL, disks, NULL, MS_SHARED, NULL), 0);
    host_check_container(test_host(), volume, &directories, &problems);
    ck_assert_uint_eq(problems.count, count - 2);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, what_is_no_storage_says_why);
    tcase_add_test(tests, a_directory_is_listed_in_order_up_to_a_limit);
    if (!rig_available(tests))
        return;
    tcase_add_test(tests, a_loop_device_is_its_file);
    tcase_add_test(tests, open_proves_identity);
    tcase_add_test(tests, all_that_is_on_a_device_has_it_beneath);
    tcase_add_loop_test(tests, a_mount_is_its_uuid_and_root, 0, ARRAY_SIZE(filesystem_types));
    tcase_add_test(tests, a_mounted_clone_makes_both_weak);
    tcase_add_test(tests, a_filesystem_without_a_uuid_is_weak);
    tcase_add_test(tests, a_new_tmpfs_is_other_storage);
    tcase_add_test(tests, unusable_storage_keeps_its_identity);
    tcase_add_test(tests, a_new_loop_device_is_listed_with_its_links);
    tcase_add_test(tests, a_device_awaits_udev_only_where_that_keeps_records);
    tcase_add_test(tests, a_container_is_told_what_to_mount);
}
