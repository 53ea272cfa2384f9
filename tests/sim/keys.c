/* Keeps the contracts of crypt/volume.h and crypt/keys.h. */
#include "tests/sim/keys.h"

#include <stdio.h>
#include <string.h>

#include "agent/model/naming.h"
#include "crypt/table.h"
#include "crypt/volume.h"
#include "tests/sim/files.h"
#include "tests/sim/process.h"
#include "tests/sim/promises.h"
#include "tests/sim/rules.h"
#include "tests/sim/thin.h"
#include "tests/sim/world.h"

#define CIPHER_LIMIT 2048
#define FIRST_MAPPING 1000 /* device number */

typedef enum KeyFile {
    KEY_ABSENT,
    KEY_STORED,
    KEY_SHREDDED,
} KeyFile;

typedef struct Cipher {
    char id[KEY_ID_SIZE];
    KeyFile file;
    unsigned passphrase; /* that its header takes, and its file has */
    bool ephemeral;
} Cipher;

static struct {
    Cipher ciphers[CIPHER_LIMIT];
    unsigned count;
    unsigned mappings;
    uint64_t hidden_until;
} keys;

void keys_reset(void)
{
    keys.count = keys.mappings = 0;
    keys.hidden_until = 0;
}

void keys_hide(void)
{
    trace("the keys are away for a while");
    keys.hidden_until = clock_now() + random_span(60 * USEC_PER_SEC);
}

static unsigned cipher_new(const CryptVolume *wanted)
{
    if (++keys.count == CIPHER_LIMIT)
        sim_fail("keys are made without end");
    Cipher *cipher = &keys.ciphers[keys.count];
    *cipher = (Cipher){.passphrase = keys.count, .ephemeral = wanted->mode == ENCRYPTION_EPHEMERAL};
    memcpy(cipher->id, wanted->id, sizeof cipher->id);
    return keys.count;
}

static void cipher_destroy(unsigned cipher)
{
    for (Cell *cell = cells; cell < cells + CELL_LIMIT; cell++) {
        if (cell->bytes.cipher == cipher)
            cell->bytes =
                (Bytes){.noise = true, .header = cell->bytes.header, .written = cell->bytes.written};
        if (cell->unflushed.cipher == cipher)
            cell->unflushed = (Bytes){0};
    }
}

/* The agent does it on purpose, so it is a wipe of all that was written with that key. */
static void cipher_drop(const Volume *volume, unsigned cipher)
{
    trace("    the key %u of %s is destroyed", cipher, volume->name);
    FOREACH_CELL(cell, volume)
    {
        if (cell->bytes.cipher != cipher || !cell->bytes.tenant)
            continue;
        promises_check_wipe(volume, cell);
        rules_check_wipe(cell);
    }
    cipher_destroy(cipher);
}

const Header *volume_header(const Volume *volume)
{
    const Cell *first = volume_cell(volume, 0);
    return first && first->bytes.header.of == volume ? &first->bytes.header : NULL;
}

static bool has_header(const Volume *volume, const char *id)
{
    return volume_header(volume) && text_equal(keys.ciphers[volume_header(volume)->cipher].id, id);
}

/* The same volume key gets another number for each header that has it. */
static void renumber(Volume *volume, unsigned from, unsigned to)
{
    FOREACH_CELL(cell, volume)
    if (cell->bytes.cipher == from)
        cell->bytes.cipher = to;
}

static unsigned cipher_like(const char *id, unsigned model)
{
    CryptVolume wanted = {.mode = ENCRYPTION_PER_VOLUME};
    snprintf(wanted.id, sizeof wanted.id, "%s", id);
    unsigned cipher = cipher_new(&wanted);
    keys.ciphers[cipher].passphrase = keys.ciphers[model].passphrase;
    return cipher;
}

void keys_note_copy(Volume *copy, const Volume *origin)
{
    const Header *header = volume_header(origin);
    if (!header)
        return;
    unsigned cipher = cipher_like(keys.ciphers[header->cipher].id, header->cipher);
    renumber(copy, header->cipher, cipher);
    volume_cell(copy, 0)->bytes.header = (Header){copy, cipher, header->complete};
    copy->had_header = true;
}

/* 0 if there is no such file. */
static unsigned find_file(const char *id, KeyFile state)
{
    for (unsigned cipher = 1; clock_now() >= keys.hidden_until && cipher <= keys.count; cipher++)
        if (keys.ciphers[cipher].file == state && text_equal(keys.ciphers[cipher].id, id))
            return cipher;
    return 0;
}

static void store_file(unsigned cipher)
{
    for (unsigned old = 1; old < cipher; old++)
        if (text_equal(keys.ciphers[old].id, keys.ciphers[cipher].id))
            keys.ciphers[old].file = KEY_ABSENT;
    keys.ciphers[cipher].file = keys.ciphers[cipher].ephemeral ? KEY_ABSENT : KEY_STORED;
}

STAND_IN(int, key_load, const KeyStore *store, const char *id, Secret *ret, Error *error)
{
    return find_file(id, KEY_STORED) ? 0 : error_say(error, ENOKEY, "the key %s is missing", id);
}

STAND_IN(int, key_copy, const KeyStore *store, const char *from, const char *to, Error *error)
{
    unsigned original = find_file(from, KEY_STORED);
    if (!original)
        return error_say(error, ENOKEY, "the key %s is missing", from);
    store_file(cipher_like(to, original));
    process_may_die();
    return 0;
}

/* The agent itself destroys only the keys of snapshots. */
STAND_IN(int, key_shred, const KeyStore *store, const char *id, Error *error)
{
    unsigned cipher = find_file(id, KEY_STORED);
    const Volume *snapshot = thin_find(id);
    if (!cipher)
        return find_file(id, KEY_SHREDDED) > 0;
    if (snapshot && !snapshot->member.dropped)
        sim_fail("no loss: the key of %s is destroyed, though it is not dropped", snapshot->name);
    keys.ciphers[cipher].file = KEY_SHREDDED;
    process_may_die();
    return 1;
}

STAND_IN(int, key_remove_shredded, const KeyStore *store, const char *id, Error *error)
{
    unsigned cipher = find_file(id, KEY_SHREDDED);
    if (cipher)
        keys.ciphers[cipher].file = KEY_ABSENT;
    return cipher > 0;
}

/* Tenants write through to their volumes, so nothing is held back. */
STAND_IN(int, table_flush, const char *id, Error *error)
{
    return world_strikes(FAULT_IO_ERRORS, 20) ? error_say(error, EIO, "cannot flush the mapping %s", id) : 0;
}

static char *mapping_node(const Volume *volume)
{
    return xasprintf("/dev/dm-%u", volume->mapping.number);
}

void mapping_describe(const Volume *volume, CryptMapping *ret)
{
    if (!volume->mapping.cipher)
        return;
    *ret = (CryptMapping){mapping_node(volume), volume->mapping.number, volume->mapping.size,
                          .ready = volume->mapping.ready};
    memcpy(ret->id, keys.ciphers[volume->mapping.cipher].id, sizeof ret->id);
}

void mapping_lose(Volume *volume)
{
    if (!volume->mapping.cipher)
        return;
    if (keys.ciphers[volume->mapping.cipher].ephemeral)
        cipher_destroy(volume->mapping.cipher);
    process_notify(CHANGE_DEVICE, NULL, volume->mapping.number);
    volume->mapping = (OpenMapping){0};
}

void mapping_remove(Volume *volume)
{
    if (volume->mapping.cipher && keys.ciphers[volume->mapping.cipher].ephemeral)
        cipher_drop(volume, volume->mapping.cipher);
    mapping_lose(volume);
}

STAND_IN(int, mapping_close, const char *id, Error *error)
{
    FOREACH_VOLUME(volume)
    {
        if (!volume->mapping.cipher || !text_equal(keys.ciphers[volume->mapping.cipher].id, id))
            continue;
        if (volume_is_used(volume))
            return error_say(error, EBUSY, "the mapping of %s is open", volume->name);
        trace("    the mapping of %s is closed", volume->name);
        mapping_remove(volume);
    }
    return 0;
}

STAND_IN(int, encrypted_close_unwritten, Host *host, const char *id, Error *error)
{
    FOREACH_VOLUME(volume)
    {
        if (!volume->mapping.cipher || !text_equal(keys.ciphers[volume->mapping.cipher].id, id))
            continue;
        if (volume_cell(volume, 0)->bytes.cipher == volume->mapping.cipher)
            return error_say(error, ENOTEMPTY, "the mapping of %s has data", volume->name);
        rules_note_count_lost(volume); /* there is no storage left to ask */
    }
    return __wrap_mapping_close(id, error);
}

bool pv_is_reachable(const ApiPv *pv, unsigned *ret_cipher)
{
    *ret_cipher = pv->mapped_path ? pv->volume->mapping.cipher : 0;
    if (!pv->mapped_path)
        return true;
    const char *link = link_target(pv->mapped_path);
    _cleanup_free_ char *node = mapping_node(pv->volume);
    if (!link || !text_equal(link_target(link), node))
        return false;
    if (!pv->volume->mapping.ready)
        sim_fail("no leak: the path of %s leads to a mapping that is not blank yet", pv->name);
    return true;
}

bool pv_can_read(const ApiPv *pv, const Bytes *bytes)
{
    return pv->mapped_path
               ? bytes->cipher && text_equal(keys.ciphers[bytes->cipher].id, mapped_path_key(pv->mapped_path))
               : !bytes->cipher;
}

static void map(Volume *volume, unsigned cipher)
{
    volume->mapping =
        (OpenMapping){cipher, FIRST_MAPPING + ++keys.mappings, crypt_payload_size(volume->size), false};
    process_notify(CHANGE_DEVICE, NULL, volume->mapping.number);
}

/* Writes to the start and the end. What lies between is lost to all but the old key. */
static void blank(Volume *volume)
{
    FOREACH_CELL(cell, volume)
    cell->bytes.noise = true;
    Cell *first = volume_cell(volume, 0);
    first->bytes = (Bytes){.noise = true, .header = first->bytes.header, .written = first->bytes.written};
    first->unflushed = (Bytes){0};
    volume->has_filesystem = false;
    volume_count_write(volume);
}

/* Gives a copy a header of its own for the volume key that it came with. */
static int inherit(Volume *volume, const CryptVolume *wanted, Error *error)
{
    Header *header = &volume_cell(volume, 0)->bytes.header;
    unsigned file = find_file(wanted->origin, KEY_STORED);
    if (!volume_header(volume) || !header->complete)
        return error_say(error, EBADMSG, "%s no longer has the header of its origin", volume->name);
    if (!file || keys.ciphers[file].passphrase != keys.ciphers[header->cipher].passphrase)
        return error_say(error, file ? EKEYREJECTED : ENOKEY, "no key opens the origin of %s", volume->name);

    trace("    %s gets the header %s, and keeps its volume key", volume->name, wanted->id);
    unsigned cipher = cipher_new(wanted);
    store_file(cipher);
    process_may_die();
    map(volume, cipher);
    renumber(volume, header->cipher, cipher);
    *header = (Header){volume, cipher, false};
    volume_count_write(volume);
    process_may_die();
    header->complete = true;
    tally->keys++;
    return 0;
}

static int format(Volume *volume, const CryptVolume *wanted, Error *error)
{
    bool looks_blank =
        wanted->formatting == FORMAT_FRESH || has_header(volume, wanted->id) || volume_is_blank(volume);
    if (volume_is_used(volume) || !looks_blank)
        return error_say(error, EBUSY, "%s is in use, or not blank", volume->name);
    if (wanted->mode == ENCRYPTION_PER_VOLUME && clock_now() < keys.hidden_until)
        return error_say(error, EXDEV, "the key directory is away");
    if (*wanted->origin)
        return inherit(volume, wanted, error);

    trace("    %s gets the header %s", volume->name, wanted->id);
    FOREACH_CELL(cell, volume)
    {
        if (!volume->member.fresh && cell->bytes.tenant)
            rules_check_wipe(cell);
        cell->bytes.formatted = true;
    }
    unsigned cipher = cipher_new(wanted);
    store_file(cipher);
    process_may_die();
    map(volume, cipher);
    volume->had_header = true;
    volume_cell(volume, 0)->bytes = (Bytes){.header = {volume, cipher, false}, .written = clock_now()};
    volume_count_write(volume);
    process_may_die();
    blank(volume);
    volume_cell(volume, 0)->bytes.header.complete = true;
    tally->keys++;
    return 0;
}

static int reopen(Volume *volume, const CryptVolume *wanted, Error *error)
{
    unsigned cipher = volume_header(volume)->cipher;
    if (wanted->mode == ENCRYPTION_PER_VOLUME &&
        (keys.ciphers[cipher].file != KEY_STORED || clock_now() < keys.hidden_until))
        return error_say(error, ENOKEY, "the key of %s is missing", volume->name);
    trace("    %s is opened", volume->name);
    map(volume, wanted->mode == ENCRYPTION_EPHEMERAL ? cipher_new(wanted) : cipher);
    if (wanted->mode == ENCRYPTION_EPHEMERAL)
        blank(volume);
    return 0;
}

static Volume *find_storage(const CryptVolume *wanted, Error *error)
{
    _cleanup_(storage_clear) Storage storage = {0};
    if (storage_open(NULL, wanted->path, &wanted->identity, 0, &storage) >= 0 &&
        !world_strikes(FAULT_IO_ERRORS, 10))
        return volume_of(&storage.identity);
    error_format(error, ENODEV, false, "cannot read %s", wanted->path);
    return NULL;
}

STAND_IN(int, encrypted_open, Host *host, const CryptVolume *wanted, Error *error)
{
    Volume *volume = find_storage(wanted, error);
    if (!volume)
        return -ENODEV;
    if (volume->mapping.ready)
        return text_equal(keys.ciphers[volume->mapping.cipher].id, wanted->id)
                   ? 0
                   : error_say(error, EBUSY, "%s has another mapping", volume->name);

    bool complete = volume_header(volume) && volume_header(volume)->complete;
    bool whole = complete && has_header(volume, wanted->id);
    if (!whole && (wanted->formatting == FORMAT_NEVER || (complete && wanted->formatting != FORMAT_FRESH)))
        return error_say(error, EBADMSG, "%s no longer has its header", volume->name);
    mapping_remove(volume);
    int r = whole ? reopen(volume, wanted, error) : format(volume, wanted, error);
    if (r < 0)
        return r;
    process_may_die();
    volume->mapping.ready = true;
    world_provoke();
    return 0;
}

STAND_IN(int, encrypted_adjust, Host *host, const CryptVolume *wanted, Error *error)
{
    Volume *volume = find_storage(wanted, error);
    if (!volume || !volume->mapping.cipher)
        return volume ? error_say(error, ESTALE, "the mapping of %s has gone", volume->name) : -ENODEV;
    volume->mapping.size = crypt_payload_size(volume->size);
    return 0;
}

STAND_IN(int, encrypted_erase, int fd, const CryptVolume *wanted, Error *error)
{
    Volume *volume = &volumes[fd - VOLUME_FD];
    Bytes *first = &volume_cell(volume, 0)->bytes;
    bool stored = wanted->mode == ENCRYPTION_PER_VOLUME;
    bool away = stored && clock_now() < keys.hidden_until;
    if (has_header(volume, wanted->id)) {
        unsigned cipher = first->header.cipher;
        if (stored && (away || keys.ciphers[cipher].file == KEY_ABSENT))
            return 0;
        keys.ciphers[cipher].file = stored ? KEY_SHREDDED : KEY_ABSENT;
        cipher_drop(volume, cipher);
        promises_note_wipe(volume);
        process_may_die();
        *first = (Bytes){.noise = true, .written = clock_now()};
        volume_count_write(volume);
        process_may_die();
        if (!stored)
            return 1;
    }
    if (first->header.of || first->tenant || away)
        return 0;
    for (unsigned cipher = 1; cipher <= keys.count; cipher++) {
        if (keys.ciphers[cipher].file == KEY_SHREDDED && text_equal(keys.ciphers[cipher].id, wanted->id)) {
            keys.ciphers[cipher].file = KEY_ABSENT;
            return 1;
        }
    }
    return 0;
}

void keys_check_sufficient(const Volume *volume)
{
    FOREACH_CELL(cell, volume)
    {
        const Tenant *tenant = tenant_by_id(cell->bytes.tenant);
        /* A partition's record cannot know what an operator chose to leave on its whole disk. */
        bool inherited =
            volume_is_pooled(volume) || (cell->bytes.excused && volume->kind == IDENTITY_PARTITION);
        if (tenant && tenant->recorded && !cell->bytes.cipher && !inherited)
            sim_fail("no leak: dropping the key of %s leaves the plaintext of tenant %u", volume->name,
                     tenant->id);
        /* To the next tenant it is noise, and none gets it in plain. */
        cell->bytes.excused = true;
    }
}

STAND_IN(int, header_read, int fd, CryptHeader *ret, Error *error)
{
    const Header *header = volume_header(&volumes[fd - VOLUME_FD]);
    *ret = (CryptHeader){0};
    if (!header)
        return 0;
    const Cipher *cipher = &keys.ciphers[header->cipher];
    *ret = (CryptHeader){cipher->ephemeral ? ENCRYPTION_EPHEMERAL : ENCRYPTION_PER_VOLUME,
                         .complete = header->complete};
    memcpy(ret->id, cipher->id, sizeof ret->id);
    return 0;
}

STAND_IN(Finding, encrypted_check_unwritten, Host *host, const Storage *storage)
{
    const Volume *volume = volume_of(&storage->identity);
    return volume_cell(volume, 0)->bytes.tenant || volume->has_filesystem
               ? finding_make(VERDICT_NOT_ZERO, "%s", volume->name)
               : (Finding){0};
}

STAND_IN(int, volume_lock_take, const char *lock_dir, const Identity *identity, Finding *ret_finding)
{
    const Volume *volume = volume_of(identity);
    *ret_finding =
        volume->locked ? finding_make(VERDICT_CLEANER_RUNNING, "%s is locked", volume->name) : (Finding){0};
    return volume->locked ? -1 : VOLUME_FD;
}

STAND_IN(uint64_t, keys_stamp, const KeyStore *store)
{
    return 0;
}

STAND_IN(size_t, keys_rewrap, const KeyStore *store, TextList *usable, TextList *troubles)
{
    for (unsigned cipher = 1; clock_now() >= keys.hidden_until && cipher <= keys.count; cipher++)
        if (keys.ciphers[cipher].file == KEY_STORED)
            text_list_add(usable, keys.ciphers[cipher].id);
    return 0;
}
