/* The guard is two processes, each a subreaper that holds the volume's lock. The inner one does the work. If
 * either is killed, the other kills the command. */
#include "cleaner/guard.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cleaner/descendants.h"
#include "common/clock.h"
#include "common/spawn.h"

#define CHANNEL STDIN_FILENO

/* Someone else may send SIGCONT, so a pause is enforced again and again. */
#define SWEEP_USEC (250 * USEC_PER_MSEC)

/* One system call can zero a whole disk, and only SIGKILL may cut it short. */
#define PAUSE_PATIENCE_USEC (2 * USEC_PER_SEC)

typedef struct Guard {
    TextList command;
    int signals;
    uint64_t run_until;
    bool started;
    pid_t group; /* the command's; 0 once it is reaped, as the number may then go to another */
    bool paused;
    uint64_t next_sweep;
    uint64_t last_quiet; /* when the pause began, or was last seen to hold */
    GuardReport report;
} Guard;

static bool end_with(Guard *guard, GuardEnding ending, int code)
{
    guard->report = (GuardReport){ending, code};
    return false;
}

/* The group hears at once, and the search finds those that left it. */
static bool tell_all(const Guard *guard, int number)
{
    if (guard->group > 0 && (number == SIGSTOP || number == SIGKILL))
        kill(-guard->group, number);
    return descendants_signal(number);
}

/* The command inherits a pipe that only we can write to. When it closes, the kernel kills the command's
 * group, even if the agent and both halves of the guard were killed together. */
static int start(Guard *guard)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    _cleanup_close_ int tripwire = ends[0];
    const Spawn spawn = {
        .arguments = &guard->command,
        .environment = &(TextList){0},
        .output = STDOUT_FILENO,
        .errors = STDERR_FILENO,
        .passed = GUARD_LOCK_DESCRIPTOR,
        .passed_as = GUARD_LOCK_DESCRIPTOR,
        .passed_next = tripwire,
    };
    int r = spawn_start(&spawn, &guard->group);
    if (r < 0)
        return r;
    guard->started = true;
    if (fcntl(tripwire, F_SETOWN, -guard->group) == 0 && fcntl(tripwire, F_SETSIG, SIGKILL) == 0)
        fcntl(tripwire, F_SETFL, O_ASYNC);
    return 0;
}

/* This and the next three return false when the guard's work is over. */
static bool take_orders(Guard *guard)
{
    GuardOrder order;
    ssize_t n;
    while ((n = recv(CHANNEL, &order, sizeof order, MSG_DONTWAIT)) == sizeof order) {
        guard->run_until = order.run_until;
        if (order.signal != 0)
            tell_all(guard, (int)order.signal);
    }
    return (n < 0 && errno == EAGAIN) || end_with(guard, GUARD_KILLED, 0);
}

static bool take_signals(Guard *guard)
{
    struct signalfd_siginfo info;
    while (read(guard->signals, &info, sizeof info) == sizeof info)
        if (info.ssi_signo != SIGCHLD)
            return end_with(guard, GUARD_KILLED, 0);
    return true;
}

/* What the command leaves running may be doing the actual wipe, so that is waited for too. */
static bool reap(Guard *guard)
{
    int status = 0;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
        if (pid == guard->group) {
            guard->report = (GuardReport){GUARD_ENDED, status};
            guard->group = 0;
        }
    return pid == 0 || !guard->started;
}

static bool enforce(Guard *guard)
{
    uint64_t now = clock_now();
    if (now < guard->run_until) {
        if (guard->paused)
            tell_all(guard, SIGCONT);
        guard->paused = false;
        int r = guard->started ? 0 : start(guard);
        return r >= 0 || end_with(guard, GUARD_NOT_STARTED, -r);
    }
    if (guard->paused && now < guard->next_sweep)
        return true;

    bool active = guard->started && tell_all(guard, SIGSTOP);
    if (!guard->paused || !active)
        guard->last_quiet = now;
    guard->paused = true;
    guard->next_sweep = clock_now() + SWEEP_USEC;
    return now - guard->last_quiet < PAUSE_PATIENCE_USEC || end_with(guard, GUARD_NOT_PAUSED, 0);
}

static void await_news(const Guard *guard)
{
    uint64_t now = clock_now();
    uint64_t due = guard->paused ? guard->next_sweep : guard->run_until;
    struct pollfd sources[] = {{.fd = CHANNEL, .events = POLLIN}, {.fd = guard->signals, .events = POLLIN}};
    poll(sources, ARRAY_SIZE(sources), due > now ? (int)((due - now) / USEC_PER_MSEC) + 1 : 0);
}

static _Noreturn void finish(GuardReport report)
{
    close(GUARD_LOCK_DESCRIPTOR);
    send(CHANNEL, &report, sizeof report, MSG_NOSIGNAL);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void run_inner(char **command, pid_t outer)
{
    sigset_t heard;
    sigemptyset(&heard);
    sigaddset(&heard, SIGCHLD);
    sigaddset(&heard, SIGTERM);
    Guard guard = {.command.items = command, .signals = signalfd(-1, &heard, SFD_NONBLOCK | SFD_CLOEXEC)};
    while (command[guard.command.count])
        guard.command.count++;

    int r = guard.signals < 0 || prctl(PR_SET_PDEATHSIG, (unsigned long)SIGTERM) < 0 ? -errno
                                                                                     : descendants_adopt();
    if (r < 0 || getppid() != outer)
        finish((GuardReport){r < 0 ? GUARD_NOT_STARTED : GUARD_KILLED, -r});

    while (take_orders(&guard) && take_signals(&guard) && reap(&guard) && enforce(&guard))
        await_news(&guard);
    if (guard.group > 0)
        kill(-guard.group, SIGKILL);
    descendants_kill();
    finish(guard.report);
}

void guard_run_if_asked(char **argv)
{
    if (!text_equal(argv[0], GUARD_NAME) || !argv[1])
        return;

    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, GUARD_NAME);
    int r = descendants_adopt();
    if (r < 0)
        finish((GuardReport){GUARD_NOT_STARTED, -r});

    pid_t outer = getpid();
    pid_t inner = fork();
    if (inner < 0)
        finish((GuardReport){GUARD_NOT_STARTED, errno});
    if (inner == 0)
        run_inner(argv + 1, outer);

    /* One that is stopped guards nothing either. */
    waitpid(inner, NULL, WUNTRACED);
    descendants_kill();
    _exit(EXIT_SUCCESS);
}
