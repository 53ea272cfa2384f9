/* The calls that the kubelet makes: registration, and CSI's Identity and Node services.
 *
 * Nothing here ever formats. The agent makes a volume's filesystem before it hands the volume out, so one
 * that does not mount is damaged, not new. */
#pragma once

#include "csi/grpc.h"
#include "csi/locks.h"

/* The context of each call. */
typedef struct Service {
    const char *node_name;
    const char *kubelet_dir;
    VolumeLocks locks;
} Service;

extern const GrpcMethod service_methods[];

GrpcStatus node_stage(const GrpcCall *call, Error *error);
GrpcStatus node_unstage(const GrpcCall *call, Error *error);
GrpcStatus node_publish(const GrpcCall *call, Error *error);
GrpcStatus node_unpublish(const GrpcCall *call, Error *error);
GrpcStatus node_expand(const GrpcCall *call, Error *error);
GrpcStatus node_stats(const GrpcCall *call, Error *error);

/* What each call on a volume begins with: it must name a path, and get the volume's lock. */
GrpcStatus service_begin(Service *service, const char *handle, const char *path, bool changes,
                         VolumeLock *lock, Error *error);
