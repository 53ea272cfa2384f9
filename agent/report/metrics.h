/* Counters and histograms, and the Prometheus text of them and of a status. For one thread. */
#pragma once

#include "agent/report/status.h"

typedef struct Metrics Metrics;

Metrics *metrics_new(void);
void metrics_free(Metrics *metrics);

void metrics_count_request(Metrics *metrics, const char *verb, bool failed, uint64_t duration_usec);
void metrics_count_offer(Metrics *metrics, VolumeMode mode, uint64_t duration_usec);
void metrics_count_wipe(Metrics *metrics, VolumeMode mode, uint64_t capacity, const char *cleaner,
                        bool failed, uint64_t duration_usec);
void metrics_count_reload(Metrics *metrics, bool failed);

/* Each text but the first two may be NULL. */
typedef struct ClaimTrouble {
    char *claim;
    const char *reason;
    char *class_name;
    char *node;
    char *volume;
    char *path;
} ClaimTrouble;

typedef struct ControllerStatus {
    const char *node_name;
    bool ready;
    bool leading;
    const ClaimTrouble **troubles;
    size_t trouble_count;
    TextList silent_nodes;
} ControllerStatus;

/* The caller frees the text. A controller has no volumes, so it shows fewer metrics. */
char *metrics_render(const Metrics *metrics, const NodeStatus *status);
char *metrics_render_controller(const Metrics *metrics, const ControllerStatus *status);
