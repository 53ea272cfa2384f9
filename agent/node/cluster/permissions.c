#include "agent/node/cluster/permissions.h"

#include <string.h>

#include "common/clock.h"

#define RETRY_FIRST (2 * USEC_PER_SEC)
#define RETRY_LIMIT USEC_PER_MINUTE

typedef enum Reach {
    SCOPE_CLUSTER,
    SCOPE_OWN_NODE,
    SCOPE_TAINT, /* the same, and only needed to remove the taint */
    SCOPE_EVENTS,
    SCOPE_CLAIMS, /* only needed with a dynamic class */
} Reach;

typedef struct Permission {
    const char *verb;
    const char *group;
    const char *resource;
    Reach scope;
} Permission;

static const Permission needed[] = {
    {"get", "", "persistentvolumes", SCOPE_CLUSTER},
    {"list", "", "persistentvolumes", SCOPE_CLUSTER},
    {"watch", "", "persistentvolumes", SCOPE_CLUSTER},
    {"create", "", "persistentvolumes", SCOPE_CLUSTER},
    {"patch", "", "persistentvolumes", SCOPE_CLUSTER},
    {"delete", "", "persistentvolumes", SCOPE_CLUSTER},
    {"list", "storage.k8s.io", "storageclasses", SCOPE_CLUSTER},
    {"watch", "storage.k8s.io", "storageclasses", SCOPE_CLUSTER},
    {"list", "", "nodes", SCOPE_OWN_NODE},
    {"watch", "", "nodes", SCOPE_OWN_NODE},
    {"patch", "", "nodes", SCOPE_TAINT},
    {"create", "", "events", SCOPE_EVENTS},
    {"list", "", "persistentvolumeclaims", SCOPE_CLAIMS},
    {"watch", "", "persistentvolumeclaims", SCOPE_CLAIMS},
    {"patch", "", "persistentvolumeclaims", SCOPE_CLAIMS},
};

typedef struct Review {
    Permissions *permissions;
    Cluster *cluster;
    const Permission *permission;
} Review;

static void conclude(Permissions *permissions)
{
    TextList *found = &permissions->found_missing;
    if (!permissions->unanswered) {
        text_list_sort(found);
        text_list_clear(&permissions->missing);
        permissions->missing = text_list_copy(found);
        permissions->granted = found->count == 0;
    }
    text_list_clear(found);
    permissions->retry.failures++;
    permissions->retry.at =
        clock_now() + clock_backoff(permissions->retry.failures, RETRY_FIRST, RETRY_LIMIT);
}

static void on_reviewed(const KubeReply *reply, void *userdata)
{
    _cleanup_free_ Review *review = userdata;
    Permissions *permissions = review->permissions;

    /* A cluster that will not say leaves it to the requests themselves to fail. */
    if (reply->outcome != KUBE_OK) {
        permissions->unanswered |= reply->outcome != KUBE_FORBIDDEN;
    } else if (!json_is_true(json_in(reply->body, "status", "allowed", NULL))) {
        _cleanup_free_ char *text =
            xasprintf("%s %s", review->permission->verb, review->permission->resource);
        text_list_add(&permissions->found_missing, text);
    }
    if (--permissions->pending == 0) {
        conclude(permissions);
        wake_up(&review->cluster->wake);
    }
}

static void ask(Permissions *permissions, Cluster *cluster, const Permission *permission)
{
    bool named = permission->scope == SCOPE_OWN_NODE || permission->scope == SCOPE_TAINT;
    json_auto_t *body = json_pack("{ss ss s{s{ss ss ss ss* ss*}}}", "apiVersion", "authorization.k8s.io/v1",
                                  "kind", "SelfSubjectAccessReview", "spec", "resourceAttributes", "verb",
                                  permission->verb, "group", permission->group, "resource",
                                  permission->resource, "name", named ? cluster->context.node_name : NULL,
                                  "namespace", permission->scope == SCOPE_EVENTS ? "default" : NULL);

    Review *review = xcalloc(1, sizeof *review);
    *review = (Review){permissions, cluster, permission};
    permissions->pending++;
    kube_request(cluster->client, KUBE_CREATE, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", body,
                 on_reviewed, review);
}

uint64_t permissions_reconcile(Permissions *permissions, Cluster *cluster, uint64_t now)
{
    if (permissions->granted || permissions->pending > 0)
        return UINT64_MAX;
    if (now < permissions->retry.at)
        return permissions->retry.at;

    permissions->unanswered = false;
    for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
        if ((needed[i].scope != SCOPE_TAINT || cluster->context.config->remove_taint) &&
            (needed[i].scope != SCOPE_CLAIMS || config_is_dynamic(cluster->context.config)))
            ask(permissions, cluster, &needed[i]);
    return UINT64_MAX;
}

char *permissions_problem(const Permissions *permissions)
{
    if (permissions->missing.count == 0)
        return NULL;

    Buffer text = {0};
    buffer_printf(&text, "the agent's account may not ");
    for (size_t i = 0; i < permissions->missing.count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "", permissions->missing.items[i]);
    buffer_printf(&text, "; grant it localvol's RBAC rules");
    return buffer_take(&text);
}
