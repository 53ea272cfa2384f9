/* The class that can serve a claim, or why there is none. */
#pragma once

#include "agent/plan/snapshot.h"

#define REASON_DELAYED "ProvisioningDelayed"
#define REASON_FAILED "ProvisioningFailed"
#define REASON_NO_ROOM "NoRoom"
#define REASON_IGNORED "ParameterIgnored"
#define REASON_RESIZE_DELAYED "VolumeResizeDelayed"
#define REASON_RESIZE_FAILED "VolumeResizeFailed"

typedef struct Refusal {
    const char *reason; /* of the Event; NULL if there is no refusal */
    bool lasting;       /* no other node could do better, so it stays where it is */
    char message[512];
} Refusal;

/* Of the volume that the class makes for the claim. */
uint64_t claim_volume_size(const Claim *claim, const ClassConfig *class, const StorageClass *storage_class);

/* Whether the filesystem is made here and not by the kubelet, which takes no options. The CSI node
 * service makes none. */
bool claim_needs_mkfs(const Claim *claim, const ClassConfig *class, const StorageClass *storage_class);

/* Names what the StorageClass asks for in vain, or NULL. */
char *claim_idle_parameters(const Claim *claim, const ClassConfig *class, const StorageClass *storage_class);

/* The class that a StorageClass of DYNAMIC_PROVISIONER draws on, or NULL and why not. */
const ClassConfig *class_resolve(const Config *config, const StorageClass *storage_class, Refusal *ret);

/* Why a dynamic class can never serve the claim, on any node, or NULL. */
const char *claim_obstacle(const Claim *claim, const ClassConfig *class);

/* As class_resolve(), and also NULL for a claim that the class can never serve. */
const ClassConfig *claim_resolve(const Config *config, const StorageClass *storage_class, const Claim *claim,
                                 Refusal *ret);

void refusal_set(Refusal *refusal, const char *reason, bool lasting, const char *format, ...) _printf_(4, 5);

bool config_is_dynamic(const Config *config);
