/* Single decisions of the planner, on a node with a volume or two. The simulation covers sequences. */
#include "tests/unit/support.h"

#include <string.h>

#include "agent/manifests/trial.h"
#include "agent/model/naming.h"
#include "agent/plan/scope.h"
#include "common/clock.h"

#define TEXT(literal) ((char[]){literal})
#define OLD_IDENTITY "partition;id=part:old;also=serial:old;at=boot:1"

static struct {
    Config *config;
    NodeInfo node;
    Map classes;
    Map trackers;
    Ledger ledger;
    Entry entries[2];
    Entry *listed[2];
    Snapshot snapshot;
} world;

static Entry *add_entry(const char *name, const char *identity, const char *beneath)
{
    Entry *entry = world.listed[world.snapshot.entry_count] = &world.entries[world.snapshot.entry_count];
    world.snapshot.entry_count++;
    *entry = (Entry){
        .class = &world.config->classes[0],
        .name = xstrdup(name),
        .path = path_join("/mnt/fast", name),
        .local_path = path_join("/mnt/fast", name),
        .probed = true,
        .storage = {.kind = STORAGE_DEVICE, .size = 1 << 20},
        .inspection = {.done = true, .need = NEED_SAMPLE, .finished = world.snapshot.now},
    };
    ck_assert_int_ge(identity_parse(identity, &entry->storage.identity, NULL), 0);
    text_list_add(&entry->storage.beneath, beneath);
    return entry;
}

static void store(Record *record)
{
    ledger_apply(&world.ledger, &(LedgerChange){.puts = &record, .put_count = 1});
}

static Pv *publish(const Entry *entry, const char *name)
{
    Pv *pv = xcalloc(1, sizeof *pv);
    *pv = (Pv){.name = xstrdup(name),
               .uid = xstrdup(name),
               .path = xstrdup(entry->path),
               .claim = xstrdup("ns/data"),
               .claim_uid = xstrdup("claim-1"),
               .identity = identity_copy(&entry->storage.identity),
               .owner = PV_OURS,
               .phase = PHASE_BOUND,
               .capacity = entry->storage.size};
    tracker_watched(trackers_obtain(&world.trackers, name), pv);
    store(&(Record){.id = world.ledger.last_id + 1,
                    .state = RECORD_PUBLISHED,
                    .name = pv->name,
                    .class_name = TEXT("fast"),
                    .path = pv->path,
                    .identity = pv->identity,
                    .beneath = entry->storage.beneath,
                    .pv_uid = pv->uid,
                    .claim_uid = pv->claim_uid,
                    .used = true,
                    .release_confirmed = true});
    return pv;
}

static void watch_deletion(const char *name)
{
    PvTracker *tracker = trackers_obtain(&world.trackers, name);
    tracker_watched_deletion(tracker, take_ptr(&tracker->cached));
    tracker_begin_call(tracker, world.snapshot.now);
    tracker_end_read(tracker, NULL, world.snapshot.now);
}

static void set_up(void)
{
    static const TextList no_links;
    static StorageClass class;
    Error error;
    const char *path = scratch_file("config", "storageClassMap: {fast: {hostDir: /mnt/fast}}");
    assert_ok(config_load(path, &world.config, &error), &error);
    class.meta.name = world.config->classes[0].name;
    map_put(&world.classes, class.meta.name, &class);
    world.node.exists = true;
    world.snapshot = (Snapshot){.now = 1000,
                                .config = world.config,
                                .node_name = "n1",
                                .ledger = &world.ledger,
                                .entries = world.listed,
                                .listed = true,
                                .link_dirs = &no_links,
                                .node = &world.node,
                                .storage_classes = &world.classes,
                                .trackers = &world.trackers,
                                .pvs_listed = true};
}

static const struct {
    const char *name;
    const char *identity;
    const char *beneath;
    const char *old_pv_of; /* the entry whose name the old volume's PV has */
    bool alone;
} newcomers[] = {
    {"new", "loop;id=file:new;at=boot:2", "file:/", "old", true},
    {"new", "partition;id=part:new;at=boot:2", "wwid:disk", "old", true}, /* a neighbour */
    {"new", "partition;id=part:old;at=boot:2", "wwid:disk", "old", false},
    {"new", "partition;id=part:new;also=serial:old;at=boot:2", "wwid:disk", "old", false},
    {"new", "partition;id=part:new;at=boot:1", "wwid:disk", "old", false},
    {"new", "partition;at=boot:2;weak", "wwid:other", "old", true},
    {"new", "disk;id=wwid:disk;at=boot:2", "bus:1", "old", false},
    {"new", "mapping;id=dm:inside;at=boot:2", "part:old", "old", false},
    {"old", "loop;id=file:new;at=boot:2", "file:/", "other", false},
    {"new", "loop;id=file:new;at=boot:2", "file:/", "new", false},
};

START_TEST(a_new_entry_is_planned_with_what_it_bears_on)
{
    static Scope scope;
    set_up();
    Entry *old = add_entry("old", OLD_IDENTITY, "wwid:disk");
    _cleanup_free_ char *old_name = pv_short_name(newcomers[_i].old_pv_of, "n1", "fast");
    Pv *pv = publish(old, old_name);
    pv->stamped_claim_uid = xstrdup(pv->claim_uid);
    text_list_add(&pv->beneath, "wwid:disk");
    old->inspection.done = false;
    scope_touch_entry(&scope, old);
    scope_touch_record(&scope, 1);

    for (int pass = 0; pass < 2; pass++) {
        const Entry *entry =
            pass ? add_entry(newcomers[_i].name, newcomers[_i].identity, newcomers[_i].beneath) : old;
        scope_touch_entry(&scope, entry);
        Snapshot narrow = world.snapshot;
        narrow.entry_count = 0;
        ck_assert(scope_narrow(&scope, &narrow));
        ck_assert_uint_eq(narrow.ledger->count, pass && newcomers[_i].alone ? 0 : 1);

        _cleanup_(plan_clear) Plan plan = {0};
        plan_make(&narrow, &plan);
        scope_follow(&scope, &narrow, &plan);
    }
    ck_assert(scope.states[VOLUME_CLAIMED] == 1 || !newcomers[_i].alone);
    scope_clear(&scope);
}

START_TEST(a_pools_disk_is_planned_with_the_forgotten_volumes_that_were_on_it)
{
    static Scope scope;
    static PoolView view;
    set_up();
    Entry *disk = add_entry("disk", "disk;id=wwid:disk;at=boot:2", "bus:1");
    disk->pool = &view;
    Record volume = {
        .id = 1, .kind = KIND_POOL_VOLUME, .state = RECORD_DIRTY, .forgotten = true, .name = TEXT("pvc-1")};
    ck_assert_int_ge(identity_parse(OLD_IDENTITY, &volume.identity, NULL), 0);
    text_list_add(&volume.beneath, "wwid:disk");
    store(&volume);
    identity_clear(&volume.identity);
    text_list_clear(&volume.beneath);

    /* The first plan indexes the record, and leaves it at rest. */
    for (int pass = 0; pass < 2; pass++) {
        Snapshot narrow = world.snapshot;
        narrow.entry_count = 0;
        if (pass == 0)
            scope_touch_record(&scope, volume.id);
        scope_touch_entry(&scope, disk);
        ck_assert(scope_narrow(&scope, &narrow));
        ck_assert_uint_eq(narrow.ledger->count, 1);
        scope_follow(&scope, &narrow, &(Plan){0});
    }
}

START_TEST(the_record_follows_a_volume_that_its_pool_has_moved)
{
    set_up();
    Entry *entry = add_entry("old", OLD_IDENTITY, "wwid:first");
    publish(entry, "pv");
    entry->from_pool = add_entry("pool", "disk;id=wwid:second;at=boot:2", "bus:1");
    text_set(&entry->storage.beneath.items[0], "wwid:second");

    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    const TextList *beneath = &plan.change.puts[0]->beneath;
    ck_assert(beneath->count == 1 && text_equal(beneath->items[0], "wwid:second"));
    ck_assert_int_eq(plan.change.puts[0]->state, RECORD_PUBLISHED);
}

START_TEST(a_finished_wipe_does_not_pass_to_a_lookalike)
{
    set_up();
    Entry *entry = add_entry("old", "disk;id=serial:twin;at=boot:1;weak", "bus:1");
    publish(entry, "pv")->phase = PHASE_RELEASED;
    world.ledger.records[0]->state = RECORD_WIPED;
    _cleanup_free_ char *identity = identity_format(&entry->storage.identity);
    text_set(&entry->storage.identity.attachment, "reboot:1");

    Error error;
    _cleanup_(ledger_change_clear) LedgerChange change = {0};
    const ControlRequest order = {.command = CONTROL_RELEASE_WIPE, .name = TEXT("pv"), .identity = identity};
    assert_ok(plan_order(&world.snapshot, &order, &change, &error), &error);
    ck_assert_uint_eq(change.put_count, 1);
    ck_assert_str_eq(change.puts[0]->identity.attachment, "reboot:1");
    ck_assert_int_eq(change.puts[0]->state, RECORD_PUBLISHED);
    ck_assert_int_eq(change.puts[0]->order, ORDER_WIPE);
}

static const Record *put_of(const Plan *plan, uint64_t id)
{
    for (size_t i = 0; i < plan->change.put_count; i++)
        if (plan->change.puts[i]->id == id)
            return plan->change.puts[i];
    ck_abort_msg("the plan leaves the record %d as it is", (int)id);
    return NULL;
}

/* Its claim came and went while the agent was down, and so did the PV. */
static void lose_pv(const char *name)
{
    PvTracker *tracker = trackers_obtain(&world.trackers, name);
    pv_free(take_ptr(&tracker->cached));
    tracker_begin_call(tracker, world.snapshot.now);
    tracker_end_read(tracker, NULL, world.snapshot.now);
    world.ledger.records[0]->used = false;
}

static const struct {
    RecordState before;
    RecordState after;
} sharers[] = {
    {RECORD_FREE, RECORD_SUSPECT},
    {RECORD_CLEAN, RECORD_SUSPECT},
    {RECORD_KEPT, RECORD_SUSPECT},
    {RECORD_WIPE_ORDERED, RECORD_DIRTY},
};

START_TEST(a_tenant_of_a_partition_counts_for_its_disk_while_that_is_out_of_sight)
{
    set_up();
    publish(add_entry("old", OLD_IDENTITY, "wwid:disk"), "pv");
    lose_pv("pv");
    store(&(Record){.id = 2,
                    .state = sharers[_i].before,
                    .cordon = CORDON_ON,
                    .name = TEXT("whole"),
                    .path = TEXT("/mnt/fast/whole"),
                    .identity = {.kind = IDENTITY_DISK, .primary = TEXT("wwid:disk")}});

    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_int_eq(put_of(&plan, 1)->state, RECORD_SUSPECT);
    ck_assert_int_eq(put_of(&plan, 2)->state, sharers[_i].after);
}

START_TEST(a_restored_pv_goes_on_record_in_the_change_that_lets_go_of_the_old_one)
{
    set_up();
    Pv *pv = publish(add_entry("old", OLD_IDENTITY, "wwid:disk"), "pv");
    text_set(&pv->uid, "pv-2");
    pv->labelled = true;
    PvTracker *tracker = trackers_obtain(&world.trackers, "pv");
    tracker_begin_call(tracker, world.snapshot.now);
    tracker_end_read(tracker, take_ptr(&tracker->cached), world.snapshot.now);

    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_int_eq(put_of(&plan, 1)->state, RECORD_SUSPECT);
    ck_assert_str_eq(put_of(&plan, 2)->pv_uid, "pv-2");
    ck_assert(text_list_contains(&put_of(&plan, 2)->beneath, "wwid:disk"));
}

/* A released disk, whose partition has a PV of its own. */
static Record *release_around_tenant(void)
{
    set_up();
    publish(add_entry("old", OLD_IDENTITY, "wwid:disk"), "inner");
    Pv *pv = publish(add_entry("whole", "disk;id=wwid:disk;at=boot:2", "bus:1"), "outer");
    pv->phase = PHASE_RELEASED;
    pv->reclaim_delete = true;
    return world.ledger.records[1];
}

START_TEST(an_ordered_wipe_does_not_wait_for_another_tenant_to_leave)
{
    release_around_tenant()->order = ORDER_WIPE;
    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_int_eq(put_of(&plan, 2)->order, ORDER_NONE);
}

START_TEST(a_wipe_starts_over_once_another_tenant_could_write)
{
    Record *record = release_around_tenant();
    record->state = RECORD_WIPING;
    record->position = (WipePosition){.size = 1 << 20, .offset = 1 << 19};
    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_int_eq(put_of(&plan, 2)->state, RECORD_PUBLISHED);
    ck_assert_uint_eq(put_of(&plan, 2)->position.offset, 0);
}

START_TEST(a_release_does_not_give_up_the_held_data_of_a_volume_inside)
{
    release_around_tenant();
    lose_pv("inner");
    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_int_eq(put_of(&plan, 2)->hold, HOLD_OTHER_WRITER);
}

static Record *record_without_pv(const Entry *entry, RecordState state)
{
    store(&(Record){.id = 1,
                    .state = state,
                    .name = TEXT("pv"),
                    .path = entry->path,
                    .identity = entry->storage.identity,
                    .beneath = entry->storage.beneath});
    return world.ledger.records[0];
}

START_TEST(a_former_pool_must_be_clean_to_be_offered_whole)
{
    set_up();
    record_without_pv(add_entry("old", OLD_IDENTITY, "wwid:disk"), RECORD_FREE)->kind = KIND_POOL;
    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_uint_eq(plan.action_count, 1);
    ck_assert_int_eq(plan.actions[0].kind, ACTION_INSPECT);
    ck_assert_int_eq(plan.actions[0].need, NEED_CLEAN);
}

START_TEST(a_wiped_disk_that_was_detached_is_looked_at_again)
{
    set_up();
    Entry *entry = add_entry("old", OLD_IDENTITY, "wwid:disk");
    record_without_pv(entry, RECORD_CLEAN);
    text_set(&entry->storage.identity.attachment, "reboot:1");
    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_int_eq(put_of(&plan, 1)->state, RECORD_FREE);
}

START_TEST(a_create_that_fails_falls_back_to_the_dirt_of_a_merged_record)
{
    set_up();
    const Entry *entry = add_entry("old", OLD_IDENTITY, "wwid:disk");
    record_without_pv(entry, RECORD_CREATING)->fallback = RECORD_FREE;
    store(&(Record){.id = 2,
                    .state = RECORD_DIRTY,
                    .name = TEXT("earlier"),
                    .path = TEXT("/mnt/fast/earlier"),
                    .identity = entry->storage.identity});

    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_uint_eq(plan.change.drop_count, 1);
    ck_assert_int_eq(put_of(&plan, 1)->fallback, RECORD_DIRTY);
}

START_TEST(a_deletion_orders_a_wipe_unless_it_may_have_been_the_loss_of_the_label)
{
    set_up();
    Pv *pv = publish(add_entry("old", OLD_IDENTITY, "wwid:disk"), "pv");
    pv->phase = PHASE_RELEASED;
    pv->reclaim_delete = pv->terminating = pv->has_finalizers = true;
    pv->finalizer = _i ? xstrdup("example.com/hold") : NULL;
    watch_deletion("pv");

    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_int_eq(put_of(&plan, 1)->state, _i ? RECORD_DIRTY : RECORD_WIPE_ORDERED);
}

START_TEST(the_deletion_of_a_restored_pv_orders_no_wipe_though_its_create_is_still_on_record)
{
    set_up();
    world.node.uid = xstrdup("this-node");
    Pv *pv = publish(add_entry("old", OLD_IDENTITY, "wwid:disk"), "pv");
    Record *record = world.ledger.records[0];
    record->state = RECORD_CREATING;
    text_set(&record->pv_uid, NULL);
    text_set(&record->offer, "mark");
    pv->offer = xstrdup("mark");
    pv->node_uid = xstrdup(_i ? "earlier-node" : "this-node");
    pv->phase = PHASE_RELEASED;
    pv->reclaim_delete = pv->terminating = true;
    watch_deletion("pv");

    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_int_eq(put_of(&plan, 1)->state, _i ? RECORD_DIRTY : RECORD_WIPE_ORDERED);
}

START_TEST(a_cordon_does_not_clear_a_newcomer_that_may_hold_lost_data)
{
    set_up();
    world.ledger.node.unidentified_disk_has_data = true;
    const Entry *entry = add_entry("new", "disk;at=boot:1;weak", "bus:1");
    _cleanup_free_ char *name = pv_short_name("new", "n1", "fast");
    _cleanup_free_ char *identity = identity_format(&entry->storage.identity);

    Error error;
    _cleanup_(ledger_change_clear) LedgerChange change = {0};
    const ControlRequest order = {.command = CONTROL_CORDON, .name = name, .identity = identity};
    assert_ok(plan_order(&world.snapshot, &order, &change, &error), &error);
    ck_assert_int_eq(change.puts[0]->cordon, CORDON_ON);
    ck_assert_int_eq(change.puts[0]->state, RECORD_SUSPECT);
}

START_TEST(nothing_is_offered_while_the_path_of_a_pv_known_by_nothing_else_is_probed)
{
    set_up();
    Entry *old = add_entry("old", OLD_IDENTITY, "wwid:disk");
    publish(old, "pv");
    text_list_clear(&world.ledger.records[0]->beneath);
    storage_clear(&old->storage);
    old->reprobing = true;
    add_entry("whole", "disk;id=wwid:disk;at=boot:2", "bus:1");

    _cleanup_(plan_clear) Plan plan = {0};
    plan_make(&world.snapshot, &plan);
    ck_assert_uint_eq(plan.change.put_count, 0);
}

/* A record of release 0.1, which has no proof, and a PV without its newer annotations. */
static const struct {
    const char *fields;
    const char *claim_uid; /* of the PV */
    bool reclaim_delete;
    Proof proof;
    Hold hold;
} upgrades[] = {
    {"'used':true,'fallback':'free','claimUID':'claim-1'", "claim-1", true, PROOF_NONE, HOLD_NONE},
    {"'used':false,'fallback':'clean'", NULL, true, PROOF_CLEAN, HOLD_NONE},
    {"'used':false,'fallback':'clean'", "claim-1", true, PROOF_NONE, HOLD_NONE}, /* bound meanwhile */
    {"'used':true,'fallback':'kept'", NULL, true, PROOF_AS_IS, HOLD_NONE},
    {"'used':true,'fallback':'free'", NULL, false, PROOF_AS_IS, HOLD_NONE}, /* cleared under Retain */
    {"'used':true,'fallback':'free'", NULL, true, PROOF_NONE, HOLD_NONE},   /* and under Delete */
    {"'used':true,'fallback':'free','claimUID':'claim-0'", "claim-1", true, PROOF_NONE, HOLD_OTHER_DATA},
};

START_TEST(an_upgrade_keeps_claims_and_choices_but_no_leak)
{
    set_up();
    Pv *pv = publish(add_entry("old", OLD_IDENTITY, "wwid:disk"), "pv");
    text_set(&pv->claim_uid, upgrades[_i].claim_uid);
    text_set(&pv->claim, pv->claim_uid ? "ns/data" : NULL);
    pv->phase = pv->claim_uid ? PHASE_BOUND : PHASE_AVAILABLE;
    pv->reclaim_delete = upgrades[_i].reclaim_delete;

    _cleanup_free_ char *text = xasprintf(
        "{'id':1,'state':'published','order':'none','cordon':'none','vouched':true,'name':'pv',"
        "'path':'/mnt/fast/old','pvUID':'pv','identity':'" OLD_IDENTITY "','beneath':['wwid:disk'],%s}",
        upgrades[_i].fields);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_auto_t *object = json_loads(text, 0, NULL);
    _cleanup_(record_freep) Record *record = NULL;
    ck_assert_int_ge(record_from_json(object, &record, NULL), 0);
    store(record);

    for (int pass = 0; pass < 4; pass++) {
        _cleanup_(plan_clear) Plan plan = {0};
        plan_make(&world.snapshot, &plan);
        ledger_apply(&world.ledger, &plan.change);
    }
    ck_assert_int_eq(world.ledger.records[0]->proof, upgrades[_i].proof);
    ck_assert_int_eq(world.ledger.records[0]->hold, upgrades[_i].hold);
    ck_assert_pstr_eq(world.ledger.records[0]->claim_uid, upgrades[_i].claim_uid);
}

static const struct {
    unsigned seconds_between_reads;
    RecordState after;
} lost_creates[] = {{2, RECORD_CLEAN}, {6, RECORD_SUSPECT}};

START_TEST(a_create_without_an_answer_may_land_for_34_seconds)
{
    set_up();
    record_without_pv(add_entry("old", OLD_IDENTITY, "wwid:disk"), RECORD_CREATING)->fallback = RECORD_CLEAN;
    PvTracker *tracker = trackers_obtain(&world.trackers, "pv");
    const uint64_t sent = world.snapshot.now;
    tracker_begin_create(tracker, sent);
    tracker_end_write(tracker, CALL_UNKNOWN, "no answer", sent, sent);

    while (world.ledger.records[0]->state == RECORD_CREATING && world.snapshot.now < sent + USEC_PER_MINUTE) {
        world.snapshot.now += lost_creates[_i].seconds_between_reads * USEC_PER_SEC;
        tracker_begin_call(tracker, world.snapshot.now);
        tracker_end_read(tracker, NULL, world.snapshot.now);
        _cleanup_(plan_clear) Plan plan = {0};
        plan_make(&world.snapshot, &plan);
        ledger_apply(&world.ledger, &plan.change);
    }
    ck_assert_uint_gt(world.snapshot.now - sent, 34 * USEC_PER_SEC);
    ck_assert_int_eq(world.ledger.records[0]->state, lost_creates[_i].after);
}

/* The time on record may be from before a reboot, and then lie ahead. */
static const uint64_t recorded_create_times[] = {0, 60 * USEC_PER_MINUTE};

START_TEST(restarts_do_not_prolong_the_wait_for_a_lost_create)
{
    set_up();
    Record *record = record_without_pv(add_entry("old", OLD_IDENTITY, "wwid:disk"), RECORD_CREATING);
    record->sent_by = recorded_create_times[_i];
    const uint64_t killed = world.snapshot.now;

    while (world.ledger.records[0]->state == RECORD_CREATING &&
           world.snapshot.now < killed + USEC_PER_MINUTE) {
        world.snapshot.now += 2 * USEC_PER_SEC;
        trackers_clear(&world.trackers);
        json_auto_t *stored = record_to_json(world.ledger.records[0]);
        _cleanup_(record_freep) Record *loaded = NULL;
        ck_assert_int_ge(record_from_json(stored, &loaded, NULL), 0);
        store(loaded);

        PvTracker *tracker = trackers_obtain(&world.trackers, "pv");
        tracker_begin_call(tracker, world.snapshot.now);
        tracker_end_read(tracker, NULL, world.snapshot.now);
        _cleanup_(plan_clear) Plan plan = {0};
        plan_make(&world.snapshot, &plan);
        ledger_apply(&world.ledger, &plan.change);
    }
    ck_assert_uint_gt(world.snapshot.now - killed, 34 * USEC_PER_SEC);
    ck_assert_int_eq(world.ledger.records[0]->state, RECORD_SUSPECT);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_new_entry_is_planned_with_what_it_bears_on, 0, ARRAY_SIZE(newcomers));
    tcase_add_test(tests, a_pools_disk_is_planned_with_the_forgotten_volumes_that_were_on_it);
    tcase_add_test(tests, the_record_follows_a_volume_that_its_pool_has_moved);
    tcase_add_test(tests, a_finished_wipe_does_not_pass_to_a_lookalike);
    tcase_add_loop_test(tests, a_tenant_of_a_partition_counts_for_its_disk_while_that_is_out_of_sight, 0,
                        ARRAY_SIZE(sharers));
    tcase_add_test(tests, a_restored_pv_goes_on_record_in_the_change_that_lets_go_of_the_old_one);
    tcase_add_test(tests, an_ordered_wipe_does_not_wait_for_another_tenant_to_leave);
    tcase_add_test(tests, a_wipe_starts_over_once_another_tenant_could_write);
    tcase_add_test(tests, a_release_does_not_give_up_the_held_data_of_a_volume_inside);
    tcase_add_test(tests, a_former_pool_must_be_clean_to_be_offered_whole);
    tcase_add_test(tests, a_wiped_disk_that_was_detached_is_looked_at_again);
    tcase_add_test(tests, a_create_that_fails_falls_back_to_the_dirt_of_a_merged_record);
    tcase_add_loop_test(tests, a_deletion_orders_a_wipe_unless_it_may_have_been_the_loss_of_the_label, 0, 2);
    tcase_add_loop_test(tests, an_upgrade_keeps_claims_and_choices_but_no_leak, 0, ARRAY_SIZE(upgrades));
    tcase_add_loop_test(tests, a_create_without_an_answer_may_land_for_34_seconds, 0,
                        ARRAY_SIZE(lost_creates));
    tcase_add_loop_test(tests, restarts_do_not_prolong_the_wait_for_a_lost_create, 0,
                        ARRAY_SIZE(recorded_create_times));
    tcase_add_loop_test(
        tests, the_deletion_of_a_restored_pv_orders_no_wipe_though_its_create_is_still_on_record, 0, 2);
    tcase_add_test(tests, a_cordon_does_not_clear_a_newcomer_that_may_hold_lost_data);
    tcase_add_test(tests, nothing_is_offered_while_the_path_of_a_pv_known_by_nothing_else_is_probed);
}
