/* The server's side of one gRPC connection, for unary calls. It knows no socket, and runs one call at a time.
 */
#pragma once

#include "csi/message.h"

typedef struct GrpcCall {
    void *context;
    const void *request; /* of the method's type */
    Buffer *reply;       /* for message_write(); left empty, it is a message with no fields */
} GrpcCall;

typedef struct GrpcMethod {
    const char *path;
    const ProtobufCMessageDescriptor *request;
    GrpcStatus (*handle)(const GrpcCall *call, Error *error);
} GrpcMethod;

/* Sends all of the bytes, or returns false. */
typedef bool GrpcSender(void *peer, const uint8_t *bytes, size_t length);

typedef struct GrpcConnection GrpcConnection;

/* `methods` ends in a row without a path. */
GrpcConnection *grpc_new(const GrpcMethod *methods, void *context, GrpcSender *send, void *peer);
void grpc_free(GrpcConnection *connection);
DEFINE_CLEANUP(GrpcConnection *, grpc_free)

/* Takes what the peer sent, and answers each call that is complete. Feed it no bytes at first, since a client
 * may wait for our settings. Returns false once the connection is over. */
bool grpc_feed(GrpcConnection *connection, const uint8_t *bytes, size_t length);

/* Tells the peer to use another connection for its next call. */
void grpc_take_leave(GrpcConnection *connection);
