/* PVs to and from the API's JSON. */
#pragma once

#include "agent/daemon/keys.h"
#include "agent/kube/json_path.h"
#include "agent/plan/snapshot.h"

#define PV_COLLECTION "/api/v1/persistentvolumes"

typedef struct PvContext {
    const char *node_name;
    const char *node_label; /* the value of LABEL_NODE */
    const NodeInfo *node;
    const Config *config;
} PvContext;

/* Adds to the labels of an object that is pinned by `topologyKeys`. Unless those spell out the node's name,
 * the admission policy must be asked to try them against every other Node. */
void label_for_affinity_check(const PvContext *context, json_t *labels);

PvPhase pv_phase_from_json(const json_t *object);

/* NULL if the object has no name or UID. */
Pv *pv_from_json(const json_t *object, const PvContext *context);

json_t *node_owner_references(const PvContext *context);

/* The last step in rendering any object that the agent makes. Takes ownership of `object`. */
json_t *node_finish_object(const PvContext *context, json_t *object);

json_t *pv_render(const PvContext *context, const Record *record, const Entry *entry,
                  const StorageClassInfo *storage_class);

/* Merge patches that apply only to this very version of the PV. */
json_t *pv_stamp_patch(const PvContext *context, const Pv *pv, const Record *record);
json_t *pv_retain_patch(const Pv *pv);
json_t *pv_report_patch(const Pv *pv, const char *report);
json_t *pv_resize_patch(const Pv *pv, const Entry *entry);
