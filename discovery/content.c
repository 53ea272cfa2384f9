#include "discovery/content.h"

#include <blkid.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>

#include "discovery/path.h"
#include "discovery/sysfs.h"

#define CHUNK_BYTES ((size_t)1 << 20)
#define GIB (UINT64_C(1) << 30)
#define BLUESTORE_MAGIC "bluestore block device"

DEFINE_CLEANUP(DIR *, closedir)
DEFINE_CLEANUP(blkid_probe, blkid_free_probe)

static const char *name_of(const Storage *storage)
{
    const char *name = storage->kind == STORAGE_TREE ? storage->target : storage->node;
    return name ? name : "the storage";
}

static Finding read_failure(const Storage *storage)
{
    Error error;
    error_format(&error, errno != 0 ? errno : EIO, true, "cannot read %s", name_of(storage));
    return finding_unreadable(&error);
}

/* Only the owner may ask to leave the access time alone. */
static DIR *open_directory(int parent, const char *name)
{
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    _cleanup_close_ int fd = openat(parent, name, flags | O_NOATIME);
    if (fd < 0 && errno == EPERM)
        fd = openat(parent, name, flags);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (stream)
        take_fd(&fd);
    return stream;
}

/* NULL at the end, with errno 0, or on failure. */
static const char *next_name(DIR *stream)
{
    for (const struct dirent *entry; errno = 0, (entry = readdir(stream));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            return entry->d_name;
    return NULL;
}

static Finding check_lost_and_found(int root, const Storage *storage)
{
    _cleanup_(closedirp) DIR *stream = open_directory(root, "lost+found");
    if (!stream && (errno == ENOTDIR || errno == ELOOP))
        return finding_make(VERDICT_FILES, "%s has a file named lost+found", name_of(storage));
    if (stream && next_name(stream))
        return finding_make(VERDICT_FILES, "%s has files in lost+found", name_of(storage));
    return errno != 0 ? read_failure(storage) : (Finding){0};
}

static Finding check_tree(int fd, const Storage *storage)
{
    _cleanup_(closedirp) DIR *stream = open_directory(fd, ".");
    if (!stream)
        return read_failure(storage);

    bool has_lost_and_found = false;
    for (const char *name; (name = next_name(stream));) {
        if (!text_equal(name, "lost+found")) {
            _cleanup_free_ char *printable = text_printable(name);
            return finding_make(VERDICT_FILES, "%s has files, such as \"%s\"", name_of(storage), printable);
        }
        has_lost_and_found = true;
    }
    if (errno != 0)
        return read_failure(storage);
    return has_lost_and_found ? check_lost_and_found(fd, storage) : (Finding){0};
}

/* Reads a device past the page cache, whatever flags the caller opened it with. */
typedef struct Reader {
    int fd;
    size_t sector;
    uint64_t size; /* in whole sectors, as nothing can address the rest */
    char *buffer;
} Reader;

static void reader_clear(Reader *reader)
{
    close_fd(&reader->fd);
    free(reader->buffer);
}

static Finding reader_open(Reader *reader, int fd, size_t capacity, const Storage *storage)
{
    _cleanup_(block_clear) Block block = {0};
    if (block_from_number(storage->device_number, &block, NULL) >= 0 && block_flag(&block, "dm/suspended"))
        return finding_make(VERDICT_SUSPENDED, "%s is suspended", name_of(storage));

    int sector;
    reader->fd = path_reopen(fd, O_RDONLY | O_DIRECT);
    if (reader->fd < 0 || ioctl(reader->fd, BLKSSZGET, &sector) < 0 ||
        ioctl(reader->fd, BLKGETSIZE64, &reader->size) < 0)
        return read_failure(storage);
    reader->sector = (size_t)sector;
    reader->size -= reader->size % reader->sector;
    if (reader->size == 0)
        return finding_make(VERDICT_UNREADABLE, "%s now has a size of zero", name_of(storage));

    reader->buffer =
        must(aligned_alloc(reader->sector, capacity > reader->sector ? capacity : reader->sector));
    return (Finding){0};
}

static bool reader_read(Reader *reader, uint64_t offset, size_t length)
{
    errno = 0;
    return TEMP_FAILURE_RETRY(pread(reader->fd, reader->buffer, length, (off_t)offset)) == (ssize_t)length;
}

static const char *probe_value(blkid_probe probe, const char *name)
{
    const char *value;
    return blkid_probe_lookup_value(probe, name, &value, NULL) == 0 ? value : NULL;
}

static Finding describe_signature(blkid_probe probe, const Storage *storage)
{
    const char *type = probe_value(probe, "TYPE");
    const char *table = probe_value(probe, "PTTYPE");
    const char *label = probe_value(probe, "LABEL");
    if (!type && table)
        return finding_make(VERDICT_PARTITION_TABLE, "%s has a partition table (%s)", name_of(storage),
                            table);

    _cleanup_free_ char *printable = text_printable(label ? label : "");
    return finding_make(VERDICT_SIGNATURE, "%s has a signature (%s%s%s%s)", name_of(storage),
                        type ? type : "unknown", label ? ", labelled \"" : "", printable, label ? "\"" : "");
}

static Finding check_signatures(int fd, const Storage *storage)
{
    _cleanup_close_ int buffered = path_reopen(fd, O_RDONLY);
    if (buffered < 0)
        return read_failure(storage);

    /* libblkid reads through the page cache, which misses writes made through a partition or from outside. */
    if (ioctl(buffered, BLKFLSBUF, 0) < 0 &&
        (errno = posix_fadvise(buffered, 0, 0, POSIX_FADV_DONTNEED)) != 0)
        return read_failure(storage);

    /* A damaged superblock, or a GPT of which only the backup is left, still means data. */
    _cleanup_(blkid_free_probep) blkid_probe probe = must(blkid_new_probe());
    if (blkid_probe_set_device(probe, buffered, 0, 0) < 0)
        return read_failure(storage);
    blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_LABEL | BLKID_SUBLKS_BADCSUM);
    blkid_probe_enable_partitions(probe, 1);
    blkid_probe_set_partitions_flags(probe, BLKID_PARTS_FORCE_GPT);

    switch (blkid_do_safeprobe(probe)) {
    case 0:
        return describe_signature(probe, storage);
    case 1:
        return (Finding){0};
    case -2:
        return finding_make(VERDICT_SIGNATURE, "%s has several signatures", name_of(storage));
    default:
        return read_failure(storage);
    }
}

/* Ceph keeps copies of its label, from which it revives a disk whose start was cleared. */
static Finding check_bluestore(Reader *reader, const Storage *storage)
{
    static const uint64_t offsets[] = {0, GIB, 10 * GIB, 100 * GIB, 1000 * GIB};
    for (size_t i = 0; i < ARRAY_SIZE(offsets) && offsets[i] < reader->size; i++) {
        if (!reader_read(reader, offsets[i], reader->sector))
            return read_failure(storage);
        if (memcmp(reader->buffer, BLUESTORE_MAGIC, strlen(BLUESTORE_MAGIC)) == 0)
            return finding_make(VERDICT_SIGNATURE, "%s has a signature (ceph_bluestore, at %" PRIu64 " GiB)",
                                name_of(storage), offsets[i] / GIB);
    }
    return (Finding){0};
}

Finding content_check_blank(int fd, const Storage *storage)
{
    if (storage->kind == STORAGE_TREE)
        return check_tree(fd, storage);

    _cleanup_(reader_clear) Reader reader = {.fd = -1};
    Finding finding = reader_open(&reader, fd, 0, storage);
    if (finding.verdict == VERDICT_OK)
        finding = check_signatures(fd, storage);
    if (finding.verdict == VERDICT_OK)
        finding = check_bluestore(&reader, storage);

    /* libblkid forgives a failed read at the end, where RAID keeps its superblock. */
    if (finding.verdict == VERDICT_OK && !reader_read(&reader, reader.size - reader.sector, reader.sector))
        return read_failure(storage);
    return finding;
}

/* The position of the first byte that is not zero, or `length`. */
static size_t count_zeros(const char *bytes, size_t length)
{
    if (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0)
        return length;
    size_t count = 0;
    while (bytes[count] == 0)
        count++;
    return count;
}

Finding content_check_clean(int fd, const Storage *storage, ContentScan *scan)
{
    if (storage->kind == STORAGE_TREE)
        return check_tree(fd, storage);

    _cleanup_(reader_clear) Reader reader = {.fd = -1};
    Finding finding = reader_open(&reader, fd, CHUNK_BYTES, storage);
    if (finding.verdict != VERDICT_OK)
        return finding;

    for (uint64_t done = 0; done < reader.size;) {
        if (scan && atomic_load(&scan->cancelled))
            return finding_make(VERDICT_UNREADABLE, "the reading of %s was cancelled", name_of(storage));

        size_t length = reader.size - done < CHUNK_BYTES ? (size_t)(reader.size - done) : CHUNK_BYTES;
        if (!reader_read(&reader, done, length))
            return read_failure(storage);
        size_t zeros = count_zeros(reader.buffer, length);
        if (zeros < length)
            return finding_make(VERDICT_NOT_ZERO, "%s has data at byte %" PRIu64, name_of(storage),
                                done + zeros);

        done += length;
        if (scan)
            atomic_store(&scan->done_bytes, done);
    }
    return (Finding){0};
}
