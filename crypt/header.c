#include "crypt/header.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>

#include "common/text.h"
#include "discovery/path.h"

/* From the LUKS2 On-Disk Format Specification. Each of two copies is a binary block and then JSON. */
#define BLOCK ((size_t)4096)
#define SECOND_COPY (4 * BLOCK)
#define FIRST_MAGIC "LUKS\xba\xbe\0\2"
#define SECOND_MAGIC "SKUL\xba\xbe\0\2"
#define MAGIC_SIZE 8
#define AT_UUID 168
#define AT_SUBSYSTEM 208
#define SUBSYSTEM_SIZE 48

static const char *const subsystems[ENCRYPTION_COUNT] = {
    [ENCRYPTION_PER_VOLUME] = "localvol", [ENCRYPTION_EPHEMERAL] = "localvol-ephemeral"};

const char *header_subsystem(Encryption mode)
{
    return subsystems[mode];
}

static int read_start(int fd, LuksImage *image, Error *error)
{
    _cleanup_close_ int direct = path_reopen(fd, O_RDONLY | O_DIRECT);
    if (direct < 0 || TEMP_FAILURE_RETRY(pread(direct, image->bytes, image->size, 0)) < 0)
        return error_set(error, errno, "cannot read the place of the LUKS header");
    return 0;
}

static int write_part(int fd, const LuksImage *image, size_t from, size_t to, Error *error)
{
    _cleanup_close_ int direct = path_reopen(fd, O_WRONLY | O_DIRECT);
    if (direct >= 0)
        errno = ENOSPC;
    if (direct < 0 ||
        TEMP_FAILURE_RETRY(pwrite(direct, image->bytes + from, to - from, (off_t)from)) !=
            (ssize_t)(to - from) ||
        fdatasync(direct) < 0)
        return error_set(error, errno, "cannot write the LUKS header");
    return 0;
}

static CryptHeader parse(const uint8_t *block)
{
    _cleanup_free_ char *id = xstrndup((const char *)block + AT_UUID, KEY_ID_SIZE);
    _cleanup_free_ char *subsystem = xstrndup((const char *)block + AT_SUBSYSTEM, SUBSYSTEM_SIZE);
    int mode = text_lookup(subsystems, ENCRYPTION_COUNT, subsystem);
    if (mode < 0 || !text_equal(subsystem, subsystems[mode]) || !key_id_is_valid(id))
        return (CryptHeader){0};
    CryptHeader header = {.mode = (Encryption)mode};
    memcpy(header.id, id, sizeof header.id);
    return header;
}

int header_read(int fd, CryptHeader *ret, Error *error)
{
    _cleanup_(luks_image_clear) LuksImage start = luks_image_new(SECOND_COPY + BLOCK);
    int r = read_start(fd, &start, error);
    if (r < 0)
        return r;

    bool first = memcmp(start.bytes, FIRST_MAGIC, MAGIC_SIZE) == 0;
    bool second = memcmp(start.bytes + SECOND_COPY, SECOND_MAGIC, MAGIC_SIZE) == 0;
    *ret = first || second ? parse(start.bytes + (first ? 0 : SECOND_COPY)) : (CryptHeader){0};
    ret->complete = ret->mode != ENCRYPTION_NONE && (second || start.bytes[BLOCK] != 0);
    return 0;
}

int header_load(int fd, LuksImage *ret, Error *error)
{
    *ret = luks_image_new(CRYPT_HEADER_SIZE);
    return read_start(fd, ret, error);
}

int header_begin(int fd, const LuksImage *image, Error *error)
{
    _cleanup_(luks_image_clear) LuksImage start = luks_image_new(2 * SECOND_COPY);
    memcpy(start.bytes, image->bytes, BLOCK);
    return write_part(fd, &start, 0, start.size, error);
}

/* The key slots come first, since either copy of the rest makes it complete. */
int header_complete(int fd, const LuksImage *image, Error *error)
{
    int r = write_part(fd, image, 2 * SECOND_COPY, image->size, error);
    return r < 0 ? r : write_part(fd, image, BLOCK, 2 * SECOND_COPY, error);
}

int header_erase(int fd, Error *error)
{
    _cleanup_(luks_image_clear) LuksImage zeros = luks_image_new(CRYPT_HEADER_SIZE);
    int r = write_part(fd, &zeros, BLOCK, zeros.size, error);
    if (r >= 0)
        r = write_part(fd, &zeros, 0, BLOCK, error);
    if (r >= 0 && ioctl(fd, BLKFLSBUF, 0) < 0)
        return error_set(error, errno, "cannot drop the LUKS header from the page cache");
    return r;
}

int header_discard(int fd, Error *error)
{
    if (ioctl(fd, BLKDISCARD, (uint64_t[]){0, CRYPT_HEADER_SIZE}) < 0 || fdatasync(fd) < 0)
        return error_set(error, errno, "cannot discard the LUKS header");
    return 0;
}

int header_is_erased(int fd, Error *error)
{
    _cleanup_(luks_image_clear) LuksImage image = {0};
    int r = header_load(fd, &image, error);
    return r < 0 ? r : bytes_are_zero(image.bytes, image.size);
}
