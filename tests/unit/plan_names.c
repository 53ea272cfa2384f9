/* The expected texts are released: users' PVs and links bear them. */
#include "tests/unit/support.h"

#include <string.h>

#include "agent/model/naming.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* Takes ownership of `made`. */
static void assert_made(char *made, const char *expected)
{
    ck_assert_str_eq(made, expected);
    free(made);
}

START_TEST(short_names_are_upstreams)
{
    /* FNV-1a's published value for "foobar". */
    assert_made(pv_short_name("fo", "ob", "ar"), "local-pv-bf9cf968");
    assert_made(pv_short_name("ssd1", "n1", "fast"), "local-pv-7c085ef");
    assert_made(pv_short_name("disk é", "n1", "fast"), "local-pv-48295eef");
}

START_TEST(long_names_tell_apart_what_short_ones_cannot)
{
    assert_made(pv_long_name("a", "n1", "fast"), "local-pv-73328cdf-8381faeb628a7a33");
    assert_made(pv_short_name("an", "1", "fast"), "local-pv-73328cdf");
    _cleanup_free_ char *other = pv_long_name("an", "1", "fast");
    ck_assert_str_ne(other, "local-pv-73328cdf-8381faeb628a7a33");
}

START_TEST(any_node_name_gives_a_label_value)
{
    assert_made(node_label_value("ip-10-0-0-1.internal"), "ip-10-0-0-1.internal");

    char name[201] = "";
    memset(name, 'n', 63);
    assert_made(node_label_value(name), name);

    memset(name, 'n', 200);
    _cleanup_free_ char *expected = xasprintf("%.46s_49d2e11f3349b4c5", name);
    assert_made(node_label_value(name), expected);
    name[199] = 'x';
    _cleanup_free_ char *other = node_label_value(name);
    ck_assert_uint_eq(strlen(other), 63);
    ck_assert_str_ne(other, expected);
}

START_TEST(any_text_gives_a_harmless_name)
{
    assert_made(label_value_from("  Fast Disk / 9000 "), "Fast_Disk_9000");
    assert_made(label_value_from("../../etc"), "etc");
    assert_made(label_value_from("é"), "");

    Storage storage = {.identity.primary = (char[]){"wwid:naa.5000c500a1b2c3d4"}};
    assert_made(link_name(&storage), "disk-69be6dd255ae34b7");
    storage.serial = (char[]){"../S 9"};
    assert_made(link_name(&storage), "S_9-69be6dd255ae34b7");
}

START_TEST(capacity_is_rounded_down_as_upstream_does)
{
    static const uint64_t cases[][2] = {
        {0, 0},
        {10 * MIB - 1, 10 * MIB - 1},
        {10 * MIB + 1, 10 * MIB},
        {10 * GIB - 1, 10 * GIB - MIB},
        {11 * GIB - 1, 10 * GIB},
        {UINT64_MAX, UINT64_MAX - GIB + 1},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        ck_assert_uint_eq(pv_capacity(cases[i][0]), cases[i][1]);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, short_names_are_upstreams);
    tcase_add_test(tests, long_names_tell_apart_what_short_ones_cannot);
    tcase_add_test(tests, any_node_name_gives_a_label_value);
    tcase_add_test(tests, any_text_gives_a_harmless_name);
    tcase_add_test(tests, capacity_is_rounded_down_as_upstream_does);
}
