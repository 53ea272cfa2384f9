/* What is read from the disks of a group that the agent made with a real lvm: a mirror of 4 MiB for a Block
 * claim, and a stripe of 8 MiB, on the node n1 in the class db. No lvm runs here, and nothing is active. */
#include <fcntl.h>
#include <stdio.h>

#include "discovery/mapper.h"
#include "pool/kind.h"
#include "tests/unit/rig.h"

#define MIB RIG_MIB
#define MIRROR "267a3c64-7feb-4b7b-bc3c-202ae44108e5"
#define STRIPE "6a66e556-1e36-457e-9a77-f09ee4e474ec"

/* Static, so that nothing leaks. */
static Host *host;
static RigLoop loops[2];
static Storage storages[2];
static PoolDisk disks[2];
static PoolRequest request;
static PoolReading readings[2];

static void attach(void)
{
    Error error;
    const char *root = getenv("srcdir");
    assert_ok(host_new(NULL, &host, &error), &error);
    for (size_t i = 0; i < 2; i++) {
        const char *name = i == 0 ? "a" : "b";
        _cleanup_free_ char *image =
            xasprintf("%s/tests/fixtures/pool/lvm-%s.img.gz", root ? root : ".", name);
        loops[i] = rig_loop(name, 32 * MIB, 0);
        rig_run("sh", "-c", "gzip -dc \"$1\" | dd of=\"$0\" bs=1M conv=fsync status=none", loops[i].node,
                image);
        storage_probe(host, loops[i].node, &storages[i]);
        disks[i] = (PoolDisk){storages[i].node, storages[i].identity, {.role = ROLE_OPEN}};
    }
    request = (PoolRequest){
        .kind = pool_kinds[2], .owner = pool_mark("n1", "db", "").owner, .disks = disks, .disk_count = 2};
}

static const PoolLayout *look(void)
{
    for (size_t i = 0; i < 2; i++) {
        layout_clear(&readings[i].layout);
        readings[i].error.code = 0;
    }
    pool_read_all(host, &request, readings);
    return &readings[0].layout;
}

static const PoolVolume *volume(const char *id)
{
    const PoolMember *member = layout_find(&readings[0].layout, id);
    ck_assert_ptr_nonnull(member);
    return &member->volume;
}

START_TEST(the_stored_group_is_understood)
{
    attach();
    const PoolLayout *layout = look();
    ck_assert(layout->marked && layout->damaged && !layout->untidy);
    ck_assert_uint_eq(layout->mark.owner, request.owner);
    ck_assert_str_eq(layout->share.pool_id, readings[1].layout.share.pool_id);
    ck_assert_uint_eq(layout->member_count, 2);
    ck_assert_uint_eq(layout->end - layout->start, 24 * MIB);
    ck_assert_uint_eq(space_available(&layout->space), 12 * MIB);
    ck_assert(volume(MIRROR)->raw && !volume(MIRROR)->fresh && volume(MIRROR)->size == 4 * MIB);
    ck_assert(!volume(STRIPE)->raw && !volume(STRIPE)->fresh && volume(STRIPE)->size == 8 * MIB);
    ck_assert_uint_eq(volume(MIRROR)->room, 12 * MIB);
    ck_assert_uint_eq(volume(STRIPE)->room, 24 * MIB);

    /* The mirror's copy has no third disk to go to. */
    ck_assert_uint_eq(layout->share.shortfall, 8 * MIB);

    _cleanup_(finding_clear) Finding finding = pool_check_outside(loops[0].fd, &storages[0]);
    ck_assert_int_eq(finding.verdict, VERDICT_POOLED);
}

START_TEST(with_one_disk_a_mirror_is_degraded_unless_that_disk_is_stale)
{
    attach();
    request.disk_count = 1;
    const PoolShare *share = &look()->share;
    ck_assert(share->lost.count == 1 && share->missed.count == 1);
    ck_assert_int_eq(volume(MIRROR)->condition, CONDITION_DEGRADED);
    ck_assert_int_eq(volume(STRIPE)->condition, CONDITION_LOST);
    ck_assert_uint_eq(volume(MIRROR)->room, 0);

    disks[0].standing.stale = true;
    ck_assert_uint_eq(look()->share.missed.count, 0);
    ck_assert_int_eq(volume(MIRROR)->condition, CONDITION_LOST);
}

START_TEST(damaged_metadata_is_an_error_and_no_blank_disk)
{
    attach();
    rig_run("sh", "-c", "head -c 1M /dev/zero | dd of=\"$0\" bs=512 seek=9 conv=fsync status=none",
            loops[0].node);
    look();
    ck_assert_int_eq(readings[0].error.code, EBADMSG);
    ck_assert(readings[1].layout.marked && readings[1].layout.share.lost.count == 1);
}

START_TEST(a_disk_whose_label_is_spoilt_has_not_left_its_group)
{
    attach();
    rig_run("sh", "-c", "printf x | dd of=\"$0\" bs=1 seek=600 conv=fsync status=none", loops[0].node);
    ck_assert(!look()->marked && !readings[0].layout.share.left);
}

START_TEST(in_a_borrowed_group_the_volumes_of_another_class_are_not_ours)
{
    attach();
    request.volume_group = "localvol_acd2be9bcbec";
    ck_assert_uint_eq(look()->member_count, 2);
    request.owner++;
    ck_assert(look()->member_count == 0 && readings[0].layout.share.other_volumes > 0);
    request.volume_group = "other";
    ck_assert(!look()->marked);
}

static bool parse(const char *target, const char *line, MirrorStatus *ret)
{
    _cleanup_(mapper_status_clear) MapperStatus status = {.words = text_split(line, " ")};
    text_list_add(&status.targets, target);
    return mirror_status_parse(&status, ret);
}

START_TEST(the_kernels_two_kinds_of_mirror_are_understood)
{
    MirrorStatus status;
    ck_assert(parse("raid", "raid1 2 Aa 8/16 recover 0 0 -", &status));
    ck_assert(status.health[1] == 'a' && status.done == 8 && status.total == 16 && !status.idle);
    ck_assert(parse("mirror", "2 253:2 253:3 3/4 1 SA 1 core", &status));
    ck_assert(status.health[0] == 'S' && status.done == 3 && status.total == 4);
    ck_assert(!parse("raid", "raid5_ls 3 AAA 8/8 idle 0 0 -", &status));
    ck_assert(!parse("linear", "", &status));
}

static bool parse_thin(const char *target, const char *line, ThinPoolStatus *ret)
{
    _cleanup_(mapper_status_clear) MapperStatus status = {.words = text_split(line, " ")};
    text_list_add(&status.targets, target);
    return thin_pool_status_parse(&status, ret);
}

START_TEST(a_thin_pool_is_writable_only_if_the_kernel_says_so)
{
    static const char *const troubles[] = {
        "3 20/1024 64/64 - out_of_data_space discard_passdown error_if_no_space - 256",
        "3 1024/1024 8/64 - ro discard_passdown error_if_no_space needs_check 256",
        "3 20/0 8/64 - rw",
        "3 20 8 - rw",
        "Fail",
        "Error",
        ""};
    ThinPoolStatus status;
    ck_assert(
        parse_thin("thin-pool", "3 20/1024 8/64 - rw discard_passdown error_if_no_space - 256", &status));
    ck_assert(status.writable && status.metadata_used == 20 && status.metadata_total == 1024);
    ck_assert(status.data_used == 8 && status.data_total == 64);
    for (size_t i = 0; i < ARRAY_SIZE(troubles); i++)
        ck_assert_msg(parse_thin("thin-pool", troubles[i], &status) && !status.writable, "%s", troubles[i]);
    ck_assert(parse_thin("thin-pool",
                         "3 20/1024 64/64 - out_of_data_space discard_passdown queue_if_no_space - 256",
                         &status));
    ck_assert(status.writable);
    ck_assert(!parse_thin("thin", "2048 4095", &status));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_thin_pool_is_writable_only_if_the_kernel_says_so);
    tcase_add_test(tests, the_kernels_two_kinds_of_mirror_are_understood);
    if (!rig_available(tests))
        return;
    tcase_add_test(tests, the_stored_group_is_understood);
    tcase_add_test(tests, with_one_disk_a_mirror_is_degraded_unless_that_disk_is_stale);
    tcase_add_test(tests, damaged_metadata_is_an_error_and_no_blank_disk);
    tcase_add_test(tests, a_disk_whose_label_is_spoilt_has_not_left_its_group);
    tcase_add_test(tests, in_a_borrowed_group_the_volumes_of_another_class_are_not_ours);
}
