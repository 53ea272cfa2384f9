#include "agent/controller/copy_source.h"

#include "agent/controller/diagnosis.h"
#include "agent/model/handle.h"

bool claim_awaits_copy(const Cache *caches, const Config *config, const Claim *claim)
{
    const StorageClass *class = map_get(&caches[CACHE_CLASSES].items, claim->class_name);
    if (!claim->source || claim->volume_name || claim->meta.terminating || !class || !class->dynamic ||
        !class_is_thin(config_find_class(config, class->infra_class)))
        return false;
    _cleanup_free_ char *fault = claim_fault(claim, class, config);
    return !fault;
}

static CopySource on_node(const Cache *caches, const char *label, const char *fault)
{
    const Node *node = labelled_node(&caches[CACHE_NODES], label);
    return (CopySource){node, node ? fault : "lies on a node that does not exist"};
}

static CopySource find_claim(const Cache *caches, const char *key)
{
    const Claim *source = map_get(&caches[CACHE_CLAIMS].items, key);
    const ClusterPv *pv = source ? map_get(&caches[CACHE_PVS].items, source->volume_name) : NULL;
    if (!source || source->meta.terminating)
        return (CopySource){.fault = source ? "is being deleted" : "does not exist"};
    if (!pv || pv->phase != PHASE_BOUND || !text_equal(pv->claim_uid, source->meta.uid))
        return (CopySource){.fault = "has no volume yet"};
    if (!pv->pooled || !text_starts_with(pv->path, THIN_LINK_DIRECTORY "/"))
        return (CopySource){.fault = "has no thin volume of localvol's, and no other kind can be copied"};
    return on_node(caches, pv->node_label, NULL);
}

static CopySource find_snapshot(const Cache *caches, const char *key)
{
    const VolumeSnapshot *snapshot = map_get(&caches[CACHE_SNAPSHOTS].items, key);
    const Content *content = snapshot ? map_get(&caches[CACHE_CONTENTS].items, snapshot->content) : NULL;
    if (!caches[CACHE_SNAPSHOTS].listed || !caches[CACHE_CONTENTS].listed)
        return (CopySource){
            .fault =
                "cannot be read; the cluster lacks the snapshot CRDs, or the controller the right to them"};
    if (!snapshot || snapshot->meta.terminating)
        return (CopySource){.fault = snapshot ? "is being deleted" : "does not exist"};
    if (content && !content->ours)
        return (CopySource){.fault = "is a snapshot of another driver"};
    if (!content_is_bound_to(content, snapshot) || !content->node_label)
        return (CopySource){.fault = "is not bound to a VolumeSnapshotContent that names it in turn; is the "
                                     "snapshot-controller running?"};
    return on_node(caches, content->node_label, content->ready ? NULL : "is not ready");
}

CopySource copy_source_of(const Cache *caches, const Claim *claim)
{
    return claim->source_kind == SOURCE_CLAIM ? find_claim(caches, claim->source)
                                              : find_snapshot(caches, claim->source);
}
