/* Hardware that a build machine lacks, as a made-up /sys in a private mount namespace. No node is opened. */
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "discovery/device.h"
#include "tests/unit/discovery_probe.h"

#define UNUSED_MAJOR 4000

static void start_sysfs(void)
{
    rig_enter();
    scratch_file("sys/kernel/uevent_seqnum", "0\n");
    ck_assert_int_eq(mount(scratch_path("sys"), "/sys", NULL, MS_BIND, NULL), 0);
    rig_run("mkdir", "-p", scratch_path("sys/block"), scratch_path("sys/class/block"),
            scratch_path("sys/dev/block"));
}

static void set(const char *directory, const char *attribute, const char *value)
{
    _cleanup_free_ char *name = xasprintf("%s/%s", directory + 1, attribute);
    scratch_file(name, value);
}

static void link_to(const char *directory, const char *parent, const char *name)
{
    _cleanup_free_ char *link = path_join(scratch_path(parent), name);
    ck_assert_int_eq(symlink(directory, link), 0);
}

/* `attributes` are pairs of name and value. Returns a node for the device. */
#define add_disk(bus, name, ...) add_disk_with(bus, name, (const char *const[]){__VA_ARGS__, NULL})
static const char *add_disk_with(const char *bus, const char *name, const char *const *attributes)
{
    static unsigned count;
    _cleanup_free_ char *directory = xasprintf("/sys/devices/%s/block/%s", bus, name);
    _cleanup_free_ char *sequence = xasprintf("%u", ++count);
    _cleanup_free_ char *number = xasprintf("%u:%u", UNUSED_MAJOR, count);
    set(directory, "dev", number);
    set(directory, "diskseq", sequence);
    set(directory, "size", "2048\n");
    set(directory, "ro", "0\n");
    set(directory, "uevent", "");
    set(directory, "device/uevent", "");
    for (; *attributes; attributes += 2)
        set(directory, attributes[0], attributes[1]);
    set("/sys", "kernel/uevent_seqnum", sequence);

    link_to(directory, "sys/block", name);
    link_to(directory, "sys/class/block", name);
    link_to(directory, "sys/dev/block", number);
    ck_assert_int_eq(mknod(scratch_path(name), S_IFBLK, makedev(UNUSED_MAJOR, count)), 0);
    return scratch_path(name);
}

static Finding use_unopened(const char *path)
{
    return use_check(test_host(), probe_ok(path), USE_HELD_BY_CALLER);
}

START_TEST(nvme_namespaces_share_a_serial)
{
    start_sysfs();
    const char *one = add_disk("0000:5e:00.0/nvme0", "nvme0n1", "wwid", "nvme.1b36-61-51-00000001\n", "nsid",
                               "1\n", "device/serial", "../a b   \n", "device/model", "Fast   \n");
    const char *two = add_disk("0000:5e:00.0/nvme0", "nvme0n2", "wwid", "eui.0025\n", "nsid", "2\n",
                               "device/serial", "../a b   \n", "device/model", "Fast   \n");
    add_disk("0000:5e:00.0/nvme0", "nvme0c0n2", "wwid", "eui.0025\n", "hidden", "1\n");

    const Storage *first = probe_ok(one), *second = probe_ok(two);
    ck_assert_str_eq(first->identity.primary, "serial:Fast:%2E%2E%2Fa+b#1");
    ck_assert_str_eq(second->identity.primary, "wwid:eui.0025");
    ck_assert_str_eq(first->slot, "PCI 0000:5e:00.0");
    ck_assert(!first->identity.weak && first->media == MEDIA_NVME);
    ck_assert_int_eq(match(first, second), IDENTITY_DIFFERENT);
    assert_finding(use_unopened(two), VERDICT_OK, "");
}
END_TEST

START_TEST(a_twin_makes_a_serial_weak)
{
    start_sysfs();
    const char *path = add_disk("0:0:0:0", "sda", "device/vpd_pg80", "\x01\x80\x01\x04 S1 ");
    const Storage *alone = probe_ok(path);
    ck_assert_str_eq(alone->serial, "S1");
    ck_assert(!alone->identity.weak);

    const Storage *twin = probe_ok(add_disk("virtio1", "vdb", "serial", "S1"));
    const Storage *now = probe_ok(path);
    ck_assert(twin->identity.weak && now->identity.weak);
    ck_assert_int_eq(match(alone, now), IDENTITY_SAME);
    ck_assert_int_eq(match(alone, twin), IDENTITY_IN_DOUBT);
    ck_assert(probe_ok(add_disk("virtio2", "vdc", "serial", ""))->identity.weak);
}
END_TEST

START_TEST(a_disk_that_is_leaving_does_not_pass_for_one_without_a_serial)
{
    start_sysfs();
    const char *disk = add_disk("0:0:0:0", "sda", "device/model", "Fast");
    ck_assert_int_eq(unlink("/sys/block/sda/device/uevent"), 0);
    const char *mapping = add_disk("virtual", "dm-0", "queue/rotational", "0");

    ck_assert_int_eq(probe(disk)->identity.kind, IDENTITY_NONE);
    ck_assert_int_eq(probe(mapping)->identity.kind, IDENTITY_NONE);
}
END_TEST

START_TEST(an_identifier_that_fails_is_not_absent)
{
    start_sysfs();
    const char *sick = add_disk("0:0:0:0", "sda", "device/wwid/unreadable", "");
    ck_assert_int_eq(probe(sick)->finding.verdict, VERDICT_UNREADABLE);
    ck_assert(!probe_ok(add_disk("virtio1", "vdb", "serial", "S1"))->identity.weak);
}
END_TEST

START_TEST(paths_and_holders_are_named)
{
    start_sysfs();
    const char *path = add_disk("session1/target0/0:0:0:0", "sda", "device/wwid", "naa.6001\n");
    add_disk("session2/target1/1:0:0:0", "sdb", "device/wwid", "naa.6001\n");
    assert_finding(use_unopened(path), VERDICT_MULTIPATH_MEMBER, "/dev/sdb");

    const char *held =
        add_disk("2:0:0:0", "sdc", "holders/dm-1/dm/name", "vg-lv\n", "holders/md0/md/uuid", "1\n");
    assert_finding(use_unopened(held), VERDICT_HOLDERS, "/dev/mapper/vg-lv, /dev/md0");

    const char *map =
        add_disk("virtual", "dm-0", "dm/uuid", "mpath-36001\n", "slaves/sda", "", "slaves/sdb", "");
    ck_assert(is_on(probe_ok(map), probe_ok(path)));
    const Storage *suspended =
        probe(add_disk("virtual", "dm-1", "dm/uuid", "LVM-ab\n", "dm/suspended", "1\n"));
    ck_assert_int_eq(suspended->finding.verdict, VERDICT_SUSPENDED);
    ck_assert_str_eq(suspended->identity.primary, "dm:LVM-ab");

    _cleanup_(device_list_clear) DeviceList list = {0};
    Error error;
    assert_ok(device_list_read(test_host(), &list, &error), &error);
    ck_assert_uint_eq(list.count, 5);
    ck_assert(list.items[0].type == DEVICE_MULTIPATH && list.items[0].network_backed);
    ck_assert(list.items[1].type == DEVICE_LVM && list.items[1].suspended);
    ck_assert(list.items[2].network_backed && !list.items[4].network_backed);
}
END_TEST

void add_tests(TCase *tests)
{
    if (!rig_available(tests))
        exit(text_equal(getenv("CI"), "true") ? EXIT_FAILURE : EXIT_SKIPPED);
    tcase_add_test(tests, nvme_namespaces_share_a_serial);
    tcase_add_test(tests, a_twin_makes_a_serial_weak);
    tcase_add_test(tests, a_disk_that_is_leaving_does_not_pass_for_one_without_a_serial);
    tcase_add_test(tests, an_identifier_that_fails_is_not_absent);
    tcase_add_test(tests, paths_and_holders_are_named);
}
