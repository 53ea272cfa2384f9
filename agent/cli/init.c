#include "agent/cli/init.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/cli/commands.h"
#include "common/clock.h"

/* Shells and runtimes report a death by signal as this plus its number. */
#define SIGNAL_STATUS 128

#define ORPHAN_PATIENCE (10 * USEC_PER_SEC)
#define ORPHAN_POLL (10 * USEC_PER_MSEC)

/* Our end is that of all in the container, and an lvm that is cut off may leave a pod's volume suspended. */
static void clear_up(void)
{
    for (uint64_t deadline = clock_now() + ORPHAN_PATIENCE;
         waitpid(-1, NULL, WNOHANG) >= 0 && clock_now() < deadline;)
        usleep(ORPHAN_POLL);
    resume_volumes(NULL);
}

static void reap(pid_t program, bool runs_lvm)
{
    int status = 0;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended != program)
            continue;
        if (WIFSIGNALED(status) && runs_lvm)
            clear_up();
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_STATUS + WTERMSIG(status));
    }
}

static _Noreturn void supervise(pid_t program, bool runs_lvm, const sigset_t *signals)
{
    for (;;) {
        int number = sigwaitinfo(signals, NULL);
        if (number == SIGCHLD)
            reap(program, runs_lvm);
        else if (number > 0)
            kill(program, number);
    }
}

/* A volume that is suspended when the CSI service dies is one that the agent, next door, is at work on. */
static bool may_run_lvm(size_t argc, const char *const *argv)
{
    Invocation invocation;
    return argc == 0 || flags_parse(argc - 1, argv + 1, false, &invocation, NULL) < 0 ||
           !text_equal(invocation.command, "csi");
}

void init_split_off(size_t argc, const char *const *argv)
{
    if (getpid() != 1)
        return;

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    /* Were it ignored, the child's status would be lost. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);

    /* If the fork fails, the program still works, and only leaves zombies. */
    pid_t program = fork();
    if (program > 0)
        supervise(program, may_run_lvm(argc, argv), &all);
    sigprocmask(SIG_SETMASK, &before, NULL);
}
