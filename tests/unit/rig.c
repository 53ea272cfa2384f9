#include "tests/unit/rig.h"

#include <fcntl.h>
#include <linux/blkpg.h>
#include <linux/loop.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/file.h"

#define PATIENCE_TRIES 3000
#define PATIENCE_STEP_USEC 10000

#define assert_call(call, object) ck_assert_msg((call) >= 0, "%s: %s: %s", #call, (object), strerror(errno))

START_TEST(rig_is_required)
{
    ck_abort_msg("CI=true, but the tests on real devices cannot run: they need root and loop devices");
}
END_TEST

bool rig_available(TCase *tests)
{
    if (geteuid() == 0 && access("/dev/loop-control", W_OK) == 0)
        return true;

    fprintf(stderr, "*** SKIPPED: %s needs root and loop devices for its tests on real devices ***\n",
            program_invocation_short_name);
    if (text_equal(getenv("CI"), "true"))
        tcase_add_test(tests, rig_is_required);
    return false;
}

void rig_enter(void)
{
    static pid_t entered;
    if (entered == getpid())
        return;
    assert_call(unshare(CLONE_NEWNS), "mount namespace");
    assert_call(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "/");
    entered = getpid();
}

RigLoop rig_loop(const char *name, uint64_t size, unsigned sector_size)
{
    const char *image = scratch_file(name, "");
    assert_call(truncate(image, (off_t)size), image);
    return rig_loop_attach(image, (RigLoopOptions){.sector_size = sector_size});
}

RigLoop rig_loop_attach(const char *image, RigLoopOptions options)
{
    _cleanup_close_ int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    assert_call(control, "/dev/loop-control");
    /* A test that loses the race for a free device would have it open for writing, and so be its user. */
    assert_call(flock(control, LOCK_EX), "/dev/loop-control");
    _cleanup_close_ int backing = open(image, (options.read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    assert_call(backing, image);

    struct loop_config config = {
        .fd = (uint32_t)backing,
        .block_size = options.sector_size,
        .info.lo_offset = options.offset,
        .info.lo_sizelimit = options.size_limit,
        .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_PARTSCAN,
    };
    RigLoop loop = {.image = image};

    /* Another program may take the free device first. */
    for (int try = 0; try < PATIENCE_TRIES; try++) {
        int minor = ioctl(control, LOOP_CTL_GET_FREE);
        assert_call(minor, "/dev/loop-control");
        snprintf(loop.node, sizeof loop.node, "/dev/loop%d", minor);

        _cleanup_close_ int fd = open(loop.node, O_RDWR | O_CLOEXEC);
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0 && ioctl(fd, LOOP_CONFIGURE, &config) == 0) {
            loop.number = status.st_rdev;
            loop.fd = take_fd(&fd);
            return loop;
        }
        ck_assert_msg(errno == EBUSY || errno == ENXIO || errno == ENOENT, "%s: %s", loop.node,
                      strerror(errno));
        usleep(PATIENCE_STEP_USEC);
    }
    ck_abort_msg("no loop device became free");
    return loop;
}

static char *backing_file(const RigLoop *loop)
{
    _cleanup_free_ char *path = xasprintf("/sys/block/%s/loop/backing_file", loop->node + strlen("/dev/"));
    Buffer content = {0};
    return file_read(path, 8192, &content, NULL) < 0 ? NULL : content.data;
}

void rig_loop_detach(RigLoop *loop)
{
    _cleanup_free_ char *before = backing_file(loop);
    close_fd(&loop->fd);
    for (int try = 0; try < PATIENCE_TRIES; try++) {
        _cleanup_free_ char *now = backing_file(loop);
        if (!now || !text_equal(now, before))
            return;
        usleep(PATIENCE_STEP_USEC);
    }
    ck_abort_msg("%s is still in use", loop->node);
}

const char *rig_partition(const RigLoop *loop, int number, uint64_t start, uint64_t size)
{
    static TextList nodes;
    struct blkpg_partition partition = {.start = (long long)start, .length = (long long)size, .pno = number};
    struct blkpg_ioctl_arg request = {
        .op = BLKPG_ADD_PARTITION,
        .datalen = sizeof partition,
        .data = &partition,
    };
    assert_call(ioctl(loop->fd, BLKPG, &request), loop->node);
    return *ARRAY_APPEND(nodes.items, nodes.count) = xasprintf("%sp%d", loop->node, number);
}

void rig_mkfs(const char *node, const char *type)
{
    _cleanup_free_ char *program = xasprintf("mkfs.%s", type);
    rig_run(program, "-q", text_starts_with(type, "ext") ? "-F" : "-f", node);
}

static const char *mount_at(const char *source, const char *name, const char *type, unsigned long flags,
                            const char *options)
{
    rig_enter();
    const char *path = scratch_path(name);
    Error error;
    assert_ok(directory_create(path, 0755, &error), &error);
    assert_call(mount(source, path, type, flags, options), path);
    return path;
}

const char *rig_mount(const char *source, const char *name, const char *type, const char *options)
{
    return mount_at(source, name, type, 0, options);
}

const char *rig_bind(const char *source, const char *name)
{
    return mount_at(source, name, NULL, MS_BIND, NULL);
}

const char *rig_filesystem(const char *name, const char *type, uint64_t size)
{
    static unsigned count;
    _cleanup_free_ char *image = xasprintf("filesystem-%u.img", count++);
    RigLoop loop = rig_loop(image, size, 0);
    rig_mkfs(loop.node, type);
    const char *path = rig_mount(loop.node, name, type, NULL);
    close_fd(&loop.fd);
    return path;
}

void rig_unmount(const char *path)
{
    assert_call(umount2(path, UMOUNT_NOFOLLOW), path);
}

void rig_run_argv(const char *const *argv)
{
    pid_t child;
    int r = posix_spawnp(&child, argv[0], NULL, NULL, (char *const *)argv, environ);
    ck_assert_msg(r == 0, "cannot run %s: %s", argv[0], strerror(r));

    int status;
    assert_call(waitpid(child, &status, 0), argv[0]);
    ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == 0, "%s failed with status %d", argv[0], status);
}
