#include "agent/kube/connections.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "common/clock.h"
#include "common/memory.h"

/* The API server closes a connection after 90 idle seconds; stay clear of that race. */
#define IDLE_LIMIT_SECONDS 85L

struct KubePool {
    unsigned references;
    CURLSH *share;
    struct pollfd *sockets; /* a closed one leaves a gap, with a negative fd */
    size_t socket_count;
    uint64_t last_used;
};

KubePool *kube_pool_new(void)
{
    KubePool *pool = xcalloc(1, sizeof *pool);
    *pool = (KubePool){.references = 1, .share = must(curl_share_init()), .last_used = clock_now()};
    curl_share_setopt(pool->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT);
    return pool;
}

KubePool *kube_pool_ref(KubePool *pool)
{
    pool->references++;
    return pool;
}

void kube_pool_unref(KubePool *pool)
{
    if (!pool)
        return;
    pool->last_used = clock_now();
    if (--pool->references > 0)
        return;
    curl_share_cleanup(pool->share);
    free(pool->sockets);
    free(pool);
}

static struct pollfd *find_socket(const KubePool *pool, int fd)
{
    for (size_t i = 0; i < pool->socket_count; i++)
        if (pool->sockets[i].fd == fd)
            return &pool->sockets[i];
    return NULL;
}

/* The kernel gives up on a peer that has been silent for about 20 seconds, without waking us to probe. */
static void detect_death(int fd)
{
    static const struct {
        int level, name, value;
    } options[] = {
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 10},
        {IPPROTO_TCP, TCP_KEEPINTVL, 3},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, 20000},
    };
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int));
}

static curl_socket_t open_socket(void *userdata, curlsocktype purpose, struct curl_sockaddr *address)
{
    KubePool *pool = userdata;
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd < 0)
        return CURL_SOCKET_BAD;
    detect_death(fd);
    if (pool) {
        struct pollfd *slot = find_socket(pool, -1);
        if (!slot)
            slot = ARRAY_APPEND(pool->sockets, pool->socket_count);
        *slot = (struct pollfd){.fd = fd, .events = POLLRDHUP};
    }
    return fd;
}

static int close_socket(void *userdata, curl_socket_t fd)
{
    struct pollfd *slot = find_socket(userdata, fd);
    if (slot)
        slot->fd = -1;
    return close(fd);
}

void kube_pool_attach(KubePool *pool, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, pool);
    if (!pool) {
        curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
        return;
    }
    curl_easy_setopt(easy, CURLOPT_SHARE, pool->share);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, IDLE_LIMIT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, pool);
}

bool kube_pool_has_hangup(const KubePool *pool)
{
    return pool->socket_count > 0 && poll(pool->sockets, pool->socket_count, 0) > 0;
}

bool kube_pool_is_spent(const KubePool *pool)
{
    return pool->references == 1 && clock_now() - pool->last_used > IDLE_LIMIT_SECONDS * USEC_PER_SEC;
}
