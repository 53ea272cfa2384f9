/* The body of a gRPC call: a prefix of five bytes, and one protobuf message. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/text.h"
#include "csi/status.h"

#define MESSAGE_PREFIX_SIZE 5
#define MESSAGE_LIMIT (UINT32_C(4) << 20)

/* For the fields that we use: room for two paths and a page of mount options. */
#define MESSAGE_KEPT_LIMIT ((size_t)16 << 10)

typedef enum MessagePart {
    MESSAGE_PREFIX,
    MESSAGE_KEY,
    MESSAGE_NUMBER,
    MESSAGE_LENGTH,
    MESSAGE_BYTES,
} MessagePart;

/* Drops the fields that `type` lacks as they arrive, so that secrets and contexts of any size take no memory.
 * Zeroed but for `type`, it is ready. */
typedef struct MessageReader {
    const ProtobufCMessageDescriptor *type;
    MessagePart part;
    uint8_t head[10]; /* the prefix or varint that is under way */
    size_t head_length;
    uint32_t message_left;
    uint32_t field_left;
    bool keeps_field;
    Buffer kept;
} MessageReader;

/* After a failure the reader can only be cleared. */
GrpcStatus message_feed(MessageReader *reader, const uint8_t *bytes, size_t length, Error *error);

/* At the end of the body. The caller frees the result with protobuf_c_message_free_unpacked(). */
GrpcStatus message_finish(const MessageReader *reader, ProtobufCMessage **ret, Error *error);
void message_reader_clear(MessageReader *reader);

/* Appends the message with its prefix. */
void message_write(Buffer *body, const ProtobufCMessage *message);
