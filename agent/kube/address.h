/* Where the API server is, and which proxy leads there. Messages never quote a URL: it may hold a password.
 */
#pragma once

#include "common/error.h"

typedef struct KubeAddress {
    bool tls;
    char *host; /* an IPv6 address keeps its brackets */
    char *port;
    char *prefix; /* a path with no trailing slash; often empty */
    char *url;    /* all of the above */
} KubeAddress;

/* With no scheme, https is meant. */
int kube_address_parse(const char *text, KubeAddress *ret, Error *error);
void kube_address_clear(KubeAddress *address);
bool kube_address_is_loopback(const KubeAddress *address);

/* A name or IP address as it is written in a URL. */
char *kube_host_for_url(const char *host);

/* Gives the URL under which libcurl treats the proxy as kubectl would. */
int kube_proxy_parse(const char *text, char **ret, Error *error);

/* Follows Go's rules for HTTPS_PROXY, HTTP_PROXY and NO_PROXY. *ret is NULL for a direct connection. */
int kube_proxy_from_environment(const KubeAddress *address, char **ret, Error *error);
