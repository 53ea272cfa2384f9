/* /metrics, /ready and /healthz, on an sd-event loop. No client can stall the loop. */
#pragma once

#include <systemd/sd-event.h>

#include "common/error.h"
#include "common/text.h"

typedef struct HttpHandlers {
    char *(*metrics)(void *userdata);            /* the server frees the text */
    const TextList *(*problems)(void *userdata); /* ready when empty */
    void *userdata;
} HttpHandlers;

typedef struct HttpServer HttpServer;

/* `address` is [host]:port as Go reads it. A malformed one fails with -EINVAL. */
int http_server_new(sd_event *event, const char *address, const char *metrics_path,
                    const HttpHandlers *handlers, HttpServer **ret, Error *error);
void http_server_free(HttpServer *server);

/* The port that it listens on, which the kernel chose if `address` asked for port 0. */
uint16_t http_server_port(const HttpServer *server);
