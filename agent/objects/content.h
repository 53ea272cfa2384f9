/* VolumeSnapshotContents, and the VolumeSnapshots that they are bound to. */
#pragma once

#include "agent/objects/object.h"
#include "pool/layout.h"

#define SNAPSHOT_GROUP "snapshot.storage.k8s.io"
#define SNAPSHOT_API "/apis/" SNAPSHOT_GROUP "/v1"
#define CONTENT_COLLECTION SNAPSHOT_API "/volumesnapshotcontents"
#define SNAPSHOT_COLLECTION SNAPSHOT_API "/volumesnapshots"

void content_read(ObjectMeta *meta, json_t *object);
void content_clear(ObjectMeta *meta);
void volume_snapshot_read(ObjectMeta *meta, json_t *object);
void volume_snapshot_clear(ObjectMeta *meta);

/* Merge patches. The first two are for its status. */
json_t *content_ready_patch(const char *handle, const PoolVolume *snapshot);
json_t *content_error_patch(const char *message);
json_t *content_confirm_patch(const Content *content);
json_t *content_let_go_patch(const Content *content);
json_t *content_label_patch(const char *node_label);
