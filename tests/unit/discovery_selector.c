#include "discovery/selector.h"
#include "tests/unit/support.h"

#define LIST(text) ((TextList){(char *[]){(char[]){text}}, 1})
#define DISK \
    ((Device){.node = (char[]){"/dev/sdb"}, \
              .links = LIST("/dev/disk/by-path/ip-a-iscsi-b"), \
              .properties = LIST("ID_BUS=scsi"), \
              .model = (char[]){"Fast Disk"}, \
              .size = 100})
#define SELECTOR(...) (&(DeviceSelector){__VA_ARGS__})

static Verdict judge(const DeviceSelector *selector, const Device *device, uint64_t now,
                     uint64_t *ret_settled)
{
    _cleanup_(finding_clear) Finding finding = selector_judge(selector, device, now, ret_settled);
    return finding.verdict;
}

START_TEST(every_field_narrows_the_match)
{
    Device disk = DISK;
    ck_assert(selector_matches(SELECTOR(.paths = LIST("/dev/sd?")), &disk));
    ck_assert(selector_matches(SELECTOR(.paths = LIST("/dev/disk/by-path/*")), &disk));
    ck_assert(!selector_matches(SELECTOR(.paths = LIST("/dev/nvme*")), &disk));
    ck_assert(!selector_matches(SELECTOR(.exclude_paths = LIST("*iscsi*")), &disk));
    ck_assert(selector_matches(SELECTOR(.models = LIST("Fast*")), &disk));
    ck_assert(!selector_matches(SELECTOR(.models = LIST("Slow*")), &disk));
    ck_assert(!selector_matches(SELECTOR(.serials = LIST("*")), &disk));
    ck_assert(!selector_matches(SELECTOR(.vendors = LIST("*")), &disk));
    ck_assert(selector_matches(SELECTOR(.udev = LIST("ID_BUS=s*")), &disk));
    ck_assert(!selector_matches(SELECTOR(.udev = LIST("ID_BUS=ata")), &disk));
    ck_assert(!selector_matches(SELECTOR(.udev = LIST("ID=*")), &disk));
    ck_assert(selector_matches(SELECTOR(.rotation = ROTATION_NO, .min_size = 100, .max_size = 100), &disk));
    ck_assert(!selector_matches(SELECTOR(.rotation = ROTATION_YES), &disk));
    ck_assert(!selector_matches(SELECTOR(.min_size = 101), &disk));
    ck_assert(!selector_matches(SELECTOR(.max_size = 99), &disk));
}
END_TEST

START_TEST(types_default_to_whole_disks)
{
    Device disk = DISK;
    ck_assert(!selector_matches(SELECTOR(.types[DEVICE_LOOP] = true), &disk));
    disk.type = DEVICE_LOOP;
    ck_assert(selector_matches(SELECTOR(.types[DEVICE_LOOP] = true), &disk));
    ck_assert(!selector_matches(SELECTOR(.min_size = 1), &disk));
    disk.type = DEVICE_OTHER;
    ck_assert(!selector_matches(SELECTOR(.types[DEVICE_OTHER] = true), &disk));
}
END_TEST

START_TEST(a_network_disk_must_be_named)
{
    Device disk = DISK;
    disk.network_backed = true;
    ck_assert_int_eq(judge(SELECTOR(.min_size = 1), &disk, 0, NULL), VERDICT_NETWORK_BACKED);
    ck_assert_int_eq(judge(SELECTOR(.paths = LIST("*")), &disk, 0, NULL), VERDICT_NETWORK_BACKED);
    ck_assert_int_eq(judge(SELECTOR(.paths = LIST("/d*")), &disk, 0, NULL), VERDICT_NETWORK_BACKED);
    ck_assert_int_eq(judge(SELECTOR(.paths = LIST("/dev/sd*")), &disk, 0, NULL), VERDICT_NETWORK_BACKED);
    ck_assert_int_eq(judge(SELECTOR(.paths = LIST("/dev/sdc")), &disk, 0, NULL), VERDICT_NETWORK_BACKED);
    ck_assert_int_eq(judge(SELECTOR(.paths = LIST("/dev/sdb")), &disk, 0, NULL), VERDICT_OK);
    ck_assert_int_eq(judge(SELECTOR(.paths = LIST("/dev/disk/*iscsi*")), &disk, 0, NULL), VERDICT_OK);
}
END_TEST

START_TEST(only_a_hot_plugged_disk_settles)
{
    Device disk = DISK;
    uint64_t settled = 0;
    ck_assert_int_eq(judge(SELECTOR(.settle_usec = 60), &disk, 10, &settled), VERDICT_OK);
    disk.appeared = 5;
    ck_assert_int_eq(judge(SELECTOR(.settle_usec = 60), &disk, 64, &settled), VERDICT_SETTLING);
    ck_assert_uint_eq(settled, 65);
    ck_assert_int_eq(judge(SELECTOR(.settle_usec = 60), &disk, 65, &settled), VERDICT_OK);
}
END_TEST

START_TEST(an_exclusion_waits_for_the_links_of_udev)
{
    Device disk = DISK;
    uint64_t settled = 0;
    const DeviceSelector *excluding = SELECTOR(.exclude_paths = LIST("/dev/disk/by-id/wwn-1"));
    ck_assert_int_eq(judge(excluding, &disk, 10, &settled), VERDICT_OK);
    disk.awaits_udev = true;
    ck_assert_int_eq(judge(SELECTOR(.min_size = 1), &disk, 10, &settled), VERDICT_OK);
    ck_assert_int_eq(judge(excluding, &disk, 10, &settled), VERDICT_SETTLING);
    ck_assert_uint_eq(settled, UINT64_MAX);
}
END_TEST

START_TEST(each_flaw_has_its_own_verdict)
{
    Device disk = DISK;
    const DeviceSelector *any = SELECTOR(.min_size = 0);
    disk.boot_partition = true;
    ck_assert_int_eq(judge(any, &disk, 0, NULL), VERDICT_BOOT_PARTITION);
    disk.removable = true;
    ck_assert_int_eq(judge(any, &disk, 0, NULL), VERDICT_REMOVABLE);
    disk.suspended = true;
    ck_assert_int_eq(judge(any, &disk, 0, NULL), VERDICT_SUSPENDED);
    disk.read_only = true;
    ck_assert_int_eq(judge(any, &disk, 0, NULL), VERDICT_READ_ONLY);
    disk.size = 0;
    ck_assert_int_eq(judge(any, &disk, 0, NULL), VERDICT_EMPTY);
}
END_TEST

/* The bits of _i say which of the two rivals saw the link lead to itself. */
START_TEST(a_link_that_two_disks_claim_is_stable_for_neither)
{
    static const char *const links[] = {"/dev/disk/by-id/virtio-a_b", "/dev/disk/by-id/virtio-a_b",
                                        "/dev/disk/by-id/virtio-c"};
    _cleanup_(device_list_clear) DeviceList list = {0};
    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        Device *device = ARRAY_APPEND(list.items, list.count);
        *device = (Device){.stable_link = i == 2 || (_i >> i & 1) ? xstrdup(links[i]) : NULL};
        text_list_add(&device->links, "/dev/disk/by-label/shared");
        text_list_add(&device->links, links[i]);
    }
    device_list_drop_contested_links(&list);
    ck_assert_pstr_eq(list.items[0].stable_link, NULL);
    ck_assert_pstr_eq(list.items[1].stable_link, NULL);
    ck_assert_pstr_eq(list.items[2].stable_link, links[2]);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_link_that_two_disks_claim_is_stable_for_neither, 1, 4);
    tcase_add_test(tests, every_field_narrows_the_match);
    tcase_add_test(tests, types_default_to_whole_disks);
    tcase_add_test(tests, a_network_disk_must_be_named);
    tcase_add_test(tests, only_a_hot_plugged_disk_settles);
    tcase_add_test(tests, an_exclusion_waits_for_the_links_of_udev);
    tcase_add_test(tests, each_flaw_has_its_own_verdict);
}
