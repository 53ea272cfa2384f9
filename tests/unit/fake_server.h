/* A scripted HTTP server on loopback, and a client that is pointed at it. Both share one loop. */
#pragma once

#include "agent/kube/call.h"
#include "tests/unit/support.h"

typedef enum FakeAction {
    FAKE_REPLY,
    FAKE_DROP,  /* reads the request, then closes with no reply */
    FAKE_RESET, /* the same, with a TCP reset */
    FAKE_HANG,
    FAKE_CUT,  /* sends the body as a chunk, then closes */
    FAKE_OPEN, /* sends the body as a chunk, then stays silent */
} FakeAction;

/* In a body, ' stands for ". The status defaults to 200. */
typedef struct FakeStep {
    FakeAction action;
    int status;
    const char *body;
    const char *headers; /* each ends in \r\n */
} FakeStep;

typedef struct FakeConnection FakeConnection;

typedef struct Fake {
    sd_event *event;
    KubeClient *client;
    unsigned port;
    sd_event_source *listener;
    FakeConnection *connections;
    size_t connection_count; /* ever accepted */
    FakeStep *steps;         /* one for each request; any further request hangs */
    size_t step_count;
    TextList requests; /* in full */
} Fake;

/* `user` is the kubeconfig's user, in flow style. */
void fake_start(Fake *fake, const char *user);
void fake_write_kubeconfig(const Fake *fake, const char *prefix, const char *user);
void fake_stop_listening(Fake *fake);
void fake_close_connections(Fake *fake);
void fake_clear(Fake *fake);

#define fake_script(fake, ...) (*ARRAY_APPEND((fake)->steps, (fake)->step_count) = (FakeStep){__VA_ARGS__})

#define fake_run_until(fake, condition) \
    while (!(condition)) \
    ck_assert_msg(sd_event_run((fake)->event, UINT64_C(60000000)) > 0, "never happened: %s", #condition)

/* Text of about `size` bytes: `before`, filler and `after`. */
char *fake_padded(const char *before, size_t size, const char *after);
