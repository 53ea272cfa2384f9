/* Preloaded into the agent, this kills it right after a flush, which is where each durable step ends. Every
 * flush takes a byte off the file $CRASH_COUNTDOWN, and the one that takes the last is fatal. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int flush(long call, int fd)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const char *path = getenv("CRASH_COUNTDOWN");
    if (syscall(call, fd) < 0)
        return -1;

    struct stat status;
    pthread_mutex_lock(&lock);
    if (path && stat(path, &status) == 0 && status.st_size > 0 && truncate(path, status.st_size - 1) == 0 &&
        status.st_size == 1)
        kill(getpid(), SIGKILL);
    pthread_mutex_unlock(&lock);
    return 0;
}

int fsync(int fd)
{
    return flush(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return flush(SYS_fdatasync, fildes);
}
