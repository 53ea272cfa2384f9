#include "cleaner/signatures.h"

#include <blkid.h>
#include <inttypes.h>

/* Twice the usual alignment, so that it also covers the start of a first logical volume. */
#define PATCH (2 * MIB)
#define REGION_LIMIT 4096
#define SIGNATURE_LIMIT 1024

DEFINE_CLEANUP(blkid_probe, blkid_free_probe)

/* BlueStore keeps copies of its label here, which libblkid does not report and Ceph does find. */
static const uint64_t patch_offsets[] = {0, GIB, 10 * GIB, 100 * GIB, 1000 * GIB};

static void extent_list_clear(ExtentList *list)
{
    free(list->items);
}

static void add_region(const Disk *disk, ExtentList *regions, Extent region)
{
    if (region.offset >= disk->size || region.length == 0 || regions->count >= REGION_LIMIT)
        return;
    region.length = bytes_min(region.length, disk->size - region.offset);
    for (size_t i = 0; i < regions->count; i++)
        if (regions->items[i].offset == region.offset && regions->items[i].length == region.length)
            return;
    *ARRAY_APPEND(regions->items, regions->count) = region;
}

/* libblkid reads into unaligned buffers. Our direct writes keep the page cache that it uses current. */
static int probe_begin(Disk *disk, Extent region, blkid_probe *ret)
{
    int r = disk_gate(disk, 0);
    if (r >= 0)
        r = disk_set_direct(disk, false);
    if (r < 0)
        return r;
    *ret = must(blkid_new_probe());
    if (blkid_probe_set_device(*ret, disk->fd, (blkid_loff_t)region.offset, (blkid_loff_t)region.length) < 0)
        return job_fail(disk->job, errno, "cannot probe %s", job_subject(disk->job));
    blkid_probe_enable_superblocks(*ret, 1);
    blkid_probe_set_superblocks_flags(*ret, BLKID_SUBLKS_MAGIC | BLKID_SUBLKS_TYPE | BLKID_SUBLKS_BADCSUM);
    blkid_probe_enable_partitions(*ret, 1);
    blkid_probe_set_partitions_flags(*ret, BLKID_PARTS_MAGIC | BLKID_PARTS_FORCE_GPT);
    return 0;
}

static int add_partitions(Disk *disk, Extent region, ExtentList *regions)
{
    _cleanup_(blkid_free_probep) blkid_probe probe = NULL;
    int r = probe_begin(disk, region, &probe);
    if (r < 0)
        return r;
    blkid_partlist table = blkid_probe_get_partitions(probe);
    int count = table ? blkid_partlist_numof_partitions(table) : 0;
    for (int i = 0; i < count; i++) {
        blkid_partition partition = blkid_partlist_get_partition(table, i);
        uint64_t start = (uint64_t)blkid_partition_get_start(partition);
        uint64_t size = (uint64_t)blkid_partition_get_size(partition);
        uint64_t room = region.length / 512;
        if (start < room && !blkid_partition_is_extended(partition))
            add_region(disk, regions,
                       (Extent){region.offset + start * 512, bytes_min(size, room - start) * 512});
    }
    return disk_set_direct(disk, true);
}

/* Returns 1 with the place of the first signature's magic bytes, or 0 if there is none. */
static int find_signature(Disk *disk, Extent region, Extent *ret)
{
    static const char *const keys[][2] = {{"SBMAGIC_OFFSET", "SBMAGIC"}, {"PTMAGIC_OFFSET", "PTMAGIC"}};
    _cleanup_(blkid_free_probep) blkid_probe probe = NULL;
    int r = probe_begin(disk, region, &probe);
    if (r < 0)
        return r;
    int found = blkid_do_probe(probe);
    if (found < 0)
        return job_fail(disk->job, errno, "cannot probe %s for signatures", job_subject(disk->job));
    r = disk_set_direct(disk, true);
    if (r < 0 || found != 0)
        return r;
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const char *offset;
        size_t length;
        if (blkid_probe_lookup_value(probe, keys[i][0], &offset, NULL) == 0 &&
            blkid_probe_lookup_value(probe, keys[i][1], NULL, &length) == 0) {
            *ret = (Extent){region.offset + strtoull(offset, NULL, 10), length};
            return 1;
        }
    }
    return job_fail(disk->job, 0, "%s has a signature that libblkid cannot locate; use the method Zero",
                    job_subject(disk->job));
}

static size_t list_patches(Extent region, Extent *patches)
{
    size_t count = 0;
    for (; count < ARRAY_SIZE(patch_offsets) && patch_offsets[count] < region.length; count++)
        patches[count] = (Extent){region.offset + patch_offsets[count],
                                  bytes_min(PATCH, region.length - patch_offsets[count])};
    if (region.length > PATCH)
        patches[count++] = (Extent){region.offset + region.length - PATCH, PATCH};
    return count;
}

static int erase_patches(Disk *disk, Extent region)
{
    Extent patches[ARRAY_SIZE(patch_offsets) + 1];
    size_t count = list_patches(region, patches);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = disk_zero(disk, patches[i]);
    if (r >= 0)
        r = disk_flush(disk);
    for (size_t i = 0; r >= 0 && i < count; i++) {
        uint64_t offset = 0;
        r = disk_reads_zero(disk, patches[i], &offset);
        if (r == 0)
            return job_fail(disk->job, 0, "byte %" PRIu64 " of %s is not zero after it was overwritten",
                            offset, job_subject(disk->job));
    }
    return r;
}

static int erase_region(Disk *disk, Extent region)
{
    int r = erase_patches(disk, region);
    for (unsigned i = 0; r >= 0 && i < SIGNATURE_LIMIT; i++) {
        Extent magic = {0};
        r = find_signature(disk, region, &magic);
        if (r <= 0)
            return r;
        r = disk_zero(disk, magic);
        if (r >= 0)
            r = disk_flush(disk);
    }
    return r < 0 ? r : job_fail(disk->job, 0, "a signature on %s survives erasing", job_subject(disk->job));
}

int signatures_erase(Disk *disk, const ExtentList *partitions)
{
    _cleanup_(extent_list_clear) ExtentList regions = {0};
    add_region(disk, &regions, (Extent){0, disk->size});
    for (size_t i = 0; partitions && i < partitions->count; i++)
        add_region(disk, &regions, partitions->items[i]);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < regions.count; i++)
        r = add_partitions(disk, regions.items[i], &regions);

    /* Inner regions first: after an interruption, the tables that lead to the rest are still there. */
    for (size_t i = regions.count; r >= 0 && i > 0; i--)
        r = erase_region(disk, regions.items[i - 1]);
    return r;
}
