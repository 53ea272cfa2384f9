#include "csi/grpc.h"

#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <string.h>

#include "common/log.h"

#define STREAM_LIMIT 4 /* they take turns anyway */
#define CONTENT_TYPE "application/grpc"

typedef struct Stream {
    int32_t id; /* 0 if the slot is free */
    const GrpcMethod *method;
    bool is_post;
    bool is_grpc;
    bool complete; /* the client has sent all */
    bool answered;
    MessageReader reader;
    Buffer reply;
    size_t sent;
} Stream;

struct GrpcConnection {
    nghttp2_session *session;
    const GrpcMethod *methods;
    void *context;
    GrpcSender *send;
    void *peer;
    Stream streams[STREAM_LIMIT];
};

static Stream *find_stream(GrpcConnection *connection, int32_t id)
{
    for (size_t i = 0; i < STREAM_LIMIT; i++)
        if (connection->streams[i].id == id)
            return &connection->streams[i];
    return NULL;
}

static void stream_clear(Stream *stream)
{
    message_reader_clear(&stream->reader);
    buffer_clear(&stream->reply);
    *stream = (Stream){0};
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

static char *percent_encode(const char *text)
{
    Buffer out = {0};
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at > '~' || *at == '%')
            buffer_printf(&out, "%%%02X", *at);
        else
            buffer_append(&out, at, 1);
    }
    return buffer_take(&out);
}

/* Returns 0 or an error of nghttp2's, as do all that submit. */
static int submit_failure(nghttp2_session *session, Stream *stream, GrpcStatus status, const Error *error)
{
    _cleanup_free_ char *code = xasprintf("%d", (int)status);
    _cleanup_free_ char *printable = text_printable(error->message);
    _cleanup_free_ char *message = percent_encode(printable);
    const nghttp2_nv headers[] = {header(":status", "200"), header("content-type", CONTENT_TYPE),
                                  header("grpc-status", code), header("grpc-message", message)};
    if (stream->method)
        log_warning("%s: %s", strrchr(stream->method->path, '/') + 1, error->message);
    stream->answered = true;
    return nghttp2_submit_response(session, stream->id, headers, ARRAY_SIZE(headers), NULL);
}

static ssize_t read_reply(nghttp2_session *session, int32_t id, uint8_t *out, size_t room, uint32_t *flags,
                          nghttp2_data_source *source, void *userdata)
{
    Stream *stream = source->ptr;
    size_t left = stream->reply.length - stream->sent;
    size_t count = left < room ? left : room;
    memcpy(out, stream->reply.data + stream->sent, count);
    stream->sent += count;
    if (count < left)
        return (ssize_t)count;

    const nghttp2_nv trailer = header("grpc-status", "0");
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return nghttp2_submit_trailer(session, id, &trailer, 1) < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE
                                                                : (ssize_t)count;
}

static int submit_reply(nghttp2_session *session, Stream *stream)
{
    const nghttp2_nv headers[] = {header(":status", "200"), header("content-type", CONTENT_TYPE)};
    if (stream->reply.length == 0)
        buffer_append(&stream->reply, (uint8_t[MESSAGE_PREFIX_SIZE]){0}, MESSAGE_PREFIX_SIZE);
    stream->answered = true;
    return nghttp2_submit_response(
        session, stream->id, headers, ARRAY_SIZE(headers),
        &(nghttp2_data_provider){.source.ptr = stream, .read_callback = read_reply});
}

static int run_call(GrpcConnection *connection, Stream *stream)
{
    Error error;
    ProtobufCMessage *request = NULL;
    GrpcStatus status = message_finish(&stream->reader, &request, &error);
    if (!status) {
        status = stream->method->handle(&(GrpcCall){connection->context, request, &stream->reply}, &error);
        protobuf_c_message_free_unpacked(request, NULL);
    }
    return status ? submit_failure(connection->session, stream, status, &error)
                  : submit_reply(connection->session, stream);
}

static bool opens_call(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *userdata)
{
    if (!opens_call(frame))
        return 0;
    Stream *stream = find_stream(userdata, 0);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->id = frame->hd.stream_id;
    return 0;
}

static const GrpcMethod *find_method(const GrpcMethod *methods, const char *path)
{
    for (; methods->path; methods++)
        if (text_equal(methods->path, path))
            return methods;
    return NULL;
}

/* nghttp2 ends each name and value with a NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_bytes,
                     size_t name_length, const uint8_t *value_bytes, size_t value_length, uint8_t flags,
                     void *userdata)
{
    GrpcConnection *connection = userdata;
    Stream *stream = opens_call(frame) ? find_stream(connection, frame->hd.stream_id) : NULL;
    const char *name = (const char *)name_bytes;
    const char *value = (const char *)value_bytes;
    if (!stream || strlen(name) != name_length || strlen(value) != value_length)
        return 0;

    if (text_equal(name, ":path"))
        stream->method = find_method(connection->methods, value);
    else if (text_equal(name, ":method"))
        stream->is_post = text_equal(value, "POST");
    else if (text_equal(name, "content-type"))
        stream->is_grpc = text_equal(value, CONTENT_TYPE) || text_equal(value, CONTENT_TYPE "+proto");
    return 0;
}

static GrpcStatus begin_call(Stream *stream, Error *error)
{
    if (!stream->is_post || !stream->is_grpc)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "this socket takes only POST with " CONTENT_TYPE);
    if (!stream->method)
        return grpc_say(error, GRPC_UNIMPLEMENTED, "localvol does not serve this method");
    stream->reader.type = stream->method->request;
    return GRPC_OK;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *userdata)
{
    bool of_call = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    Stream *stream = of_call ? find_stream(userdata, frame->hd.stream_id) : NULL;
    if (!stream)
        return 0;
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        stream->complete = true;

    Error error;
    GrpcStatus status = opens_call(frame) ? begin_call(stream, &error) : GRPC_OK;
    return status ? submit_failure(session, stream, status, &error) : 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes, size_t length,
                   void *userdata)
{
    Stream *stream = find_stream(userdata, id);
    if (!stream || stream->answered)
        return 0;
    Error error;
    GrpcStatus status = message_feed(&stream->reader, bytes, length, &error);
    return status && submit_failure(session, stream, status, &error) < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

/* After an early refusal the client need not send the rest. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *userdata)
{
    bool ends_call = frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
    const Stream *stream = ends_call ? find_stream(userdata, frame->hd.stream_id) : NULL;
    if (!stream || stream->complete)
        return 0;
    return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_NO_ERROR);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *userdata)
{
    Stream *stream = find_stream(userdata, id);
    if (stream)
        stream_clear(stream);
    return 0;
}

/* These fail only for lack of memory. */
static void must_succeed(int result)
{
    if (result < 0)
        abort();
}

GrpcConnection *grpc_new(const GrpcMethod *methods, void *context, GrpcSender *send, void *peer)
{
    GrpcConnection *connection = xcalloc(1, sizeof *connection);
    *connection = (GrpcConnection){.methods = methods, .context = context, .send = send, .peer = peer};

    nghttp2_session_callbacks *callbacks;
    must_succeed(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);

    nghttp2_option *options;
    must_succeed(nghttp2_option_new(&options));
    /* Kubelets before 1.26 send the socket's path as :authority, which HTTP forbids. */
    nghttp2_option_set_no_http_messaging(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);

    must_succeed(nghttp2_session_server_new2(&connection->session, callbacks, connection, options));
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);

    const nghttp2_settings_entry limit = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAM_LIMIT};
    must_succeed(nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, &limit, 1));
    return connection;
}

void grpc_free(GrpcConnection *connection)
{
    nghttp2_session_del(connection->session);
    for (size_t i = 0; i < STREAM_LIMIT; i++)
        stream_clear(&connection->streams[i]);
    free(connection);
}

static bool flush(GrpcConnection *connection)
{
    for (;;) {
        const uint8_t *bytes;
        ssize_t length = nghttp2_session_mem_send(connection->session, &bytes);
        if (length <= 0)
            return length == 0;
        if (!connection->send(connection->peer, bytes, (size_t)length))
            return false;
    }
}

/* The oldest that waits for its answer. */
static Stream *next_call(GrpcConnection *connection)
{
    Stream *next = NULL;
    for (Stream *stream = connection->streams; stream < connection->streams + STREAM_LIMIT; stream++)
        if (stream->complete && !stream->answered && (!next || stream->id < next->id))
            next = stream;
    return next;
}

bool grpc_feed(GrpcConnection *connection, const uint8_t *bytes, size_t length)
{
    if ((length > 0 && nghttp2_session_mem_recv(connection->session, bytes, length) < 0) ||
        !flush(connection))
        return false;
    for (Stream *stream; (stream = next_call(connection));)
        if (run_call(connection, stream) < 0 || !flush(connection))
            return false;
    return nghttp2_session_want_read(connection->session) != 0;
}

void grpc_take_leave(GrpcConnection *connection)
{
    if (nghttp2_session_terminate_session(connection->session, NGHTTP2_NO_ERROR) == 0)
        flush(connection);
}
