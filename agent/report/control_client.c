#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/report/control_wire.h"
#include "common/text.h"

#define REPLY_LIMIT ((size_t)256 * 1024 * 1024)
#define TIMEOUT_SECONDS 60

static int explain_unreachable(const char *state_dir, int code, Error *error)
{
    if (code == ENOENT || code == ECONNREFUSED)
        return error_say(
            error, ECONNREFUSED,
            "no agent is running with the state directory %s; start `localvol run`, or give its --state-dir",
            state_dir);
    if (code == EACCES || code == EPERM)
        return error_say(error, EACCES,
                         "only root may talk to the agent at %s/" CONTROL_SOCKET_NAME "; try sudo",
                         state_dir);
    return error_set(error, code, "cannot reach the agent at %s/" CONTROL_SOCKET_NAME, state_dir);
}

/* Returns the descriptor. */
static int connect_to_agent(const char *state_dir, Error *error)
{
    _cleanup_close_ int directory_fd = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory_fd < 0)
        return explain_unreachable(state_dir, errno, error);

    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    struct sockaddr_un address = control_address(state_dir, directory_fd);
    _cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return explain_unreachable(state_dir, errno, error);
    return take_fd(&fd);
}

static int send_line(int fd, const char *line, Error *error)
{
    while (*line) {
        ssize_t sent = send(fd, line, strlen(line), MSG_NOSIGNAL);
        if (sent >= 0)
            line += sent;
        else if (errno != EINTR)
            return error_set(error, errno, "cannot send the request to the agent");
    }
    return 0;
}

static int receive_line(int fd, Buffer *line, Error *error)
{
    while (line->length == 0 || line->data[line->length - 1] != '\n') {
        char bytes[16384];
        ssize_t length = recv(fd, bytes, sizeof bytes, 0);
        if (length < 0 && errno == EINTR)
            continue;
        if (length < 0 && errno == EAGAIN)
            return error_say(error, ETIMEDOUT, "the agent did not answer within %d seconds", TIMEOUT_SECONDS);
        if (length <= 0)
            return error_say(error, ECONNRESET, "the agent went away before it answered");
        if (line->length > REPLY_LIMIT)
            return error_say(error, EMSGSIZE, "the agent's answer is longer than %zu bytes", REPLY_LIMIT);
        buffer_append(line, bytes, (size_t)length);
    }
    return 0;
}

static int parse_reply(const Buffer *line, json_t **ret_status, Error *error)
{
    json_auto_t *reply = json_loadb(line->data, line->length, 0, NULL);
    const char *refusal = NULL;
    int code = 0;
    if (json_unpack(reply, "{si ss}", "errno", &code, "error", &refusal) == 0)
        return error_say(error, code, "%s", refusal);

    json_t *status = json_object_get(reply, "status");
    if (!json_is_object(status))
        return error_say(error, EBADMSG, "the agent's answer holds no status; is it another version?");
    *ret_status = json_incref(status);
    return 0;
}

int control_call(const char *state_dir, const ControlRequest *request, json_t **ret_status, Error *error)
{
    _cleanup_free_ char *line = control_request_format(request);
    if (!line)
        return error_say(error, EINVAL, "the request holds text that is not UTF-8");

    _cleanup_close_ int fd = connect_to_agent(state_dir, error);
    if (fd < 0)
        return fd;
    int r = send_line(fd, line, error);
    if (r < 0)
        return r;

    _cleanup_(buffer_clear) Buffer reply = {0};
    r = receive_line(fd, &reply, error);
    if (r < 0 && request->command != CONTROL_STATUS)
        error_prefix(error, "the order may or may not be on record, so check `localvol status`");
    return r < 0 ? r : parse_reply(&reply, ret_status, error);
}
