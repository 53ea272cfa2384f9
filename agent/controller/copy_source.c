#include "agent/controller/copy_source.h"

#include "agent/controller/diagnosis.h"
#include "agent/model/handle.h"

#define OTHER_SOURCE "make the claim again with another data source"
#define COPY_BY_POD "make the claim again with no data source, and copy the data with a pod"

bool claim_awaits_copy(const Cache *caches, const Config *config, const Claim *claim)
{
    const StorageClass *class = map_get(&caches[CACHE_CLASSES].items, claim->class_name);
    if (!claim->source || claim->volume_name || claim->meta.terminating || !class || !class->dynamic ||
        !class_is_thin(config_find_class(config, class->infra_class)))
        return false;
    _cleanup_free_ char *fault = claim_fault(claim, class, config);
    return !fault;
}

static CopySource unusable(const char *fault, const char *remedy)
{
    return (CopySource){NULL, fault, remedy};
}

static CopySource absent(bool terminating)
{
    return terminating ? unusable("is being deleted", OTHER_SOURCE)
                       : unusable("does not exist", "create it in the claim's namespace, or " OTHER_SOURCE);
}

static CopySource on_node(const Cache *caches, const char *label)
{
    const Node *node = labelled_node(&caches[CACHE_NODES], label);
    return node ? (CopySource){.node = node}
                : unusable("lies on a node that does not exist",
                           "bring that node back, or run `localvol takeover` where its disks are now");
}

static CopySource find_claim(const Cache *caches, const char *key)
{
    const Claim *source = map_get(&caches[CACHE_CLAIMS].items, key);
    const ClusterPv *pv = source ? map_get(&caches[CACHE_PVS].items, source->volume_name) : NULL;
    if (!source || source->meta.terminating)
        return absent(source != NULL);
    if (!pv || pv->phase != PHASE_BOUND || !text_equal(pv->claim_uid, source->meta.uid))
        return unusable("has no volume yet", "run a pod that uses that claim");
    if (!pv->pooled || !text_starts_with(pv->path, THIN_LINK_DIRECTORY "/"))
        return unusable("has no thin volume of localvol's, and no other kind can be copied", COPY_BY_POD);
    return on_node(caches, pv->node_label);
}

static CopySource find_snapshot(const Cache *caches, const char *key)
{
    const VolumeSnapshot *snapshot = map_get(&caches[CACHE_SNAPSHOTS].items, key);
    const Content *content = snapshot ? map_get(&caches[CACHE_CONTENTS].items, snapshot->content) : NULL;
    if (!caches[CACHE_SNAPSHOTS].listed || !caches[CACHE_CONTENTS].listed)
        return unusable(
            "cannot be read, as the cluster lacks the snapshot CRDs, or the controller the right to them",
            "install those, and the snapshot-controller");
    if (!snapshot || snapshot->meta.terminating)
        return absent(snapshot != NULL);
    if (content && !content->ours)
        return unusable("is a snapshot of another driver", "restore it with a StorageClass of that driver");
    if (!content || !content_is_bound_to(content, snapshot))
        return unusable("is not bound to a VolumeSnapshotContent that names it in turn",
                        "see the VolumeSnapshot's Events, and check that the snapshot-controller runs");
    if (!content->node_label)
        return unusable("has a VolumeSnapshotContent with no label " LABEL_NODE,
                        "check that the controller runs, and that the content's handle is NODE:UUID");

    CopySource source = on_node(caches, content->node_label);
    if (source.node && !content->ready)
        return (CopySource){source.node, "is not ready", "wait; the VolumeSnapshot's status shows any error"};
    return source;
}

CopySource copy_source_of(const Cache *caches, const Claim *claim)
{
    return claim->source_kind == SOURCE_CLAIM ? find_claim(caches, claim->source)
                                              : find_snapshot(caches, claim->source);
}
