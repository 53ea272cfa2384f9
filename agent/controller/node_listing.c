#include "agent/controller/node_listing.h"

#include "agent/controller/affinity.h"
#include "common/clock.h"

static void on_node(json_t *object, void *userdata)
{
    NodeListing *node_listing = userdata;
    cache_notice(&node_listing->nodes, KUBE_LISTED, object);
}

static void on_listed(const KubeReply *reply, void *userdata)
{
    NodeListing *node_listing = userdata;
    node_listing->list = NULL;
    if (reply->outcome == KUBE_OK)
        node_listing->answered = clock_now();
    else
        node_listing->error =
            xasprintf("nodeCleanup waits, as the Nodes cannot be listed: %s", reply->message);
    wake_up(&node_listing->wake);
}

void node_listing_start(NodeListing *node_listing, KubeClient *client, Wake wake)
{
    node_listing_clear(node_listing);
    *node_listing =
        (NodeListing){.nodes = {.type = cache_type_of(CACHE_NODES)}, .wake = wake, .asked = clock_now()};
    node_listing->list = kube_list_start(client, "/api/v1/nodes", on_node, on_listed, node_listing);
}

void node_listing_clear(NodeListing *node_listing)
{
    kube_list_cancel(node_listing->list);
    cache_stop(&node_listing->nodes);
    free(node_listing->error);
    *node_listing = (NodeListing){0};
}

static bool is_served(const Cache *nodes, const ClusterPv *pv)
{
    json_auto_t *terms = json_loads(pv->affinity, 0, NULL);

    const Node *likely = pv_named_node(nodes, pv);
    if (likely && affinity_matches(terms, likely->meta.name, &likely->labels))
        return true;
    MAP_FOREACH(const Node, node, &nodes->items)
        if (affinity_matches(terms, node->meta.name, &node->labels))
            return true;
    return false;
}

Presence lookup_node(Lookup *lookup, const ClusterPv *pv)
{
    if (!map_get(&lookup->served, pv->affinity) && !map_get(&lookup->unserved, pv->affinity))
        map_put(is_served(lookup->nodes, pv) ? &lookup->served : &lookup->unserved, pv->affinity,
                pv->affinity);
    if (map_get(&lookup->served, pv->affinity))
        return NODE_PRESENT;

    const Node *node = pv_named_node(lookup->nodes, pv);
    if (!node)
        return NODE_GONE;
    bool anew = pv->node_uid && text_equal(node->meta.name, pv->node_name) &&
                !text_equal(node->meta.uid, pv->node_uid);
    return anew ? NODE_REGISTERED_ANEW : NODE_PRESENT;
}

void lookup_clear(Lookup *lookup)
{
    map_clear(&lookup->served);
    map_clear(&lookup->unserved);
}
