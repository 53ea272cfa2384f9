#include "discovery/content.h"

#include <blkid.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "discovery/path.h"
#include "discovery/sysfs.h"
#include "discovery/zfs.h"

#define CHUNK_BYTES ((size_t)1 << 20)
#define GIB (UINT64_C(1) << 30)
#define SAMPLE_COUNT 128
#define SAMPLE_BYTES ((size_t)16 << 10)
#define FINGERPRINT_BYTES ((size_t)128 << 10) /* every format that libblkid knows has a header in here */
#define FINGERPRINT_FILES 4096
#define FINGERPRINT_DEPTH 8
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
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..") &&
            !zfs_is_control_directory(dirfd(stream), entry->d_name))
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
    Finding finding = has_lost_and_found ? check_lost_and_found(fd, storage) : (Finding){0};
    return finding.verdict == VERDICT_OK ? zfs_check_snapshots(fd, name_of(storage)) : finding;
}

/* Reads a device past the page cache, whatever flags the caller opened it with. */
typedef struct Reader {
    int fd;
    size_t sector;
    uint64_t size; /* in whole sectors, as nothing can address the rest */
    char *buffer;
    char fill; /* what every byte of the device is while it is erased */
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

/* The position of the first byte that is not `fill`, or `length`. */
static size_t count_fill(const char *bytes, size_t length, char fill)
{
    if (bytes[0] == fill && memcmp(bytes, bytes + 1, length - 1) == 0)
        return length;
    size_t count = 0;
    while (bytes[count] == fill)
        count++;
    return count;
}

/* The read at offset 0 must come first: it decides between zeros and ones. */
static Finding check_erased(Reader *reader, uint64_t offset, size_t length, const Storage *storage)
{
    if (reader->size - offset < length)
        length = (size_t)(reader->size - offset);
    if (!reader_read(reader, offset, length))
        return read_failure(storage);
    if (offset == 0)
        reader->fill = reader->buffer[0] == '\xff' ? '\xff' : '\0';

    size_t erased = count_fill(reader->buffer, length, reader->fill);
    if (erased == length)
        return (Finding){0};
    return finding_make(VERDICT_NOT_ZERO, "%s has data at byte %" PRIu64, name_of(storage), offset + erased);
}

/* The places are fixed, so that a disk which was turned down once does not pass on a later try. */
static Finding check_samples(Reader *reader, const Storage *storage)
{
    uint64_t chunks = reader->size / CHUNK_BYTES;
    uint64_t stride = (chunks / SAMPLE_COUNT + (chunks % SAMPLE_COUNT > 0)) * CHUNK_BYTES;
    size_t length = reader->sector > SAMPLE_BYTES ? reader->sector : SAMPLE_BYTES;

    Finding finding = check_erased(reader, 0, CHUNK_BYTES, storage);
    if (stride == 0)
        return finding;
    /* Most programs fill a disk from its start, so the samples are closest there. */
    for (uint64_t offset = CHUNK_BYTES; finding.verdict == VERDICT_OK && offset < reader->size;) {
        finding = check_erased(reader, offset, length, storage);
        offset = offset * 2 < stride ? offset * 2 : offset - offset % stride + stride;
    }
    if (finding.verdict == VERDICT_OK && reader->size > CHUNK_BYTES)
        finding = check_erased(reader, reader->size - CHUNK_BYTES, CHUNK_BYTES, storage);
    return finding;
}

Finding content_check_sample(int fd, const Storage *storage)
{
    /* This goes first, since it can name what it finds. */
    Finding finding = content_check_blank(fd, storage);
    if (finding.verdict != VERDICT_OK || storage->kind == STORAGE_TREE)
        return finding;

    _cleanup_(reader_clear) Reader reader = {.fd = -1};
    finding = reader_open(&reader, fd, CHUNK_BYTES, storage);
    return finding.verdict == VERDICT_OK ? check_samples(&reader, storage) : finding;
}

Finding content_check_clean(int fd, const Storage *storage, Progress *progress)
{
    if (storage->kind == STORAGE_TREE)
        return check_tree(fd, storage);

    _cleanup_(reader_clear) Reader reader = {.fd = -1};
    Finding finding = reader_open(&reader, fd, CHUNK_BYTES, storage);
    for (uint64_t done = 0; finding.verdict == VERDICT_OK && done < reader.size;) {
        if (progress && atomic_load(&progress->cancelled))
            return finding_make(VERDICT_UNREADABLE, "the reading of %s was cancelled", name_of(storage));

        finding = check_erased(&reader, done, CHUNK_BYTES, storage);
        done = reader.size - done < CHUNK_BYTES ? reader.size : done + CHUNK_BYTES;
        if (progress && finding.verdict == VERDICT_OK)
            atomic_store(&progress->done_bytes, done);
    }
    return finding;
}

static uint64_t digest_add(uint64_t digest, uint64_t word)
{
    digest = (digest ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return digest ^ digest >> 32;
}

static uint64_t digest_change_time(uint64_t digest, const struct stat *status)
{
    return digest_add(digest_add(digest, (uint64_t)status->st_ctim.tv_sec),
                      (uint64_t)status->st_ctim.tv_nsec);
}

/* A directory's own entries come before those below it, so that a large tree is at least seen at its top. */
static void digest_directory(DIR *stream, dev_t filesystem, unsigned depth, size_t *files, uint64_t *digest)
{
    _cleanup_(text_list_clear) TextList below = {0};
    for (const char *name; *files < FINGERPRINT_FILES && (name = next_name(stream)); ++*files) {
        struct stat status;
        if (fstatat(dirfd(stream), name, &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0 ||
            status.st_dev != filesystem)
            continue;
        *digest = digest_change_time(*digest, &status);
        if (S_ISDIR(status.st_mode) && depth < FINGERPRINT_DEPTH)
            text_list_add(&below, name);
    }
    for (size_t i = 0; i < below.count && *files < FINGERPRINT_FILES; i++) {
        _cleanup_(closedirp) DIR *inner = open_directory(dirfd(stream), below.items[i]);
        if (inner)
            digest_directory(inner, filesystem, depth + 1, files, digest);
    }
}

static Finding fingerprint_tree(int fd, const Storage *storage, Fingerprint *ret)
{
    struct stat root;
    _cleanup_(closedirp) DIR *stream = open_directory(fd, ".");
    if (!stream || fstat(fd, &root) < 0)
        return read_failure(storage);

    size_t files = 0;
    *ret = (Fingerprint){.known = true, .digest = digest_change_time(0, &root)};
    digest_directory(stream, root.st_dev, 0, &files, &ret->digest);
    return (Finding){0};
}

/* The seventh field of `stat`. It stays at zero where the kernel keeps no statistics. */
static int read_sectors_written(const Storage *storage, uint64_t *ret, Error *error)
{
    _cleanup_(block_clear) Block block = {0};
    _cleanup_free_ char *text = NULL;
    int r = block_from_number(storage->device_number, &block, error);
    if (r >= 0)
        r = block_read(&block, "stat", &text, error);

    char *rest = text;
    for (unsigned field = 0; rest && field < 7; field++)
        *ret = strtoull(rest, &rest, 10);
    return r;
}

Finding content_fingerprint(int fd, const Storage *storage, Fingerprint *ret)
{
    if (storage->kind == STORAGE_TREE)
        return fingerprint_tree(fd, storage, ret);

    _cleanup_(reader_clear) Reader reader = {.fd = -1};
    Finding finding = reader_open(&reader, fd, FINGERPRINT_BYTES, storage);
    if (finding.verdict != VERDICT_OK)
        return finding;

    /* What is still in the page cache would otherwise be counted later, as someone else's write. */
    size_t length = reader.size < FINGERPRINT_BYTES ? (size_t)reader.size : FINGERPRINT_BYTES;
    if (sync_file_range(reader.fd, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT) < 0 ||
        !reader_read(&reader, 0, length))
        return read_failure(storage);

    Error error;
    Fingerprint fingerprint = {.known = true};
    if (read_sectors_written(storage, &fingerprint.written, &error) < 0)
        return finding_unreadable(&error);
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, reader.buffer + at, sizeof word);
        fingerprint.digest = digest_add(fingerprint.digest, word);
    }
    *ret = fingerprint;
    return (Finding){0};
}

bool fingerprint_shows_write(const Fingerprint *before, const Fingerprint *after)
{
    /* A partition counts from zero again when the kernel reads its table anew. */
    return before->known && after->known &&
           (before->digest != after->digest || (before->written != after->written && after->written > 0));
}
