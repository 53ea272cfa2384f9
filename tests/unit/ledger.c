#include "tests/unit/support.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "agent/node/storage/ledger_file.h"
#include "common/file.h"
#include "common/log.h"

#define _cleanup_ledger_ _cleanup_(ledger_file_closep)
#define _cleanup_buffer_ _cleanup_(buffer_clear)

static void ignore_log(int priority, const char *volume, const char *message)
{
}

static LedgerFile *open_as(const char *node_name)
{
    LedgerFile *file = NULL;
    Error error;
    log_set_sink(ignore_log);
    assert_ok(ledger_file_open(scratch_path("state"), node_name, &file, &error), &error);
    return file;
}

static LedgerFile *open_ledger(void)
{
    return open_as("n1");
}

static Buffer read_whole(const char *path)
{
    Buffer content = {0};
    Error error;
    assert_ok(file_read(path, SIZE_MAX, &content, &error), &error);
    return content;
}

static Buffer read_fixture(void)
{
    const char *root = getenv("srcdir");
    _cleanup_free_ char *path = path_join(root ? root : ".", "tests/fixtures/ledger/format-1/ledger");
    return read_whole(path);
}

static int try_put(LedgerFile *file, uint64_t id, RecordState state, Error *error)
{
    Record *record = &(Record){.id = id, .state = state, .name = (char[]){"pv"}, .path = (char[]){"/mnt/a"}};
    return ledger_file_commit(file, &(LedgerChange){.puts = &record, .put_count = 1}, error);
}

static void put(LedgerFile *file, uint64_t id, RecordState state)
{
    Error error;
    assert_ok(try_put(file, id, state, &error), &error);
}

static void commit(LedgerFile *file, LedgerChange change)
{
    Error error;
    assert_ok(ledger_file_commit(file, &change, &error), &error);
}

static const Record *record_of(const LedgerFile *file, uint64_t id)
{
    const Record *record = ledger_find(ledger_file_content(file), id);
    ck_assert_ptr_nonnull(record);
    return record;
}

static void assert_stored(size_t count, RecordState last_state)
{
    _cleanup_(ledger_clear) Ledger ledger = {0};
    Error error;
    assert_ok(ledger_file_peek(scratch_path("state"), &ledger, &error), &error);
    ck_assert_uint_eq(ledger.count, count);
    ck_assert_int_eq(ledger.records[count - 1]->state, last_state);
}

static void assert_full_record(const Record *record)
{
    ck_assert_str_eq(record->name, "local-pv-9");
    ck_assert_str_eq(record->class_name, "fast");
    ck_assert_str_eq(record->path, "/mnt/fast/disk é 9");
    ck_assert_int_eq(record->identity.kind, IDENTITY_PARTITION);
    ck_assert_str_eq(record->identity.primary, "wwid:9");
    ck_assert_str_eq(record->identity.secondary, "serial:a;b");
    ck_assert_str_eq(record->identity.attachment, "boot:9");
    ck_assert(record->identity.weak);
    ck_assert_uint_eq(record->beneath.count, 2);
    ck_assert_str_eq(record->beneath.items[1], "wwid:lower");
    ck_assert_str_eq(record->root_state, "root");
    ck_assert_str_eq(record->serial, "S9");
    ck_assert_str_eq(record->slot, "bay 9");
    ck_assert_str_eq(record->offer, "00000000000000a9");
    ck_assert_str_eq(record->pv_uid, "pv-9");
    ck_assert_str_eq(record->claim, "db/data");
    ck_assert_str_eq(record->claim_uid, "claim-9");
    ck_assert_str_eq(record->reserved_for, "db/next");
    ck_assert(record->used && record->release_confirmed);
    ck_assert_int_eq(record->position.method, WIPE_SHRED);
    ck_assert_uint_eq(record->position.size, UINT64_C(20) << 40);
    ck_assert_uint_eq(record->position.pass, 2);
    ck_assert_uint_eq(record->position.offset, UINT64_C(17) << 40);
}

static void assert_fixture(const LedgerFile *file)
{
    static const struct {
        RecordState state;
        Order order;
        Cordon cordon;
    } expected[] = {
        {RECORD_FREE, ORDER_NONE, CORDON_ON},          {RECORD_CLEAN, ORDER_NONE, CORDON_RETIRE},
        {RECORD_KEPT, ORDER_NONE, CORDON_NONE},        {RECORD_SUSPECT, ORDER_NONE, CORDON_NONE},
        {RECORD_DIRTY, ORDER_NONE, CORDON_NONE},       {RECORD_WIPE_ORDERED, ORDER_WIPE, CORDON_RETIRE_WIPE},
        {RECORD_CREATING, ORDER_NONE, CORDON_NONE},    {RECORD_PUBLISHED, ORDER_KEEP, CORDON_NONE},
        {RECORD_WIPING, ORDER_NONE, CORDON_NONE},      {RECORD_WIPED, ORDER_NONE, CORDON_NONE},
        {RECORD_FOREIGN, ORDER_NONE, CORDON_NONE},     {RECORD_PUBLISHED, ORDER_ABANDON, CORDON_NONE},
        {RECORD_PUBLISHED, ORDER_FORGET, CORDON_NONE},
    };
    const Ledger *ledger = ledger_file_content(file);
    ck_assert_uint_eq(ledger->count, ARRAY_SIZE(expected));
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        ck_assert_int_eq(record_of(file, i + 1)->state, expected[i].state);
        ck_assert_int_eq(record_of(file, i + 1)->order, expected[i].order);
        ck_assert_int_eq(record_of(file, i + 1)->cordon, expected[i].cordon);
    }
    ck_assert_int_eq(record_of(file, 7)->fallback, RECORD_KEPT);
    ck_assert_int_eq(record_of(file, 11)->identity.kind, IDENTITY_NONE);
    assert_full_record(record_of(file, 9));
    ck_assert(ledger->node.pvs_scanned);
    ck_assert_int_eq(ledger->node.cordon, CORDON_ON);
    ck_assert_int_lt(access(scratch_path("state/ledger.damaged"), F_OK), 0);
}

/* The fixture is a released format: never edit it. */
START_TEST(format_1_opens_whole_and_survives_a_rewrite)
{
    _cleanup_buffer_ Buffer fixture = read_fixture();
    scratch_file("state/ledger", fixture.data);
    for (int round = 0; round < 2; round++) {
        _cleanup_ledger_ LedgerFile *file = open_ledger();
        assert_fixture(file);
        commit(file, (LedgerChange){0});
    }
    _cleanup_buffer_ Buffer rewritten = read_whole(scratch_path("state/ledger"));
    ck_assert_uint_lt(rewritten.length, fixture.length);
}

static void assert_kept_whole(const json_t *stored, const Record *record)
{
    json_auto_t *now = record_to_json(record);
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)stored, key, value)
        ck_assert_msg(json_equal(value, json_object_get(now, key)), "%s of %s has changed", key,
                      record->name);
}

/* The released agent could have been stopped after any line. */
START_TEST(a_released_agents_ledger_opens_whole_in_every_state)
{
    const char *root = getenv("srcdir");
    _cleanup_free_ char *path = path_join(root ? root : ".", "tests/fixtures/released/0.1/ledger");
    _cleanup_buffer_ Buffer text = read_whole(path);
    bool seen[RECORD_STATE_COUNT] = {0};

    for (const char *line = text.data, *end; (end = strchr(line, '\n')); line = end + 1) {
        _cleanup_free_ char *so_far = xstrndup(text.data, (size_t)(end + 1 - text.data));
        scratch_file("state/ledger", so_far);
        _cleanup_ledger_ LedgerFile *file = open_as("released-node");
        json_auto_t *change = json_loads(strchr(line, ' '), JSON_DISABLE_EOF_CHECK, NULL);
        size_t index;
        const json_t *stored;
        json_array_foreach(json_object_get(change, "put"), index, stored) {
            const Record *record =
                record_of(file, (uint64_t)json_integer_value(json_object_get(stored, "id")));
            assert_kept_whole(stored, record);
            seen[record->state] = true;
        }
    }
    for (size_t state = 0; state < RECORD_STATE_COUNT; state++)
        ck_assert_msg(seen[state], "no record is in the state %zu", state);
}

START_TEST(changes_come_back_after_a_restart)
{
    LedgerFile *first = open_ledger();
    put(first, 2, RECORD_FREE);
    put(first, 1, RECORD_CREATING);
    put(first, 1, RECORD_WIPED);
    commit(first,
           (LedgerChange){
               .drops = (uint64_t[]){2},
               .drop_count = 1,
               .sets_node = true,
               .node = {.pvs_scanned = true, .unidentified_disk_has_data = true, .cordon = CORDON_RETIRE}});
    ledger_file_close(first);

    _cleanup_ledger_ LedgerFile *file = open_ledger();
    ck_assert_uint_eq(ledger_file_content(file)->count, 1);
    ck_assert_int_eq(record_of(file, 1)->state, RECORD_WIPED);
    ck_assert(ledger_file_content(file)->node.pvs_scanned);
    ck_assert(ledger_file_content(file)->node.unidentified_disk_has_data);
    ck_assert_int_eq(ledger_file_content(file)->node.cordon, CORDON_RETIRE);
}

/* Nothing that is left may let storage be wiped, or offered unseen. */
static void assert_salvaged(const char *damaged)
{
    scratch_file("state/ledger", damaged);
    _cleanup_ledger_ LedgerFile *file = open_ledger();
    const Ledger *ledger = ledger_file_content(file);
    ck_assert(!ledger->node.pvs_scanned);
    for (size_t i = 0; i < ledger->count; i++) {
        const Record *record = ledger->records[i];
        RecordState state = record->state;
        ck_assert(state == RECORD_SUSPECT || state == RECORD_DIRTY || state == RECORD_CREATING ||
                  state == RECORD_PUBLISHED || state == RECORD_FOREIGN);
        ck_assert(record->order == ORDER_NONE && record->cordon != CORDON_RETIRE_WIPE &&
                  record->position.size == 0);
    }
    _cleanup_buffer_ Buffer kept = read_whole(scratch_path("state/ledger.damaged"));
    ck_assert(text_equal(kept.data, damaged));
}

START_TEST(a_torn_tail_costs_no_earlier_record)
{
    _cleanup_buffer_ Buffer fixture = read_fixture();
    fixture.data[fixture.length - (size_t[]){1, 2, 20}[_i]] = '\0';
    assert_salvaged(fixture.data);

    _cleanup_ledger_ LedgerFile *file = open_ledger();
    ck_assert_uint_eq(ledger_file_content(file)->count, 13);
    put(file, 20, RECORD_CLEAN);
    assert_stored(14, RECORD_CLEAN);
}

START_TEST(only_a_torn_last_line_loses_no_record)
{
    _cleanup_buffer_ Buffer fixture = read_fixture();
    buffer_printf(&fixture, "0123456789abcdef {\"put\":[%s", _i ? "\n" : "");
    scratch_file("state/ledger", fixture.data);
    for (int round = 0; round < 2; round++) {
        _cleanup_ledger_ LedgerFile *file = open_ledger();
        ck_assert_int_eq(ledger_file_content(file)->node.records_lost, _i);
        commit(file, (LedgerChange){0});
    }
    ck_assert_int_eq(unlink(scratch_path("state/ledger.damaged")), 0);
    _cleanup_ledger_ LedgerFile *file = open_ledger();
    ck_assert(!ledger_file_content(file)->node.records_lost);
}

START_TEST(damage_anywhere_is_noticed)
{
    _cleanup_buffer_ Buffer fixture = read_fixture();
    for (size_t i = 0; i < fixture.length; i++) {
        /* Every byte around a line's digest, and a sample of the others. */
        size_t from = i > 18 ? i - 18 : 0;
        if (i % 23 != 0 && !memchr(fixture.data + from, '\n', i - from + 1))
            continue;
        fixture.data[i] ^= 1;
        assert_salvaged(fixture.data);
        fixture.data[i] ^= 1;
    }
}

START_TEST(a_later_format_is_refused_and_left_alone)
{
    static const char header[] = "{\"format\":2}";
    _cleanup_free_ char *content = xasprintf("%016" PRIx64 " %s\nanything\n", text_digest(header), header);
    const char *path = scratch_file("state/ledger", content);

    LedgerFile *file = NULL;
    Error error;
    ck_assert_int_eq(ledger_file_open(scratch_path("state"), "n1", &file, &error), -EPROTONOSUPPORT);
    assert_contains(error.message, "has format 2");
    _cleanup_buffer_ Buffer after = read_whole(path);
    ck_assert_str_eq(after.data, content);
}

START_TEST(another_nodes_ledger_does_not_count_as_a_pv_scan)
{
    _cleanup_buffer_ Buffer fixture = read_fixture();
    scratch_file("state/ledger", fixture.data);
    _cleanup_ledger_ LedgerFile *file = open_as("n10");
    ck_assert(!ledger_file_content(file)->node.pvs_scanned);
}

static void assert_locked(void)
{
    LedgerFile *second = NULL;
    Error error;
    ck_assert_int_eq(ledger_file_open(scratch_path("state"), "n1", &second, &error), -EBUSY);
    assert_contains(error.message, "another agent");
}

START_TEST(a_second_agent_is_kept_out)
{
    LedgerFile *first = open_ledger();
    put(first, 1, RECORD_DIRTY);
    assert_locked();
    assert_stored(1, RECORD_DIRTY);
    ck_assert_int_eq(unlink(scratch_path("state/ledger")), 0);
    assert_locked();
    ledger_file_close(first);
    ledger_file_close(open_ledger());
}

START_TEST(a_full_disk_changes_nothing)
{
    _cleanup_ledger_ LedgerFile *file = open_ledger();
    put(file, 1, RECORD_WIPING);
    _cleanup_buffer_ Buffer before = read_whole(scratch_path("state/ledger"));
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);

    /* First an append is cut short, then the new file that follows such a failure. */
    const rlim_t rooms[] = {before.length + 10, 10};
    for (size_t i = 0; i < ARRAY_SIZE(rooms); i++) {
        Error error;
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){rooms[i], usual.rlim_max});
        int r = try_put(file, 1, RECORD_WIPED, &error);
        setrlimit(RLIMIT_FSIZE, &usual);

        ck_assert_int_eq(r, -EFBIG);
        assert_contains(error.message, "cannot write the ledger");
        ck_assert_int_eq(record_of(file, 1)->state, RECORD_WIPING);
        _cleanup_buffer_ Buffer after = read_whole(scratch_path("state/ledger"));
        ck_assert_str_eq(after.data, before.data);
        ck_assert_int_lt(access(scratch_path("state/ledger.new"), F_OK), 0);
    }
    put(file, 1, RECORD_WIPED);
    assert_stored(1, RECORD_WIPED);
}

START_TEST(a_removed_file_or_directory_is_restored)
{
    _cleanup_ledger_ LedgerFile *file = open_ledger();
    put(file, 1, RECORD_DIRTY);
    ck_assert_int_eq(unlink(scratch_path("state/ledger")), 0);
    commit(file, (LedgerChange){0});
    assert_stored(1, RECORD_DIRTY);

    ck_assert_int_eq(unlink(scratch_path("state/ledger")), 0);
    ck_assert_int_eq(rmdir(scratch_path("state")), 0);
    put(file, 2, RECORD_KEPT);
    assert_stored(2, RECORD_KEPT);
    assert_locked();
}

START_TEST(superseded_lines_are_compacted)
{
    _cleanup_ledger_ LedgerFile *file = open_ledger();
    put(file, 2, RECORD_KEPT);

    Record *puts[200];
    Record record = {.id = 1, .name = (char[]){"pv"}, .path = (char[]){"/mnt/a"}};
    for (size_t i = 0; i < ARRAY_SIZE(puts); i++)
        puts[i] = &record;

    off_t last_size = 0;
    unsigned compactions = 0;
    for (int round = 0; round < 20; round++) {
        commit(file, (LedgerChange){.puts = puts, .put_count = ARRAY_SIZE(puts)});
        struct stat status;
        ck_assert_int_eq(stat(scratch_path("state/ledger"), &status), 0);
        compactions += status.st_size < last_size;
        last_size = status.st_size;
    }
    ck_assert(compactions >= 2 && compactions <= 5);
    assert_stored(2, RECORD_KEPT);
}

START_TEST(only_a_new_state_voids_work_under_way)
{
    _cleanup_ledger_ LedgerFile *file = open_ledger();
    put(file, 1, RECORD_WIPING);
    uint64_t epoch = record_of(file, 1)->epoch;
    put(file, 1, RECORD_WIPING);
    ck_assert_uint_eq(record_of(file, 1)->epoch, epoch);
    put(file, 1, RECORD_PUBLISHED);
    put(file, 1, RECORD_WIPING);
    ck_assert_uint_ne(record_of(file, 1)->epoch, epoch);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, format_1_opens_whole_and_survives_a_rewrite);
    tcase_add_test(tests, a_released_agents_ledger_opens_whole_in_every_state);
    tcase_add_test(tests, changes_come_back_after_a_restart);
    tcase_add_loop_test(tests, a_torn_tail_costs_no_earlier_record, 0, 3);
    tcase_add_loop_test(tests, only_a_torn_last_line_loses_no_record, 0, 2);
    tcase_add_test(tests, damage_anywhere_is_noticed);
    tcase_add_test(tests, a_later_format_is_refused_and_left_alone);
    tcase_add_test(tests, another_nodes_ledger_does_not_count_as_a_pv_scan);
    tcase_add_test(tests, a_second_agent_is_kept_out);
    tcase_add_test(tests, a_full_disk_changes_nothing);
    tcase_add_test(tests, a_removed_file_or_directory_is_restored);
    tcase_add_test(tests, superseded_lines_are_compacted);
    tcase_add_test(tests, only_a_new_state_voids_work_under_way);
}
