/* PersistentVolumeClaims, and the pods that wait for them. */
#pragma once

#include "agent/objects/object.h"

#define CLAIM_COLLECTION "/api/v1/persistentvolumeclaims"

void claim_read(ObjectMeta *meta, json_t *object);
void claim_clear(ObjectMeta *meta);

void pod_read(ObjectMeta *meta, json_t *object);
void pod_clear(ObjectMeta *meta);
