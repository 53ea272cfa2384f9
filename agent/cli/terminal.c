#include "agent/cli/terminal.h"

#include <float.h>
#include <locale.h>
#include <stdarg.h>
#include <string.h>
#include <wchar.h>

#include "agent/model/order.h"

bool terminal_is_smart(FILE *stream)
{
    return isatty(fileno(stream)) && !text_equal(getenv("TERM"), "dumb");
}

void terminal_paint(Buffer *out, Colour colour, const char *text)
{
    static const unsigned codes[] = {[COLOUR_BOLD] = 1,   [COLOUR_DIM] = 2,     [COLOUR_RED] = 31,
                                     [COLOUR_GREEN] = 32, [COLOUR_YELLOW] = 33, [COLOUR_CYAN] = 36};
    const char *no_colour = getenv("NO_COLOR");

    if (colour == COLOUR_NONE || (no_colour && *no_colour) || !terminal_is_smart(stdout))
        buffer_printf(out, "%s", text);
    else
        buffer_printf(out, "\033[%um%s\033[0m", codes[colour], text);
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += ((unsigned char)*text & 0xc0) != 0x80;
    return count;
}

size_t terminal_width(const char *text)
{
    size_t count = count_characters(text);
    locale_t utf8 = count < strlen(text) ? newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL) : NULL;
    if (!utf8)
        return count;

    _cleanup_free_ wchar_t *wide = xcalloc(count + 1, sizeof *wide);
    locale_t previous = uselocale(utf8);
    int width = mbstowcs(wide, text, count) == count ? wcswidth(wide, count) : -1;
    uselocale(previous);
    freelocale(utf8);
    return width < 0 ? count : (size_t)width;
}

bool require_consent(const char *stakes, const char *question)
{
    static const char *const consent[] = {"y\n", "yes\n"};
    char answer[64];
    Error error = {ECANCELED, "cancelled; nothing was changed"};

    if (isatty(STDIN_FILENO)) {
        fprintf(stderr, "%s [y/N] ", question);
        if (fgets(answer, sizeof answer, stdin) && text_lookup(consent, ARRAY_SIZE(consent), answer) >= 0)
            return true;
    } else {
        error_say(&error, ECANCELED,
                  "%s, and there is no terminal to ask on; add --yes to go ahead. Nothing was changed",
                  stakes);
    }
    fail_with(&error);
    return false;
}

void terminal_write(FILE *stream, Buffer *text)
{
    if (text->data)
        fputs(text->data, stream);
    fflush(stream);
    buffer_clear(text);
}

void print_json(const json_t *json)
{
    /* With all 17 digits, 1.15 would print as 1.1499999999999999. */
    json_dumpf(json, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(DBL_DIG));
    putchar('\n');
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    _cleanup_free_ char *message = text_vprintable(format, arguments);
    va_end(arguments);

    fflush(stdout);
    fprintf(stderr, "localvol: %s\n", message);
}

static bool refuses_in_json;

void terminal_refuse_in_json(void)
{
    refuses_in_json = true;
}

void refusal_describe(json_t *object, const Error *error)
{
    _cleanup_free_ char *message = text_printable(error->message);
    json_object_update_new(object, must(json_pack("{ss ss ss}", "outcome", OUTCOME_REFUSED, "reason",
                                                  refusal_reason(error->code), "message", message)));
}

ExitCode fail_with(const Error *error)
{
    complain("%s", error->message);
    if (refuses_in_json) {
        json_auto_t *object = must(json_object());
        refusal_describe(object, error);
        print_json(object);
    }
    return EXIT_FAILED;
}

ExitCode fail_usage(const char *format, ...)
{
    Error error = {.code = EINVAL};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    fail_with(&error);
    return EXIT_USAGE;
}
