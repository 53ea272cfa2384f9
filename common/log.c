#include "common/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "common/text.h"

static void write_to_stderr(int priority, const char *volume, const char *message)
{
    static const char *const names[] = {
        [LOG_ERR] = "error", [LOG_WARNING] = "warning", [LOG_INFO] = "info", [LOG_DEBUG] = "debug"};
    struct timespec now;
    struct tm utc;
    char stamp[32];

    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    fprintf(stderr, "%s.%03ldZ %s: %s%s%s\n", stamp, now.tv_nsec / 1000000, names[priority],
            volume ? volume : "", volume ? ": " : "", message);
}

/* Both are set before any thread starts. */
static LogSink *log_sink = write_to_stderr;
static int log_level = LOG_INFO;

void log_set_sink(LogSink *sink)
{
    log_sink = sink;
}

void log_set_level(int priority)
{
    log_level = priority;
}

void log_message(int priority, const char *volume, const char *format, ...)
{
    if (priority > log_level)
        return;

    va_list arguments;
    va_start(arguments, format);
    _cleanup_free_ char *message = text_vprintable(format, arguments);
    va_end(arguments);

    _cleanup_free_ char *subject = volume ? text_printable(volume) : NULL;
    log_sink(priority, subject, message);
}
