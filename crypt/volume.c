#include "crypt/volume.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "crypt/table.h"
#include "discovery/content.h"
#include "discovery/mapper.h"
#include "discovery/path.h"
#include "discovery/sysfs.h"
#include "discovery/use.h"

#define BLANK_END ((size_t)1 << 20) /* libblkid knows no short signature that lies further in */
#define LARGE_SECTOR 4096

void crypt_volume_clear(CryptVolume *volume)
{
    free(volume->path);
    identity_clear(&volume->identity);
    key_store_clear(&volume->keys);
    disk_list_clear(&volume->disks);
}

/* One call's look at the storage. */
typedef struct Opening {
    Host *host;
    const CryptVolume *volume;
    Storage storage;
    int fd;
    LuksKey key;
} Opening;

static void opening_clear(Opening *opening)
{
    storage_clear(&opening->storage);
    close_fd(&opening->fd);
    luks_key_clear(&opening->key);
}

static int open_storage(Opening *opening, Error *error)
{
    const CryptVolume *volume = opening->volume;
    opening->fd =
        storage_open(opening->host, volume->path, &volume->identity, O_RDONLY | O_CLOEXEC, &opening->storage);
    return opening->fd < 0 ? error_say(error, ENODEV, "%s", opening->storage.finding.detail) : 0;
}

static bool is_its_header(const CryptVolume *volume, const CryptHeader *header)
{
    return header->mode == volume->mode && text_equal(header->id, volume->id);
}

/* As cryptsetup chooses: large sectors are quicker, but could tear on a disk with small ones. */
static int make_volume_key(Opening *opening, Error *error)
{
    unsigned physical = 0;
    ioctl(opening->fd, BLKPBSZGET, &physical);
    opening->key.sector_size = physical >= LARGE_SECTOR ? LARGE_SECTOR : SYSFS_SECTOR;
    return secret_generate(&opening->key.secret, error);
}

/* What was never written reads as noise, and the kubelet formats only what has no signature. */
static int blank(const Opening *opening, int fd, Error *error)
{
    _cleanup_(luks_image_clear) LuksImage zeros = luks_image_new(BLANK_END);
    off_t last = (off_t)(crypt_payload_size(opening->storage.size) - BLANK_END);
    if (pwrite(fd, zeros.bytes, BLANK_END, 0) != (ssize_t)BLANK_END ||
        pwrite(fd, zeros.bytes, BLANK_END, last) != (ssize_t)BLANK_END || fdatasync(fd) < 0)
        return error_set(error, errno, "cannot write to %s through its mapping", opening->storage.node);
    return 0;
}

/* Gives the name of a disk of the volume that the path lies on, or NULL. */
static int find_shared_disk(const Opening *opening, const char *path, const char **ret, Error *error)
{
    const DiskList *own = &opening->volume->disks;
    _cleanup_(disk_list_clear) DiskList disks = {0};
    int r = storage_disks_under(opening->host, path, &disks, error);
    *ret = NULL;
    for (size_t i = 0; i < disks.count; i++)
        for (size_t j = 0; j < own->count; j++)
            if (text_equal(disks.items[i].attachment, own->items[j].attachment))
                *ret = own->items[j].name;
    return r;
}

static int check_key_directory(const Opening *opening, Error *error)
{
    const KeyStore *keys = &opening->volume->keys;
    if (!keys->directory)
        return error_say(error, EXDEV, "no keyDirectory is set");
    if (!host_keeps_path(opening->host, keys->directory))
        return error_say(error, EXDEV, "the keyDirectory %s would be lost at a restart, and all data with it",
                         keys->directory);

    const char *disk = NULL;
    bool wrapped = keys->master_files.count > 0;
    int r = find_shared_disk(opening, keys->directory, &disk, error);
    if (r >= 0 && disk && wrapped)
        r = find_shared_disk(opening, keys->master_files.items[0], &disk, error);
    if (r < 0 || !disk)
        return r;
    return error_say(error, EXDEV,
                     "the keyDirectory %s%s on /dev/%s, the very disk that its keys are to protect",
                     keys->directory, wrapped ? " and the masterKeyFile lie" : " lies unwrapped", disk);
}

static int check_formatting(const Opening *opening, const CryptHeader *header, Error *error)
{
    const CryptVolume *volume = opening->volume;
    const Storage *storage = &opening->storage;
    if (crypt_payload_size(storage->size) < BLANK_END)
        return error_say(error, ENOSPC, "%s is too small for a LUKS header", storage->node);

    _cleanup_(finding_clear) Finding finding = use_check(opening->host, storage, USE_HELD_BY_CALLER);
    if (finding.verdict == VERDICT_OK && volume->formatting == FORMAT_IF_BLANK &&
        !is_its_header(volume, header))
        finding = content_check_blank(opening->fd, storage);
    if (finding.verdict != VERDICT_OK)
        return error_say(error, EBUSY, "%s", finding.detail);
    return volume->mode == ENCRYPTION_PER_VOLUME ? check_key_directory(opening, error) : 0;
}

static int unlock(Opening *opening, const char *id, Error *error)
{
    const CryptVolume *volume = opening->volume;
    _cleanup_(secret_clear) Secret passphrase = {0};
    _cleanup_(luks_image_clear) LuksImage image = {0};
    int r = key_load(&volume->keys, id, &passphrase, error);
    if (r >= 0)
        r = header_load(opening->fd, &image, error);
    if (r >= 0 && (r = luks_unlock(&image, &passphrase, &opening->key, error)) < 0)
        error_prefix(error, "cannot open %s with %s/%s.key", opening->storage.node, volume->keys.directory,
                     id);
    return r;
}

/* A copy keeps the volume key that its data was written with, behind a header and a key file of its own. So
 * that key lasts until the last of them goes. */
static int inherit_volume_key(Opening *opening, const CryptHeader *header, Error *error)
{
    if (!header->complete)
        return error_say(error, EBADMSG, "%s no longer has the LUKS header of its origin",
                         opening->storage.node);
    return unlock(opening, opening->volume->origin, error);
}

static int format(Opening *opening, const CryptHeader *header, Error *error)
{
    const CryptVolume *volume = opening->volume;
    bool stored = volume->mode == ENCRYPTION_PER_VOLUME;
    _cleanup_(secret_clear) Secret passphrase = {0};
    _cleanup_(luks_image_clear) LuksImage image = luks_image_new(CRYPT_HEADER_SIZE);
    _cleanup_close_ int exclusive = path_reopen(opening->fd, O_RDONLY | O_EXCL);
    if (exclusive < 0)
        return error_set(error, errno, "cannot open %s exclusively", opening->storage.node);

    int r = check_formatting(opening, header, error);
    if (r >= 0)
        r = *volume->origin ? inherit_volume_key(opening, header, error) : make_volume_key(opening, error);
    if (r >= 0 && stored)
        r = key_create(&volume->keys, volume->id, &passphrase, error);
    if (r >= 0)
        r = luks_format(&image, volume->id, header_subsystem(volume->mode), &opening->key,
                        stored ? &passphrase : NULL, error);
    if (r < 0)
        return r;

    /* The mapping takes the exclusive hold over. */
    close_fd(&exclusive);
    _cleanup_close_ int hold =
        table_create(volume->id, &opening->storage, &opening->key, volume->discards, error);
    r = hold < 0 ? hold : header_begin(opening->fd, &image, error);
    if (r >= 0 && !*volume->origin)
        r = blank(opening, hold, error);
    return r < 0 ? r : header_complete(opening->fd, &image, error);
}

static int reopen(Opening *opening, Error *error)
{
    const CryptVolume *volume = opening->volume;
    bool ephemeral = volume->mode == ENCRYPTION_EPHEMERAL;
    int r = ephemeral ? make_volume_key(opening, error) : unlock(opening, volume->id, error);
    if (r < 0)
        return r;
    _cleanup_close_ int fd =
        table_create(volume->id, &opening->storage, &opening->key, volume->discards, error);
    return fd < 0 ? fd : ephemeral ? blank(opening, fd, error) : 0;
}

int encrypted_open(Host *host, const CryptVolume *volume, Error *error)
{
    CryptHeader header;
    _cleanup_(opening_clear) Opening opening = {.host = host, .volume = volume, .fd = -1};
    int r = open_storage(&opening, error);
    if (r >= 0)
        r = header_read(opening.fd, &header, error);
    if (r < 0)
        return r;

    const CryptMapping *mapping = &opening.storage.mapping;
    if (mapping->ready && text_equal(mapping->id, volume->id))
        return 0;
    bool whole = is_its_header(volume, &header) && header.complete;
    if (!whole &&
        (volume->formatting == FORMAT_NEVER || (header.complete && volume->formatting != FORMAT_FRESH)))
        return error_say(error, EBADMSG, "%s no longer has the LUKS header %s", opening.storage.node,
                         volume->id);

    r = table_clear_remains(volume->id, &opening.storage, error);
    if (r >= 0)
        r = whole ? reopen(&opening, error) : format(&opening, &header, error);
    return r < 0 ? r : table_publish(volume->id, error);
}

int encrypted_adjust(Host *host, const CryptVolume *volume, Error *error)
{
    _cleanup_(opening_clear) Opening opening = {.host = host, .volume = volume, .fd = -1};
    int r = open_storage(&opening, error);
    return r < 0 ? r : table_adjust(volume->id, &opening.storage, volume->discards, error);
}

int encrypted_erase(int fd, const CryptVolume *volume, Error *error)
{
    CryptHeader header;
    bool stored = volume->mode == ENCRYPTION_PER_VOLUME;
    int r = header_read(fd, &header, error);
    if (r < 0)
        return r;
    if (is_its_header(volume, &header)) {
        /* A key that is not there may be anywhere. */
        r = stored ? key_shred(&volume->keys, volume->id, error) : 1;
        if (r <= 0)
            return r;
        r = volume->thin ? header_discard(fd, error) : header_erase(fd, error);
    } else if (!stored) {
        return 0; /* zeros in its place do not tell who wrote them, or what else */
    }
    if (r >= 0)
        r = header_is_erased(fd, error);
    return r > 0 && stored ? key_remove_shredded(&volume->keys, volume->id, error) : r;
}

/* Returns 1 if the mapping still begins as blank() left it. */
static int begins_blank(Host *host, dev_t mapping, Error *error)
{
    _cleanup_(block_clear) Block block = {0};
    _cleanup_(luks_image_clear) LuksImage start = luks_image_new(BLANK_END);
    int r = block_from_number(mapping, &block, error);
    _cleanup_close_ int fd = r < 0 ? r : block_open(host, &block, O_DIRECT, error);
    if (fd < 0)
        return fd;
    if (pread(fd, start.bytes, start.size, 0) < 0)
        return error_set(error, errno, "cannot read %s", block.node);
    return bytes_are_zero(start.bytes, start.size);
}

Finding encrypted_check_unwritten(Host *host, const Storage *storage)
{
    Error error;
    int r = begins_blank(host, storage->mapping.number, &error);
    if (r < 0)
        return finding_unreadable(&error);
    return r > 0 ? (Finding){0}
                 : finding_make(VERDICT_NOT_ZERO, "%s has data behind its encryption", storage->node);
}

int encrypted_close_unwritten(Host *host, const char *id, Error *error)
{
    dev_t mapping;
    _cleanup_free_ char *uuid = mapping_uuid(id);
    int r = mapper_find(uuid, &mapping);
    if (r == -ENXIO || r == -ENOENT || r == -ENODEV)
        return 0;
    r = r < 0 ? error_set(error, r, "cannot find the mapping " MAPPING_PREFIX "%s", id)
              : begins_blank(host, mapping, error);
    if (r == 0)
        return error_say(error, ENOTEMPTY, "the mapping " MAPPING_PREFIX "%s has data, and its only key", id);
    /* That is how a mapping answers whose disk has gone. */
    return r > 0 || r == -EIO ? mapping_close(id, error) : r;
}
