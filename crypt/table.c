#include "crypt/table.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/clock.h"
#include "crypt/mode.h"
#include "discovery/mapper.h"
#include "discovery/sysfs.h"

#define TARGET "crypt"
#define BUSY_ATTEMPTS 20 /* a probe holds the storage for a moment */
#define BUSY_PAUSE (25 * USEC_PER_MSEC)

/* What a table says. */
typedef struct Table {
    char key[2 * KEY_SIZE + 1]; /* in hex */
    dev_t below;
    uint64_t sectors;
    uint32_t sector_size;
    bool discards;
    bool freezes; /* as in MapperLine */
} Table;

static void table_clear(Table *table)
{
    explicit_bzero(table, sizeof *table);
}

/* Returns 0 if there is no such mapping, or it has no table. The line is "CIPHER KEY 0 MAJOR:MINOR OFFSET
 * [COUNT OPTION...]". */
static int read_table(const char *id, Table *table, Error *error)
{
    int r = secrets_protect(error);
    _cleanup_free_ char *uuid = mapping_uuid(id);
    _cleanup_free_ char *line = r < 0 ? NULL : mapper_table(uuid, TARGET, &table->sectors);
    if (!line)
        return r;

    const char *key = line + strcspn(line, " ");
    size_t length = *key ? strspn(++key, "0123456789abcdef") : 0;
    bool fits = length == sizeof table->key - 1 && text_starts_with(key + length, " 0 ");
    if (fits) {
        char *rest;
        unsigned long high = strtoul(key + length + strlen(" 0 "), &rest, 10);
        const char *size = strstr(rest, "sector_size:");
        memcpy(table->key, key, length);
        table->below = makedev((unsigned)high, (unsigned)strtoul(rest + (*rest == ':'), NULL, 10));
        table->sector_size = size ? (uint32_t)strtoul(size + strlen("sector_size:"), NULL, 10) : SYSFS_SECTOR;
        table->discards = strstr(rest, "allow_discards") != NULL;
    }
    explicit_bzero(line, strlen(line));
    return fits ? 1
                : error_say(error, EBADMSG, "the mapping " MAPPING_PREFIX "%s was not made by localvol", id);
}

static int load_table(const char *id, const Table *table, Error *error)
{
    char line[sizeof table->key + 128];
    snprintf(line, sizeof line,
             LUKS_CIPHER "-" LUKS_CIPHER_MODE " %s 0 %u:%u %" PRIu64 " %d sector_size:%" PRIu32 "%s",
             table->key, major(table->below), minor(table->below), CRYPT_HEADER_SIZE / SYSFS_SECTOR,
             1 + table->discards, table->sector_size, table->discards ? " allow_discards" : "");

    _cleanup_free_ char *uuid = mapping_uuid(id);
    const MapperLine target = {table->sectors, TARGET, line, .private = true, .freezes = table->freezes};
    int r = mapper_replace(uuid, &target);
    for (unsigned attempt = 1; r == -EBUSY && attempt < BUSY_ATTEMPTS; attempt++) {
        usleep(BUSY_PAUSE);
        r = mapper_replace(uuid, &target);
    }
    explicit_bzero(line, sizeof line);
    if (r == -EINVAL && !mapper_has_target(TARGET))
        return error_say(error, ELIBACC, "encryption needs the kernel's module dm-crypt");
    return r < 0 ? error_set(error, r, "the kernel refuses the mapping " MAPPING_PREFIX "%s", id) : 0;
}

/* While it is open, its number cannot go to another device. */
static int open_mapping(const char *id, dev_t number, Error *error)
{
    struct stat status;
    _cleanup_(block_clear) Block block = {0};
    _cleanup_(mapping_clear) CryptMapping mapping = {0};
    int r = block_from_number(number, &block, error);
    if (r < 0)
        return r;
    _cleanup_close_ int fd = open(block.node, O_RDWR | O_DIRECT | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, errno, "cannot open %s", block.node);
    if (status.st_rdev != number || !mapping_read(block.name, &mapping) || !text_equal(mapping.id, id))
        return error_say(error, ESTALE, "%s is no longer the new mapping", block.node);
    return take_fd(&fd);
}

int table_create(const char *id, const Storage *below, const LuksKey *key, bool discards, Error *error)
{
    _cleanup_(table_clear) Table table = {.below = below->device_number,
                                          .sectors = crypt_payload_size(below->size) / SYSFS_SECTOR,
                                          .sector_size = key->sector_size,
                                          .discards = discards};
    for (size_t i = 0; i < KEY_SIZE; i++)
        snprintf(table.key + 2 * i, 3, "%02x", key->secret.bytes[i]);

    dev_t number;
    _cleanup_free_ char *name = xasprintf(MAPPING_DRAFT_PREFIX "%s", id);
    _cleanup_free_ char *uuid = mapping_uuid(id);
    int r = mapper_create(name, uuid, &number);
    if (r == -ENOENT || r == -ENODEV)
        return error_say(error, ELIBACC,
                         "encryption needs the kernel's device mapper, and /dev/mapper/control");
    if (r < 0)
        return error_set(error, r, "cannot make the mapping %s", name);
    r = load_table(id, &table, error);
    if (r >= 0)
        r = open_mapping(id, number, error);
    if (r < 0)
        mapping_close(id, NULL);
    return r;
}

int table_publish(const char *id, Error *error)
{
    _cleanup_free_ char *draft = xasprintf(MAPPING_DRAFT_PREFIX "%s", id);
    _cleanup_free_ char *name = xasprintf(MAPPING_PREFIX "%s", id);
    int r = mapper_rename_private(draft, name);
    return r < 0 ? error_set(error, r, "cannot rename the mapping %s", draft) : 0;
}

int table_adjust(const char *id, const Storage *below, bool discards, Error *error)
{
    _cleanup_(table_clear) Table table = {0};
    int r = read_table(id, &table, error);
    if (r < 0)
        return r;
    if (r == 0 || table.below != below->device_number)
        return error_say(error, ESTALE, "the mapping " MAPPING_PREFIX "%s has gone from %s", id, below->node);

    uint64_t sectors = crypt_payload_size(below->size) / SYSFS_SECTOR;
    if (table.sectors == sectors && table.discards == discards)
        return 0;
    table.sectors = sectors;
    table.discards = discards;
    return load_table(id, &table, error);
}

int table_flush(const char *id, Error *error)
{
    _cleanup_(table_clear) Table table = {0};
    int r = read_table(id, &table, error);
    table.freezes = true;
    return r <= 0 ? r : load_table(id, &table, error);
}

int table_clear_remains(const char *id, const Storage *below, Error *error)
{
    _cleanup_(table_clear) Table table = {0};
    _cleanup_(block_clear) Block block = {0};
    int r = read_table(id, &table, error);
    if (r < 0)
        return r;
    if (r > 0 && table.below != below->device_number) {
        if (block_from_number(table.below, &block, NULL) == -ENOENT)
            return mapping_close(id, error);
        return error_say(error, EEXIST, "%s has the same header, and is open",
                         block.node ? block.node : "another device");
    }

    /* By name, so that a failed probe cannot pass a finished mapping, and its ephemeral key, for a draft. */
    _cleanup_free_ char *draft = xasprintf(MAPPING_DRAFT_PREFIX "%s", id);
    r = mapper_remove_named(draft);
    return r == -EBUSY ? error_set(error, r, "cannot close the mapping %s", draft) : 0;
}
