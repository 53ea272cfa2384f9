#include "agent/node/storage/workers.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/timer.h"

#define BUSY_THREADS 4
#define JOB_SLOW (200 * USEC_PER_MSEC)
#define IDLE_SECONDS 2
#define STACK_BYTES ((size_t)1 << 20)

typedef struct Queue {
    Job *first;
    Job *last;
    size_t count;
} Queue;

struct Workers {
    pthread_mutex_t lock;
    pthread_cond_t queued;
    Queue waiting;
    Queue finished;
    Job *running;
    size_t threads;
    size_t slow_threads;
    int finished_fd;
    sd_event_source *patrol;
    bool patrolling;
};

static void queue_push(Queue *queue, Job *job)
{
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
    queue->count++;
}

static Job *queue_pop(Queue *queue)
{
    Job *job = queue->first;
    if (job) {
        queue->first = job->next;
        queue->count--;
    }
    return job;
}

static void run_job(Workers *workers, Job *job)
{
    job->started = clock_now();
    job->next = workers->running;
    workers->running = job;

    pthread_mutex_unlock(&workers->lock);
    job->work(job);
    pthread_mutex_lock(&workers->lock);

    Job **link = &workers->running;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    workers->slow_threads -= job->slow;
    queue_push(&workers->finished, job);
    eventfd_write(workers->finished_fd, 1);
}

static void *serve(void *userdata)
{
    Workers *workers = userdata;
    pthread_mutex_lock(&workers->lock);
    for (bool expired = false; workers->waiting.first || !expired;) {
        Job *job = queue_pop(&workers->waiting);
        if (job) {
            run_job(workers, job);
            continue;
        }
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += IDLE_SECONDS;
        // NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions,cert-con36-c,cert-con54-cpp): the loop checks
        // again
        expired = pthread_cond_timedwait(&workers->queued, &workers->lock, &deadline) != 0;
    }
    workers->threads--;
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

/* With the lock held. If no thread can be had, the next patrol tries again. */
static void staff(Workers *workers)
{
    size_t wanted = workers->waiting.count;
    for (const Job *job = workers->running; job; job = job->next)
        wanted += !job->slow;

    while (workers->threads - workers->slow_threads < (wanted < BUSY_THREADS ? wanted : BUSY_THREADS)) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        int r = pthread_create(&thread, &attributes, serve, workers);
        pthread_attr_destroy(&attributes);
        if (r != 0) {
            log_debug("cannot start a thread: %s", strerror(r));
            return;
        }
        workers->threads++;
    }
}

static int on_patrol(sd_event_source *source, uint64_t time, void *userdata)
{
    Workers *workers = userdata;
    _cleanup_free_ Job **overdue = NULL;
    size_t overdue_count = 0;

    pthread_mutex_lock(&workers->lock);
    uint64_t now = clock_now();
    workers->patrolling = workers->waiting.first != NULL;
    for (Job *job = workers->running; job; job = job->next) {
        if (!job->slow && (!job->overdue || now - job->started >= JOB_SLOW)) {
            job->slow = true;
            workers->slow_threads++;
        }
        if (job->overdue && !job->reported && now - job->started >= JOB_OVERDUE) {
            job->reported = true;
            *ARRAY_APPEND(overdue, overdue_count) = job;
        }
        workers->patrolling |= job->overdue && !job->reported;
    }
    staff(workers);
    pthread_mutex_unlock(&workers->lock);

    if (workers->patrolling)
        oneshot_arm(workers->patrol, JOB_SLOW / 2);
    for (size_t i = 0; i < overdue_count; i++)
        overdue[i]->overdue(overdue[i]);
    return 0;
}

static int on_finished(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    Workers *workers = userdata;
    eventfd_t count;
    eventfd_read(fd, &count);

    pthread_mutex_lock(&workers->lock);
    Queue finished = workers->finished;
    workers->finished = (Queue){0};
    pthread_mutex_unlock(&workers->lock);

    for (Job *job; (job = queue_pop(&finished));)
        job->done(job);
    return 0;
}

int workers_new(sd_event *event, Workers **ret, Error *error)
{
    _cleanup_close_ int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return error_set(error, errno, "cannot create an eventfd");

    _cleanup_free_ Workers *workers = xcalloc(1, sizeof *workers);
    int r = sd_event_add_io(event, NULL, fd, EPOLLIN, on_finished, workers);
    if (r < 0)
        return error_set(error, r, "cannot watch for finished work");

    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->queued, NULL);
    workers->finished_fd = take_fd(&fd);
    workers->patrol = oneshot_new(event, on_patrol, workers);
    *ret = take_ptr(&workers);
    return 0;
}

void workers_submit(Workers *workers, Job *job)
{
    pthread_mutex_lock(&workers->lock);
    queue_push(&workers->waiting, job);
    staff(workers);
    pthread_cond_signal(&workers->queued);
    pthread_mutex_unlock(&workers->lock);

    if (!workers->patrolling)
        oneshot_arm(workers->patrol, JOB_SLOW / 2);
    workers->patrolling = true;
}

sd_event *workers_event(const Workers *workers)
{
    return sd_event_source_get_event(workers->patrol);
}
