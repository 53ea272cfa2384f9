#include "crypt/keys.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/log.h"
#include "crypt/master.h"
#include "discovery/mapping.h"
#include "discovery/path.h"

#define SUFFIX ".key"
#define DRAFT_SUFFIX ".new"

/* Wrapping a key anew must not bring back one that is being destroyed. */
static pthread_mutex_t directory_lock = PTHREAD_MUTEX_INITIALIZER;

DEFINE_CLEANUP(pthread_mutex_t *, pthread_mutex_unlock)
#define _cleanup_unlock_ _cleanup_(pthread_mutex_unlockp)

static pthread_mutex_t *lock_directory(void)
{
    pthread_mutex_lock(&directory_lock);
    return &directory_lock;
}

void key_store_clear(KeyStore *store)
{
    free(store->directory);
    text_list_clear(&store->master_files);
}

typedef struct KeyFile {
    char *path;
    int fd;
    LuksImage content;
    size_t size;
} KeyFile;

static void key_file_close(KeyFile *file)
{
    if (file->content.bytes)
        explicit_bzero(file->content.bytes, file->content.size);
    luks_image_clear(&file->content);
    close_fd(&file->fd);
    free(file->path);
}

static int key_file_read(KeyFile *file, Error *error)
{
    ssize_t length = pread(file->fd, file->content.bytes, file->content.size, 0);
    if (length < 0)
        return error_set(error, errno, "cannot read the key %s", file->path);
    file->size = (size_t)length;
    return 0;
}

static int key_file_open(KeyFile *file, const KeyStore *store, const char *id, int flags, Error *error)
{
    if (!store->directory)
        return error_say(error, ENOKEY, "no keyDirectory is set, so the key %s" SUFFIX " cannot be found",
                         id);
    int r = secrets_protect(error);
    if (r < 0)
        return r;
    file->path = xasprintf("%s/%s" SUFFIX, store->directory, id);
    file->fd = open(file->path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file->fd < 0)
        return errno == ENOENT ? error_say(error, ENOKEY, "the key %s is missing", file->path)
                               : error_set(error, errno, "cannot open the key %s", file->path);
    file->content = luks_image_new(WRAPPED_KEY_SIZE);
    return key_file_read(file, error);
}

static bool is_shredded(const KeyFile *file)
{
    return file->size > 0 && bytes_are_zero(file->content.bytes, file->size);
}

/* Returns 1 if it is stored as a new key would be, else 0. */
static int decode(const KeyFile *file, const KeyStore *store, Secret *ret, Error *error)
{
    if (is_shredded(file))
        return error_say(error, ENOKEY, "the key %s has been destroyed", file->path);
    if (file->size == KEY_SIZE) {
        ret->size = KEY_SIZE;
        memcpy(ret->bytes, file->content.bytes, KEY_SIZE);
        return store->master_files.count == 0;
    }
    if (file->size != WRAPPED_KEY_SIZE)
        return error_say(error, EKEYREJECTED, "%s has %zu bytes, and so is no key", file->path, file->size);
    int r = master_unwrap(&store->master_files, &file->content, ret, error);
    if (r < 0)
        error_prefix(error, "cannot unwrap the key %s", file->path);
    return r < 0 ? r : r == 0;
}

static int overwrite(KeyFile *file, Error *error)
{
    explicit_bzero(file->content.bytes, file->content.size);
    if (pwrite(file->fd, file->content.bytes, file->size, 0) != (ssize_t)file->size || fsync(file->fd) < 0)
        return error_set(error, errno, "cannot overwrite the key %s", file->path);
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
    int r = key_file_read(file, error);
    return r < 0 || is_shredded(file)
               ? r
               : error_say(error, EIO, "%s does not keep what is written to it", file->path);
}

static int store_key(const KeyStore *store, const char *id, const Secret *key, Error *error)
{
    _cleanup_(luks_image_clear) LuksImage wrapped = {0};
    int r = store->master_files.count > 0
                ? master_wrap(store->master_files.items[0], id, key, &wrapped, error)
                : 0;
    _cleanup_free_ char *path = xasprintf("%s/%s" SUFFIX, store->directory, id);
    return r < 0 ? r
                 : file_replace_bytes(path, wrapped.bytes ? wrapped.bytes : key->bytes,
                                      wrapped.bytes ? wrapped.size : key->size, error);
}

static int list_ids(const KeyStore *store, TextList *ids, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    int r = path_list(store->directory, &names, error);
    for (size_t i = 0; i < names.count; i++) {
        _cleanup_free_ char *id = xstrndup(names.items[i], KEY_ID_SIZE - 1);
        if (key_id_is_valid(id) && text_equal(names.items[i] + strlen(id), SUFFIX))
            text_list_add(ids, id);
    }
    text_list_sort(ids);
    return r;
}

static int check_master(const KeyStore *store, const TextList *ids, Error *error)
{
    int result = 0;
    for (size_t i = 0; i < ids->count; i++) {
        _cleanup_(key_file_close) KeyFile file = {.fd = -1};
        _cleanup_(secret_clear) Secret key = {0};
        if (key_file_open(&file, store, ids->items[i], O_RDONLY, NULL) < 0 || file.size != WRAPPED_KEY_SIZE ||
            is_shredded(&file))
            continue;
        result = decode(&file, store, &key, error);
        if (result >= 0)
            return 0;
    }
    return result;
}

static int prepare_directory(const char *path, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    int r = directory_create(path, 0700, error);
    if (r >= 0)
        r = path_list(path, &names, error);
    if (r < 0 || names.count > 0)
        return r;

    /* The kubelet may have made it for all to list, and a key is no more durable than the way to it. */
    _cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fchmod(fd, 0700) < 0)
        return error_set(error, errno, "cannot make %s root's alone", path);
    _cleanup_free_ char *above = xstrdup(path);
    while (path_ascend(above)) {
        _cleanup_close_ int parent = open(above, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (parent >= 0)
            fsync(parent);
    }
    return 0;
}

int key_create(const KeyStore *store, const char *id, Secret *ret, Error *error)
{
    _cleanup_unlock_ pthread_mutex_t *held = lock_directory();
    _cleanup_(text_list_clear) TextList ids = {0};
    int r = prepare_directory(store->directory, error);
    if (r >= 0)
        r = list_ids(store, &ids, error);
    if (r >= 0)
        r = check_master(store, &ids, error);
    if (r >= 0)
        r = secret_generate(ret, error);
    return r < 0 ? r : store_key(store, id, ret, error);
}

int key_load(const KeyStore *store, const char *id, Secret *ret, Error *error)
{
    _cleanup_unlock_ pthread_mutex_t *held = lock_directory();
    _cleanup_(key_file_close) KeyFile file = {.fd = -1};
    int r = key_file_open(&file, store, id, O_RDONLY, error);
    return r < 0 ? r : decode(&file, store, ret, error);
}

int key_shred(const KeyStore *store, const char *id, Error *error)
{
    _cleanup_unlock_ pthread_mutex_t *held = lock_directory();
    _cleanup_(key_file_close) KeyFile file = {.fd = -1};
    int r = key_file_open(&file, store, id, O_RDWR, error);
    if (r < 0 || file.size == 0)
        return r == -ENOKEY ? 0 : r;

    /* A crash while it was wrapped anew leaves a second copy. */
    _cleanup_free_ char *draft = xasprintf("%s" DRAFT_SUFFIX, file.path);
    if (unlink(draft) < 0 && errno != ENOENT)
        return error_set(error, errno, "cannot remove %s", draft);
    r = overwrite(&file, error);
    return r < 0 ? r : 1;
}

int key_remove_shredded(const KeyStore *store, const char *id, Error *error)
{
    _cleanup_unlock_ pthread_mutex_t *held = lock_directory();
    _cleanup_(key_file_close) KeyFile file = {.fd = -1};
    int r = key_file_open(&file, store, id, O_RDONLY, error);
    if (r < 0 || !is_shredded(&file))
        return r == -ENOKEY ? 0 : r;

    _cleanup_close_ int directory = open(store->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || unlink(file.path) < 0 || fsync(directory) < 0)
        return error_set(error, errno, "cannot remove the key %s", file.path);
    return 1;
}

/* Returns 1 if it has wrapped it anew. */
static int rewrap(const KeyStore *store, const char *id, TextList *usable, Error *error)
{
    _cleanup_unlock_ pthread_mutex_t *held = lock_directory();
    _cleanup_(key_file_close) KeyFile file = {.fd = -1};
    _cleanup_(secret_clear) Secret key = {0};
    int r = key_file_open(&file, store, id, O_RDONLY, error);
    if (r < 0 || is_shredded(&file))
        return r == -ENOKEY ? 0 : r;

    /* It may have come from a backup. */
    struct stat status;
    if (fstat(file.fd, &status) == 0 && ((status.st_mode & 077) || status.st_uid != geteuid()) &&
        (fchown(file.fd, geteuid(), (gid_t)-1) < 0 || fchmod(file.fd, 0600) < 0))
        log_warning("cannot make the key %s root's alone: %s", file.path, strerror(errno));

    r = decode(&file, store, &key, error);
    if (r >= 0)
        text_list_add(usable, id);
    if (r != 0)
        return r < 0 ? r : 0;
    r = store_key(store, id, &key, error);
    if (r < 0)
        return r;

    /* Its blocks would keep the old form. A file with another name too is someone's backup. */
    int writable = fstat(file.fd, &status) == 0 && status.st_nlink == 0 ? path_reopen(file.fd, O_RDWR) : -1;
    close_fd(&file.fd);
    file.fd = writable;
    if (writable >= 0)
        overwrite(&file, NULL);
    return 1;
}

size_t keys_rewrap(const KeyStore *store, TextList *usable, TextList *troubles)
{
    Error error;
    size_t count = 0;
    _cleanup_(text_list_clear) TextList ids = {0};
    if (store->directory && list_ids(store, &ids, &error) < 0)
        text_list_add(troubles, error.message);
    for (size_t i = 0; i < ids.count; i++) {
        int r = rewrap(store, ids.items[i], usable, &error);
        if (r < 0)
            text_list_add(troubles, error.message);
        count += r > 0;
    }
    return count;
}

static void describe_file(Buffer *out, const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    buffer_printf(out, "%s %ju %jd.%ld\n", path, (uintmax_t)status.st_ino, (intmax_t)status.st_ctim.tv_sec,
                  status.st_ctim.tv_nsec);
}

uint64_t keys_stamp(const KeyStore *store)
{
    _cleanup_(buffer_clear) Buffer facts = {0};
    _cleanup_(text_list_clear) TextList names = {0};
    if (!store->directory)
        return 0;
    describe_file(&facts, store->directory);
    path_list(store->directory, &names, NULL);
    for (size_t i = 0; i < names.count; i++) {
        _cleanup_free_ char *path = path_join(store->directory, names.items[i]);
        describe_file(&facts, path);
    }
    for (size_t i = 0; i < store->master_files.count; i++)
        describe_file(&facts, store->master_files.items[i]);
    return text_digest(facts.data);
}

int key_copy(const KeyStore *store, const char *from, const char *to, Error *error)
{
    _cleanup_(secret_clear) Secret key = {0};
    int r = key_load(store, from, &key, error);
    if (r < 0)
        return r;
    _cleanup_unlock_ pthread_mutex_t *held = lock_directory();
    return store_key(store, to, &key, error);
}
