#include "common/quantity.h"

#include "common/clock.h"
#include "tests/unit/support.h"

#define GIB (UINT64_C(1) << 30)

typedef struct Good {
    const char *text;
    uint64_t value;
} Good;

typedef struct Bad {
    const char *text;
    const char *cause;
} Bad;

static const Good sizes[] = {
    {"0", 0},
    {"4096", 4096},
    {"512 bytes", 512},
    {"100Gi", 100 * GIB},
    {"100GiB", 100 * GIB},
    {" 100 gib ", 100 * GIB},
    {"100 GB", 100000000000},
    {"100G", 100000000000},
    {"1.5Ti", 1536 * GIB},
    {".5Gi", GIB / 2},
    {"1k", 1000},
    {"100mb", 100000000},
    {"1e9", 1000000000},
    {"1.5E+3", 1500},
    {"1E", 1000000000000000000},
    {"0.1Ki", 103},
    {"3.84TB", 3840000000000},
    {"9223372036854775807", INT64_MAX},
    {"7.99999999999999999900000Ei", INT64_MAX},
};

static const Bad bad_sizes[] = {
    {"100m", "ambiguous"},   {"1,5Ti", "comma"},     {"", "not a size"},
    {"Gi", "not a size"},    {"-1Gi", "not a size"}, {"1Gi x", "not a size"},
    {"1.2.3", "not a size"}, {"10Xi", "not a size"}, {"1e-3", "not a size"},
    {"1.5", "whole number"}, {"8Ei", "too large"},   {"99999999999999999999", "too large"},
};

static const Good durations[] = {
    {"0", 0},
    {"0s", 0},
    {"90s", 90 * USEC_PER_SEC},
    {"1h30m", 90 * USEC_PER_MINUTE},
    {"1.5h", 90 * USEC_PER_MINUTE},
    {"5m0s", 5 * USEC_PER_MINUTE},
    {" 1H 30 min ", 90 * USEC_PER_MINUTE},
    {"250ms", 250000},
    {"3\u00b5s", 3},
    {"1ns", 1},
    {"2d", 2880 * USEC_PER_MINUTE},
};

static const Bad bad_durations[] = {
    {"60", "lacks a unit"},    {"1m30", "lacks a unit"},      {"", "not a duration"},
    {"-5s", "not a duration"}, {"5 weeks", "not a duration"}, {"0 5s", "not a duration"},
    {"9999999h", "too long"},
};

static const struct {
    const char *text;
    uint64_t value;
} api_sizes[] = {
    {"1181116006400m", 1181116007},
    {"1268213655067531673600m", 1268213655067531674},
    {"2000m", 2},
    {"1m", 1},
    {"1500001u", 2},
    {"5n", 1},
    {"1100e-3", 2},
    {"1.123", 2},
    {"12e6", 12000000},
    {"1536Mi", 1610612736},
    {"100k", 100000},
    {"1E", 1000000000000000000},
    {"1Ei", UINT64_C(1) << 60},
    {"10E", INT64_MAX},
    {"1e30", INT64_MAX},
    {"9223372036854775807001m", INT64_MAX},
    {"0", 0},
    {"-1Gi", 0},
    {"", 0},
    {NULL, 0},
};

static void assert_text(char *found, const char *expected)
{
    ck_assert_str_eq(found, expected);
    free(found);
}

START_TEST(size_is_read_and_written_exactly)
{
    Error error;
    uint64_t bytes;
    assert_ok(quantity_parse(sizes[_i].text, &bytes, &error), &error);
    ck_assert_uint_eq(bytes, sizes[_i].value);

    _cleanup_free_ char *text = quantity_format(bytes);
    assert_ok(quantity_parse(text, &bytes, &error), &error);
    ck_assert_uint_eq(bytes, sizes[_i].value);
}

START_TEST(size_is_read_as_the_api_server_writes_it)
{
    ck_assert_uint_eq(quantity_from_api(api_sizes[_i].text), api_sizes[_i].value);
}

START_TEST(bad_size_is_named)
{
    Error error;
    uint64_t bytes = 7;
    ck_assert_int_lt(quantity_parse(bad_sizes[_i].text, &bytes, &error), 0);
    assert_contains(error.message, bad_sizes[_i].cause);
    ck_assert_uint_eq(bytes, 7);
}

START_TEST(duration_is_read_and_written_exactly)
{
    Error error;
    uint64_t usec;
    assert_ok(duration_parse(durations[_i].text, &usec, &error), &error);
    ck_assert_uint_eq(usec, durations[_i].value);

    _cleanup_free_ char *text = duration_format(usec);
    assert_ok(duration_parse(text, &usec, &error), &error);
    ck_assert_uint_eq(usec, durations[_i].value);
}

START_TEST(bad_duration_is_named)
{
    Error error;
    uint64_t usec;
    ck_assert_int_lt(duration_parse(bad_durations[_i].text, &usec, &error), 0);
    assert_contains(error.message, bad_durations[_i].cause);
}

START_TEST(formats)
{
    assert_text(quantity_format(0), "0");
    assert_text(quantity_format(1025), "1025");
    assert_text(quantity_format(3 * GIB / 2), "1536Mi");
    assert_text(quantity_format(UINT64_C(1) << 62), "4Ei");
    assert_text(quantity_human(1023), "1023 B");
    assert_text(quantity_human(3 * GIB / 2), "1.5 GiB");
    assert_text(quantity_human(GIB - 1), "1 GiB");
    assert_text(quantity_human(UINT64_MAX), "16 EiB");
    assert_text(duration_format(90 * USEC_PER_SEC), "1m30s");
    assert_text(duration_human(0), "0s");
    assert_text(duration_human(250300), "250ms");
    assert_text(duration_human(59900000), "59s");
    assert_text(duration_human(125 * USEC_PER_MINUTE + USEC_PER_SEC), "2h 5m");
    assert_text(duration_human(1440 * USEC_PER_MINUTE), "1d");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, size_is_read_and_written_exactly, 0, ARRAY_SIZE(sizes));
    tcase_add_loop_test(tests, size_is_read_as_the_api_server_writes_it, 0, ARRAY_SIZE(api_sizes));
    tcase_add_loop_test(tests, bad_size_is_named, 0, ARRAY_SIZE(bad_sizes));
    tcase_add_loop_test(tests, duration_is_read_and_written_exactly, 0, ARRAY_SIZE(durations));
    tcase_add_loop_test(tests, bad_duration_is_named, 0, ARRAY_SIZE(bad_durations));
    tcase_add_test(tests, formats);
}
