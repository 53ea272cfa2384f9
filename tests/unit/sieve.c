#include "tests/unit/support.h"

#include "common/sieve.h"

#define COUNT 2000

START_TEST(it_keeps_every_text_and_hardly_any_other)
{
    _cleanup_(sieve_clear) Sieve sieve = {0};
    ck_assert(!sieve_may_have(&sieve, "a"));
    for (int i = 0; i < COUNT; i++) {
        _cleanup_free_ char *text = xasprintf("in-%d", i);
        sieve_add(&sieve, text);
        sieve_add(&sieve, text);
    }
    sieve_add(&sieve, NULL);
    ck_assert(!sieve_may_have(&sieve, NULL));

    int mistaken = 0;
    for (int i = 0; i < COUNT; i++) {
        _cleanup_free_ char *text = xasprintf("in-%d", i);
        _cleanup_free_ char *other = xasprintf("out-%d", i);
        ck_assert(sieve_may_have(&sieve, text));
        mistaken += sieve_may_have(&sieve, other);
    }
    ck_assert_int_le(mistaken, 2);
}

START_TEST(it_takes_the_present_keys_of_a_map_and_outlives_them)
{
    _cleanup_(sieve_clear) Sieve sieve = {0};
    {
        _cleanup_free_ char *key = xstrdup("kept");
        _cleanup_(map_clear) Map map = {0};
        map_put(&map, key, key);
        map_put(&map, "removed", key);
        map_remove(&map, "removed");
        sieve_add_keys(&sieve, &map);
    }
    ck_assert(sieve_may_have(&sieve, "kept"));
    ck_assert(!sieve_may_have(&sieve, "removed"));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, it_keeps_every_text_and_hardly_any_other);
    tcase_add_test(tests, it_takes_the_present_keys_of_a_map_and_outlives_them);
}
