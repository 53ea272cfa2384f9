#include "tests/unit/support.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"

static char *run_directory;
static char *test_directory;
static TextList paths;

static void start_test(void)
{
    test_directory = path_join(run_directory, "XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(test_directory));
}

static void finish_test(void)
{
    text_list_clear(&paths);
    text_set(&test_directory, NULL);
}

const char *scratch_path(const char *name)
{
    return *ARRAY_APPEND(paths.items, paths.count) = path_join(test_directory, name);
}

const char *scratch_file(const char *name, const char *content)
{
    const char *path = scratch_path(name);
    _cleanup_free_ char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    Error error;
    assert_ok(directory_create(parent, 0755, &error), &error);

    _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(file_write_all(fd, content, strlen(content)), 0);
    return path;
}

void assert_contains(const char *text, const char *part)
{
    ck_assert_msg(text && strstr(text, part), "\"%.900s\" lacks \"%s\"", text ? text : "(null)", part);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    remove(path);
    return 0;
}

int main(void)
{
    const char *base = getenv("TMPDIR");
    run_directory = path_join(base ? base : "/tmp", "localvol-unit-XXXXXX");
    if (!mkdtemp(run_directory)) {
        perror(run_directory);
        return EXIT_FAILURE;
    }

    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, start_test, finish_test);
    add_tests(tests);

    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);

    nftw(run_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
