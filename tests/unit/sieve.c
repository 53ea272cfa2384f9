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

void add_tests(TCase *tests)
{
    tcase_add_test(tests, it_keeps_every_text_and_hardly_any_other);
}
