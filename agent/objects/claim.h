/* PersistentVolumeClaims, and the pods that wait for them. */
#pragma once

#include "agent/objects/object.h"

#define CLAIM_COLLECTION "/api/v1/persistentvolumeclaims"

void claim_read(ObjectMeta *meta, json_t *object);
void claim_clear(ObjectMeta *meta);

/* A merge patch for its status. `size` is the volume's, and `message` is for RESIZE_INFEASIBLE. */
json_t *claim_resize_patch(const Claim *claim, Resize resize, uint64_t size, const char *message);

void pod_read(ObjectMeta *meta, json_t *object);
void pod_clear(ObjectMeta *meta);
