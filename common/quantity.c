#include "common/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/text.h"

#define BLANKS " \t\n"
#define DIGITS "0123456789"
#define USEC_PER_HOUR (60 * USEC_PER_MINUTE)

typedef struct Unit {
    const char *name;
    uint64_t factor;
} Unit;

/* Digits in the text; floating point would lose bytes. */
typedef struct Decimal {
    const char *whole;
    size_t whole_length;
    const char *fraction;
    size_t fraction_length;
} Decimal;

static const char prefixes[] = "KMGTPE";

static bool scan_decimal(const char **at, Decimal *ret)
{
    ret->whole = *at;
    ret->whole_length = strspn(ret->whole, DIGITS);
    ret->fraction = ret->whole + ret->whole_length + (ret->whole[ret->whole_length] == '.');
    ret->fraction_length = strspn(ret->fraction, DIGITS);
    *at = ret->fraction + ret->fraction_length + strspn(ret->fraction + ret->fraction_length, BLANKS);
    return ret->whole_length + ret->fraction_length > 0;
}

/* Rounds up. False if the result is beyond the signed 64 bits that Kubernetes has. */
static bool scale(const Decimal *number, uint64_t factor, uint64_t *ret)
{
    uint64_t part = 0;
    bool inexact = false;
    for (size_t i = number->fraction_length; i > 0; i--) {
        part += (uint64_t)(number->fraction[i - 1] - '0') * factor;
        inexact |= part % 10 != 0;
        part /= 10;
    }

    uint64_t value = 0;
    for (size_t i = 0; i < number->whole_length; i++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, number->whole[i] - '0', &value))
            return false;
    return !__builtin_mul_overflow(value, factor, &value) &&
           !__builtin_add_overflow(value, part + inexact, ret) && *ret <= INT64_MAX;
}

static uint64_t power(uint64_t base, size_t exponent)
{
    return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

/* 0 if `unit` is none. */
static uint64_t size_factor(const char *unit)
{
    static const char *const plain[] = {"", "B", "byte", "bytes"};
    static const char *const endings[] = {"", "B", "i", "iB"};
    if (text_lookup(plain, ARRAY_SIZE(plain), unit) >= 0)
        return 1;

    const char *prefix = strchr(prefixes, toupper((unsigned char)unit[0]));
    if (!prefix)
        return 0;
    int ending = text_lookup(endings, ARRAY_SIZE(endings), unit + 1);
    if (ending >= 0)
        return power(ending < 2 ? 1000 : 1024, (size_t)(prefix - prefixes) + 1);

    char *end;
    unsigned long exponent = strtoul(unit + 1, &end, 10);
    return *prefix == 'E' && !*end && exponent <= 18 ? power(10, exponent) : 0;
}

int quantity_parse(const char *text, uint64_t *ret, Error *error)
{
    const char *at = text + strspn(text, BLANKS);
    at += *at == '+';
    Decimal number;
    bool numeric = scan_decimal(&at, &number);
    size_t length = strcspn(at, BLANKS);
    _cleanup_free_ char *unit = xstrndup(at, length);
    uint64_t factor = size_factor(unit);

    if (numeric && unit[0] == ',')
        return error_say(error, EINVAL, "the comma in \"%.80s\" is ambiguous; write 1.5Ti or 1500Gi", text);
    if (!numeric || factor == 0 || at[length + strspn(at + length, BLANKS)])
        return error_say(error, EINVAL, "\"%.80s\" is not a size; write one such as 100Gi or 1.5TB", text);
    if (text_equal(unit, "m"))
        return error_say(error, EINVAL,
                         "\"%.80s\" is ambiguous: in Kubernetes m means thousandths of a byte; write Mi or M",
                         text);
    if (factor == 1 && strspn(number.fraction, "0") < number.fraction_length)
        return error_say(error, EINVAL, "\"%.80s\" is not a whole number of bytes; add a unit such as Gi",
                         text);

    uint64_t bytes;
    if (!scale(&number, factor, &bytes))
        return error_say(error, ERANGE, "\"%.80s\" is too large; a size must be less than 8Ei", text);
    *ret = bytes;
    return 0;
}

/* The power of ten that a suffix stands for, if it is an exponent or less than one. Else 0. */
static long api_exponent(const char *suffix)
{
    static const char fractions[] = "mun";
    const char *fraction = suffix[0] && !suffix[1] ? strchr(fractions, suffix[0]) : NULL;
    if (fraction)
        return -3 * (fraction - fractions + 1);
    return toupper((unsigned char)suffix[0]) == 'E' ? strtol(suffix + 1, NULL, 10) : 0;
}

uint64_t quantity_from_api(const char *text)
{
    Decimal number;
    const char *at = text ? text + (*text == '+') : "";
    if (!scan_decimal(&at, &number))
        return 0;

    /* Thousandths can exceed 64 bits, so digits are dropped before any arithmetic. */
    long exponent = api_exponent(at);
    uint64_t factor = exponent < 0 ? 1 : exponent > 18 ? INT64_MAX : size_factor(at);
    bool inexact = false;
    if (exponent < 0) {
        inexact = strspn(number.fraction, "0") < number.fraction_length;
        number.fraction_length = 0;
    }
    for (; exponent < 0 && number.whole_length > 0; exponent++)
        inexact |= number.whole[--number.whole_length] != '0';

    uint64_t bytes;
    return scale(&number, factor, &bytes) && bytes < INT64_MAX ? bytes + inexact : INT64_MAX;
}

char *quantity_format(uint64_t bytes)
{
    size_t steps = 0;
    for (; bytes > 0 && bytes % 1024 == 0; bytes /= 1024)
        steps++;
    return steps ? xasprintf("%" PRIu64 "%ci", bytes, prefixes[steps - 1]) : xasprintf("%" PRIu64, bytes);
}

char *quantity_human(uint64_t bytes)
{
    if (bytes < 1024)
        return xasprintf("%" PRIu64 " B", bytes);

    for (size_t step = 0;; step++) {
        uint64_t unit = power(1024, step + 1);
        uint64_t tenths = bytes / unit * 10 + (bytes % unit * 10 + unit / 2) / unit;
        if (tenths >= 10240)
            continue;
        if (tenths % 10 == 0)
            return xasprintf("%" PRIu64 " %ciB", tenths / 10, prefixes[step]);
        return xasprintf("%" PRIu64 ".%" PRIu64 " %ciB", tenths / 10, tenths % 10, prefixes[step]);
    }
}

/* Longest first. Go has no days, so they are read but never written exactly. */
static const Unit time_units[] = {
    {"d", 24 * USEC_PER_HOUR}, {"h", USEC_PER_HOUR},  {"m", USEC_PER_MINUTE},
    {"s", USEC_PER_SEC},       {"ms", USEC_PER_MSEC}, {"us", 1},
};

/* In nanoseconds; 0 if `unit` is none. */
static uint64_t time_factor(const char *unit)
{
    static const Unit others[] = {{"ns", 1},
                                  {"\u00b5s", 1000},
                                  {"\u03bcs", 1000},
                                  {"sec", 1000 * USEC_PER_SEC},
                                  {"min", 1000 * USEC_PER_MINUTE}};
    for (size_t i = 0; i < ARRAY_SIZE(time_units); i++)
        if (strcasecmp(unit, time_units[i].name) == 0)
            return time_units[i].factor * 1000;
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (strcasecmp(unit, others[i].name) == 0)
            return others[i].factor;
    return 0;
}

int duration_parse(const char *text, uint64_t *ret_usec, Error *error)
{
    const char *at = text + strspn(text, BLANKS);
    at += *at == '+';
    uint64_t total = 0;
    do {
        Decimal number;
        bool numeric = scan_decimal(&at, &number);
        size_t length = strcspn(at, BLANKS DIGITS ".");
        _cleanup_free_ char *unit = xstrndup(at, length);
        at += length + strspn(at + length, BLANKS);

        uint64_t factor = time_factor(unit);
        if (!numeric || (factor == 0 && (length > 0 || *at)))
            return error_say(error, EINVAL, "\"%.80s\" is not a duration; write one such as 90s or 1h30m",
                             text);

        uint64_t part;
        if (!scale(&number, factor ? factor : 1, &part) || part > INT64_MAX - total)
            return error_say(error, ERANGE, "\"%.80s\" is too long; the limit is 292 years", text);
        if (factor == 0 && part > 0)
            return error_say(error, EINVAL, "\"%.80s\" lacks a unit; add s, m or h", text);
        total += part;
    } while (*at);
    *ret_usec = total / 1000 + (total % 1000 != 0 && total < 1000);
    return 0;
}

char *duration_format(uint64_t usec)
{
    Buffer text = {0};
    for (size_t i = 1; i < ARRAY_SIZE(time_units); i++) {
        if (usec >= time_units[i].factor)
            buffer_printf(&text, "%" PRIu64 "%s", usec / time_units[i].factor, time_units[i].name);
        usec %= time_units[i].factor;
    }
    return text.data ? buffer_take(&text) : xstrdup("0s");
}

char *duration_human(uint64_t usec)
{
    for (size_t i = 0; i < ARRAY_SIZE(time_units); i++) {
        const Unit *unit = &time_units[i];
        if (usec < unit->factor)
            continue;
        uint64_t rest = unit->factor > USEC_PER_SEC ? usec % unit->factor / unit[1].factor : 0;
        if (rest == 0)
            return xasprintf("%" PRIu64 "%s", usec / unit->factor, unit->name);
        return xasprintf("%" PRIu64 "%s %" PRIu64 "%s", usec / unit->factor, unit->name, rest, unit[1].name);
    }
    return xstrdup("0s");
}
