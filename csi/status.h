/* How a call ends. The kubelet acts on the code, so functions here return one in place of an errno. */
#pragma once

#include "common/error.h"

typedef enum GrpcStatus {
    GRPC_OK = 0,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_NOT_FOUND = 5,
    GRPC_ALREADY_EXISTS = 6,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_ABORTED = 10,
    GRPC_OUT_OF_RANGE = 11,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
} GrpcStatus;

/* Like error_say(). */
#define grpc_say(error, status, ...) (error_format((error), EINVAL, false, __VA_ARGS__), (GrpcStatus)(status))

/* For a failed system call: the message ends in the text for errno. */
#define grpc_failed(error, ...) (error_format((error), errno, true, __VA_ARGS__), (GrpcStatus)GRPC_INTERNAL)
