#include "pool/partition/kernel.h"

#include <fcntl.h>
#include <linux/blkpg.h>
#include <sys/ioctl.h>

#include "common/clock.h"
#include "discovery/sysfs.h"

/* A probe has a partition open for a moment. */
#define BUSY_ATTEMPTS 5
#define BUSY_PAUSE (10 * USEC_PER_MSEC)

bool kernel_allows_partitions(dev_t disk, size_t count)
{
    _cleanup_(block_clear) Block block = {0};
    uint64_t minors;
    return block_from_number(disk, &block, NULL) >= 0 && !block.is_partition &&
           block_read_number(&block, "ext_range", &minors, NULL) >= 0 && minors > count;
}

static int read_partition(const char *name, KernelTable *table, Error *error)
{
    _cleanup_(block_clear) Block block = {0};
    uint64_t number, start, size;
    int r = block_from_name(name, &block, error);
    if (r >= 0)
        r = block_read_number(&block, "partition", &number, error);
    if (r >= 0)
        r = block_read_number(&block, "start", &start, error);
    if (r >= 0)
        r = block_read_number(&block, "size", &size, error);
    if (r < 0)
        return r == -ENOENT ? 0 : r;

    *ARRAY_APPEND(table->items, table->count) =
        (KernelPartition){(uint32_t)number, start * SYSFS_SECTOR, size * SYSFS_SECTOR, xstrdup(block.node)};
    return 0;
}

int kernel_table_read(dev_t disk, KernelTable *table, Error *error)
{
    _cleanup_(block_clear) Block block = {0};
    _cleanup_(text_list_clear) TextList names = {0};
    int r = block_from_number(disk, &block, error);
    if (r >= 0)
        r = block_list(&block, ".", &names, error);
    for (size_t i = 0; r >= 0 && i < names.count; i++)
        if (text_starts_with(names.items[i], block.name))
            r = read_partition(names.items[i], table, error);
    return r;
}

void kernel_table_clear(KernelTable *table)
{
    for (size_t i = 0; i < table->count; i++)
        free(table->items[i].node);
    free(table->items);
    *table = (KernelTable){0};
}

bool kernel_partition_is(const KernelPartition *partition, const PoolVolume *volume)
{
    return partition->number == volume->number && partition->start == volume->start &&
           partition->size <= volume->size;
}

static int tell_kernel(int disk_fd, int operation, struct blkpg_partition partition)
{
    struct blkpg_ioctl_arg request = {.op = operation, .datalen = sizeof partition, .data = &partition};
    return ioctl(disk_fd, BLKPG, &request) < 0 ? -errno : 0;
}

static struct blkpg_partition describe(const PoolVolume *volume)
{
    return (struct blkpg_partition){
        .start = (long long)volume->start, .length = (long long)volume->size, .pno = (int)volume->number};
}

int kernel_add(int disk_fd, const PoolVolume *volume)
{
    return tell_kernel(disk_fd, BLKPG_ADD_PARTITION, describe(volume));
}

int kernel_resize(int disk_fd, const PoolVolume *volume)
{
    return tell_kernel(disk_fd, BLKPG_RESIZE_PARTITION, describe(volume));
}

int kernel_remove(int disk_fd, uint32_t number)
{
    for (unsigned attempt = 1;; attempt++) {
        int r = tell_kernel(disk_fd, BLKPG_DEL_PARTITION, (struct blkpg_partition){.pno = (int)number});
        if (r != -EBUSY || attempt == BUSY_ATTEMPTS)
            return r == -ENXIO ? 0 : r;
        usleep(BUSY_PAUSE);
    }
}

int kernel_open_guard(dev_t disk)
{
    _cleanup_(kernel_table_clear) KernelTable kernel = {0};
    kernel_table_read(disk, &kernel, NULL);
    return kernel.count > 0 ? open(kernel.items[0].node, O_RDONLY | O_CLOEXEC) : -1;
}
