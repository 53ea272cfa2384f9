/* The decisions that need no device. */
#include <string.h>

#include "cleaner/lock.h"
#include "cleaner/mappings.h"
#include "cleaner/nvme.h"
#include "cleaner/root_state.h"
#include "tests/unit/cleaner.h"

static Verdict lock_verdict(const char *text, const char *attachment, bool weak)
{
    _cleanup_(identity_clear) Identity identity = {
        .kind = IDENTITY_DISK, .primary = xstrdup(text), .attachment = xstrdup(attachment), .weak = weak};
    Finding finding = volume_lock_check(scratch_path("locks"), &identity);
    free(finding.detail);
    return finding.verdict;
}

START_TEST(the_lock_follows_the_storage)
{
    bool weak = _i;
    ck_assert_int_eq(lock_verdict("serial:a", "seq:1", weak), VERDICT_OK);
    ck_assert_int_lt(access(scratch_path("locks"), F_OK), 0);

    _cleanup_(identity_clear) Identity held = {
        .kind = IDENTITY_DISK, .primary = xstrdup("serial:a"), .attachment = xstrdup("seq:1"), .weak = weak};
    int fd = volume_lock_take(scratch_path("locks"), &held, &(Finding){0});
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(lock_verdict("serial:a", "seq:1", !weak), VERDICT_CLEANER_RUNNING);
    ck_assert_int_eq(lock_verdict("serial:a", "seq:2", false), VERDICT_CLEANER_RUNNING);
    ck_assert_int_eq(lock_verdict(NULL, "seq:1", true), VERDICT_CLEANER_RUNNING);
    ck_assert_int_eq(lock_verdict("serial:a", "seq:2", true), weak ? VERDICT_OK : VERDICT_CLEANER_RUNNING);
    ck_assert_int_eq(lock_verdict("serial:b", "seq:3", false), VERDICT_OK);
    close(fd);
    ck_assert_int_eq(lock_verdict("serial:a", "seq:1", weak), VERDICT_OK);
}

START_TEST(damaged_root_states_are_rejected)
{
    static const char *const texts[] = {
        "",
        "v2 0 0 755 0",
        "v3 0 0 755 0 0 0 0 0 0 0",
        "v2 0 0 755 0 0 0 0 0 0",
        "v1 0 0 755 0 0 0 0 0 0 0",
        "v1 0 0 755",
        "v1 -1 0 755 0",
        "v1 0 0 17777 0",
        "v1 0 0 755 0 61",
        "v1 0 0 755 0 61=6",
        "v1 0 0 755 0 =61",
        "v1 0 0 755 0 6100=61",
    };
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        ck_assert_msg(root_state_check(texts[i], NULL) == -EINVAL, "accepted \"%s\"", texts[i]);
    ck_assert_int_eq(root_state_check("v1 1000 100 2775 80 757365722e61= 757365722e62=00ff", NULL), 0);
}

static const struct {
    uint8_t cmic, oacs, count, fna, flbas, dps, listed[2];
    uint32_t dword10; /* 0 if refused */
} formats[] = {
    {0, 0x2, 8, 0, 0, 0, {1, 0}, 0x200},       /* alone on its controller */
    {0, 0x2, 8, 4, 0x33, 0xa, {1, 0}, 0x1553}, /* cryptographic; format 19, metadata and protection kept */
    {0, 0x2, 8, 0, 0, 0, {1, 2}, 0},           /* freezes its neighbour */
    {0, 0x2, 8, 0, 0, 0, {0, 0}, 0},           /* may freeze one */
    {0, 0x0, 1, 0, 0, 0, {1, 0}, 0},           /* no Format command */
    {0, 0x2, 8, 1, 0, 0, {1, 2}, 0},           /* formats its neighbour */
    {0, 0x2, 8, 2, 0, 0, {1, 2}, 0},           /* erases its neighbour */
    {0, 0x2, 8, 3, 0, 0, {1, 0}, 0x200},       /* has no neighbour */
    {0, 0x2, 8, 3, 0, 0, {0, 0}, 0},           /* neighbours unknown */
    {0, 0x2, 1, 3, 0, 0, {0, 0}, 0x200},       /* can have no neighbour */
    {2, 0x2, 8, 3, 0, 0, {1, 0}, 0},           /* another controller may have one */
    {2, 0xa, 8, 3, 0, 0, {1, 0}, 0x200},       /* none is allocated anywhere */
};

START_TEST(format_touches_one_namespace_and_keeps_its_layout)
{
    NvmeFacts facts = {
        .namespace_id = 1,
        .controller = {[76] = formats[_i].cmic,
                       [256] = formats[_i].oacs,
                       [516] = formats[_i].count,
                       [524] = formats[_i].fna},
        .namespace = {[26] = formats[_i].flbas, [29] = formats[_i].dps},
        .namespaces = {[0] = formats[_i].listed[0], [4] = formats[_i].listed[1]},
    };
    uint32_t dword10 = 0;
    ck_assert_int_eq(nvme_format_plan(&facts, &dword10) == NULL, formats[_i].dword10 != 0);
    ck_assert_uint_eq(dword10, formats[_i].dword10);
}

/* A model of sysfs: md0 on two partitions of sda, dm-0 on md0's partition, dm-1 on dm-0 and on sda3. */
#define STACK \
    "cd $1; for d in sda sda/sda1 sda/sda2 sda/sda3 sdb md0 md0/md0p1 dm-0 dm-1; do" \
    "  mkdir -p $d/holders $d/slaves; echo 0:1 >$d/dev; case $d in */*) touch $d/partition; esac; done;" \
    "mkdir md0/md dm-0/dm dm-1/dm; echo LVM-a >dm-0/dm/uuid; echo >dm-1/dm/uuid;" \
    "on() { ln -s $PWD/$1 $2/holders/; ln -s $PWD/$2 $1/slaves/; };" \
    "on md0 sda/sda1; on md0 sda/sda2; on dm-0 md0/md0p1; on dm-1 dm-0; on dm-1 sda/sda3;"

START_TEST(mappings_go_from_the_top_down)
{
    run_script(STACK, scratch_path(""));
    _cleanup_(text_list_clear) TextList order = {0};
    Error error;
    assert_ok(mappings_plan(scratch_path("sda"), &order, &error), &error);
    ck_assert_uint_eq(order.count, 3);
    ck_assert_str_eq(basename(order.items[0]), "dm-1");
    ck_assert_str_eq(basename(order.items[1]), "dm-0");
    ck_assert_str_eq(basename(order.items[2]), "md0");
}

static const char *const foreign_mappings[][3] = {
    {STACK "on md0 sdb", "sda", "md0 also uses sdb"},
    {STACK "on dm-1 sdb", "sda", "dm-1 also uses sdb"},
    {STACK, "sda/sda3", "dm-1 also uses dm-0"},
    {STACK "echo mpath-1 >dm-0/dm/uuid", "sda", "dm-0 is a multipath map"},
    {STACK "rmdir md0/md", "sda", "md0 is neither"},
    {STACK "rm -r dm-0/slaves", "sda", "cannot read what dm-0"},
};

START_TEST(mappings_that_reach_outside_all_stay)
{
    run_script(foreign_mappings[_i][0], scratch_path(""));
    TextList order = {0};
    Error error;
    ck_assert_int_lt(mappings_plan(scratch_path(foreign_mappings[_i][1]), &order, &error), 0);
    assert_contains(error.message, foreign_mappings[_i][2]);
    ck_assert_uint_eq(order.count, 0);
}

void add_plan_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_lock_follows_the_storage, 0, 2);
    tcase_add_test(tests, damaged_root_states_are_rejected);
    tcase_add_loop_test(tests, format_touches_one_namespace_and_keeps_its_layout, 0, ARRAY_SIZE(formats));
    tcase_add_test(tests, mappings_go_from_the_top_down);
    tcase_add_loop_test(tests, mappings_that_reach_outside_all_stay, 0, ARRAY_SIZE(foreign_mappings));
}
