/* Inode limits in a Directory pool. The build machine's kernel may have no project quotas, so quotactl() is
 * answered here; tests/guest/neighbours.bats has the real thing. */
#include <linux/dqblk_xfs.h>
#include <stdio.h>
#include <sys/quota.h>
#include <sys/statvfs.h>

#include "pool/kind.h"
#include "tests/unit/rig.h"

#define ID "11111111-1111-4111-8111-111111111111"

static Host *host;
static Storage storage;
static PoolRequest request;
static PoolLayout layout;
static struct dqblk quota; /* of the one project */

int __wrap_quotactl(int command, const char *device, int id, void *data);
int __wrap_quotactl(int command, const char *device, int id, void *data)
{
    struct dqblk *block = data;
    unsigned call = (unsigned)command >> SUBCMDSHIFT;
    if (call == Q_XGETQSTATV)
        ((struct fs_quota_statv *)data)->qs_flags = FS_QUOTA_PDQ_ENFD;
    if (call == Q_GETQUOTA)
        *block = quota;
    if (call == Q_SETQUOTA && (block->dqb_valid & QIF_BLIMITS))
        quota.dqb_bhardlimit = block->dqb_bhardlimit;
    if (call == Q_SETQUOTA && (block->dqb_valid & QIF_ILIMITS))
        quota.dqb_ihardlimit = block->dqb_ihardlimit;
    return 0;
}

static void look(void)
{
    Error error;
    layout_clear(&layout);
    assert_ok(pool_read(host, &request, &layout, &error), &error);
}

static void change(PoolOp op)
{
    Error error;
    _cleanup_close_ int guard = -1;
    assert_ok(pool_change(host, &request, &op, 1, &guard, &error), &error);
    look();
    ck_assert(!layout.damaged);
}

/* Returns a quarter of the filesystem's inodes, having made a volume of about a quarter of its bytes. */
static uint64_t provision_a_quarter(void)
{
    Error error;
    const char *root = rig_filesystem("pool", "xfs", 320 * RIG_MIB);
    struct statvfs space;
    ck_assert_int_eq(statvfs(root, &space), 0);
    assert_ok(host_new(NULL, &host, &error), &error);
    storage_probe(host, root, &storage);
    request =
        (PoolRequest){.kind = pool_kinds[1], .path = root, .identity = &storage.identity, .quota = true};
    change((PoolOp){.kind = POOL_FORMAT});
    change(
        (PoolOp){.kind = POOL_PROVISION, .volume = {.id = ID, .size = storage.size / 4 / RIG_MIB * RIG_MIB}});
    return space.f_files / 4;
}

START_TEST(a_volume_has_its_share_of_inodes_until_it_is_freed)
{
    uint64_t quarter = provision_a_quarter();
    ck_assert_uint_lt(quota.dqb_ihardlimit, quarter);
    ck_assert_uint_gt(quota.dqb_ihardlimit, quarter * 95 / 100);
    change((PoolOp){.kind = POOL_FREE, .volume = layout.members[0].volume});
    ck_assert(quota.dqb_ihardlimit == 0 && quota.dqb_bhardlimit == 0);
}
END_TEST

START_TEST(a_volume_with_no_limit_gets_one_above_what_it_has)
{
    uint64_t quarter = provision_a_quarter();
    struct dqblk made = quota;
    quota.dqb_ihardlimit = 0;
    quota.dqb_curinodes = _i ? 2 * quarter : 10;
    look();
    ck_assert(layout.damaged);
    change((PoolOp){.kind = POOL_REPAIR});
    ck_assert_uint_eq(quota.dqb_ihardlimit, _i ? quarter * 5 / 2 : made.dqb_ihardlimit);
    ck_assert_uint_eq(quota.dqb_bhardlimit, made.dqb_bhardlimit);

    quota.dqb_ihardlimit = 3 * quarter; /* an operator's */
    change((PoolOp){.kind = POOL_REPAIR});
    ck_assert_uint_eq(quota.dqb_ihardlimit, 3 * quarter);
}
END_TEST

void add_tests(TCase *tests)
{
    if (!rig_available(tests))
        return;
    tcase_add_test(tests, a_volume_has_its_share_of_inodes_until_it_is_freed);
    tcase_add_loop_test(tests, a_volume_with_no_limit_gets_one_above_what_it_has, 0, 2);
}
