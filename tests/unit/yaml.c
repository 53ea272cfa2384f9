#include "agent/config/yaml.h"

#include <string.h>

#include "tests/unit/support.h"

typedef struct Case {
    const char *text;
    const char *expected;
} Case;

#define SAME "{\"a\":{\"b\":[1,\"x\"]},\"c\":true}"

static const Case good[] = {
    {"a:\n  b:\n  - 1\n  - x\nc: true\n", SAME},
    {"\xef\xbb\xbf"
     "a:\r\n  b: [1, x]  \r\nc: yes\r\n",
     SAME},
    {"a:\r  b: [1, x]\rc: On", SAME},
    {"%YAML 1.1\n---\n# note\n{a: {b: [1, 'x']}, c: True}\n...\n---\n", SAME},
    {"\t{\n\t\"a\": {\n\t\t\"b\":\t[1,\"x\"]\n\t},\n\t\"c\":true\n\t}\n\t\n", SAME},
    {"a:\n\t\n\t# note\n  b: [1, x]\t\n  \t\nc:\ttrue\n", SAME},
    {"a: &x [1]\nb: *x\n", "{\"a\":[1],\"b\":[1]}"},
    {"- &p {a: 1, b: 1}\n- &q {b: 2, c: 2}\n- {<<: [*p, *q], a: 3}\n",
     "[{\"a\":1,\"b\":1},{\"b\":2,\"c\":2},{\"a\":3,\"b\":1,\"c\":2}]"},
    {"[0644, 0x1f, 1_000, -1.5, y, 'no', 1.2.3]", "[420,31,1000,-1.5,true,\"no\",\"1.2.3\"]"},
    {"['1', !!str 2, '007', ~, 'null', '<<': 1]", "[\"1\",\"2\",\"007\",null,\"null\",{\"<<\":1}]"},
    {"{\"a\": \"\\ud83d\\udcbe \\/ \\\\ud83d\"}", "{\"a\":\"\U0001f4be / \\\\ud83d\"}"},
    {"[\"a:\u00a0b\", c\u00a0d]", "[\"a:\u00a0b\",\"c\u00a0d\"]"},
    {"# nothing\n", "null"},
    {"", "null"},
};

static const Case bad[] = {
    {"a: 1\nb: 2\na: 3\n", "f:3: a: duplicate key, also on line 1"},
    {"a: &a {}\nb:\n  <<: *a\n  <<: *a\n", "f:4: <<: duplicate key"},
    {"a:\n\tb: 1\n", "f:2: a tab is used to indent"},
    {"a:\n  b: 1\n\tc: 1\n", "f:3: a tab is used to indent"},
    {"a: 1\n---\nb: 1\n", "f:3: a second document"},
    {"a: 1\nb: [1,\n", "f:3: did not find expected"},
    {"a: 1\nb: caf\xe9 x\n", "f:2: invalid trailing UTF-8 octet; save the file as UTF-8"},
    {"a: 1\n  b: 2\n", "f:2: a key cannot begin here; check the indent"},
    {"a: *\n", "begins with * in quotes"},
    {"a: &a [*a]\n", "f:1: *a refers to no earlier anchor"},
    {"a: !ssd nvme\n", "f:1: unknown tag !ssd"},
    {"a: \"x\\0y\"\n", "f:1: a value holds a NUL"},
    {"a: {{ .Values.a }}\n", "template that was not rendered"},
    {"a:\n\u00a0\u00a0b: 1\n", "f:2: a no-break or zero-width space"},
    {"a: 1\nb:\u00a0x\nc: 1\n", "f:2: a no-break or zero-width space"},
    {"a:\n  b:\u00a0x\n", "f:2: a no-break or zero-width space"},
    {"a:\n\n  b:\u2009x\n  c:\u00a0y\n", "f:3: a no-break or zero-width space"},
    {"a:\n  -\u00a0x\n", "f:2: a no-break or zero-width space"},
    {"a:\n  - b\n  - c:\u00a0x\n", "f:3: a no-break or zero-width space"},
    {"a:\n  \u00a0# note\n", "f:2: a no-break or zero-width space"},
    {"```yaml\na: 1\n```\n", "f:1: a Markdown fence"},
    {"// note\n{\n\"a\": 1}\n", "f:1: a comment must begin with #"},
    {"<<: 1\n", "f:1: << merges a map"},
};

static int load(const char *text, YamlNode **ret, Error *error)
{
    _cleanup_(yaml_freep) YamlNode *root = NULL;
    int r = yaml_parse(&(YamlOrigin){.file = "f", .line = 1}, text, strlen(text), &root, error);
    if (r >= 0)
        r = yaml_unwrap(root, error);
    if (r >= 0)
        *ret = take_ptr(&root);
    return r;
}

static void assert_json(const YamlNode *node, const char *expected)
{
    json_t *json = yaml_to_json(node);
    _cleanup_free_ char *text = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(json);
    ck_assert_str_eq(text, expected);
}

static void assert_refused(const char *text, const char *cause)
{
    Error error;
    YamlNode *root = NULL;
    ck_assert_int_lt(load(text, &root, &error), 0);
    ck_assert_ptr_null(root);
    assert_contains(error.message, cause);
}

START_TEST(reads_what_people_write)
{
    Error error;
    _cleanup_(yaml_freep) YamlNode *root = NULL;
    assert_ok(load(good[_i].text, &root, &error), &error);
    assert_json(root, good[_i].expected);
}

START_TEST(names_line_and_cause)
{
    assert_refused(bad[_i].text, bad[_i].expected);
}

/* Both byte orders, with the mark and, to be refused, without. */
START_TEST(reads_utf16)
{
    static const uint16_t units[] = {0xfeff, 'a',    ':',    '\r',   '\n', ' ',
                                     0xe9,   0x20ac, 0xd83d, 0xdcbe, '\r', '\n'};
    _cleanup_(buffer_clear) Buffer bytes = {0};
    for (size_t i = (size_t)_i / 2; i < ARRAY_SIZE(units); i++) {
        unsigned char pair[2];
        pair[_i % 2] = (unsigned char)(units[i] >> 8);
        pair[1 - _i % 2] = (unsigned char)units[i];
        buffer_append(&bytes, pair, sizeof pair);
    }

    Error error;
    YamlOrigin origin = {.file = "f", .line = 1};
    _cleanup_(yaml_freep) YamlNode *root = NULL;
    ck_assert_int_lt(yaml_parse(&origin, bytes.data, bytes.length - 1, &root, &error), 0);
    if (_i >= 2) {
        ck_assert_int_lt(yaml_parse(&origin, bytes.data, bytes.length, &root, &error), 0);
        assert_contains(error.message, "UTF-16 with a byte order mark");
        return;
    }
    assert_ok(yaml_parse(&origin, bytes.data, bytes.length, &root, &error), &error);
    assert_json(root, "[{\"a\":\"\u00e9\u20ac\U0001f4be\"}]");
}

START_TEST(looks_up_in_any_case)
{
    Error error;
    _cleanup_(yaml_freep) YamlNode *root = NULL;
    const char *source = "<<: {port: 1}\nPORT: 2\nflag: ' Yes '\nnone:\nlist:\n- maybe\n";
    assert_ok(load(source, &root, &error), &error);

    const char *text = NULL;
    bool flag = false;
    assert_ok(yaml_as_text(yaml_get(root, "port"), &text, &error), &error);
    assert_ok(yaml_as_text(yaml_get(root, "none"), &text, &error), &error);
    ck_assert_str_eq(text, "2");
    assert_ok(yaml_as_bool(yaml_get(root, "Flag"), &flag, &error), &error);
    ck_assert(flag);
    ck_assert_int_eq(yaml_as_bool(&yaml_get(root, "list")->children[0], &flag, &error), -EINVAL);
    assert_contains(error.message, "f:6: list: expected true or false, found \"maybe\"");
}

static char *nested(size_t depth, const char *inside)
{
    Buffer text = {0};
    for (size_t i = 0; i < 2 * depth; i++)
        buffer_printf(&text, "%s%c", i == depth ? inside : "", i < depth ? '[' : ']');
    return buffer_take(&text);
}

START_TEST(limits_depth)
{
    Error error;
    _cleanup_(yaml_freep) YamlNode *root = NULL;
    _cleanup_free_ char *deepest = nested(YAML_MAX_DEPTH, "");
    assert_ok(load(deepest, &root, &error), &error);

    _cleanup_free_ char *deeper = nested(YAML_MAX_DEPTH + 1, "");
    assert_refused(deeper, "limit of 64 levels");
    _cleanup_free_ char *half = nested(40, "*a");
    _cleanup_free_ char *anchored = nested(40, "");
    _cleanup_free_ char *through_alias = xasprintf("a: &a %s\nb: %s\n", anchored, half);
    assert_refused(through_alias, "limit of 64 levels");
}

START_TEST(limits_aliases)
{
    _cleanup_(buffer_clear) Buffer text = {0};
    buffer_printf(&text, "- &a0 x\n");
    for (int i = 0; i < 40; i++)
        buffer_printf(&text, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
    assert_refused(text.data, "too large with its aliases expanded");

    buffer_clear(&text);
    buffer_printf(&text, "- &a '%1000000s'\n", "");
    for (int i = 0; i < 40; i++)
        buffer_printf(&text, "- *a\n");
    assert_refused(text.data, "too large with its aliases expanded");
}

START_TEST(limits_size)
{
    _cleanup_free_ char *text = xcalloc(YAML_MAX_BYTES + 2, 1);
    memset(text, '#', YAML_MAX_BYTES + 1);
    assert_refused(text, "larger than the limit");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, reads_what_people_write, 0, ARRAY_SIZE(good));
    tcase_add_loop_test(tests, names_line_and_cause, 0, ARRAY_SIZE(bad));
    tcase_add_loop_test(tests, reads_utf16, 0, 4);
    tcase_add_test(tests, looks_up_in_any_case);
    tcase_add_test(tests, limits_depth);
    tcase_add_test(tests, limits_aliases);
    tcase_add_test(tests, limits_size);
}
