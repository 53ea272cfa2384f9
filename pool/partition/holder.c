/* The kernel lets either the disk or its partitions be held exclusively, never both. A mount, swap and an
 * array each hold their device in that way. */
#include "pool/partition/holder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "discovery/path.h"
#include "discovery/sysfs.h"
#include "discovery/use.h"
#include "pool/partition/kernel.h"

/* A probe holds a device for a moment. */
#define BUSY_ATTEMPTS 5
#define BUSY_PAUSE (10 * USEC_PER_MSEC)

static bool can_hold_any(int disk_fd, const KernelTable *kernel)
{
    _cleanup_close_ int fd = path_reopen(disk_fd, O_RDONLY | O_EXCL);
    for (size_t i = 0; fd < 0 && i < kernel->count; i++)
        fd = open(kernel->items[i].node, O_RDONLY | O_EXCL | O_CLOEXEC);
    return fd >= 0;
}

static bool is_wiped_through(const char *descriptor, const KernelTable *kernel)
{
    _cleanup_free_ char *path = path_join("/proc/self/fd", descriptor);
    struct stat link, file, node;
    /* The link's mode tells how the file was opened. */
    if (lstat(path, &link) < 0 || !(link.st_mode & S_IWUSR) || stat(path, &file) < 0 ||
        !S_ISBLK(file.st_mode))
        return false;
    for (size_t i = 0; i < kernel->count; i++)
        if (stat(kernel->items[i].node, &node) == 0 && node.st_rdev == file.st_rdev)
            return true;
    return false;
}

/* Only a wipe has a partition open for writing in this process, and it holds it exclusively. */
static bool is_wiping_any(const KernelTable *kernel)
{
    _cleanup_(text_list_clear) TextList descriptors = {0};
    path_list("/proc/self/fd", &descriptors, NULL);
    for (size_t i = 0; i < descriptors.count; i++)
        if (is_wiped_through(descriptors.items[i], kernel))
            return true;
    return false;
}

static bool may_have_holders(const Storage *storage)
{
    _cleanup_(block_clear) Block block = {0};
    _cleanup_(text_list_clear) TextList holders = {0};
    return block_from_number(storage->device_number, &block, NULL) < 0 ||
           block_list(&block, "holders", &holders, NULL) < 0 || holders.count > 0;
}

/* use_check() covers the disk and its partitions alike. A filesystem or swap on the whole disk would pass
 * here, but shows in the margins. */
static bool is_use_of_a_volume(const Finding *use, const Storage *storage, const KernelTable *kernel)
{
    bool tenants_kind = use->verdict == VERDICT_MOUNTED || use->verdict == VERDICT_SWAP ||
                        use->verdict == VERDICT_HOLDERS || use->verdict == VERDICT_LOOP_ON_TOP;
    return kernel->count > 0 && tenants_kind && !may_have_holders(storage);
}

Finding holder_check(Host *host, int fd, const Storage *storage)
{
    Error error;
    _cleanup_(kernel_table_clear) KernelTable kernel = {0};
    if (kernel_table_read(storage->device_number, &kernel, &error) < 0)
        return finding_unreadable(&error);

    for (unsigned attempt = 1;; attempt++) {
        bool unheld = can_hold_any(fd, &kernel) || is_wiping_any(&kernel);
        if (unheld && kernel.count > 0)
            return (Finding){0};

        _cleanup_(finding_clear) Finding use = use_check(host, storage, USE_HELD_BY_CALLER);
        if (is_use_of_a_volume(&use, storage, &kernel))
            return (Finding){0};
        if (unheld || use.verdict != VERDICT_OK)
            return finding_take(&use);
        if (attempt == BUSY_ATTEMPTS)
            return finding_make(VERDICT_BUSY, "%s is open exclusively, or mounted in another mount namespace",
                                storage->node);
        usleep(BUSY_PAUSE);
    }
}
