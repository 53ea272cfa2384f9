#include "tests/unit/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/model/transition.h"
#include "common/file.h"

static bool apply(RecordEvent event, RecordState state, Record *ret)
{
    *ret = (Record){.state = state, .fallback = RECORD_STATE_COUNT - 1};
    return record_apply(ret, event);
}

/* One row of the manual's table: the states from which the event leads to `to`, or changes no state. */
static void append_row(Buffer *table, RecordEvent event, RecordState to)
{
    _cleanup_(buffer_clear) Buffer from = {0};
    size_t count = 0;
    for (RecordState state = 0; state < RECORD_STATE_COUNT; state++) {
        Record record;
        if (apply(event, state, &record) && (record.state == state ? RECORD_STATE_COUNT : record.state) == to)
            buffer_printf(&from, "%s`%s`", count++ ? ", " : "", record_state_names[state]);
    }
    if (count == 0)
        return;
    buffer_printf(table, "| %s | %s | ", record_event_names[event],
                  count == RECORD_STATE_COUNT ? "any" : from.data);
    if (to == RECORD_STATE_COUNT)
        buffer_printf(table, "the same |\n");
    else if (event == EVENT_CREATE_FAILED)
        buffer_printf(table, "the one before |\n");
    else
        buffer_printf(table, "`%s` |\n", record_state_names[to]);
}

START_TEST(the_manual_has_every_transition)
{
    _cleanup_(buffer_clear) Buffer table = {0};
    _cleanup_(buffer_clear) Buffer page = {0};
    Error error;
    buffer_printf(&table, "| Event | From | To |\n|---|---|---|\n");
    for (RecordEvent event = 0; event < EVENT_COUNT; event++)
        for (RecordState to = 0; to <= RECORD_STATE_COUNT; to++)
            append_row(&table, event, to);
    buffer_printf(&table, "\n");
    const char *root = getenv("srcdir");
    _cleanup_free_ char *path = xasprintf("%s/docs/internals/ledger.md", root ? root : ".");
    assert_ok(file_read(path, SIZE_MAX, &page, &error), &error);
    if (!strstr(page.data, table.data))
        fputs(table.data, stderr);
    ck_assert_msg(strstr(page.data, table.data), "docs/internals/ledger.md needs the table above");
}

START_TEST(only_these_events_lead_to_a_wipe)
{
    RecordEvent event = _i;
    bool expected = event == EVENT_WIPE_STARTED || event == EVENT_GONE_RELEASED ||
                    event == EVENT_WIPE_ORDERED || event == EVENT_RETIRED_TO_WIPE ||
                    event == EVENT_VOLUME_NEEDS_ZEROING;
    bool leads = false;
    for (RecordState state = 0; state < RECORD_STATE_COUNT; state++) {
        Record record;
        if (!apply(event, state, &record))
            continue;
        bool wipes = record.state == RECORD_WIPING || record.state == RECORD_WIPE_ORDERED;
        leads |= (wipes && record.state != state) || record.order == ORDER_WIPE ||
                 record.cordon == CORDON_RETIRE_WIPE;
        ck_assert(state != RECORD_FOREIGN || !wipes);
    }
    ck_assert_msg(leads == expected, "%s", record_event_names[event]);
}

START_TEST(a_pool_never_gets_a_pv)
{
    Record pool = {.kind = KIND_POOL, .state = RECORD_FREE};
    ck_assert(!record_apply(&pool, EVENT_PV_ADOPTED));
    ck_assert(!record_apply(&pool, EVENT_FOREIGN_PV_FOUND));
    ck_assert_int_eq(pool.state, RECORD_FREE);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_manual_has_every_transition);
    tcase_add_loop_test(tests, only_these_events_lead_to_a_wipe, 0, EVENT_COUNT);
    tcase_add_test(tests, a_pool_never_gets_a_pv);
}
