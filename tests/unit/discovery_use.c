/* Use and content, on real devices. */
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "common/file.h"
#include "discovery/processes.h"
#include "tests/unit/discovery_probe.h"

#define GIB (1024 * RIG_MIB)

#define POD_VOLUME "k/pods/1/volumes/kubernetes.io~local-volume/pv"

int __real_file_read_fd(int fd, const char *name, size_t limit, Buffer *ret, Error *error);
int __wrap_file_read_fd(int fd, const char *name, size_t limit, Buffer *ret, Error *error);
int __real_processes_read(const Host *host, Processes *processes, Error *error);
int __wrap_processes_read(const Host *host, Processes *processes, Error *error);

static const char *unmount_during_read;
static atomic_uint scans;

/* As an old kernel does, loses the pod's line when another mount goes during the read. */
int __wrap_file_read_fd(int fd, const char *name, size_t limit, Buffer *ret, Error *error)
{
    int r = __real_file_read_fd(fd, name, limit, ret, error);
    char *line = r >= 0 && unmount_during_read ? strstr(ret->data, POD_VOLUME) : NULL;
    if (line) {
        rig_unmount(take_ptr(&unmount_during_read));
        ret->length = (size_t)((char *)memrchr(ret->data, '\n', (size_t)(line - ret->data)) + 1 - ret->data);
    }
    return r;
}

int __wrap_processes_read(const Host *host, Processes *processes, Error *error)
{
    scans++;
    return __real_processes_read(host, processes, error);
}

/* A process that is no descendant of the test's, which stands for the agent. It ends with the test. */
typedef struct Other {
    pid_t pid;
    int input;
    char name[48];
} Other;

/* In the scratch directory, `launcher` starts a shell that runs `script` and then waits as `cat`. */
static Other other_start(const char *launcher, const char *script)
{
    int input[2], output[2];
    ck_assert(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
    _cleanup_free_ char *outer = xasprintf("cd \"$0\"; exec %s sh -ec \"$1\"", launcher);
    _cleanup_free_ char *inner = xasprintf("%s\necho $$; exec cat", script);
    const char *directory = scratch_path("");
    pid_t child = fork();
    if (child == 0) {
        if (fork() == 0 && dup2(input[0], STDIN_FILENO) >= 0 && dup2(output[1], STDOUT_FILENO) >= 0)
            execlp("sh", "sh", "-ec", outer, directory, inner, NULL);
        _exit(0);
    }
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    close(input[0]);
    close(output[1]);

    char line[32] = "";
    ck_assert_msg(read(output[0], line, sizeof line - 1) > 0, "failed: %s", script);
    Other other = {.pid = (pid_t)strtol(line, NULL, 10), .input = input[1]};
    ck_assert(write(other.input, "\n", 1) == 1 && read(output[0], line, 1) == 1);
    close(output[0]);
    snprintf(other.name, sizeof other.name, "process %d (cat)", other.pid);
    return other;
}

static void other_stop(Other *other)
{
    close_fd(&other->input);
    _cleanup_free_ char *path = xasprintf("/proc/%d/ns/mnt", other->pid);
    while (access(path, F_OK) == 0)
        usleep(1000);
}

/* Shows the process in another cgroup, to this mount namespace only. */
static void other_put_in_cgroup(const Other *other, const char *cgroup)
{
    rig_enter();
    _cleanup_free_ char *path = xasprintf("/proc/%d/cgroup", other->pid);
    ck_assert_int_eq(mount(scratch_file("cgroup", cgroup), path, NULL, MS_BIND, NULL), 0);
}

static Other writer_start(const char *launcher, const char *path)
{
    _cleanup_free_ char *script = xasprintf("exec 3>>'%s'", path);
    return other_start(launcher, script);
}

/* `script` fills the directory root, which becomes the root of a new mount namespace. */
static Other container_start(const char *script)
{
    _cleanup_free_ char *whole =
        xasprintf("mount --mkdir -t tmpfs root root; mkdir root/old; for d in usr bin lib lib64; do"
                  "  if [ -L /$d ]; then cp -P /$d root/; elif [ -d /$d ]; then mount --mkdir --bind /$d "
                  "root/$d; fi; done;"
                  "%s; mount --mkdir -t proc proc root/proc; cd root; pivot_root . old; umount -l /old",
                  script);
    return other_start("unshare --mount", whole);
}

#define assert_user(path, expected, part, is_host) \
    ({ \
        Finding user_ = use_of(path); \
        bool by_host_ = user_.by_host; \
        assert_finding(user_, expected, part); \
        ck_assert_int_eq(by_host_, is_host); \
    })

/* The volumes a and b are directories of one filesystem. */
static const char *two_volumes(const char **ret_sibling)
{
    rig_mount("tmpfs", "m", "tmpfs", NULL);
    scratch_file("m/a/sub/file", "");
    scratch_file("m/a-b/file", "");
    *ret_sibling = rig_bind(scratch_path("m/a-b"), "b");
    return rig_bind(scratch_path("m/a"), "a");
}

static Finding content_of(const char *path, Progress *scan)
{
    _cleanup_(storage_clear) Storage storage = {0};
    _cleanup_close_ int fd = storage_open(test_host(), path, &probe_ok(path)->identity, O_RDONLY, &storage);
    ck_assert_msg(fd >= 0, "%s", storage.finding.detail);
    return scan ? content_check_clean(fd, &storage, scan) : content_check_blank(fd, &storage);
}

START_TEST(a_device_is_used_through_its_partitions)
{
    RigLoop loop = rig_loop("a.img", 32 * RIG_MIB, 0);
    const char *first = rig_partition(&loop, 1, RIG_MIB, 8 * RIG_MIB);
    const char *second = rig_partition(&loop, 2, 16 * RIG_MIB, 8 * RIG_MIB);
    assert_finding(use_of(loop.node), VERDICT_OK, "");

    rig_mkfs(first, "ext4");
    const char *path = rig_mount(first, "m", "ext4", NULL);
    assert_finding(use_of(loop.node), VERDICT_MOUNTED, first);
    assert_finding(use_of(second), VERDICT_OK, "");
    rig_unmount(path);

    RigLoop pin = rig_loop_attach(second, (RigLoopOptions){0});
    assert_finding(use_of(loop.node), VERDICT_LOOP_ON_TOP, pin.node);
    rig_loop_detach(&pin);
    assert_finding(use_of(second), VERDICT_OK, "");

    _cleanup_close_ int fd = open(second, O_RDONLY | O_EXCL | O_CLOEXEC);
    assert_finding(use_of(loop.node), VERDICT_BUSY, loop.node);
    assert_finding(use_check(test_host(), probe_ok(second), USE_HELD_BY_CALLER), VERDICT_OK, "");
}
END_TEST

START_TEST(loop_devices_may_share_a_file_but_no_byte)
{
    RigLoop all = rig_loop("a.img", 4 * RIG_MIB, 0);
    RigLoop low = rig_loop_attach(all.image, (RigLoopOptions){.size_limit = RIG_MIB});
    RigLoop high = rig_loop_attach(all.image, (RigLoopOptions){.offset = RIG_MIB});
    assert_finding(use_of(high.node), VERDICT_LOOP_ON_TOP, all.node);
    rig_loop_detach(&all);
    assert_finding(use_of(high.node), VERDICT_OK, "");
    ck_assert_int_eq(match(probe_ok(low.node), probe_ok(high.node)), IDENTITY_DIFFERENT);
}
END_TEST

START_TEST(a_tree_is_used_by_pods_mounts_and_loops)
{
    const char *sibling, *a = two_volumes(&sibling);
    assert_finding(use_of(a), VERDICT_OK, "");

    static const struct {
        const char *source, *target;
        Verdict verdict;
    } mounts[] = {
        {"a", "k/pods/1/volumes/kubernetes.io~local-volume/pv", VERDICT_POD_MOUNT},
        {"a/sub", "k/pods/1/volume-subpaths/pv/app/0", VERDICT_POD_MOUNT},
        {"b", "a/sub", VERDICT_NESTED_MOUNT},
        {"b", "m/a/sub", VERDICT_NESTED_MOUNT},
    };
    for (size_t i = 0; i < ARRAY_SIZE(mounts); i++) {
        const char *target = rig_bind(scratch_path(mounts[i].source), mounts[i].target);
        assert_finding(use_of(a), mounts[i].verdict, target);
        assert_finding(use_of(sibling), VERDICT_OK, "");
        rig_unmount(target);
    }

    RigLoop loop = rig_loop("a/sub/a.img", RIG_MIB, 0);
    assert_finding(use_of(a), VERDICT_LOOP_ON_TOP, loop.node);
    assert_finding(use_of(sibling), VERDICT_OK, "");
}
END_TEST

START_TEST(the_table_of_the_node_counts_and_must_be_readable)
{
    const Storage *tree = probe_ok(rig_mount("tmpfs", "m", "tmpfs", NULL));
    _cleanup_(host_freep) Host *host = NULL;
    ck_assert_int_eq(host_new(scratch_path("proc"), &host, NULL), 0);
    assert_finding(use_check(host, tree, USE_TRY_EXCLUSIVE), VERDICT_UNREADABLE, "mountinfo");

    _cleanup_free_ char *line =
        xasprintf("9 1 0:%u / /k/pods/1/volumes/kubernetes.io~local-volume/pv rw - tmpfs tmpfs rw\n",
                  minor(tree->device_number));
    scratch_file("proc/1/mountinfo", line);
    assert_finding(use_check(host, tree, USE_TRY_EXCLUSIVE), VERDICT_POD_MOUNT, "/k/pods/1");

    scratch_file("proc/1/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda1 rw\nbroken\n");
    assert_finding(use_check(host, tree, USE_TRY_EXCLUSIVE), VERDICT_UNREADABLE, "mountinfo");
}
END_TEST

START_TEST(a_mount_of_a_part_is_a_use_but_one_of_the_whole_is_not)
{
    const char *sibling, *a = two_volumes(&sibling);
    rig_bind(a, "again");
    rig_bind(scratch_path("m"), "above");
    assert_user(a, VERDICT_OK, "", false);

    const char *pod = rig_bind(a, POD_VOLUME);
    assert_user(a, VERDICT_POD_MOUNT, pod, false);
    const char *runtime = rig_bind(scratch_path("a/sub"), "runtime");
    assert_user(a, VERDICT_MOUNTED, runtime, true);
    assert_user(sibling, VERDICT_OK, "", false);
    rig_unmount(pod);

    ck_assert_int_eq(mount(NULL, runtime, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL), 0);
    assert_user(a, VERDICT_MOUNTED, runtime, false);
    rig_run("rm", "-r", scratch_path("a/sub"));
    host_forget_mounts(test_host());
    assert_user(a, VERDICT_OK, "", false);
}
END_TEST

START_TEST(an_overlay_uses_the_trees_that_it_is_made_of)
{
    const char *sibling, *upper = two_volumes(&sibling), *lower = rig_mount("tmpfs", "lo:wer", "tmpfs", NULL);
    rig_run("mkdir", scratch_path("a/up,per"), scratch_path("a/work"), scratch_path("empty"),
            scratch_path("merged"));
    ck_assert_int_eq(symlink(upper, scratch_path("link")), 0);
    const char *here = scratch_path("");
    _cleanup_free_ char *options =
        xasprintf("lowerdir=%s/empty:%s/lo\\:wer,upperdir=%s/link/up\\,per,workdir=%s/link/work", here, here,
                  here, here);
    const char *merged = rig_mount("overlay", "merged", "overlay", options);
    assert_user(upper, VERDICT_MOUNTED, "a/up,per is part of the overlay", true);
    assert_user(lower, VERDICT_MOUNTED, merged, false);
    assert_user(sibling, VERDICT_OK, "", false);

    Other copy = other_start("unshare --mount", ":");
    rig_unmount(merged);
    assert_user(upper, VERDICT_MOUNTED, copy.name, true);
    other_stop(&copy);
    assert_user(upper, VERDICT_OK, "", false);
}
END_TEST

START_TEST(a_writer_uses_a_device_its_disk_and_its_partitions)
{
    RigLoop loop = rig_loop("a.img", 32 * RIG_MIB, 0);
    const char *first = rig_partition(&loop, 1, RIG_MIB, 8 * RIG_MIB);
    const char *second = rig_partition(&loop, 2, 16 * RIG_MIB, 8 * RIG_MIB);
    _cleanup_free_ char *read_only = xasprintf("exec 3<%s", loop.node);
    Other reader = other_start("", read_only);
    assert_user(first, VERDICT_OK, "", false); /* though we have the disk open for writing ourselves */
    other_stop(&reader);

    Other writer = writer_start("", loop.node);
    assert_user(loop.node, VERDICT_OPEN_FOR_WRITING, writer.name, true);
    assert_user(first, VERDICT_OPEN_FOR_WRITING, loop.node, true);
    assert_finding(use_check_afresh(test_host(), probe_ok(first), USE_PODS_ONLY), VERDICT_OK, "");
    other_stop(&writer);

    /* Through a node of its own that is gone since, as a container may have. */
    rig_mount("tmpfs", "dev", "tmpfs", NULL);
    ck_assert_int_eq(mknod(scratch_path("dev/data"), S_IFBLK | 0600, probe_ok(first)->device_number), 0);
    writer = other_start("", "exec 3<>dev/data; rm dev/data");
    assert_user(loop.node, VERDICT_OPEN_FOR_WRITING, first, true);
    assert_user(second, VERDICT_OK, "", false);
}
END_TEST

START_TEST(pods_the_kubelet_and_cleaners_are_not_the_host)
{
    RigLoop loop = rig_loop("a.img", RIG_MIB, 0);
    Other cleaner = writer_start("env LOCAL_PV_BLKDEVICE=/dev/x", loop.node);
    assert_user(loop.node, VERDICT_OPEN_FOR_WRITING, cleaner.name, false);
    other_stop(&cleaner);

    ck_assert_int_eq(symlink("/bin/sh", scratch_path("kubelet")), 0);
    Other mkfs = writer_start("./kubelet -c '\"$@\"; :' -", loop.node);
    assert_user(loop.node, VERDICT_OPEN_FOR_WRITING, mkfs.name, false);
    other_stop(&mkfs);

    Other pod = writer_start("", loop.node);
    other_put_in_cgroup(&pod, _i ? "0::/../../pod0b5e4c1a-7d2f-4e8b-9a63-5c1d2e3f4a5b/17\n"
                                 : "0::/kubepods.slice/17.scope\n");
    assert_user(loop.node, VERDICT_OPEN_FOR_WRITING, pod.name, false);

    RigLoop pin = rig_loop_attach(loop.node, (RigLoopOptions){0});
    assert_user(loop.node, VERDICT_LOOP_ON_TOP, pin.node, false);
    Other host = writer_start("", loop.node);
    assert_user(loop.node, VERDICT_OPEN_FOR_WRITING, host.name, true);
}
END_TEST

START_TEST(a_mounted_device_is_the_hosts_only_if_it_can_write)
{
    const char *type = _i ? "btrfs" : "ext4";
    RigLoop loop = rig_loop("a.img", 128 * RIG_MIB, 0);
    rig_mkfs(loop.node, type);
    const char *global = rig_mount(loop.node, "k/plugins/kubernetes.io/local-volume/mounts/pv", type, NULL);
    Other container =
        container_start("mount --mkdir --bind k/plugins/kubernetes.io/local-volume/mounts/pv root/data");
    assert_user(loop.node, VERDICT_MOUNTED, global, false);
    other_stop(&container);

    const char *srv = rig_bind(global, "srv");
    unsigned before = scans;
    assert_user(loop.node, VERDICT_MOUNTED, srv, true);
    ck_assert_uint_eq(scans, before);
    rig_unmount(global);
    Other service = other_start("unshare --mount", ":");
    ck_assert_int_eq(mount(NULL, srv, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL), 0);
    assert_user(loop.node, VERDICT_MOUNTED, service.name, true);
    other_stop(&service);
    assert_user(loop.node, VERDICT_MOUNTED, srv, false);
}
END_TEST

/* A made-up "holders" directory names a real device, since the kernel may have neither dm nor md. */
static void pretend_holder(const RigLoop *lower, const RigLoop *upper)
{
    rig_enter();
    _cleanup_free_ char *name = xasprintf("holders%s", lower->node);
    _cleanup_free_ char *entry = xasprintf("%s/%s/dev", name, upper->node + strlen("/dev/"));
    _cleanup_free_ char *holders = xasprintf("/sys/block/%s/holders", lower->node + strlen("/dev/"));
    scratch_file(entry, "");
    ck_assert_int_eq(mount(scratch_path(name), holders, NULL, MS_BIND, NULL), 0);
}

START_TEST(a_holder_is_the_hosts_if_the_host_writes_to_what_is_built_on_it)
{
    RigLoop disk = rig_loop("a.img", RIG_MIB, 0), array = rig_loop("b.img", RIG_MIB, 0);
    RigLoop volume = rig_loop("c.img", 16 * RIG_MIB, 0);
    const char *partition = rig_partition(&volume, 1, RIG_MIB, 8 * RIG_MIB);
    rig_mkfs(partition, "ext4");
    pretend_holder(&disk, &array);
    pretend_holder(&array, &volume);
    assert_user(disk.node, VERDICT_HOLDERS, array.node, false);
    rig_mount(partition, POD_VOLUME, "ext4", NULL);
    assert_user(disk.node, VERDICT_HOLDERS, array.node, false);
    const char *srv = rig_mount(partition, "srv", "ext4", NULL);
    assert_user(disk.node, VERDICT_HOLDERS, srv, true);
}
END_TEST

START_TEST(a_writer_uses_a_tree_through_whichever_mount)
{
    static const char *const ways[][2] = {
        {"", "exec 3>>a/sub/file"},
        {"", "exec 3>>m/a/sub/file"},
        {"unshare --mount", "mount --mkdir --bind m far; exec 3>>far/a/sub/file"},
        {"", "mount --mkdir --bind a/sub gone; exec 3>>gone/file; umount -l gone"},
        {"",
         "cd a; n=$(printf %0200d 0); for i in $(seq 25); do mkdir $n; cd -P $n; done 2>/dev/null; exec 3>f"},
    };
    const char *sibling, *a = two_volumes(&sibling);
    other_start("", "exec 3<a/sub/file 4>a/deleted; rm a/deleted");
    assert_user(a, VERDICT_OK, "", false);

    Other writer = other_start(ways[_i][0], ways[_i][1]);
    assert_user(a, VERDICT_OPEN_FOR_WRITING, writer.name, true);
    assert_user(sibling, VERDICT_OK, "", false);
    other_stop(&writer);
    assert_user(a, VERDICT_OK, "", false);
}
END_TEST

START_TEST(a_loop_file_is_found_though_its_path_leads_nowhere)
{
    const char *sibling, *a = two_volumes(&sibling);
    const char *gone = rig_bind(scratch_path("a/sub"), "gone");
    RigLoop loop = rig_loop("gone/a.img", RIG_MIB, 0);
    ck_assert_int_eq(umount2(gone, MNT_DETACH), 0);
    assert_user(a, VERDICT_LOOP_ON_TOP, loop.node, false);
    assert_user(sibling, VERDICT_OK, "", false);
}
END_TEST

START_TEST(other_namespaces_count_but_not_their_copies)
{
    const char *sibling, *a = two_volumes(&sibling);
    const char *former = rig_bind(a, "former");
    other_start("unshare --mount", ":");
    container_start("mount --mkdir --rbind . root/host");
    container_start("mount --mkdir --bind a root$PWD/a");
    rig_unmount(former);
    assert_user(a, VERDICT_OK, "", false);

    Other kubelet = other_start("unshare --mount", "mount --mkdir --bind a " POD_VOLUME);
    assert_user(a, VERDICT_POD_MOUNT, kubelet.name, false);
    other_stop(&kubelet);

    /* The kubelet removes the mount point, and with it every copy of the pod's mount. */
    const char *pod = rig_bind(a, POD_VOLUME);
    Other bystander = other_start("unshare --mount", ":");
    rig_unmount(pod);
    assert_user(a, VERDICT_POD_MOUNT, bystander.name, false);
    ck_assert_int_eq(rmdir(pod), 0);
    assert_user(a, VERDICT_OK, "", false);

    Other service = other_start("unshare --mount", "mount --mkdir --bind a/sub state");
    assert_user(a, VERDICT_MOUNTED, service.name, true);
    other_stop(&service);

    Other container = container_start("mount --mkdir --bind a root/data");
    assert_user(a, VERDICT_MOUNTED, container.name, true);
    other_put_in_cgroup(&container, "0::/kubepods/17\n");
    assert_user(a, VERDICT_POD_MOUNT, "for a pod at /data", false);
    assert_user(sibling, VERDICT_OK, "", false);
}
END_TEST

START_TEST(an_old_kernel_has_its_table_read_until_it_is_stable)
{
    const Storage *tree = probe_ok(rig_mount("tmpfs", "m", "tmpfs", NULL));
    const char *other = rig_mount("tmpfs", "other", "tmpfs", NULL), *pod = rig_bind(tree->target, POD_VOLUME);
    ck_assert_int_ge(personality(UNAME26), 0);
    unmount_during_read = other;
    assert_finding(use_check(test_host(), tree, USE_HELD_BY_CALLER), VERDICT_POD_MOUNT, pod);
    ck_assert_ptr_null(unmount_during_read);
}
END_TEST

START_TEST(without_the_right_to_examine_processes_nothing_is_unused)
{
    const char *path = rig_mount("tmpfs", "m", "tmpfs", NULL);
    other_start("", ":");
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    ck_assert_int_eq(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective &= ~CAP_TO_MASK(CAP_SYS_PTRACE);
    ck_assert_int_eq(syscall(SYS_capset, &header, sets), 0);
    assert_user(path, VERDICT_UNREADABLE, "CAP_SYS_PTRACE", false);

    sets[0].effective |= CAP_TO_MASK(CAP_SYS_PTRACE);
    ck_assert_int_eq(syscall(SYS_capset, &header, sets), 0);
    assert_user(path, VERDICT_OK, "", false);
}
END_TEST

START_TEST(in_a_pid_namespace_the_nodes_processes_count_and_we_do_not)
{
    RigLoop written = rig_loop("a.img", RIG_MIB, 0), ours = rig_loop("b.img", RIG_MIB, 0);
    Other writer = writer_start("", written.node);
    const Storage *used = probe_ok(written.node), *unused = probe_ok(ours.node);
    const char *node_proc = rig_bind("/proc", "host-proc");

    /* Only the process in the namespace keeps the descriptors. */
    pid_t child = fork();
    if (child == 0) {
        int status = -1;
        if (unshare(CLONE_NEWPID | CLONE_NEWNS) < 0)
            _exit(2);
        if (fork() != 0)
            _exit(close(ours.fd) == 0 && close(written.fd) == 0 && wait(&status) > 0 && status == 0 ? 0 : 1);
        Host *host;
        if (mount("proc", "/proc", "proc", 0, NULL) < 0 || host_new(node_proc, &host, NULL) < 0)
            _exit(2);
        for (int try = 0; use_check_afresh(host, unused, USE_HELD_BY_CALLER).verdict != VERDICT_OK; try++)
            if (try == 1000)
                _exit(3);
        Finding user = use_check_afresh(host, used, USE_HELD_BY_CALLER);
        _exit(user.by_host && strstr(user.detail, writer.name) ? 0 : 4);
    }
    close(written.fd);
    close(ours.fd);
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}
END_TEST

static void *idle(void *unused)
{
    pause();
    return NULL;
}

START_TEST(a_process_counts_after_its_first_thread_has_ended)
{
    const char *path = rig_mount("tmpfs", "m", "tmpfs", NULL), *file = scratch_file("m/file", "");
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread;
        if (open(file, O_WRONLY | O_CLOEXEC) < 0 || pthread_create(&thread, NULL, idle, NULL) != 0)
            _exit(1);
        syscall(SYS_exit, 0);
    }
    _cleanup_free_ char *link = xasprintf("/proc/%d/ns/mnt", child);
    while (access(link, F_OK) == 0)
        usleep(1000);
    Finding user = use_of(path);
    kill(child, SIGKILL);
    assert_finding(user, VERDICT_OPEN_FOR_WRITING, file);
}
END_TEST

static void *check_often(void *tree)
{
    for (int i = 0; i < 625; i++) {
        _cleanup_(finding_clear) Finding finding = use_check(test_host(), tree, USE_HELD_BY_CALLER);
        if (finding.verdict != VERDICT_OK)
            return tree;
    }
    return NULL;
}

START_TEST(checks_share_a_scan_unless_they_ask_for_a_fresh_one)
{
    Storage tree = *probe_ok(rig_mount("tmpfs", "m", "tmpfs", NULL));
    pthread_t threads[4];
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, check_often, &tree), 0);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
        void *failed;
        ck_assert(pthread_join(threads[i], &failed) == 0 && !failed);
    }
    unsigned shared = scans;
    ck_assert_uint_lt(shared, 100);
    assert_finding(use_check_afresh(test_host(), &tree, USE_HELD_BY_CALLER), VERDICT_OK, "");
    ck_assert_uint_eq(scans, shared + 1);

    Other writer = other_start("", "exec 3>m/file; sleep 1.1");
    assert_finding(use_check(test_host(), &tree, USE_HELD_BY_CALLER), VERDICT_OPEN_FOR_WRITING, writer.name);
}
END_TEST

START_TEST(signatures_and_tables_are_data)
{
    RigLoop loop = rig_loop("a.img", 8 * RIG_MIB, 0);
    assert_finding(content_of(loop.node, NULL), VERDICT_OK, "");

    /* Written to the file, behind the page cache of the device. */
    write_table(loop.image, "label: gpt\n,\n");
    assert_finding(content_of(loop.node, NULL), VERDICT_PARTITION_TABLE, "gpt");
    rig_run("fallocate", "--punch-hole", "--length", "1MiB", loop.image);
    assert_finding(content_of(loop.node, NULL), VERDICT_PARTITION_TABLE, "gpt");

    rig_run("mkfs.ext4", "-qF", "-L", "orders", loop.node);
    assert_finding(content_of(loop.node, NULL), VERDICT_SIGNATURE, "ext4, labelled \"orders\"");
}
END_TEST

START_TEST(a_copy_of_the_ceph_label_is_data)
{
    RigLoop loop = rig_loop("a.img", 11 * GIB, 4096);
    write_at(loop.image, 10 * GIB, "bluestore block device\n");
    assert_finding(content_of(loop.node, NULL), VERDICT_SIGNATURE, "ceph_bluestore");
}
END_TEST

START_TEST(clean_means_zero_to_the_last_byte)
{
    uint64_t size = 2 * RIG_MIB + 512;
    RigLoop loop = rig_loop("a.img", size, 0);
    Progress scan = {0};
    assert_finding(content_of(loop.node, &scan), VERDICT_OK, "");
    ck_assert_uint_eq(scan.done_bytes, size);

    write_at(loop.image, size - 1, "x");
    assert_finding(content_of(loop.node, NULL), VERDICT_OK, "");
    assert_finding(content_of(loop.node, &scan), VERDICT_NOT_ZERO, "2097663");
    scan.cancelled = true;
    assert_finding(content_of(loop.node, &scan), VERDICT_UNREADABLE, "cancelled");
}
END_TEST

START_TEST(only_an_empty_lost_and_found_is_blank)
{
    const char *path = rig_filesystem("m", "ext4", 8 * RIG_MIB);
    assert_finding(content_of(path, NULL), VERDICT_OK, "");
    const char *found = scratch_file("m/lost+found/#12", "");
    assert_finding(content_of(path, NULL), VERDICT_FILES, "lost+found");
    ck_assert_int_eq(unlink(found), 0);
    ck_assert_int_eq(rmdir(scratch_path("m/lost+found")), 0);
    ck_assert_int_eq(symlink("nowhere", scratch_path("m/lost+found")), 0);
    assert_finding(content_of(path, NULL), VERDICT_FILES, "lost+found");
    scratch_file("m/.hidden", "");
    assert_finding(content_of(path, &(Progress){0}), VERDICT_FILES, ".hidden");
}
END_TEST

void add_tests(TCase *tests)
{
    if (!rig_available(tests))
        exit(text_equal(getenv("CI"), "true") ? EXIT_FAILURE : EXIT_SKIPPED);
    tcase_add_test(tests, a_device_is_used_through_its_partitions);
    tcase_add_test(tests, loop_devices_may_share_a_file_but_no_byte);
    tcase_add_test(tests, a_tree_is_used_by_pods_mounts_and_loops);
    tcase_add_test(tests, the_table_of_the_node_counts_and_must_be_readable);
    tcase_add_test(tests, a_mount_of_a_part_is_a_use_but_one_of_the_whole_is_not);
    tcase_add_test(tests, an_overlay_uses_the_trees_that_it_is_made_of);
    tcase_add_test(tests, a_writer_uses_a_device_its_disk_and_its_partitions);
    tcase_add_loop_test(tests, pods_the_kubelet_and_cleaners_are_not_the_host, 0, 2);
    tcase_add_loop_test(tests, a_mounted_device_is_the_hosts_only_if_it_can_write, 0, 2);
    tcase_add_test(tests, a_holder_is_the_hosts_if_the_host_writes_to_what_is_built_on_it);
    tcase_add_loop_test(tests, a_writer_uses_a_tree_through_whichever_mount, 0, 5);
    tcase_add_test(tests, a_loop_file_is_found_though_its_path_leads_nowhere);
    tcase_add_test(tests, other_namespaces_count_but_not_their_copies);
    tcase_add_test(tests, an_old_kernel_has_its_table_read_until_it_is_stable);
    tcase_add_test(tests, without_the_right_to_examine_processes_nothing_is_unused);
    tcase_add_test(tests, in_a_pid_namespace_the_nodes_processes_count_and_we_do_not);
    tcase_add_test(tests, a_process_counts_after_its_first_thread_has_ended);
    tcase_add_test(tests, checks_share_a_scan_unless_they_ask_for_a_fresh_one);
    tcase_add_test(tests, signatures_and_tables_are_data);
    tcase_add_test(tests, a_copy_of_the_ceph_label_is_data);
    tcase_add_test(tests, clean_means_zero_to_the_last_byte);
    tcase_add_test(tests, only_an_empty_lost_and_found_is_blank);
}
