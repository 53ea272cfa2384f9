#include "common/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <string.h>

#include "common/clock.h"

/* Descriptors belong to the process, so this does too. */
static atomic_uint under_way;

void spawn_await_all(void)
{
    uint64_t deadline = clock_now() + USEC_PER_SEC;
    while (under_way > 0 && clock_now() < deadline)
        usleep(200);
}

static bool is_assigned(const char *assignment, char *const *others, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(others[i], assignment, strcspn(assignment, "=") + 1) == 0)
            return true;
    return false;
}

/* The strings are borrowed. Only we may speak to systemd for the unit. */
static char **merge_environment(const TextList *added)
{
    char **merged = NULL;
    size_t count = 0;
    for (size_t i = added->count; i-- > 0;)
        if (!is_assigned(added->items[i], merged, count))
            *ARRAY_APPEND(merged, count) = added->items[i];
    for (char **entry = environ; entry && *entry; entry++)
        if (!is_assigned(*entry, added->items, added->count) && !text_starts_with(*entry, "NOTIFY_SOCKET="))
            *ARRAY_APPEND(merged, count) = *entry;
    *ARRAY_APPEND(merged, count) = NULL;
    return merged;
}

/* Returns 0 or a positive errno, as posix_spawn() does. */
static int arrange_descriptors(posix_spawn_file_actions_t *actions, const Spawn *spawn)
{
    int last = spawn->passed_as ? spawn->passed_as : STDERR_FILENO;
    int r = spawn->input ? posix_spawn_file_actions_adddup2(actions, spawn->input, STDIN_FILENO) : 0;
    r = r ? r : posix_spawn_file_actions_adddup2(actions, spawn->output, STDOUT_FILENO);
    r = r ? r : posix_spawn_file_actions_adddup2(actions, spawn->errors, STDERR_FILENO);
    if (r == 0 && spawn->passed_as)
        r = posix_spawn_file_actions_adddup2(actions, spawn->passed, spawn->passed_as);
    if (r == 0 && spawn->passed_next)
        r = posix_spawn_file_actions_adddup2(actions, spawn->passed_next, last + 1);
    if (r == 0 && !spawn->input)
        r = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (int fd = STDERR_FILENO + 1; r == 0 && fd < last; fd++)
        r = posix_spawn_file_actions_addclose(actions, fd);
    return r ? r : posix_spawn_file_actions_addclosefrom_np(actions, last + (spawn->passed_next ? 2 : 1));
}

static void arrange_signals(posix_spawnattr_t *attributes)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setflags(attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

int spawn_start(const Spawn *spawn, pid_t *ret)
{
    _cleanup_free_ char **arguments = xcalloc(spawn->arguments->count + 1, sizeof(char *));
    memcpy(arguments, spawn->arguments->items, spawn->arguments->count * sizeof(char *));
    _cleanup_free_ char **environment = merge_environment(spawn->environment);

    _cleanup_(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    arrange_signals(&attributes);
    _cleanup_(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int r = arrange_descriptors(&actions, spawn);
    if (r != 0)
        return -r;

    under_way++;
    r = posix_spawnp(ret, spawn->file ? spawn->file : arguments[0], &actions, &attributes, arguments,
                     environment);
    under_way--;
    return -r;
}
