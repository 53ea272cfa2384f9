#include "agent/objects/content.h"

#include "agent/model/entry.h"

#define FINALIZER "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"
#define ANNOTATION_BEING_DELETED "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"

static void read_deletion(Content *content, const json_t *object)
{
    const json_t *annotations = json_in(object, "metadata", "annotations", NULL);
    bool unbound = json_text_in(object, "spec", "source", "snapshotHandle", NULL) && !content->snapshot_uid;
    content->deletes = text_equal(json_text_in(object, "spec", "deletionPolicy", NULL), "Delete");
    content->released =
        content->meta.terminating && (unbound || json_object_get(annotations, ANNOTATION_BEING_DELETED));
    content->confirmed = content->meta.uid &&
                         text_equal(json_text_in(annotations, ANNOTATION_DELETING, NULL), content->meta.uid);
    if (!content->meta.terminating)
        return;

    size_t index;
    json_t *finalizer;
    content->other_finalizers = must(json_array());
    json_array_foreach(json_in(object, "metadata", "finalizers", NULL), index, finalizer) {
        if (text_equal(json_string_value(finalizer), FINALIZER))
            content->protected = true;
        else
            json_array_append(content->other_finalizers, finalizer);
    }
}

void content_read(ObjectMeta *meta, json_t *object)
{
    Content *content = (Content *)meta;
    const json_t *spec = json_object_get(object, "spec"), *status = json_object_get(object, "status");
    content->ours = text_equal(json_text_in(spec, "driver", NULL), DYNAMIC_PROVISIONER);
    if (!content->ours)
        return;

    const char *handle = json_text_in(status, "snapshotHandle", NULL);
    const char *namespace = json_text_in(spec, "volumeSnapshotRef", "namespace", NULL);
    const char *name = json_text_in(spec, "volumeSnapshotRef", "name", NULL);
    content->node_label = xstrdup(json_text_in(object, "metadata", "labels", LABEL_NODE, NULL));
    content->volume_handle = xstrdup(json_text_in(spec, "source", "volumeHandle", NULL));
    content->snapshot_handle =
        xstrdup(handle ? handle : json_text_in(spec, "source", "snapshotHandle", NULL));
    content->snapshot = namespace && name ? xasprintf("%s/%s", namespace, name) : NULL;
    content->snapshot_uid = xstrdup(json_text_in(spec, "volumeSnapshotRef", "uid", NULL));
    content->error = xstrdup(json_text_in(status, "error", "message", NULL));
    content->restore_size = json_number_at(status, "restoreSize");
    content->ready = handle && json_is_true(json_object_get(status, "readyToUse"));
    read_deletion(content, object);
}

void content_clear(ObjectMeta *meta)
{
    Content *content = (Content *)meta;
    free(content->node_label);
    free(content->volume_handle);
    free(content->snapshot_handle);
    free(content->snapshot);
    free(content->snapshot_uid);
    free(content->error);
    json_decref(content->other_finalizers);
}

void volume_snapshot_read(ObjectMeta *meta, json_t *object)
{
    ((VolumeSnapshot *)meta)->content =
        xstrdup(json_text_in(object, "status", "boundVolumeSnapshotContentName", NULL));
}

void volume_snapshot_clear(ObjectMeta *meta)
{
    free(((VolumeSnapshot *)meta)->content);
}

json_t *content_ready_patch(const char *handle, const PoolVolume *snapshot)
{
    return must(json_pack("{s{ss sI sI sb sn}}", "status", "snapshotHandle", handle, "creationTime",
                          (json_int_t)snapshot->created * 1000, "restoreSize",
                          (json_int_t)pool_volume_payload(snapshot), "readyToUse", true, "error"));
}

json_t *content_error_patch(const char *message)
{
    _cleanup_free_ char *now = clock_format(clock_wall());
    return must(json_pack("{s{sb s{ss ss}}}", "status", "readyToUse", false, "error", "time", now, "message",
                          message));
}

json_t *content_confirm_patch(const Content *content)
{
    return must(json_pack("{s{s{ss?}}}", "metadata", "annotations", ANNOTATION_DELETING, content->meta.uid));
}

json_t *content_let_go_patch(const Content *content)
{
    return must(json_pack("{s{sO?}}", "metadata", "finalizers", content->other_finalizers));
}

json_t *content_label_patch(const char *node_label)
{
    return must(json_pack("{s{s{ss}}}", "metadata", "labels", LABEL_NODE, node_label));
}
