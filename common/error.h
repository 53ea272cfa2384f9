/* A function that can fail returns a negative errno and describes the failure in an Error, which may be
 * NULL. Whoever finally handles the error logs it, once. */
#pragma once

#include <stdbool.h>

#include "common/cleanup.h"

typedef struct Error {
    int code; /* a positive errno */
    char message[768];
} Error;

void error_format(Error *error, int code, bool describe_code, const char *format, ...) _printf_(4, 5);

/* Puts context before the message: "<context>: <message>". */
void error_prefix(Error *error, const char *format, ...) _printf_(2, 3);

/* These are macros so that the compiler and the analyzer can see that the result is negative. */
#define ERROR_RETURN_(error, errno_value, describe_code, ...) \
    ({ \
        int code_ = (errno_value); \
        int result_ = code_ < 0 ? code_ : -code_; \
        if (result_ >= 0) \
            result_ = -EIO; \
        error_format((error), -result_, (describe_code), __VA_ARGS__); \
        result_; \
    })

/* For a failed call: the message ends in the system's text for `code`, which may have either sign. */
#define error_set(error, code, ...) ERROR_RETURN_(error, code, true, __VA_ARGS__)

/* For a failure that the message explains in full. */
#define error_say(error, code, ...) ERROR_RETURN_(error, code, false, __VA_ARGS__)
