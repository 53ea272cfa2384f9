/* A set of kept-alive connections that are dropped together: what killed one has usually killed them all. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

typedef struct KubePool KubePool;

KubePool *kube_pool_new(void);

/* The connections close with the last reference. */
KubePool *kube_pool_ref(KubePool *pool);
void kube_pool_unref(KubePool *pool);

/* Makes `easy` use the pool, which must outlive it, or a connection of its own if `pool` is NULL. */
void kube_pool_attach(KubePool *pool, CURL *easy);

/* Whether the peer has closed one of the connections. libcurl can miss that under TLS, and a write sent down
 * such a connection would end with its outcome unknown. */
bool kube_pool_has_hangup(const KubePool *pool);

/* Whether the pool is unused, and its connections are too old to be used again. */
bool kube_pool_is_spent(const KubePool *pool);
