#include <string.h>

#include "discovery/identity.h"
#include "discovery/verdict.h"
#include "tests/unit/support.h"

static const struct {
    const char *a, *b;
    IdentityMatch match;
} comparisons[] = {
    {"disk;id=wwid:1;at=b:1", "disk;id=wwid:1;at=b:2", IDENTITY_SAME},
    {"disk;id=wwid:1;at=b:1", "loop;id=wwid:1;at=b:1", IDENTITY_DIFFERENT},
    {"disk;id=wwid:1;at=b:1", "disk;id=wwid:2;at=b:1", IDENTITY_DIFFERENT},
    {"disk;id=wwid:1;at=b:1", "disk;id=serial:1;at=b:2", IDENTITY_DIFFERENT},
    {"disk;id=wwid:1;also=serial:1", "disk;id=serial:1", IDENTITY_SAME},
    {"disk;id=wwid:1;also=serial:1", "disk;id=wwid:2;also=serial:1", IDENTITY_IN_DOUBT},
    {"disk;id=wwid:1;also=serial:1", "disk;id=wwid:1;also=serial:2", IDENTITY_IN_DOUBT},
    {"disk;at=b:1;weak", "disk;at=b:1;weak", IDENTITY_SAME},
    {"disk;at=b:1;weak", "disk;at=b:2;weak", IDENTITY_IN_DOUBT},
    {"disk;at=b:1;weak", "disk;id=serial:1;at=b:2", IDENTITY_DIFFERENT},
    {"disk;id=serial:1;at=b:1", "disk;id=serial:1;at=b:1;weak", IDENTITY_SAME},
    {"disk;id=serial:1;at=b:1", "disk;id=serial:1;at=b:2;weak", IDENTITY_IN_DOUBT},
    {"disk;id=serial:1;at=b:1;weak", "disk;id=serial:2;at=b:1;weak", IDENTITY_DIFFERENT},
    {"loop;id=file:1;at=b:1", "loop;at=b:1;weak", IDENTITY_SAME},
    {"none", "none", IDENTITY_DIFFERENT},
};

static Identity parse(const char *text)
{
    Identity identity;
    Error error;
    assert_ok(identity_parse(text, &identity, &error), &error);
    return identity;
}

START_TEST(comparison_is_symmetric)
{
    _cleanup_(identity_clear) Identity a = parse(comparisons[_i].a);
    _cleanup_(identity_clear) Identity b = parse(comparisons[_i].b);
    ck_assert_int_eq(identity_compare(&a, &b), comparisons[_i].match);
    ck_assert_int_eq(identity_compare(&b, &a), comparisons[_i].match);

    _cleanup_free_ char *text = identity_format(&a);
    ck_assert_str_eq(text, comparisons[_i].a);
}
END_TEST

START_TEST(odd_bytes_round_trip)
{
    Identity odd = {.kind = IDENTITY_DISK, .primary = (char[]){"a;weak \\x41=\n\xff"}};
    _cleanup_free_ char *text = identity_format(&odd);
    _cleanup_(identity_clear) Identity parsed = parse(text);
    ck_assert_str_eq(parsed.primary, odd.primary);
    ck_assert(!parsed.weak);
}
END_TEST

START_TEST(later_fields_are_ignored_and_the_key_follows_weakness)
{
    _cleanup_(identity_clear) Identity identity = parse("disk;new=1;id=serial:1;flag;at=b:1");
    ck_assert_str_eq(identity_key(&identity), "serial:1");
    identity.weak = true;
    ck_assert_str_eq(identity_key(&identity), "b:1");
}
END_TEST

START_TEST(damaged_text_is_refused)
{
    static const char *const bad[] = {"",           "tape;id=1",    "disk",
                                      "disk;id",    "disk;id=",     "disk;id=1;id=2",
                                      "disk;id=\\", "disk;id=\\x0", "disk;id=\\x00"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        Identity identity;
        ck_assert_msg(identity_parse(bad[i], &identity, NULL) == -EINVAL, "\"%s\" was accepted", bad[i]);
    }
}
END_TEST

START_TEST(escaping_leaves_no_path)
{
    _cleanup_free_ char *text = identity_escape("../a b+%/1.2\xff");
    ck_assert_str_eq(text, "%2E%2E%2Fa+b%2B%25%2F1.2%FF");
}
END_TEST

START_TEST(every_verdict_has_a_reason)
{
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        ck_assert_ptr_nonnull(verdict_reason(verdict)->name);
        ck_assert_ptr_nonnull(verdict_reason(verdict)->remedy);
        if (verdict_is_data(verdict))
            assert_contains(verdict_reason(verdict)->remedy, "--wipe");
        /* A pool's disk is never offered whole. */
        if (verdict_is_data(verdict) && verdict != VERDICT_POOLED)
            assert_contains(verdict_reason(verdict)->remedy, "--keep-data");
    }
    ck_assert_str_eq(verdict_reason(VERDICT_POD_MOUNT)->name, "MountedForPod");
    ck_assert(verdict_is_use(VERDICT_BUSY) && !verdict_is_use(VERDICT_UNREADABLE));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, comparison_is_symmetric, 0, ARRAY_SIZE(comparisons));
    tcase_add_test(tests, odd_bytes_round_trip);
    tcase_add_test(tests, later_fields_are_ignored_and_the_key_follows_weakness);
    tcase_add_test(tests, damaged_text_is_refused);
    tcase_add_test(tests, escaping_leaves_no_path);
    tcase_add_test(tests, every_verdict_has_a_reason);
}
