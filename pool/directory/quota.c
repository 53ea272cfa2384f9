#include "pool/directory/quota.h"

#include <inttypes.h>
#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/quota.h>
#include <sys/vfs.h>

/* Well above the projects that people number by hand, and the kubelet's own from 2^20. */
#define PROJECT_FIRST (UINT32_C(1) << 30)
#define PROJECT_RANGE (UINT32_C(1) << 24)
#define PROJECT_ATTEMPTS 1000

static int control(const Storage *storage, unsigned command, uint32_t project, void *data)
{
    return quotactl((int)QCMD(command, PRJQUOTA), storage->node, (int)project, data) < 0 ? -errno : 0;
}

char *quota_obstacle(int fd, const Storage *storage)
{
    struct statfs filesystem;
    if (fstatfs(fd, &filesystem) < 0 ||
        (filesystem.f_type != XFS_SUPER_MAGIC && filesystem.f_type != EXT4_SUPER_MAGIC))
        return xasprintf("%s is neither XFS nor ext4", storage->target);

    struct fs_quota_statv state = {.qs_version = FS_QSTATV_VERSION1};
    if (control(storage, Q_XGETQSTATV, 0, &state) < 0 || !(state.qs_flags & FS_QUOTA_PDQ_ENFD))
        return xasprintf("project quotas are not enforced on %s (%s)", storage->target,
                         filesystem.f_type == XFS_SUPER_MAGIC ? "XFS" : "ext4");
    return NULL;
}

int quota_find_project(const Storage *storage, const char *seed, uint32_t *ret, Error *error)
{
    for (uint32_t i = 0; i < PROJECT_ATTEMPTS; i++) {
        uint32_t project = PROJECT_FIRST + (uint32_t)((text_digest(seed) + i) % PROJECT_RANGE);
        struct dqblk quota = {0};
        int r = control(storage, Q_GETQUOTA, project, &quota);
        if (r < 0 && r != -ENOENT) /* how XFS says that it is unused */
            return error_set(error, r, "cannot read the quotas of %s", storage->target);
        if ((quota.dqb_bhardlimit | quota.dqb_bsoftlimit | quota.dqb_curspace | quota.dqb_curinodes) == 0) {
            *ret = project;
            return 0;
        }
    }
    return error_say(error, ENOSPC, "cannot find an unused project on %s; does it have default limits?",
                     storage->target);
}

static int set_quota(const Storage *storage, uint32_t project, struct dqblk *quota, Error *error)
{
    int r = control(storage, Q_SETQUOTA, project, quota);
    if (r < 0)
        return error_set(error, r, "cannot set the quota of project %" PRIu32 " on %s", project,
                         storage->target);
    return 0;
}

int quota_set_limit(const Storage *storage, uint32_t project, uint64_t size, Error *error)
{
    struct dqblk quota = {.dqb_bhardlimit = size / QIF_DQBLKSIZE,
                          .dqb_valid = size == 0 ? QIF_LIMITS : QIF_BLIMITS};
    return set_quota(storage, project, &quota, error);
}

bool quota_lacks_inode_limit(const Storage *storage, uint32_t project)
{
    struct dqblk quota = {0};
    int r = control(storage, Q_GETQUOTA, project, &quota);
    return (r >= 0 || r == -ENOENT) && quota.dqb_ihardlimit == 0;
}

int quota_limit_inodes(const Storage *storage, uint32_t project, uint64_t inodes, Error *error)
{
    struct dqblk quota = {0};
    int r = control(storage, Q_GETQUOTA, project, &quota);
    if (r < 0 && r != -ENOENT)
        return error_set(error, r, "cannot read the quotas of %s", storage->target);
    uint64_t least = quota.dqb_curinodes + quota.dqb_curinodes / 4;
    least = quota.dqb_ihardlimit > least ? quota.dqb_ihardlimit : least;
    quota = (struct dqblk){.dqb_ihardlimit = inodes > least ? inodes : least, .dqb_valid = QIF_ILIMITS};
    return set_quota(storage, project, &quota, error);
}

int quota_assign(int directory_fd, uint32_t project, Error *error)
{
    struct fsxattr attributes;
    if (ioctl(directory_fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return error_set(error, errno, "cannot read a new directory's project");
    attributes.fsx_projid = project;
    attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
    if (ioctl(directory_fd, FS_IOC_FSSETXATTR, &attributes) < 0)
        return error_set(error, errno, "cannot put a new directory into project %" PRIu32, project);
    return 0;
}
