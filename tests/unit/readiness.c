/* What keeps the whole agent from working, where waiting for it in real time would take too long. */
#include "tests/unit/support.h"

#include "agent/node/agent.h"

static Agent agent;

static const Reason *stop_reason_at(uint64_t now)
{
    static const Ledger ledger = {.node.pvs_scanned = true};
    Snapshot snapshot = {.now = now, .node_name = "n1", .ledger = &ledger};
    _cleanup_(readiness_clear) Readiness readiness = {0};
    readiness_assess(&agent, &snapshot, &readiness);
    return snapshot.stop.reason;
}

START_TEST(the_agent_is_woken_when_it_need_no_longer_stand_back)
{
    static Config config;
    static char pv_name[] = "local-pv-1";
    const uint64_t seen = USEC_PER_MINUTE;
    agent = (Agent){.config = &config,
                    .inventory = inventory_new(NULL, NULL, NULL, NULL, "n1", "/state", (Wake){0}),
                    .cluster = {.pvs_listed = true, .classes.listed = true},
                    .upstream_sought = true};
    ck_assert_ptr_null(stop_reason_at(seen));
    ck_assert_uint_eq(readiness_next_change(&agent, seen), UINT64_MAX);

    agent.cluster.upstream_pv = pv_name;
    agent.cluster.upstream_seen = seen;
    uint64_t wake = readiness_next_change(&agent, seen);
    ck_assert_uint_eq(wake, seen + 10 * USEC_PER_MINUTE);
    ck_assert_ptr_eq(stop_reason_at(wake - 1), why_reason(WHY_UPSTREAM_ACTIVE));
    ck_assert_ptr_null(stop_reason_at(wake));
    ck_assert_uint_eq(readiness_next_change(&agent, wake), UINT64_MAX);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_agent_is_woken_when_it_need_no_longer_stand_back);
}
