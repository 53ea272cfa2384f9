#include "agent/kube/address.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <string.h>

#include "common/text.h"

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)

/* IPv4 is held in its IPv6-mapped form, so that one comparison serves both. */
typedef struct Network {
    struct in6_addr address;
    unsigned long bits;
} Network;

static char *url_part(CURLU *url, CURLUPart part, unsigned flags)
{
    char *value = NULL;
    if (curl_url_get(url, part, &value, flags) != CURLUE_OK)
        return NULL;
    char *copy = xstrdup(value);
    curl_free(value);
    return copy;
}

static bool url_has(CURLU *url, CURLUPart part)
{
    _cleanup_free_ char *value = url_part(url, part, 0);
    return value != NULL;
}

static int url_parse(CURLU *url, const char *text, const char *default_scheme, Error *error)
{
    text += strspn(text, " \t");
    _cleanup_free_ char *full =
        strstr(text, "://") ? xstrdup(text) : xasprintf("%s://%s", default_scheme, text);
    for (size_t end = strlen(full); end > 0 && strchr(" \t\r\n", full[end - 1]); end--)
        full[end - 1] = '\0';

    CURLUcode code = curl_url_set(url, CURLUPART_URL, full, CURLU_NON_SUPPORT_SCHEME);
    if (code != CURLUE_OK)
        return error_say(error, EINVAL, "not a valid URL: %s", curl_url_strerror(code));
    return 0;
}

int kube_address_parse(const char *text, KubeAddress *ret, Error *error)
{
    _cleanup_(curl_url_cleanupp) CURLU *url = must(curl_url());
    int r = url_parse(url, text, "https", error);
    if (r < 0)
        return r;

    _cleanup_free_ char *scheme = url_part(url, CURLUPART_SCHEME, 0);
    if (!text_equal(scheme, "https") && !text_equal(scheme, "http"))
        return error_say(error, EINVAL, "the URL must begin with https:// or http://");
    if (url_has(url, CURLUPART_USER))
        return error_say(error, EINVAL, "the URL must not hold a user");
    if (url_has(url, CURLUPART_ZONEID))
        return error_say(error, EINVAL, "an IPv6 address with a zone is not supported");
    if (!url_has(url, CURLUPART_HOST))
        return error_say(error, EINVAL, "the URL has no host");

    KubeAddress address = {
        .tls = text_equal(scheme, "https"),
        .host = must(url_part(url, CURLUPART_HOST, 0)),
        .port = must(url_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT)),
        .prefix = must(url_part(url, CURLUPART_PATH, 0)),
    };
    for (size_t end = strlen(address.prefix); end > 0 && address.prefix[end - 1] == '/'; end--)
        address.prefix[end - 1] = '\0';
    address.url = xasprintf("%s://%s:%s%s", scheme, address.host, address.port, address.prefix);
    *ret = address;
    return 0;
}

void kube_address_clear(KubeAddress *address)
{
    free(address->host);
    free(address->port);
    free(address->prefix);
    free(address->url);
    *address = (KubeAddress){0};
}

char *kube_host_for_url(const char *host)
{
    return strchr(host, ':') && host[0] != '[' ? xasprintf("[%s]", host) : xstrdup(host);
}

/* Takes an address, in brackets or not, or a CIDR block. */
static bool network_parse(const char *text, Network *ret)
{
    text += text[0] == '[';
    _cleanup_free_ char *address = xstrndup(text, strcspn(text, "]/"));
    Network network = {.address.s6_addr = {[10] = 0xff, [11] = 0xff}, .bits = 128};
    bool is_v4 = inet_pton(AF_INET, address, &network.address.s6_addr[12]) == 1;
    if (!is_v4 && inet_pton(AF_INET6, address, &network.address) != 1)
        return false;

    const char *slash = strchr(text, '/');
    if (slash) {
        char *end = NULL;
        unsigned long bits = strtoul(slash + 1, &end, 10);
        if (end == slash + 1 || *end || bits > (is_v4 ? 32 : 128))
            return false;
        network.bits = bits + (is_v4 ? 96 : 0);
    }
    *ret = network;
    return true;
}

static bool network_contains(const char *block, const char *host)
{
    Network outer;
    Network inner;
    if (!network_parse(block, &outer) || !network_parse(host, &inner))
        return false;
    if (IN6_IS_ADDR_V4MAPPED(&outer.address) != IN6_IS_ADDR_V4MAPPED(&inner.address))
        return false;
    for (size_t bit = 0; bit < outer.bits; bit++)
        if ((outer.address.s6_addr[bit / 8] ^ inner.address.s6_addr[bit / 8]) & (0x80 >> (bit % 8)))
            return false;
    return true;
}

bool kube_address_is_loopback(const KubeAddress *address)
{
    return strcasecmp(address->host, "localhost") == 0 || network_contains("127.0.0.0/8", address->host) ||
           network_contains("::1", address->host);
}

/* "example.com" covers itself and what is below it; ".example.com" and "*.example.com" only the latter. */
static bool domain_contains(const char *domain, const char *host)
{
    domain += text_starts_with(domain, "*.");
    size_t length = strlen(domain);
    size_t host_length = strlen(host);
    if (length == 0 || length > host_length || strcasecmp(host + host_length - length, domain) != 0)
        return false;
    return domain[0] == '.' || length == host_length || host[host_length - length - 1] == '.';
}

static bool exemption_covers(char *entry, const KubeAddress *address)
{
    if (text_equal(entry, "*"))
        return true;

    char *colon = strrchr(entry, ':');
    if (colon && (colon == strchr(entry, ':') || colon[-1] == ']')) {
        if (!text_equal(colon + 1, address->port))
            return false;
        *colon = '\0';
    }
    Network network;
    if (network_parse(address->host, &network))
        return network_contains(entry, address->host);
    return domain_contains(entry, address->host);
}

static const char *either_variable(const char *upper, const char *lower)
{
    const char *value = getenv(upper);
    if (!value || !*value)
        value = getenv(lower);
    return value && *value ? value : NULL;
}

static bool is_exempt(const KubeAddress *address)
{
    _cleanup_free_ char *list = xstrdup(either_variable("NO_PROXY", "no_proxy"));
    char *rest = list;
    for (char *entry; (entry = strsep(&rest, ", \t"));)
        if (exemption_covers(entry, address))
            return true;
    return kube_address_is_loopback(address);
}

int kube_proxy_parse(const char *text, char **ret, Error *error)
{
    /* Go lets a SOCKS proxy resolve names, and has other default ports than libcurl. */
    static const struct {
        const char *written, *scheme, *port;
    } kinds[] = {
        {"http", "http", "80"},
        {"https", "https", "443"},
        {"socks5", "socks5h", "1080"},
        {"socks5h", "socks5h", "1080"},
    };

    _cleanup_(curl_url_cleanupp) CURLU *url = must(curl_url());
    int r = url_parse(url, text, "http", error);
    if (r < 0)
        return r;

    _cleanup_free_ char *scheme = url_part(url, CURLUPART_SCHEME, 0);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (!text_equal(scheme, kinds[i].written))
            continue;
        curl_url_set(url, CURLUPART_SCHEME, kinds[i].scheme, CURLU_NON_SUPPORT_SCHEME);
        if (!url_has(url, CURLUPART_PORT))
            curl_url_set(url, CURLUPART_PORT, kinds[i].port, 0);
        *ret = must(url_part(url, CURLUPART_URL, 0));
        return 0;
    }
    return error_say(error, EINVAL, "a proxy's URL must begin with http://, https:// or socks5://");
}

int kube_proxy_from_environment(const KubeAddress *address, char **ret, Error *error)
{
    const char *name = address->tls ? "HTTPS_PROXY" : "HTTP_PROXY";
    const char *proxy = either_variable(name, address->tls ? "https_proxy" : "http_proxy");
    if (!proxy || is_exempt(address)) {
        *ret = NULL;
        return 0;
    }
    int r = kube_proxy_parse(proxy, ret, error);
    if (r < 0)
        error_prefix(error, "%s", name);
    return r;
}
