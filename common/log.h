/* One line per message, from any thread. Control characters are escaped, so names stay text. */
#pragma once

#include <syslog.h>

#include "common/cleanup.h"

/* Takes over from standard error. `volume` is NULL unless the message is about one. */
typedef void LogSink(int priority, const char *volume, const char *message);

void log_set_sink(LogSink *sink);
void log_set_level(int priority);
void log_message(int priority, const char *volume, const char *format, ...) _printf_(3, 4);

#define log_error(...) log_message(LOG_ERR, NULL, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, NULL, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, NULL, __VA_ARGS__)
#define log_debug(...) log_message(LOG_DEBUG, NULL, __VA_ARGS__)
