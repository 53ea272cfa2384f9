#include "agent/report/http.h"

#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>

#include "common/clock.h"

#define CONNECTION_LIMIT 64U
#define CONNECTIONS_PER_ADDRESS 32U /* so that one peer cannot crowd out the kubelet's probes */
#define CONNECTION_MEMORY ((size_t)16 * 1024)
#define IDLE_SECONDS 10U

static const char ready_path[] = "/ready";
static const char health_path[] = "/healthz";
static const char plain_text[] = "text/plain; charset=utf-8";
static const char prometheus_text[] = "text/plain; version=0.0.4; charset=utf-8";

struct HttpServer {
    struct MHD_Daemon *daemon;
    sd_event_source *io;
    sd_event_source *timer;
    HttpHandlers handlers;
    char *metrics_path;
    uint16_t port;
    bool connection_closed;
};

DEFINE_CLEANUP(HttpServer *, http_server_free)
DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

/* Takes `body`. */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned code, const char *type, char *body)
{
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    if (code == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result respond_readiness(struct MHD_Connection *connection, const TextList *problems)
{
    if (!problems || problems->count == 0)
        return respond(connection, MHD_HTTP_OK, plain_text, xstrdup("ok\n"));

    Buffer body = {0};
    for (size_t i = 0; i < problems->count; i++) {
        _cleanup_free_ char *line = text_printable(problems->items[i]);
        buffer_printf(&body, "%s\n", line);
    }
    return respond(connection, MHD_HTTP_SERVICE_UNAVAILABLE, plain_text, buffer_take(&body));
}

/* Answering at the first call makes the library discard any body and close the connection afterwards. */
static enum MHD_Result on_request(void *userdata, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, // NOLINT(readability-non-const-parameter): a callback
                                  void **state)
{
    const HttpServer *server = userdata;
    const HttpHandlers *handlers = &server->handlers;

    if (!text_equal(method, MHD_HTTP_METHOD_GET) && !text_equal(method, MHD_HTTP_METHOD_HEAD))
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, plain_text, xstrdup("use GET or HEAD\n"));
    if (text_equal(url, server->metrics_path))
        return respond(connection, MHD_HTTP_OK, prometheus_text, handlers->metrics(handlers->userdata));
    if (text_equal(url, ready_path))
        return respond_readiness(connection, handlers->problems(handlers->userdata));
    if (text_equal(url, health_path))
        return respond(connection, MHD_HTTP_OK, plain_text, xstrdup("ok\n"));
    return respond(connection, MHD_HTTP_NOT_FOUND, plain_text,
                   xasprintf("not found; try %s, %s or %s\n", server->metrics_path, ready_path, health_path));
}

static void on_connection(void *userdata, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    HttpServer *server = userdata;
    server->connection_closed |= code == MHD_CONNECTION_NOTIFY_CLOSED;
}

/* The timer is armed only while there are connections, so an idle server never wakes the loop. */
static int serve(HttpServer *server)
{
    server->connection_closed = false;
    MHD_run(server->daemon);

    /* At its limit the library stops listening, and resumes only in the run after a connection closed. */
    MHD_UNSIGNED_LONG_LONG msec = 0;
    if (!server->connection_closed && MHD_get_timeout(server->daemon, &msec) == MHD_NO)
        return sd_event_source_set_enabled(server->timer, SD_EVENT_OFF);

    sd_event_source_set_time(server->timer, clock_now() + msec * USEC_PER_MSEC);
    return sd_event_source_set_enabled(server->timer, SD_EVENT_ONESHOT);
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    return serve(userdata);
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata)
{
    return serve(userdata);
}

static bool port_is_valid(const char *port)
{
    if (port[strspn(port, "0123456789")] != '\0')
        return getservbyname(port, "tcp") != NULL;
    return strtoull(port, NULL, 10) <= UINT16_MAX;
}

static int resolve_address(const char *address, struct addrinfo **ret, Error *error)
{
    const char *colon = strrchr(address, ':');
    size_t length = colon ? (size_t)(colon - address) : 0;
    bool bracketed = length >= 2 && address[0] == '[' && address[length - 1] == ']';
    _cleanup_free_ char *host = bracketed ? xstrndup(address + 1, length - 2) : xstrndup(address, length);
    if (!colon || strpbrk(host, bracketed ? "[]" : "[]:") || !port_is_valid(colon + 1))
        return error_say(error, EINVAL,
                         "\"%s\" is not a listen address such as :8080, 127.0.0.1:8080 or [::1]:8080",
                         address);

    const struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    int r = getaddrinfo(*host ? host : NULL, colon[1] ? colon + 1 : "0", &hints, ret);
    if (r != 0)
        return error_say(error, EADDRNOTAVAIL, "cannot resolve the listen address %s: %s", address,
                         gai_strerror(r));
    return 0;
}

/* Returns the descriptor or a negative errno. */
static int listen_at(const struct addrinfo *address)
{
    const int on = 1;
    const int off = 0;

    _cleanup_close_ int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0)
        return -errno;
    if (address->ai_family == AF_INET6 && setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) < 0)
        return -errno;
    if (bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return take_fd(&fd);
}

static int open_listener(const char *address, Error *error)
{
    _cleanup_(freeaddrinfop) struct addrinfo *found = NULL;
    int r = resolve_address(address, &found, error);
    if (r < 0)
        return r;

    /* As in Go: with no host one IPv6 socket serves both families, and a name means its IPv4 address. */
    const int families[] = {address[0] == ':' ? AF_INET6 : AF_INET, address[0] == ':' ? AF_INET : AF_INET6};
    r = -EADDRNOTAVAIL;
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        for (const struct addrinfo *at = found; at; at = at->ai_next)
            if (at->ai_family == families[i] && (r == -EADDRNOTAVAIL || r == -EAFNOSUPPORT))
                r = listen_at(at);
    return r < 0 ? error_set(error, r, "cannot listen on %s", address) : r;
}

static uint16_t local_port(int fd)
{
    union {
        struct sockaddr_in6 v6;
        struct sockaddr_in v4;
        struct sockaddr any;
    } address = {0};
    socklen_t length = sizeof address;

    if (getsockname(fd, &address.any, &length) < 0)
        return 0;
    return ntohs(address.any.sa_family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
}

int http_server_new(sd_event *event, const char *address, const char *metrics_path,
                    const HttpHandlers *handlers, HttpServer **ret, Error *error)
{
    if (metrics_path[0] != '/' || text_equal(metrics_path, ready_path) ||
        text_equal(metrics_path, health_path))
        return error_say(error, EINVAL, "the metrics path \"%s\" must begin with / and be neither %s nor %s",
                         metrics_path, ready_path, health_path);

    _cleanup_close_ int fd = open_listener(address, error);
    if (fd < 0)
        return fd;

    _cleanup_(http_server_freep) HttpServer *server = xcalloc(1, sizeof *server);
    server->handlers = *handlers;
    server->metrics_path = xstrdup(metrics_path);
    server->port = local_port(fd);
    server->daemon =
        MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET,
                         take_fd(&fd), MHD_OPTION_CONNECTION_LIMIT, CONNECTION_LIMIT,
                         MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS_PER_ADDRESS,
                         MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, MHD_OPTION_CONNECTION_TIMEOUT,
                         IDLE_SECONDS, MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_END);
    if (!server->daemon)
        return error_say(error, EIO, "cannot start the HTTP server on %s", address);

    int epoll_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    int r = sd_event_add_io(event, &server->io, epoll_fd, EPOLLIN, on_io, server);
    if (r >= 0)
        r = sd_event_add_time(event, &server->timer, CLOCK_MONOTONIC, 0, USEC_PER_MSEC, on_timer, server);
    if (r < 0)
        return error_set(error, r, "cannot watch the HTTP server on %s", address);

    *ret = take_ptr(&server);
    return 0;
}

void http_server_free(HttpServer *server)
{
    if (!server)
        return;

    sd_event_source_disable_unref(server->io);
    sd_event_source_disable_unref(server->timer);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    free(server->metrics_path);
    free(server);
}

uint16_t http_server_port(const HttpServer *server)
{
    return server->port;
}
