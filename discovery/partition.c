#include "discovery/partition.h"

#include <blkid.h>
#include <stdio.h>

DEFINE_CLEANUP(blkid_probe, blkid_free_probe)

/* Several of these hold boot code and no signature, so they would pass for blank. */
static const char *const boot_types[] = {
    "c12a7328-f81f-11d2-ba4b-00a0c93ec93b", /* EFI system */
    "21686148-6449-6e6f-744e-656564454649", /* BIOS boot */
    "bc13c2ff-59e6-4262-a352-b275fd6f7172", /* extended boot loader */
    "9e1a2d38-c612-4316-aa26-8b49521e5a8b", /* PowerPC PReP boot */
    "e3c9e316-0b5c-4db8-817d-f92df00215ae", /* Microsoft reserved */
    "d3bfe2de-3daf-11df-ba40-e3a556d89593", /* Intel Fast Flash */
    "fe3a2a5d-4f32-41a7-b725-accc3285a309", /* ChromeOS kernel */
    "5dfbf5f4-2848-4bac-aa5e-0d9a20b745a6", /* Flatcar /usr, whose spare starts out empty */
    "c95dc21a-df0e-4340-8d7b-26cbfa9a03e0", /* Flatcar reserved */
    "0xef",                                 /* EFI system */
    "0xea",                                 /* extended boot loader */
    "0x41",                                 /* PowerPC PReP boot */
};

bool partition_type_is_boot(const char *type)
{
    return text_lookup(boot_types, ARRAY_SIZE(boot_types), type) >= 0;
}

static PartitionEntry entry_from(blkid_partition partition)
{
    char code[16];
    snprintf(code, sizeof code, "0x%x", (unsigned)blkid_partition_get_type(partition));
    const char *type = blkid_partition_get_type_string(partition);
    const char *uuid = blkid_partition_get_uuid(partition);

    PartitionEntry entry = {.boot = partition_type_is_boot(type ? type : code)};
    snprintf(entry.uuid, sizeof entry.uuid, "%s", uuid ? uuid : "");
    return entry;
}

int partition_read_entry(const Host *host, const Block *disk, uint64_t start, PartitionEntry *ret,
                         Error *error)
{
    _cleanup_close_ int fd = block_open(host, disk, 0, error);
    if (fd < 0)
        return fd;

    /* libblkid gives no list both when there is no table and when it cannot be read. */
    char sector[SYSFS_SECTOR];
    _cleanup_(blkid_free_probep) blkid_probe probe = must(blkid_new_probe());
    blkid_probe_enable_superblocks(probe, 0);
    blkid_probe_enable_partitions(probe, 1);
    if (pread(fd, sector, sizeof sector, 0) < 0 || blkid_probe_set_device(probe, fd, 0, 0) < 0 ||
        blkid_do_safeprobe(probe) < 0)
        return error_set(error, errno, "cannot read the partition table of %s", disk->node);

    *ret = (PartitionEntry){0};
    blkid_partlist list = blkid_probe_get_partitions(probe);
    for (int i = 0; list && i < blkid_partlist_numof_partitions(list); i++) {
        blkid_partition partition = blkid_partlist_get_partition(list, i);
        if ((uint64_t)blkid_partition_get_start(partition) == start) {
            *ret = entry_from(partition);
            break;
        }
    }
    return 0;
}
