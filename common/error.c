#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(Error *error, const char *cause)
{
    size_t used = strlen(error->message);
    size_t room = sizeof error->message - used;
    if (room > sizeof ": ")
        snprintf(error->message + used, room, ": %.*s", (int)(room - sizeof ": "), cause);
}

void error_format(Error *error, int code, bool describe_code, const char *format, ...)
{
    if (!error)
        return;

    /* The arguments may point into the old message. */
    Error fresh = {.code = code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);

    char buffer[128];
    if (describe_code)
        append_cause(&fresh, strerror_r(code, buffer, sizeof buffer));
    *error = fresh;
}

void error_prefix(Error *error, const char *format, ...)
{
    if (!error)
        return;

    Error fresh = {.code = error->code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);

    append_cause(&fresh, error->message);
    *error = fresh;
}
