#include "pool/kind.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <linux/raid/md_p.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "tests/unit/rig.h"

#define MIB RIG_MIB
#define FIRST "11111111-1111-4111-8111-111111111111"
#define SECOND "22222222-2222-4222-8222-222222222222"
#define THIRD "33333333-3333-4333-8333-333333333333"
#define FOURTH "44444444-4444-4444-8444-444444444444"

#define DISK_SIZE (16 * MIB)
#define SECTOR UINT64_C(512)

/* The storage under test, and what was last read from it. Static, so that nothing leaks. */
static Host *host;
static Storage storage;
static PoolRequest request;
static PoolLayout layout;
static Error error;

/* The build machine's kernel may have no project quotas. */
static uint32_t last_project_set;
int __wrap_quota_set_limit(const Storage *on, uint32_t project, uint64_t size, Error *ret_error);
int __wrap_quota_set_limit(const Storage *on, uint32_t project, uint64_t size, Error *ret_error)
{
    last_project_set = project;
    return 0;
}

static PoolMark our_mark(void)
{
    return pool_mark("n1", "scratch", "node-uid");
}

static void look(void)
{
    layout_clear(&layout);
    assert_ok(pool_read(host, &request, &layout, &error), &error);
}

static void use(const char *path)
{
    assert_ok(host_new(NULL, &host, &error), &error);
    storage_probe(host, path, &storage);
    request = (PoolRequest){.kind = pool_kinds[storage.kind == STORAGE_TREE],
                            .path = storage.target,
                            .identity = &storage.identity,
                            .owner = our_mark().owner};
    look();
}

static int change_all(PoolOp *ops, size_t count)
{
    _cleanup_close_ int guard = -1;
    int r = pool_change(host, &request, ops, count, &guard, &error);
    look();
    return r;
}

static int change(PoolOp *op)
{
    return change_all(op, 1);
}

static int format(void)
{
    return change(&(PoolOp){.kind = POOL_FORMAT, .mark = our_mark()});
}

static PoolOp provisioning(const char *id, uint64_t size)
{
    PoolOp op = {.kind = POOL_PROVISION, .volume = {.size = size}};
    snprintf(op.volume.id, sizeof op.volume.id, "%s", id);
    return op;
}

static int provision(const char *id, uint64_t size)
{
    PoolOp op = provisioning(id, size);
    return change(&op);
}

static PoolOp op_on(PoolOpKind kind, const char *id)
{
    const PoolMember *member = layout_find(&layout, id);
    ck_assert_ptr_nonnull(member);
    return (PoolOp){.kind = kind, .volume = member->volume};
}

static void assert_space(const PoolLayout *of, uint64_t available, uint64_t largest)
{
    ck_assert_uint_eq(space_available(&of->space), available);
    ck_assert_uint_eq(space_largest(&of->space), largest);
}

static const char *fixture(const char *name)
{
    static char path[4096];
    const char *root = getenv("srcdir");
    snprintf(path, sizeof path, "%s/tests/fixtures/pool/%s", root ? root : ".", name);
    return path;
}

static RigLoop fixture_disk(void)
{
    RigLoop loop = rig_loop("disk", DISK_SIZE, 0);
    rig_run("sh", "-c", "sfdisk -q --no-reread --no-tell-kernel \"$0\" <\"$1\"", loop.node,
            fixture("gpt.sfdisk"));
    use(loop.node);
    return loop;
}

static void assert_outside(const char *path, Verdict expected)
{
    _cleanup_(storage_clear) Storage found = {0};
    _cleanup_close_ int fd = storage_open(host, path, NULL, O_RDONLY, &found);
    ck_assert_msg(fd >= 0, "%s", found.finding.detail);
    _cleanup_(finding_clear) Finding finding = pool_check_outside(fd, &found);
    ck_assert_int_eq(finding.verdict, expected);
}

START_TEST(sizes_round_up_and_ids_are_uuids)
{
    ck_assert_uint_eq(pool_round(0), MIB);
    ck_assert_uint_eq(pool_round(MIB), MIB);
    ck_assert_uint_eq(pool_round(MIB + 1), 2 * MIB);
    ck_assert_uint_gt(pool_round(UINT64_MAX), INT64_MAX);
    ck_assert(pool_id_is_valid(FIRST));
    ck_assert(!pool_id_is_valid("11111111-1111-4111-8111-111111111/.."));
    ck_assert(!pool_id_is_valid(FIRST "1"));
}
END_TEST

START_TEST(space_is_best_fit_and_counts_only_gaps_with_a_slot)
{
    _cleanup_(layout_clear) PoolLayout disk = {.space.slots = 128};
    space_add(&disk.space, MIB, 9 * MIB);
    space_add(&disk.space, 10 * MIB, 13 * MIB + 1);
    space_add(&disk.space, 14 * MIB, 19 * MIB);
    assert_space(&disk, 16 * MIB, 8 * MIB);

    _cleanup_(space_clear) PoolSpace space = space_copy(&disk.space);
    uint64_t start;
    ck_assert(!space_take(&space, 9 * MIB, &start) && !space_take(&space, MIB + 1, &start));
    ck_assert(space_take(&space, 4 * MIB, &start) && start == 14 * MIB);
    ck_assert(space_take(&space, MIB, &start) && start == 18 * MIB);
    ck_assert(space_take(&space, MIB, &start) && start == 10 * MIB);

    disk.space.slots = 2;
    assert_space(&disk, 13 * MIB, 8 * MIB);
    disk.space.slots = 0;
    assert_space(&disk, 0, 0);
}
END_TEST

START_TEST(the_released_table_is_understood)
{
    RigLoop loop = fixture_disk();
    ck_assert(layout.marked && layout.fault == POOL_SOUND);
    ck_assert_uint_eq(layout.mark.owner, our_mark().owner);
    ck_assert_uint_eq(layout.mark.uid_digest, our_mark().uid_digest);
    ck_assert_uint_eq(layout.member_count, 2);
    const PoolVolume first = op_on(POOL_FREE, FIRST).volume;
    ck_assert(first.raw && !first.fresh && first.start == MIB && first.size == 2 * MIB);
    ck_assert(op_on(POOL_FREE, SECOND).volume.fresh && !op_on(POOL_FREE, SECOND).volume.raw);
    assert_space(&layout, 11 * MIB, 8 * MIB);

    ck_assert(layout.damaged && !layout.members[0].path);
    assert_ok(change(&(PoolOp){.kind = POOL_REPAIR}), &error);
    ck_assert(!layout.damaged);
    assert_outside(loop.node, VERDICT_POOLED);
    assert_outside(layout.members[0].path, VERDICT_POOLED);
}
END_TEST

START_TEST(a_disk_takes_128_volumes)
{
    use(rig_loop("disk", 140 * MIB, _i ? 4096 : 512).node);
    assert_outside(request.path, VERDICT_OK);
    assert_ok(format(), &error);
    ck_assert_uint_eq(layout.mark.uid_digest, our_mark().uid_digest);

    static PoolOp ops[128];
    for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
        ops[i] = (PoolOp){.kind = POOL_PROVISION, .volume = {.size = MIB}};
        snprintf(ops[i].volume.id, sizeof ops[i].volume.id, "%08zx-0000-4000-8000-000000000000", i);
    }
    _cleanup_close_ int guard = -1;
    assert_ok(pool_change(host, &request, ops, ARRAY_SIZE(ops), &guard, &error), &error);
    ck_assert_int_lt(provision(FIRST, MIB), 0);
    ck_assert_uint_eq(layout.member_count, 128);
    assert_space(&layout, 0, 0);

    PoolOp op = op_on(POOL_FREE, ops[5].volume.id);
    assert_ok(change(&op), &error);
    assert_space(&layout, 10 * MIB, 10 * MIB);
}
END_TEST

START_TEST(a_wrong_change_leaves_every_byte_alone)
{
    RigLoop loop = fixture_disk();
    assert_ok(change(&(PoolOp){.kind = POOL_REPAIR}), &error);
    _cleanup_close_ int tenant = open(layout.members[0].path, O_RDWR | O_CLOEXEC);
    ck_assert_int_eq(pwrite(tenant, "data", 4, MIB), 4);
    ck_assert_int_eq(fsync(tenant), 0);
    rig_run("cp", loop.image, scratch_path("before"));

    ck_assert_int_lt(format(), 0);
    ck_assert_int_eq(provision(THIRD, 9 * MIB), -ENOSPC);
    ck_assert_int_lt(provision(THIRD, 0), 0);
    ck_assert_int_lt(provision(THIRD, MIB + 512), 0);
    ck_assert_int_lt(provision(FIRST, MIB), 0);

    PoolOp op = op_on(POOL_FREE, FIRST);
    assert_ok(change(&op), &error);
    ck_assert_int_eq(op.refusal, EBUSY);
    op = op_on(POOL_FREE, SECOND);
    op.volume.uuid[0] ^= 1;
    ck_assert_int_eq(change(&op), -ESTALE);

    request.owner++;
    ck_assert_int_eq(provision(THIRD, MIB), -ESTALE);
    rig_run("cmp", loop.image, scratch_path("before"));
}
END_TEST

START_TEST(the_pool_puts_each_volume_in_the_smallest_gap)
{
    fixture_disk();
    PoolOp ops[] = {provisioning(THIRD, 2 * MIB), provisioning(FOURTH, 2 * MIB)};
    assert_ok(change_all(ops, ARRAY_SIZE(ops)), &error);
    ck_assert_uint_eq(op_on(POOL_FREE, THIRD).volume.start, 3 * MIB);
    ck_assert_uint_eq(op_on(POOL_FREE, FOURTH).volume.start, 7 * MIB);
    assert_space(&layout, 7 * MIB, 6 * MIB);
}
END_TEST

START_TEST(operations_that_conflict_write_nothing)
{
    RigLoop loop = fixture_disk();
    assert_ok(change(&(PoolOp){.kind = POOL_REPAIR}), &error);
    ck_assert_int_eq(pwrite(loop.fd, "data", 4, 10 * MIB), 4);
    ck_assert_int_eq(fsync(loop.fd), 0);
    rig_run("cp", loop.image, scratch_path("before"));

    PoolOp pairs[][2] = {
        {provisioning(THIRD, 5 * MIB), provisioning(FOURTH, 4 * MIB)},
        {provisioning(THIRD, MIB), provisioning(THIRD, MIB)},
        {op_on(POOL_FREE, SECOND), provisioning(THIRD, 9 * MIB)},
        {op_on(POOL_FREE, SECOND), op_on(POOL_HAND_OUT, SECOND)},
        {{.kind = POOL_ADOPT}, provisioning(THIRD, MIB)},
        {{.kind = POOL_REPAIR}, {.kind = POOL_ADOPT}},
    };
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        ck_assert_msg(change_all(pairs[i], 2) < 0 && !layout.damaged, "pair %zu was tried", i);
        rig_run("cmp", loop.image, scratch_path("before"));
    }
}
END_TEST

START_TEST(a_disk_with_a_filesystem_is_never_changed)
{
    RigLoop loop = rig_loop("disk", DISK_SIZE, 0);
    use(loop.node);
    if (_i == 1)
        assert_ok(format(), &error);
    rig_run("mkfs.ext4", "-qF", "-E", "nodiscard", loop.node, "8M");
    rig_run("cp", loop.image, scratch_path("before"));

    ck_assert_int_lt(format(), 0);
    ck_assert_int_lt(change(&(PoolOp){.kind = POOL_REPAIR}), 0);
    rig_run("cmp", loop.image, scratch_path("before"));
}
END_TEST

static void put(const RigLoop *loop, const void *bytes, size_t length, uint64_t offset)
{
    ck_assert_int_eq(pwrite(loop->fd, bytes, length, (off_t)offset), (ssize_t)length);
    ck_assert_int_eq(fsync(loop->fd), 0);
}

/* A pool with `count` volumes, of which there can be two. */
static RigLoop sound_pool(int count, unsigned sector_size)
{
    RigLoop loop = rig_loop("disk", DISK_SIZE, sector_size);
    use(loop.node);
    assert_ok(format(), &error);
    for (int i = 0; i < count; i++)
        assert_ok(provision(i ? SECOND : FIRST, 4 * MIB), &error);
    return loop;
}

static void assert_no_change_is_made(const RigLoop *loop, const char *reason)
{
    PoolOp ops[] = {{.kind = POOL_REPAIR},    {.kind = POOL_ADOPT, .mark = our_mark()},
                    provisioning(THIRD, MIB), {.kind = POOL_REPAIR},
                    {.kind = POOL_REPAIR},    {.kind = POOL_FORMAT, .mark = our_mark()}};
    if (layout.member_count > 0) {
        ops[3] = op_on(POOL_HAND_OUT, FIRST);
        ops[4] = op_on(POOL_FREE, FIRST);
    }
    rig_run("cp", loop->image, scratch_path("before"));
    for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
        ck_assert_msg(change(&ops[i]) < 0, "operation %zu was made", i);
        assert_contains(error.message, reason);
        rig_run("cmp", loop->image, scratch_path("before"));
    }
}

START_TEST(a_disk_that_someone_holds_is_not_changed)
{
    RigLoop loop = sound_pool(_i, 0);
    int holder = open(loop.node, O_RDONLY | O_EXCL | O_CLOEXEC);
    ck_assert_int_ge(holder, 0);
    assert_no_change_is_made(&loop, "is open exclusively");
    close(holder);
    assert_ok(provision(THIRD, MIB), &error);
}
END_TEST

START_TEST(a_volume_in_use_does_not_hold_the_disk)
{
    sound_pool(1, 0);
    const char *node = layout.members[0].path;
    _cleanup_close_ int holder = -1;
    if (_i == 0) {
        rig_mkfs(node, "ext4");
        rig_mount(node, "tenant", "ext4", NULL);
    } else {
        /* A wipe; then a pod, whose device the kubelet has pinned. */
        if (_i == 2)
            rig_loop_attach(node, (RigLoopOptions){.read_only = true});
        holder = open(node, (_i == 1 ? O_RDWR : O_RDONLY) | O_EXCL | O_CLOEXEC);
        ck_assert_int_ge(holder, 0);
    }
    assert_ok(provision(THIRD, MIB), &error);
}
END_TEST

/* A member of a RAID 1, with metadata 1.2 at 4 KiB or 1.0 at 8 KiB from the end. */
static void put_md_superblock(const RigLoop *loop, uint64_t offset)
{
    union {
        struct mdp_superblock_1 fields;
        uint32_t words[1024];
    } block = {.words = {0}};
    block.fields = (struct mdp_superblock_1){.magic = htole32(MD_SB_MAGIC),
                                             .major_version = htole32(1),
                                             .set_uuid = "an array's UUID",
                                             .set_name = "node:0",
                                             .level = htole32(1),
                                             .raid_disks = htole32(2),
                                             .super_offset = htole64(offset / SECTOR)};
    uint64_t sum = 0;
    for (size_t i = 0; i < ARRAY_SIZE(block.words); i++)
        sum += le32toh(block.words[i]);
    block.fields.sb_csum = htole32((uint32_t)(sum + (sum >> 32)));
    put(loop, &block, sizeof block, offset);
}

START_TEST(a_table_is_not_repaired_over_an_array)
{
    RigLoop loop = sound_pool(_i & 1, _i & 2 ? 4096 : 512);
    put_md_superblock(&loop, _i & 4 ? DISK_SIZE - 8192 : 4096);
    look();
    ck_assert_int_eq(layout.fault, POOL_FOREIGN_PARTS);
    ck_assert_uint_eq(layout.member_count, 0);
    assert_no_change_is_made(&loop, "linux_raid_member");
}
END_TEST

/* The boot code, a DOS partition, the header, the entries, the gap after them, and the backup's two parts. */
static const uint64_t scribbles[] = {0, 462, 512, 4096, 65536, DISK_SIZE - 8192, DISK_SIZE - 512};

START_TEST(a_table_is_not_repaired_over_data_without_a_signature)
{
    RigLoop loop = sound_pool(0, 0);
    if (scribbles[_i] < SECTOR)
        put(&loop, "\0\0", 2, SECTOR - 2);
    put(&loop, "someone's bytes", 16, scribbles[_i]);
    assert_no_change_is_made(&loop, "someone else's data");
}
END_TEST

START_TEST(a_mounted_filesystem_over_a_pool_is_named)
{
    RigLoop loop = sound_pool(0, 0);
    rig_run("mkfs.ext4", "-qF", "-E", "nodiscard", loop.node, "8M");
    const char *target = rig_mount(loop.node, "taken", "ext4", NULL);
    look();
    assert_contains(layout.fault_detail, "ext4");
    assert_contains(layout.fault_detail, target);
}
END_TEST

START_TEST(a_disk_may_grow_into_noise)
{
    RigLoop loop = sound_pool(1, 0);
    rig_run("sh", "-c", "yes | head -c 4194304 >>\"$0\"", loop.image);
    ck_assert_int_eq(ioctl(loop.fd, LOOP_SET_CAPACITY, 0), 0);
    assert_ok(change(&(PoolOp){.kind = POOL_REPAIR}), &error);
    assert_ok(provision(THIRD, 14 * MIB), &error);
    ck_assert(!layout.damaged && layout.fault == POOL_SOUND);
}
END_TEST

/* In the order in which a table is written. */
static const Gap table_parts[] = {
    {DISK_SIZE - 33 * SECTOR, 32 * SECTOR},
    {DISK_SIZE - SECTOR, SECTOR},
    {2 * SECTOR, 32 * SECTOR},
    {SECTOR, SECTOR},
    {0, SECTOR},
};

typedef char SavedTable[ARRAY_SIZE(table_parts)][32 * SECTOR];

static void save_table(int fd, SavedTable saved)
{
    for (size_t i = 0; i < ARRAY_SIZE(table_parts); i++)
        ck_assert_int_gt(pread(fd, saved[i], table_parts[i].size, (off_t)table_parts[i].start), 0);
}

/* As if the power had failed once `written` parts were on the disk. */
static void tear_table(int fd, SavedTable before, size_t written)
{
    for (size_t i = written; i < ARRAY_SIZE(table_parts); i++)
        ck_assert_int_gt(pwrite(fd, before[i], table_parts[i].size, (off_t)table_parts[i].start), 0);
    ck_assert_int_eq(fsync(fd), 0);
    look();
}

START_TEST(a_torn_change_has_happened_or_not)
{
    static SavedTable before;
    RigLoop loop = fixture_disk();
    save_table(loop.fd, before);
    assert_ok(provision(THIRD, MIB), &error);
    tear_table(loop.fd, before, (size_t)_i);

    size_t count = _i < 3 ? 2 : 3;
    ck_assert_uint_eq(layout.member_count, count);
    ck_assert_int_eq(layout.damaged, _i < 4);
    assert_ok(change(&(PoolOp){.kind = POOL_REPAIR}), &error);
    ck_assert(!layout.damaged && layout.fault == POOL_SOUND);
    ck_assert_uint_eq(layout.member_count, count);
}
END_TEST

START_TEST(a_torn_first_table_is_finished)
{
    static SavedTable blank;
    RigLoop loop = rig_loop("disk", DISK_SIZE, 0);
    use(loop.node);
    assert_ok(format(), &error);
    tear_table(loop.fd, blank, (size_t)_i);

    ck_assert_int_eq(layout.marked, _i >= 2);
    assert_ok(layout.marked ? change(&(PoolOp){.kind = POOL_REPAIR}) : format(), &error);
    assert_ok(provision(FIRST, 14 * MIB), &error);
    ck_assert(!layout.damaged);
}
END_TEST

START_TEST(the_released_directories_are_understood)
{
    const char *root = rig_filesystem("pool", "ext4", 32 * MIB);
    rig_run("cp", "-r", fixture("directory/."), root);
    use(root);
    ck_assert(layout.marked && layout.damaged && layout.fault == POOL_SOUND);
    ck_assert_uint_eq(layout.mark.owner, our_mark().owner);
    ck_assert_uint_eq(layout.mark.uid_digest, our_mark().uid_digest);
    ck_assert_uint_eq(layout.member_count, 1);
    assert_outside(root, VERDICT_POOLED);
    assert_outside(layout.members[0].path, VERDICT_POOLED);

    PoolOp op = op_on(POOL_FREE, FIRST);
    ck_assert(!op.volume.fresh && op.volume.size == 2 * MIB && op.volume.number == 1073741831);
    assert_ok(change(&op), &error);
    ck_assert_int_eq(op.refusal, ENOTEMPTY);
    ck_assert(!layout.damaged && layout.member_count == 1);

    ck_assert_int_eq(provision(SECOND, layout.end - layout.start - MIB), -ENOSPC);
    assert_ok(provision(SECOND, MIB), &error);
    rig_run("diff", fixture("directory/.unfinished-" SECOND "/localvol-volume"),
            scratch_path("pool/" SECOND "/localvol-volume"));
    op = op_on(POOL_HAND_OUT, SECOND);
    ck_assert(op.volume.fresh);
    assert_ok(change(&op), &error);
    ck_assert(!op_on(POOL_FREE, SECOND).volume.fresh);

    request.quota = true;
    ck_assert_int_eq(provision(THIRD, MIB), -EPERM);
    ck_assert_int_eq(layout.fault, POOL_NO_QUOTA);
}
END_TEST

/* As the agent does it: a change and the read after it, on what was last read. */
static int change_known(PoolOp op)
{
    _cleanup_(layout_clear) PoolLayout known = layout_copy(&layout);
    request.known = &known;
    int r = change(&op);
    request.known = NULL;
    return r;
}

START_TEST(a_change_reads_no_other_volume_unless_the_root_has_changed)
{
    use(rig_filesystem("pool", "ext4", 32 * MIB));
    assert_ok(format(), &error);
    assert_ok(change_known(provisioning(THIRD, MIB)), &error);
    uint64_t room = space_available(&layout.space);

    scratch_file("pool/" THIRD "/localvol-volume", "never read");
    assert_ok(change_known(provisioning(FIRST, 2 * MIB)), &error);
    assert_ok(change_known(op_on(POOL_HAND_OUT, FIRST)), &error);
    ck_assert(layout.fault == POOL_SOUND && layout.member_count == 2 && !layout.members[0].volume.fresh);
    assert_space(&layout, room - 2 * MIB, room - 2 * MIB);
    assert_ok(change_known(op_on(POOL_FREE, FIRST)), &error);
    assert_space(&layout, room, room);
    ck_assert_int_eq(change_known(op_on(POOL_FREE, THIRD)), -ESTALE);
    ck_assert_int_eq(layout.fault, POOL_FOREIGN_PARTS);

    scratch_file("pool/" THIRD "/localvol-volume", "size=1048576\nproject=0\n");
    look();
    usleep(20000); /* a tick of the filesystem's clock */
    rig_run("cp", "-r", fixture("directory/" FIRST), scratch_path("pool"));
    assert_ok(change_known(provisioning(SECOND, MIB)), &error);
    assert_space(&layout, room - 3 * MIB, room - 3 * MIB);
}
END_TEST

/* Shell commands, run in the pool, that make the fixture's unfinished directory $0 stay, and let it go. */
static const char *const obstacles[][2] = {
    {"mkdir $0/data; echo tenant >$0/data/file", "grep -q tenant $0/data/file; rm $0/data/file"},
    {"echo note >$0/other", "rm $0/other"},
    {"chattr +i $0/fresh", "chattr -i $0/fresh"},
    {"chattr +a $0", "chattr -a $0"},
    {"mkdir $0/data; mount -t tmpfs tmpfs $0/data", "umount $0/data"},
    {"ln -s .. $0/data", "rm $0/data"},
};

START_TEST(a_directory_that_cannot_be_removed_costs_only_its_own_space)
{
    const char *root = rig_filesystem("pool", "ext4", 32 * MIB);
    rig_run("cp", "-r", fixture("directory/."), root);
    ck_assert_int_eq(chdir(root), 0);
    const char *name = ".unfinished-" SECOND;
    rig_run("sh", "-ec", obstacles[_i][0], name);
    use(root);
    uint64_t room = layout.end - layout.start - 2 * MIB;
    ck_assert(!layout.damaged && layout.fault == POOL_SOUND);
    assert_space(&layout, room - MIB, room - MIB);

    /* Even the claim that it was meant for is served. */
    ck_assert_int_eq(provision(SECOND, room), -ENOSPC);
    assert_ok(provision(SECOND, room - MIB), &error);
    PoolOp op = op_on(POOL_FREE, SECOND);
    assert_ok(change(&op), &error);
    ck_assert(!layout.damaged && layout.member_count == 1);

    rig_run("sh", "-ec", obstacles[_i][1], name);
    look();
    ck_assert(layout.damaged);
    assert_ok(change(&(PoolOp){.kind = POOL_REPAIR}), &error);
    ck_assert_int_lt(access(name, F_OK), 0);
    assert_space(&layout, room, room);
}
END_TEST

START_TEST(an_unfinished_directory_frees_its_project_unless_a_volume_has_it)
{
    const char *root = rig_filesystem("pool", "ext4", 32 * MIB);
    rig_run("cp", "-r", fixture("directory/."), root);
    scratch_file("pool/.unfinished-" SECOND "/localvol-volume",
                 _i ? "size=1048576\nproject=1073741831\n" : "size=1048576\nproject=7\n");
    use(root);
    assert_ok(change(&(PoolOp){.kind = POOL_REPAIR}), &error);
    ck_assert(!layout.damaged);
    ck_assert_uint_eq(last_project_set, _i ? 0 : 7);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, sizes_round_up_and_ids_are_uuids);
    tcase_add_test(tests, space_is_best_fit_and_counts_only_gaps_with_a_slot);
    if (!rig_available(tests))
        return;
    tcase_add_test(tests, the_released_table_is_understood);
    tcase_add_loop_test(tests, a_disk_takes_128_volumes, 0, 2);
    tcase_add_test(tests, a_wrong_change_leaves_every_byte_alone);
    tcase_add_test(tests, the_pool_puts_each_volume_in_the_smallest_gap);
    tcase_add_test(tests, operations_that_conflict_write_nothing);
    tcase_add_loop_test(tests, a_disk_with_a_filesystem_is_never_changed, 0, 2);
    tcase_add_loop_test(tests, a_disk_that_someone_holds_is_not_changed, 0, 3);
    tcase_add_loop_test(tests, a_volume_in_use_does_not_hold_the_disk, 0, 3);
    tcase_add_loop_test(tests, a_table_is_not_repaired_over_an_array, 0, 8);
    tcase_add_loop_test(tests, a_table_is_not_repaired_over_data_without_a_signature, 0,
                        ARRAY_SIZE(scribbles));
    tcase_add_test(tests, a_mounted_filesystem_over_a_pool_is_named);
    tcase_add_test(tests, a_disk_may_grow_into_noise);
    tcase_add_loop_test(tests, a_torn_change_has_happened_or_not, 0, ARRAY_SIZE(table_parts));
    tcase_add_loop_test(tests, a_torn_first_table_is_finished, 0, ARRAY_SIZE(table_parts));
    tcase_add_test(tests, the_released_directories_are_understood);
    tcase_add_test(tests, a_change_reads_no_other_volume_unless_the_root_has_changed);
    tcase_add_loop_test(tests, a_directory_that_cannot_be_removed_costs_only_its_own_space, 0,
                        ARRAY_SIZE(obstacles));
    tcase_add_loop_test(tests, an_unfinished_directory_frees_its_project_unless_a_volume_has_it, 0, 2);
}
