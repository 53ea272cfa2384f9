#include "pool/lvm/command.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/program.h"

#define LOCK_PATIENCE USEC_PER_MINUTE
#define LOCK_POLL (5 * USEC_PER_MSEC)
#define COMMAND_LIMIT (2 * USEC_PER_MINUTE)

/* lvm waits for udev through a semaphore that a container does not share, and a node without lvm2 has no
 * rules to answer it. A tenant's data may look like the end of a RAID member. No daemon is to act on our
 * volumes. */
#define SETTINGS \
    "activation { udev_sync = 0 udev_rules = 0 monitoring = 0 } backup { backup = 0 archive = 0 } " \
    "devices { obtain_device_list_from_udev = 0 external_device_info_source = \"none\" hints = \"none\" " \
    "use_devicesfile = 0 md_component_detection = 0 issue_discards = 0 } " \
    "global { use_lvmpolld = 0 use_lvmlockd = 0 notify_dbus = 0 locking_dir = \"%s%s\" }"

/* Through process 1, so that a container needs no mount for it. */
static char *lock_directory(const Host *host)
{
    _cleanup_free_ char *proc = host_proc_dir(host);
    return path_join(proc, "1/root/run/lock/lvm");
}

/* lvm removes the file when it lets go. */
static bool is_still_there(int fd, const char *path)
{
    struct stat held, named;
    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

int lvm_lock(Host *host, const char *name, Error *error)
{
    _cleanup_free_ char *directory = lock_directory(host);
    _cleanup_free_ char *path = path_join(directory, name);
    int r = directory_create(directory, 0700, error);
    if (r < 0)
        return r;

    for (uint64_t deadline = clock_now() + LOCK_PATIENCE; clock_now() < deadline; usleep(LOCK_POLL)) {
        _cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd < 0)
            return error_set(error, errno, "cannot open %s", path);
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 && is_still_there(fd, path))
            return take_fd(&fd);
    }
    return error_say(error, EBUSY, "another program keeps the lock %s", path);
}

int lvm_run(Host *host, const LvmCommand *command, Error *error)
{
    /* The node's lvm.conf may be of another version, or hide our disks. */
    _cleanup_(text_list_clear) TextList environment =
        lvm_words("LC_ALL=C", "LVM_SYSTEM_DIR=", "LVM_SUPPRESS_FD_WARNINGS=1", NULL);

    /* While we hold the real lock, lvm takes one of its own that nobody else wants. */
    _cleanup_free_ char *directory = lock_directory(host);
    _cleanup_(text_list_clear) TextList arguments =
        lvm_words("lvm", command->words->items[0], "--config", NULL);
    words_add(&arguments, SETTINGS, directory, command->lock >= 0 ? "/localvol" : "");
    if (command->devices)
        words_add(&arguments, "--devices=%s", command->devices);
    for (size_t i = 1; i < command->words->count; i++)
        text_list_add(&arguments, command->words->items[i]);

    int r = program_run(&(Program){.arguments = &arguments,
                                   .environment = &environment,
                                   .input = command->lock >= 0 && !command->until ? command->lock : 0,
                                   .limit_usec = COMMAND_LIMIT,
                                   .until = command->until},
                        error);
    if (r < 0)
        error_prefix(error, "%s", command->words->items[0]);
    return r;
}

TextList lvm_words(const char *first, ...)
{
    TextList words = {0};
    va_list rest;
    va_start(rest, first);
    for (const char *word = first; word; word = va_arg(rest, const char *))
        text_list_add(&words, word);
    va_end(rest);
    return words;
}

void words_add(TextList *words, const char *format, ...)
{
    char *word = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&word, format, arguments);
    va_end(arguments);
    *ARRAY_APPEND(words->items, words->count) = must(length < 0 ? NULL : word);
}
