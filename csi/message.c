#include "csi/message.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>

#define VARINT_MORE 0x80U
#define WIRE_TYPE_BITS 3

static GrpcStatus malformed(Error *error)
{
    return grpc_say(error, GRPC_INVALID_ARGUMENT, "the request is not a valid protobuf message");
}

static GrpcStatus keep(MessageReader *reader, const uint8_t *bytes, size_t length, Error *error)
{
    if (!reader->keeps_field)
        return GRPC_OK;
    if (reader->kept.length + length > MESSAGE_KEPT_LIMIT)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "the request's names, paths and options exceed %zu KiB",
                        MESSAGE_KEPT_LIMIT >> 10);
    buffer_append(&reader->kept, bytes, length);
    return GRPC_OK;
}

static GrpcStatus end_prefix(MessageReader *reader, Error *error)
{
    uint32_t length;
    memcpy(&length, reader->head + 1, sizeof length);
    reader->message_left = ntohl(length);
    reader->part = MESSAGE_KEY;
    if (reader->message_left > MESSAGE_LIMIT)
        return grpc_say(error, GRPC_RESOURCE_EXHAUSTED, "a message of %" PRIu32 " bytes is larger than 4 MiB",
                        reader->message_left);
    return reader->head[0] ? grpc_say(error, GRPC_UNIMPLEMENTED, "compressed messages are not supported")
                           : GRPC_OK;
}

static GrpcStatus expect_bytes(MessageReader *reader, uint64_t count, Error *error)
{
    if (count > reader->message_left)
        return malformed(error);
    reader->field_left = (uint32_t)count;
    reader->part = count > 0 ? MESSAGE_BYTES : MESSAGE_KEY;
    return GRPC_OK;
}

static GrpcStatus begin_field(MessageReader *reader, uint64_t key, Error *error)
{
    unsigned number = (unsigned)(key >> WIRE_TYPE_BITS);
    if (key > UINT32_MAX || number == 0)
        return malformed(error);
    reader->keeps_field = protobuf_c_message_descriptor_get_field(reader->type, number) != NULL;

    switch (key & ((1U << WIRE_TYPE_BITS) - 1)) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        reader->part = MESSAGE_NUMBER;
        return GRPC_OK;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        reader->part = MESSAGE_LENGTH;
        return GRPC_OK;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        return expect_bytes(reader, sizeof(uint64_t), error);
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        return expect_bytes(reader, sizeof(uint32_t), error);
    default:
        return malformed(error);
    }
}

static GrpcStatus end_varint(MessageReader *reader, size_t length, Error *error)
{
    uint64_t value = 0;
    for (size_t i = 0; i < length; i++)
        value |= (uint64_t)(reader->head[i] & ~VARINT_MORE) << (7 * i);

    GrpcStatus status = reader->part == MESSAGE_KEY
                            ? begin_field(reader, value, error)
                            : expect_bytes(reader, reader->part == MESSAGE_LENGTH ? value : 0, error);
    return status ? status : keep(reader, reader->head, length, error);
}

static GrpcStatus feed_head(MessageReader *reader, uint8_t byte, Error *error)
{
    bool in_prefix = reader->part == MESSAGE_PREFIX;
    if (!in_prefix && reader->message_left == 0)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "the call has more than its one message");
    if (reader->head_length == sizeof reader->head)
        return malformed(error);

    reader->head[reader->head_length++] = byte;
    if (!in_prefix)
        reader->message_left--;
    size_t length = reader->head_length;
    if (in_prefix ? length < MESSAGE_PREFIX_SIZE : (byte & VARINT_MORE) != 0)
        return GRPC_OK;
    reader->head_length = 0;
    return in_prefix ? end_prefix(reader, error) : end_varint(reader, length, error);
}

static GrpcStatus feed_bytes(MessageReader *reader, const uint8_t *bytes, uint32_t length, Error *error)
{
    reader->message_left -= length;
    reader->field_left -= length;
    if (reader->field_left == 0)
        reader->part = MESSAGE_KEY;
    return keep(reader, bytes, length, error);
}

GrpcStatus message_feed(MessageReader *reader, const uint8_t *bytes, size_t length, Error *error)
{
    GrpcStatus status = GRPC_OK;
    for (size_t at = 0; !status && at < length;) {
        if (reader->part != MESSAGE_BYTES) {
            status = feed_head(reader, bytes[at++], error);
            continue;
        }
        uint32_t count = length - at < reader->field_left ? (uint32_t)(length - at) : reader->field_left;
        status = feed_bytes(reader, bytes + at, count, error);
        at += count;
    }
    return status;
}

GrpcStatus message_finish(const MessageReader *reader, ProtobufCMessage **ret, Error *error)
{
    if (reader->part != MESSAGE_KEY || reader->head_length > 0 || reader->message_left > 0)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "the call ended before its message did");
    ProtobufCMessage *message = protobuf_c_message_unpack(reader->type, NULL, reader->kept.length,
                                                          (const uint8_t *)reader->kept.data);
    if (!message)
        return malformed(error);
    *ret = message;
    return GRPC_OK;
}

void message_reader_clear(MessageReader *reader)
{
    buffer_clear(&reader->kept);
}

void message_write(Buffer *body, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    _cleanup_free_ uint8_t *bytes = xcalloc(1, MESSAGE_PREFIX_SIZE + size);
    uint32_t length = htonl((uint32_t)size);
    memcpy(bytes + 1, &length, sizeof length);
    protobuf_c_message_pack(message, bytes + MESSAGE_PREFIX_SIZE);
    buffer_append(body, bytes, MESSAGE_PREFIX_SIZE + size);
}
