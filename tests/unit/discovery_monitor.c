#include <poll.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "discovery/monitor.h"
#include "tests/unit/discovery_probe.h"

#define PATIENCE_MSEC 60000

static Monitor *monitor;
static TextList seen;

static char *describe(ChangeKind kind, const char *path, dev_t number)
{
    return xasprintf("%d %s %ju", kind, path ? path : "", (uintmax_t)number);
}

static void record(const Change *change, void *userdata)
{
    *ARRAY_APPEND(seen.items, seen.count) = describe(change->kind, change->path, change->number);
}

static void watch(const char *name)
{
    Error error;
    if (!monitor)
        assert_ok(monitor_new(test_host(), &monitor, &error), &error);
    assert_ok(monitor_watch(monitor, scratch_path(name), &error), &error);
}

static void await(ChangeKind kind, const char *name, dev_t number)
{
    _cleanup_free_ char *wanted = describe(kind, name ? scratch_path(name) : NULL, number);
    while (!text_list_contains(&seen, wanted)) {
        struct pollfd ready = {.fd = monitor_fd(monitor), .events = POLLIN};
        ck_assert_msg(poll(&ready, 1, PATIENCE_MSEC) == 1, "no change \"%s\"", wanted);
        monitor_dispatch(monitor, record, NULL);
    }
}

static void await_path(const char *name)
{
    await(CHANGE_PATH, name, 0);
    text_list_clear(&seen);
}

/* inotify queues an event before the call that caused it returns, so there is nothing to wait for. */
static void assert_no_path_changed(void)
{
    monitor_dispatch(monitor, record, NULL);
    for (size_t i = 0; i < seen.count; i++)
        ck_assert_msg(!text_starts_with(seen.items[i], "0 "), "unexpected change \"%s\"", seen.items[i]);
}

START_TEST(a_directory_may_come_later)
{
    watch("a/b");
    scratch_file("a/b/first", "");
    await_path("a/b");
    scratch_file("a/b/s p\xc3\xa4"
                 "ce",
                 "");
    await_path("a/b/s p\xc3\xa4"
               "ce");

    scratch_file("beside", "");
    scratch_file("a/beside", "");
    _cleanup_(buffer_clear) Buffer content = {0};
    ck_assert_int_eq(file_read(scratch_path("a/b/first"), 1, &content, NULL), 0);
    assert_no_path_changed();

    ck_assert_int_eq(rename(scratch_path("a"), scratch_path("old")), 0);
    await_path("a/b");
    scratch_file("old/b/second", "");
    assert_no_path_changed();
}
END_TEST

START_TEST(a_config_map_swaps_its_link)
{
    scratch_file("c/..1/key", "1");
    scratch_file("c/..2/key", "2");
    ck_assert_int_eq(symlink("..1", scratch_path("c/..data")), 0);
    ck_assert_int_eq(symlink("..data/key", scratch_path("c/key")), 0);
    watch("c/key");

    ck_assert_int_eq(symlink("..2", scratch_path("c/..new")), 0);
    assert_no_path_changed();
    ck_assert_int_eq(rename(scratch_path("c/..new"), scratch_path("c/..data")), 0);
    await_path("c/key");
    scratch_file("c/..2/key", "3");
    await_path("c/key");
}
END_TEST

START_TEST(watches_are_counted)
{
    ck_assert_int_eq(symlink(scratch_path("later/target"), scratch_path("link")), 0);
    watch("link");
    watch("link");
    monitor_unwatch(monitor, scratch_path("link"));
    scratch_file("later/target", "");
    await_path("link");

    monitor_unwatch(monitor, scratch_path("link"));
    scratch_file("later/target", "again");
    assert_no_path_changed();
    monitor_free(monitor);
}
END_TEST

START_TEST(an_overflow_is_reported_and_survived)
{
    const char *names[] = {scratch_file("d/a", ""), scratch_path("d/b")};
    watch("d");
    watch("later");

    _cleanup_(buffer_clear) Buffer limit = {0};
    ck_assert_int_eq(file_read("/proc/sys/fs/inotify/max_queued_events", 64, &limit, NULL), 0);
    unsigned long count = strtoul(limit.data, NULL, 10) / 2 + 1;
    for (unsigned long i = 0; i < count; i++)
        if (rename(names[i % 2], names[1 - i % 2]) < 0)
            ck_abort_msg("cannot rename");
    ck_assert_int_eq(mkdir(scratch_path("later"), 0755), 0);
    await(CHANGE_LOST, NULL, 0);

    scratch_file("later/entry", "");
    await_path("later/entry");
}
END_TEST

START_TEST(a_directory_may_be_mounted_over)
{
    rig_enter();
    scratch_file("d/under", "");
    watch("d");
    rig_mount("tmpfs", "d", "tmpfs", NULL);
    struct stat mounted;
    ck_assert_int_eq(stat(scratch_path("d"), &mounted), 0);
    await(CHANGE_MOUNT, "d", mounted.st_dev);
    await(CHANGE_USE, NULL, 0);
    await_path("d");

    scratch_file("d/over", "");
    await_path("d/over");
    rig_unmount(scratch_path("d"));
    await(CHANGE_MOUNT, "d", mounted.st_dev);
    await_path("d");
    scratch_file("d/under", "again");
    await_path("d/under");
}
END_TEST

START_TEST(devices_are_seen_to_come_and_be_written)
{
    watch("link");
    RigLoop loop = rig_loop("a.img", RIG_MIB, 0);
    await(CHANGE_DEVICE, NULL, loop.number);
    ck_assert_int_eq(symlink(loop.node, scratch_path("link")), 0);
    await_path("link");
    write_at(loop.node, 0, "x");
    await_path("link");
}
END_TEST

START_TEST(udev_is_followed_through_its_records_where_it_cannot_be_heard)
{
    rig_enter();
    const char *draft = scratch_file("run/udev/data/.#new", "E:ID_SERIAL=a\n");
    ck_assert_int_eq(mount(scratch_path("run"), "/run", NULL, MS_BIND, NULL), 0);
    watch("unrelated");
    ck_assert_int_eq(rename(draft, scratch_path("run/udev/data/b4000:17")), 0);
    await(CHANGE_DEVICE, NULL, makedev(4000, 17));
    assert_no_path_changed();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_directory_may_come_later);
    tcase_add_test(tests, a_config_map_swaps_its_link);
    tcase_add_test(tests, watches_are_counted);
    tcase_add_test(tests, an_overflow_is_reported_and_survived);
    if (!rig_available(tests))
        return;
    tcase_add_test(tests, a_directory_may_be_mounted_over);
    tcase_add_test(tests, devices_are_seen_to_come_and_be_written);
    tcase_add_test(tests, udev_is_followed_through_its_records_where_it_cannot_be_heard);
}
