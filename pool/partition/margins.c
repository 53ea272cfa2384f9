#include "pool/partition/margins.h"

#include <blkid.h>
#include <endian.h>
#include <string.h>

#include "pool/partition/gpt.h"

#define MBR_ENTRIES_AT 446
#define MBR_ENTRY_SIZE 16
#define MBR_TYPE_AT 4
#define MBR_TYPE_PROTECTIVE 0xee
#define MBR_SIZE 512

#define HEADER_MAGIC "EFI PART"
#define HEADER_OTHER_COPY_AT 32
#define HEADER_GUID_AT 56
#define HEADER_SIZE 92

#define ENTRY_SIZE 128
#define ENTRIES_SIZE ((uint64_t)GPT_ENTRIES * ENTRY_SIZE)

/* How our disk GUIDs and our partition type begin, in a GPT's byte order. */
static const uint8_t guid_start[] = {0x6c, 0x6f, 0x76, 0x6c};

DEFINE_CLEANUP(blkid_probe, blkid_free_probe)

static Finding read_failure(const Storage *storage)
{
    return finding_make(VERDICT_UNREADABLE, "cannot read %s: %s", storage->node,
                        strerror(errno != 0 ? errno : EIO));
}

/* The whole disk is probed, since libblkid looks for no RAID on something as small as a margin. A signature
 * between the margins is a tenant's. */
static Finding check_signatures(int fd, const Storage *storage, const PoolLayout *layout)
{
    _cleanup_(blkid_free_probep) blkid_probe probe = must(blkid_new_probe());
    if (blkid_probe_set_device(probe, fd, 0, 0) < 0)
        return read_failure(storage);
    blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_MAGIC | BLKID_SUBLKS_BADCSUM);

    int r;
    while ((r = blkid_do_probe(probe)) == 0) {
        const char *type, *text;
        if (blkid_probe_lookup_value(probe, "TYPE", &type, NULL) < 0 ||
            blkid_probe_lookup_value(probe, "SBMAGIC_OFFSET", &text, NULL) < 0)
            continue;
        uint64_t offset = strtoull(text, NULL, 10);
        if (offset < POOL_GRAIN || offset >= layout->end)
            return finding_make(VERDICT_SIGNATURE, "%s has a signature (%s) beside its partition table",
                                storage->node, type);
    }
    return r < 0 ? read_failure(storage) : (Finding){0};
}

static bool is_zero(const uint8_t *bytes, uint64_t length)
{
    return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

static bool mbr_is_ours(const uint8_t *mbr, uint64_t sector)
{
    const uint8_t *entry = mbr + MBR_ENTRIES_AT;
    return is_zero(mbr, MBR_ENTRIES_AT) &&
           (is_zero(entry, MBR_ENTRY_SIZE) || entry[MBR_TYPE_AT] == MBR_TYPE_PROTECTIVE) &&
           is_zero(entry + MBR_ENTRY_SIZE, (uint64_t)3 * MBR_ENTRY_SIZE) &&
           is_zero(mbr + MBR_SIZE, sector - MBR_SIZE);
}

/* A disk writes a sector whole or not at all, so a tear leaves each header and entry old or new. */
static bool copy_is_ours(const uint8_t *header, const uint8_t *entries, uint64_t sector)
{
    for (const uint8_t *entry = entries; entry < entries + ENTRIES_SIZE; entry += ENTRY_SIZE)
        if (!is_zero(entry, ENTRY_SIZE) && memcmp(entry, guid_start, sizeof guid_start) != 0)
            return false;
    return is_zero(header, sector) || (memcmp(header, HEADER_MAGIC, strlen(HEADER_MAGIC)) == 0 &&
                                       memcmp(header + HEADER_GUID_AT, guid_start, sizeof guid_start) == 0 &&
                                       is_zero(header + HEADER_SIZE, sector - HEADER_SIZE));
}

/* The end of a disk that has grown was never ours, and may hold anything. */
static bool has_grown(const uint8_t *primary, uint64_t last_sector)
{
    uint64_t backup;
    memcpy(&backup, primary + HEADER_OTHER_COPY_AT, sizeof backup);
    return backup != 0 && le64toh(backup) < last_sector;
}

static bool read_at(int fd, uint8_t *bytes, uint64_t length, uint64_t offset)
{
    errno = 0;
    return TEMP_FAILURE_RETRY(pread(fd, bytes, length, (off_t)offset)) == (ssize_t)length;
}

static Finding foreign_bytes(const Storage *storage, const char *where)
{
    return finding_make(VERDICT_NOT_ZERO, "%s has someone else's data %s", storage->node, where);
}

Finding margins_check(int fd, const Storage *storage, const PoolLayout *layout, uint64_t sector, bool torn)
{
    Finding finding = check_signatures(fd, storage, layout);
    if (finding.verdict != VERDICT_OK)
        return finding;

    _cleanup_free_ uint8_t *bytes = xcalloc(1, POOL_GRAIN);
    uint64_t table_end = 2 * sector + ENTRIES_SIZE;
    if (!read_at(fd, bytes, POOL_GRAIN, 0))
        return read_failure(storage);
    if (!is_zero(bytes + table_end, POOL_GRAIN - table_end))
        return foreign_bytes(storage, "between its partition table and its volumes");
    if (!torn)
        return (Finding){0};
    if (!mbr_is_ours(bytes, sector) || !copy_is_ours(bytes + sector, bytes + 2 * sector, sector))
        return foreign_bytes(storage, "in its partition table");

    uint64_t last_sector = storage->size / sector - 1;
    if (has_grown(bytes + sector, last_sector))
        return (Finding){0};
    if (!read_at(fd, bytes, ENTRIES_SIZE + sector, last_sector * sector - ENTRIES_SIZE))
        return read_failure(storage);
    if (!copy_is_ours(bytes + ENTRIES_SIZE, bytes, sector))
        return foreign_bytes(storage, "in its backup partition table");
    return (Finding){0};
}
