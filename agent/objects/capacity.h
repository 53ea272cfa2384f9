/* CSIStorageCapacity objects. */
#pragma once

#include "agent/objects/node.h"

typedef struct CapacityObject {
    ObjectMeta meta;
    char *class_name;
    char *node_name;
    bool has_room;
} CapacityObject;

void capacity_read(ObjectMeta *meta, json_t *object);
void capacity_clear(ObjectMeta *meta);

/* `namespace` is NULL for all. */
char *capacity_collection(const char *namespace);

/* NULL if the Node lacks one of the topology labels. */
json_t *capacity_render(const NodeContext *context, const char *namespace, const char *class_name,
                        uint64_t available, uint64_t largest);
