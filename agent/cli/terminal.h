/* Talking to the operator. Results go to standard output, everything else to standard error. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "agent/config/options.h"
#include "common/error.h"

typedef enum Colour {
    COLOUR_NONE,
    COLOUR_BOLD,
    COLOUR_DIM,
    COLOUR_RED,
    COLOUR_GREEN,
    COLOUR_YELLOW,
    COLOUR_CYAN,
} Colour;

/* Whether `stream` is a terminal that understands escape sequences. */
bool terminal_is_smart(FILE *stream);

/* Colours the text only if standard output is such a terminal and NO_COLOR is not set. */
void terminal_paint(Buffer *out, Colour colour, const char *text);

/* The columns that printable UTF-8 takes, whatever the locale. */
size_t terminal_width(const char *text);

/* Asks if standard input is a terminal; without one the answer is no. Complains of a no. */
bool require_consent(const char *stakes, const char *question);

/* Writes the text at once, and empties the buffer. */
void terminal_write(FILE *stream, Buffer *text);

void print_json(const json_t *json);

/* One line on standard error, with control characters escaped. */
void complain(const char *format, ...) _printf_(1, 2);

/* From now on a refusal is also printed as JSON. */
void terminal_refuse_in_json(void);

/* Adds the outcome, the fixed reason that the error's code stands for, and its message. */
void refusal_describe(json_t *object, const Error *error);

/* These complain, and give EXIT_FAILED and EXIT_USAGE. */
ExitCode fail_with(const Error *error);
ExitCode fail_usage(const char *format, ...) _printf_(1, 2);
