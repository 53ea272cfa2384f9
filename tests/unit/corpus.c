/* Replays the fuzzer's seeds, and the inputs with which it once found a fault. */
#include "common/file.h"
#include "discovery/storage.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/support.h"

START_TEST(the_corpus_passes)
{
    const char *top = getenv("srcdir");
    _cleanup_free_ char *corpus =
        xasprintf("%s/tests/fuzz/corpus/%s", top ? top : ".", fuzz_targets[_i].name);
    _cleanup_(text_list_clear) TextList names = {0};
    Error error;
    assert_ok(storage_list_directory(corpus, &names, &error), &error);
    ck_assert_uint_gt(names.count, 0);

    for (size_t i = 0; i < names.count; i++) {
        _cleanup_free_ char *path = path_join(corpus, names.items[i]);
        _cleanup_(buffer_clear) Buffer input = {0};
        assert_ok(file_read(path, SIZE_MAX, &input, &error), &error);
        fuzz_targets[_i].run(&input, scratch_path(""));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    int count = 0;
    while (fuzz_targets[count].name)
        count++;
    tcase_add_loop_test(tests, the_corpus_passes, 0, count);
}
