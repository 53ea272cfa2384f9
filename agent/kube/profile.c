#include "agent/kube/profile.h"

#include <string.h>
#include <sys/stat.h>

#include "common/file.h"

#define CONTENT_LIMIT ((size_t)4 << 20)
#define BLANKS " \t\r\n"

void kube_secrets_clear(KubeSecrets *secrets)
{
    free(secrets->token);
    free(secrets->certificate);
    free(secrets->key);
    *secrets = (KubeSecrets){0};
}

void kube_profile_clear(KubeProfile *profile)
{
    kube_address_clear(&profile->server);
    free(profile->tls_server_name);
    free(profile->authority);
    free(profile->proxy);
    free(profile->namespace);
    kube_secrets_clear(&profile->secrets);
    free(profile->username);
    free(profile->password);
    text_list_clear(&profile->impersonation);
    text_list_clear(&profile->plugin.arguments);
    text_list_clear(&profile->plugin.environment);
    free(profile->plugin.api_version);
    free(profile->plugin.install_hint);
    *profile = (KubeProfile){0};
}

bool kube_fits_header(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            return false;
    return true;
}

static int check_token(char *text, Error *error)
{
    const char *start = text_starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
    start += strspn(start, BLANKS);
    size_t length = strlen(start);
    while (length > 0 && strchr(BLANKS, start[length - 1]))
        length--;
    memmove(text, start, length);
    text[length] = '\0';

    if (length == 0)
        return error_say(error, EINVAL, "is empty");
    if (!kube_fits_header(text))
        return error_say(error, EINVAL, "holds a line break or another control character");
    return 0;
}

int kube_content_check(KubeContent content, char *text, Error *error)
{
    if (content == KUBE_CONTENT_TOKEN)
        return check_token(text, error);

    bool is_key = content == KUBE_CONTENT_KEY;
    const char *begin = strstr(text, is_key ? "PRIVATE KEY-----" : "-----BEGIN CERTIFICATE-----");
    if (!begin || !strstr(begin, "-----END "))
        return error_say(error, EINVAL, "holds no complete PEM %s", is_key ? "private key" : "certificate");
    if (is_key && (strstr(text, "BEGIN ENCRYPTED") || strstr(text, ",ENCRYPTED")))
        return error_say(error, EINVAL, "holds a key with a passphrase, which is not supported");
    return 0;
}

/* Follows links, so that it sees the swap by which the kubelet updates a mounted secret. */
static char *file_stamp(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return xasprintf("error %d", errno);
    return xasprintf("%ju %ju %jd %jd.%ld", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
                     (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

void kube_sources_add(KubeSources *sources, const char *path)
{
    _cleanup_free_ char *stamp = file_stamp(path);
    text_list_add(&sources->paths, path);
    text_list_add(&sources->stamps, stamp);
}

int kube_sources_read(KubeSources *sources, const char *path, KubeContent content, char **ret, Error *error)
{
    kube_sources_add(sources, path);
    _cleanup_(buffer_clear) Buffer text = {0};
    int r = file_read(path, CONTENT_LIMIT, &text, error);
    if (r < 0)
        return r;

    Error cause;
    if (kube_content_check(content, text.data, &cause) < 0)
        return error_say(error, EINVAL, "%s %s", path, cause.message);
    *ret = buffer_take(&text);
    return 0;
}

bool kube_sources_changed(const KubeSources *sources)
{
    for (size_t i = 0; i < sources->paths.count; i++) {
        _cleanup_free_ char *stamp = file_stamp(sources->paths.items[i]);
        if (!text_equal(stamp, sources->stamps.items[i]))
            return true;
    }
    return false;
}

void kube_sources_clear(KubeSources *sources)
{
    text_list_clear(&sources->paths);
    text_list_clear(&sources->stamps);
}

static int read_account(const char *directory, KubeProfile *profile, KubeSources *sources, Error *error)
{
    _cleanup_free_ char *token = path_join(directory, "token");
    _cleanup_free_ char *authority = path_join(directory, "ca.crt");
    _cleanup_free_ char *namespace = path_join(directory, "namespace");

    int r = kube_sources_read(sources, token, KUBE_CONTENT_TOKEN, &profile->secrets.token, error);
    if (r < 0)
        return r;
    /* Like a token, the namespace is one word; unlike it, it is optional. */
    kube_sources_read(sources, namespace, KUBE_CONTENT_TOKEN, &profile->namespace, NULL);
    return kube_sources_read(sources, authority, KUBE_CONTENT_CERTIFICATE, &profile->authority, error);
}

int kube_profile_in_cluster(const char *directory, KubeProfile *profile, KubeSources *sources, Error *error)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!host || !*host || !port || !*port)
        return error_say(error, ENOENT,
                         "no API server is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod, "
                         "which has KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT");

    _cleanup_free_ char *url_host = kube_host_for_url(host);
    _cleanup_free_ char *url = xasprintf("https://%s:%s", url_host, port);
    int r = kube_address_parse(url, &profile->server, error);
    if (r < 0) {
        error_prefix(error, "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT");
        return r;
    }
    r = read_account(directory, profile, sources, error);
    if (r < 0) {
        error_prefix(error, "cannot use the pod's service account");
        return r;
    }
    return kube_proxy_from_environment(&profile->server, &profile->proxy, error);
}
