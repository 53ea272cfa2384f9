#include "cleaner/descendants.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/file.h"
#include "discovery/path.h"

#define STAT_LIMIT 4096
#define SWEEP_LIMIT 16
#define LONGEST_NAP_USEC (500 * USEC_PER_MSEC)

typedef struct Process {
    pid_t pid;
    pid_t parent;
    char state;
} Process;

typedef struct ProcessList {
    Process *items;
    size_t count;
} ProcessList;

static void process_list_clear(ProcessList *list)
{
    free(list->items);
    *list = (ProcessList){0};
}

int descendants_adopt(void)
{
    /* The numbers in another PID namespace's /proc would lead to the wrong processes. */
    char self[32] = {0};
    if (readlink("/proc/self", self, sizeof self - 1) < 0)
        return -errno;
    if (strtol(self, NULL, 10) != getpid())
        return -ESRCH;
    return prctl(PR_SET_CHILD_SUBREAPER, 1UL) < 0 ? -errno : 0;
}

static void read_process(const char *name, ProcessList *list)
{
    pid_t pid = (pid_t)strtol(name, NULL, 10);
    _cleanup_free_ char *path = xasprintf("/proc/%s/stat", name);
    _cleanup_(buffer_clear) Buffer stat = {0};
    if (pid <= 0 || file_read(path, STAT_LIMIT, &stat, NULL) < 0)
        return;

    /* "PID (NAME) STATE PARENT ...", and the name may hold anything. */
    const char *end = strrchr(stat.data, ')');
    if (end && strlen(end) > strlen(") S "))
        *ARRAY_APPEND(list->items, list->count) =
            (Process){.pid = pid, .parent = (pid_t)strtol(end + strlen(") S "), NULL, 10), .state = end[2]};
}

static void take_children(ProcessList *all, pid_t parent, ProcessList *found)
{
    for (size_t i = all->count; i-- > 0;)
        if (all->items[i].parent == parent) {
            *ARRAY_APPEND(found->items, found->count) = all->items[i];
            all->items[i] = all->items[--all->count];
        }
}

/* Parents come before their children. */
static ProcessList find_descendants(void)
{
    _cleanup_(text_list_clear) TextList names = {0};
    _cleanup_(process_list_clear) ProcessList all = {0};
    path_list("/proc", &names, NULL);
    for (size_t i = 0; i < names.count; i++)
        read_process(names.items[i], &all);

    ProcessList found = {0};
    take_children(&all, getpid(), &found);
    for (size_t i = 0; i < found.count; i++)
        take_children(&all, found.items[i].pid, &found);
    return found;
}

static bool is_listed(const ProcessList *list, pid_t pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].pid == pid)
            return true;
    return false;
}

bool descendants_signal(int number)
{
    _cleanup_(process_list_clear) ProcessList told = {0};
    unsigned sweeps = number == SIGSTOP || number == SIGKILL ? SWEEP_LIMIT : 1;
    bool active = false;
    for (bool news = true; news && sweeps > 0; sweeps--) {
        _cleanup_(process_list_clear) ProcessList found = find_descendants();
        news = active = false;
        for (const Process *process = found.items; process < found.items + found.count; process++) {
            active |= !strchr("TtZX", process->state);
            if (is_listed(&told, process->pid))
                continue;
            kill(process->pid, number);
            *ARRAY_APPEND(told.items, told.count) = *process;
            news = true;
        }
    }
    return active;
}

/* Returns false once there is no child left. */
static bool reap(void)
{
    pid_t pid;
    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
        ;
    return pid == 0;
}

void descendants_kill(void)
{
    for (unsigned round = 1; reap(); round++) {
        descendants_signal(SIGKILL);
        usleep((useconds_t)clock_backoff(round, USEC_PER_MSEC, LONGEST_NAP_USEC));
    }
}
