/* What all kinds of object share. Each kind's reader fills in a zeroed struct, apart from its ObjectMeta. */
#pragma once

#include "agent/model/object.h"
#include "common/json.h"

/* On each object that the controller makes. It changes or removes no other. */
#define LABEL_MANAGED_BY "app.kubernetes.io/managed-by"
#define MANAGED_BY_US "localvol"

/* False if the object has no name. */
bool object_meta_read(ObjectMeta *meta, const json_t *object);
void object_meta_clear(ObjectMeta *meta);

/* Fields that PVs and claims have in common. */
unsigned object_access_modes(const json_t *object);
VolumeMode object_volume_mode(const json_t *object);
char *object_class_name(const json_t *object);

void object_annotate(json_t *object, const char *key, const char *value);

/* For the kinds of which there are only a few. */
typedef struct WholeObject {
    ObjectMeta meta;
    json_t *json;
} WholeObject;

void whole_object_read(ObjectMeta *item, json_t *object);
void whole_object_clear(ObjectMeta *item);

/* Whether it has all that `wanted` has, apart from the kind, which the items of a list lack, and was made
 * with the same patches. */
bool whole_object_covers(const WholeObject *object, const json_t *wanted);

void mark_managed_by_us(json_t *object);
bool is_managed_by_us(const json_t *object);
