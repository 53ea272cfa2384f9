#include "csi/server.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "agent/objects/driver.h"
#include "common/clock.h"
#include "common/log.h"
#include "csi/listener.h"
#include "csi/service.h"

/* Calls on volumes can hang, so some connections are always left for the others. Any more wait their turn. */
#define CONNECTION_LIMIT (VOLUME_CALL_LIMIT + 8)
#define STACK_SIZE ((size_t)256 << 10)
#define MMAP_THRESHOLD (64 << 10)
#define IDLE_MSEC 60000
#define SEND_SECONDS 10
#define SOCKET_CHECK_MSEC 2000
#define PAUSE (10 * USEC_PER_MSEC)
#define STOP_PATIENCE (20 * USEC_PER_SEC)

typedef struct Server {
    Service service;
    atomic_uint connections;
    int stopping; /* an eventfd, which is readable from then on */
} Server;

typedef struct Peer {
    Server *server;
    int fd;
} Peer;

static bool send_all(void *userdata, const uint8_t *bytes, size_t length)
{
    const Peer *peer = userdata;
    for (size_t done = 0; done < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(send(peer->fd, bytes + done, length - done, MSG_NOSIGNAL));
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

static void converse(Peer *peer)
{
    _cleanup_(grpc_freep) GrpcConnection *connection =
        grpc_new(service_methods, &peer->server->service, send_all, peer);
    uint8_t bytes[8192];

    for (ssize_t length = 0; grpc_feed(connection, bytes, (size_t)length);) {
        struct pollfd waits[] = {{peer->fd, POLLIN, 0}, {peer->server->stopping, POLLIN, 0}};
        if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), IDLE_MSEC)) <= 0 || waits[1].revents) {
            grpc_take_leave(connection);
            return;
        }
        length = TEMP_FAILURE_RETRY(recv(peer->fd, bytes, sizeof bytes, 0));
        if (length <= 0)
            return;
    }
}

static void peer_free(Peer *peer)
{
    Server *server = peer->server;
    close(peer->fd);
    free(peer);
    server->connections--;
}

static void *run_peer(void *peer)
{
    converse(peer);
    peer_free(peer);
    return NULL;
}

static int accept_peer(Server *server, int listener, Error *error)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return errno == EAGAIN ? 0 : error_set(error, errno, "cannot accept a connection");
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = SEND_SECONDS},
               sizeof(struct timeval));

    Peer *peer = xcalloc(1, sizeof *peer);
    *peer = (Peer){server, fd};
    server->connections++;

    pthread_t thread;
    _cleanup_(pthread_attr_destroy) pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int r = pthread_create(&thread, &attributes, run_peer, peer);
    if (r == 0)
        return 0;
    peer_free(peer);
    return error_set(error, r, "cannot start a thread for a connection");
}

/* Resetting a kubelet empties its directory. */
static int restore_socket(Listener *listener, Error *error)
{
    if (listener_is_in_place(listener))
        return 0;
    log_warning("%s is gone; making it again", listener->path);
    listener_close(listener);
    return listener_open(listener, error);
}

static int accept_until_signal(Server *server, Listener *listener, int signals, Error *error)
{
    for (;;) {
        bool full = server->connections >= CONNECTION_LIMIT;
        struct pollfd waits[] = {{signals, POLLIN, 0}, {full ? -1 : listener->fd, POLLIN, 0}};
        int timeout = full ? (int)(PAUSE / USEC_PER_MSEC) : SOCKET_CHECK_MSEC;
        if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), timeout)) < 0)
            return error_set(error, errno, "cannot wait for connections");
        if (waits[0].revents)
            return 0;

        int r = waits[1].revents ? accept_peer(server, listener->fd, error) : restore_socket(listener, error);
        if (r < 0)
            return r;
    }
}

static void finish_calls(Server *server)
{
    eventfd_write(server->stopping, 1);
    for (uint64_t deadline = clock_now() + STOP_PATIENCE; server->connections > 0; usleep(PAUSE)) {
        if (clock_now() < deadline)
            continue;
        /* Its thread uses `server`, so we cannot return. The kubelet repeats the call. */
        log_error("stopping in the middle of a call that does not end");
        _exit(EXIT_FAILURE);
    }
}

static int catch_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

int csi_serve(const CsiSettings *settings, Error *error)
{
    /* Else each thread gets a heap of its own, and large buffers stay with us once they are freed. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);

    _cleanup_close_ int signals = catch_signals();
    _cleanup_close_ int stopping = eventfd(0, EFD_CLOEXEC);
    if (signals < 0 || stopping < 0)
        return error_set(error, errno, "cannot wait for signals");

    _cleanup_free_ char *usual =
        path_join(settings->kubelet_dir, "plugins_registry/" DRIVER_NAME "-reg.sock");
    Listener listener = {.path = settings->socket ? settings->socket : usual, .fd = -1};
    int r = listener_open(&listener, error);
    if (r < 0)
        return r;

    Server server = {.service = {.node_name = settings->node_name,
                                 .kubelet_dir = settings->kubelet_dir,
                                 .locks.mutex = PTHREAD_MUTEX_INITIALIZER},
                     .stopping = stopping};
    log_info("serving " DRIVER_NAME " for the node %s on %s", settings->node_name, listener.path);
    sd_notify(0, "READY=1");
    r = accept_until_signal(&server, &listener, signals, error);
    listener_close(&listener);
    finish_calls(&server);
    return r;
}
