/* The objects through which agents, the controller and the scheduler talk. Their names never change. */
#pragma once

#include "agent/daemon/cache.h"
#include "agent/plan/snapshot.h"

#define DRIVER_NAME DYNAMIC_PROVISIONER /* that is how the scheduler finds it */
#define DRIVER_COLLECTION "/apis/storage.k8s.io/v1/csidrivers"
#define INVENTORY_VERSION "localvol.io/v1alpha1"
#define INVENTORY_COLLECTION "/apis/" INVENTORY_VERSION "/localvolumenodes"

/* On each object that the controller makes. It changes or removes no other. */
#define LABEL_MANAGED_BY "app.kubernetes.io/managed-by"
#define MANAGED_BY_US "localvol"

/* For the kinds of which there are only a few. */
typedef struct WholeObject {
    CacheItem item;
    json_t *json;
} WholeObject;

void whole_object_read(CacheItem *item, json_t *object);
void whole_object_clear(CacheItem *item);

/* Whether it has all that `wanted` has, apart from the kind, which the items of a list lack, and was made
 * with the same patches. */
bool whole_object_covers(const WholeObject *object, const json_t *wanted);

void mark_managed_by_us(json_t *object);
bool is_managed_by_us(const json_t *object);

/* Whether the scheduler heeds the capacity objects. `driver` may be NULL. */
bool driver_enforces(const WholeObject *driver);

/* CSIStorageCapacity objects, which are in v1 from Kubernetes 1.24 on. `namespace` is NULL for all. */
char *capacity_collection(const char *namespace, bool beta);
void capacity_cache_start(Cache *cache, KubeClient *client, const CacheType *type, const char *namespace,
                          const char *label_selector, Wake wake);
