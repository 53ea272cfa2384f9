#include "agent/cli/heir_contents.h"

#include "agent/model/handle.h"
#include "agent/model/naming.h"
#include "agent/objects/content.h"

typedef struct Search {
    const json_t *snapshots; /* of the agent here */
    TextList names;
} Search;

static void on_content(json_t *object, void *userdata)
{
    Search *search = userdata;
    Content content = {0};
    if (!object_meta_read(&content.meta, object))
        return;
    content_read(&content.meta, object);

    const char *id = content.snapshot_handle ? handle_id(content.snapshot_handle) : content.meta.uid;
    size_t index;
    const json_t *snapshot;
    json_array_foreach(search->snapshots, index, snapshot)
        if (content.ours && id && text_equal(handle_id(json_text_in(snapshot, "handle", NULL)), id))
            text_list_add(&search->names, content.meta.name);
    content_clear(&content.meta);
    object_meta_clear(&content.meta);
}

static int find_contents(const Handover *handover, const char *old_node, TextList *ret, Error *error)
{
    const json_t *here = handover->here.json;
    Search search = {.snapshots = json_object_get(here, "snapshots")};
    if (json_number_at(here, "omittedSnapshots") > 0)
        return error_say(error, E2BIG, "not all snapshots fit in the LocalVolumeNode; run this on the node");
    if (json_array_size(search.snapshots) == 0 || text_equal(old_node, json_text_in(here, "node", NULL)))
        return 0;

    _cleanup_free_ char *label = node_label_value(old_node);
    _cleanup_free_ char *selector = xasprintf(LABEL_NODE "=%s", label);
    int r = api_list(handover->api, &(KubeQuery){CONTENT_COLLECTION, .label_selector = selector}, on_content,
                     &search, error);
    *ret = search.names;
    return r == -ENOENT ? 0 : r;
}

int contents_count_left(const Handover *handover, const char *old_node, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    int r = find_contents(handover, old_node, &names, error);
    return r < 0 ? r : (int)names.count;
}

int contents_hand_over(Handover *handover, const char *old_node, Error *error)
{
    _cleanup_(text_list_clear) TextList names = {0};
    int r = find_contents(handover, old_node, &names, error);
    if (r < 0 || names.count == 0)
        return r < 0 ? r : 1;

    _cleanup_free_ char *label = node_label_value(json_text_in(handover->here.json, "node", NULL));
    json_auto_t *patch = content_label_patch(label);
    for (size_t i = 0; i < names.count; i++) {
        _cleanup_free_ char *name = kube_escape(names.items[i]);
        _cleanup_free_ char *path = path_join(CONTENT_COLLECTION, name);
        r = api_call(handover->api, KUBE_MERGE_PATCH, path, patch, NULL, error);
        if (r == -EACCES)
            return handover_wait(handover, xasprintf("an administrator to label %s", names.items[i]),
                                 xasprintf("kubectl label --overwrite volumesnapshotcontent %s " LABEL_NODE
                                           "=%s",
                                           names.items[i], label));
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 1;
}
