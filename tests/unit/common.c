#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/map.h"
#include "common/spawn.h"
#include "tests/unit/support.h"

START_TEST(map_survives_growth_and_removal)
{
    _cleanup_(text_list_clear) TextList keys = {0};
    _cleanup_(map_clear) Map map = {0};
    for (size_t i = 0; i < 1000; i++) {
        _cleanup_free_ char *key = xasprintf("volume-%zu", i);
        text_list_add(&keys, key);
        ck_assert_ptr_null(map_put(&map, keys.items[i], keys.items[i]));
        if (i % 2)
            ck_assert_ptr_eq(map_remove(&map, keys.items[i - 1]), keys.items[i - 1]);
    }
    for (size_t i = 0; i < 1000; i++)
        ck_assert_ptr_eq(map_get(&map, keys.items[i]), i % 2 ? keys.items[i] : NULL);

    size_t visited = 0;
    MAP_FOREACH(char, key, &map)
        visited += map_remove(&map, key) != NULL;
    ck_assert_uint_eq(visited, 500);
    ck_assert_uint_eq(map.count, 0);
}
END_TEST

START_TEST(printable_text_keeps_letters_and_escapes_the_rest)
{
    _cleanup_free_ char *text = text_printable("größe \x1b[0m\n\xff\xc2\x9b\xed\xa0\x80");
    ck_assert_str_eq(text, "größe \\x1b[0m\\x0a\\xff\\xc2\\x9b\\xed\\xa0\\x80");
}
END_TEST

START_TEST(digest_is_fnv1a)
{
    ck_assert_uint_eq(text_digest("foobar"), UINT64_C(0x85944171f73967e8));
}
END_TEST

START_TEST(path_below_respects_components)
{
    ck_assert_str_eq(path_below("/mnt/a/b", "/mnt/a/"), "b");
    ck_assert_str_eq(path_below("/mnt/a", "/mnt/a"), "");
    ck_assert_str_eq(path_below("/mnt", "/"), "mnt");
    ck_assert_ptr_null(path_below("/mnt/ab", "/mnt/a"));
}
END_TEST

START_TEST(file_read_names_its_limit)
{
    _cleanup_(buffer_clear) Buffer content = {0};
    Error error;
    const char *path = scratch_file("deep/file", "12345");
    ck_assert_int_eq(file_read(path, 4, &content, &error), -EFBIG);
    error_prefix(&error, "loading");
    assert_contains(error.message, "loading: /");
    assert_contains(error.message, "limit of 4 bytes");
    assert_ok(file_read(path, 5, &content, &error), &error);
    ck_assert_str_eq(content.data, "12345");
}
END_TEST

START_TEST(a_directory_gets_its_mode_however_it_is_spelled)
{
    struct stat status;
    umask(0);
    ck_assert_int_eq(directory_create(scratch_path(_i ? "a//b//" : "a/b"), 0700, NULL), 0);
    ck_assert(stat(scratch_path("a"), &status) == 0 && (status.st_mode & 0777) == 0755);
    ck_assert(stat(scratch_path("a/b"), &status) == 0 && (status.st_mode & 0777) == 0700);
}
END_TEST

START_TEST(a_program_gets_our_environment_with_changes)
{
    ck_assert(clearenv() == 0 && setenv("A", "old", 1) == 0 && setenv("AB", "kept", 1) == 0 &&
              setenv("NOTIFY_SOCKET", "ours", 1) == 0);
    _cleanup_(text_list_clear) TextList arguments = {0}, added = {0};
    text_list_add(&arguments, "env");
    text_list_add(&added, "A=first");
    text_list_add(&added, "A=last");
    const char *path = scratch_file("output", "");
    _cleanup_close_ int fd = open(path, O_WRONLY | O_CLOEXEC);
    const Spawn spawn = {.arguments = &arguments, .environment = &added, .output = fd, .errors = fd};
    pid_t pid;
    ck_assert_int_eq(spawn_start(&spawn, &pid), 0);
    ck_assert_int_eq(waitpid(pid, NULL, 0), pid);

    _cleanup_(buffer_clear) Buffer output = {0};
    ck_assert_int_eq(file_read(path, 4096, &output, NULL), 0);
    ck_assert_str_eq(output.data, "A=last\nAB=kept\n");
    text_set(&arguments.items[0], scratch_path("missing"));
    ck_assert_int_eq(spawn_start(&spawn, &pid), -ENOENT);
}
END_TEST

START_TEST(backoff_doubles_up_to_its_limit)
{
    uint64_t third = clock_backoff(3, 100, 10000);
    uint64_t late = clock_backoff(500, 100, 10000);
    ck_assert(third >= 200 && third <= 400);
    ck_assert(late >= 5000 && late <= 10000);
}
END_TEST

START_TEST(a_moment_follows_a_step_of_the_clock_within_its_boot)
{
    const uint64_t day = 1440 * USEC_PER_MINUTE;
    const Moment then = {.wall = 10 * day, .boot = 1, .uptime = day};
    ck_assert_uint_eq(moment_by_clock(&then, &(Moment){11 * day + 7, 1, 2 * day}), 10 * day);
    ck_assert_uint_eq(moment_by_clock(&then, &(Moment){50 * day, 1, 2 * day}), 49 * day);
    ck_assert_uint_eq(moment_by_clock(&then, &(Moment){5 * day, 1, 2 * day}), 4 * day);
    ck_assert_uint_eq(moment_by_clock(&then, &(Moment){5 * day, 2, 2 * day}), 10 * day);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, map_survives_growth_and_removal);
    tcase_add_test(tests, printable_text_keeps_letters_and_escapes_the_rest);
    tcase_add_test(tests, digest_is_fnv1a);
    tcase_add_test(tests, path_below_respects_components);
    tcase_add_test(tests, file_read_names_its_limit);
    tcase_add_loop_test(tests, a_directory_gets_its_mode_however_it_is_spelled, 0, 2);
    tcase_add_test(tests, a_program_gets_our_environment_with_changes);
    tcase_add_test(tests, a_moment_follows_a_step_of_the_clock_within_its_boot);
    tcase_add_test(tests, backoff_doubles_up_to_its_limit);
}
