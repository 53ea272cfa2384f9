#include "agent/model/erasure.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "common/json.h"

static const char *const result_names[ERASURE_RESULT_COUNT] = {
    [ERASURE_SUCCEEDED] = "Succeeded", [ERASURE_FAILED] = "Failed",     [ERASURE_INTERRUPTED] = "Interrupted",
    [ERASURE_STARTED] = "Started",     [ERASURE_REPEATED] = "Repeated",
};

static const char *const sanitization_names[SANITIZATION_COUNT] = {
    [SANITIZATION_NONE] = "None", [SANITIZATION_CLEAR] = "Clear", [SANITIZATION_PURGE] = "Purge"};

void erasure_choose_id(Erasure *erasure)
{
    uint64_t bits[2];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits)
        abort();
    snprintf(erasure->id, sizeof erasure->id, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
}

static const char *method_name(const Erasure *erasure, WipeMethod method)
{
    return erasure->kind == STORAGE_TREE ? "Tree" : wipe_method_names[method];
}

const char *erasure_requested_method(const Erasure *erasure)
{
    return erasure->by_key ? METHOD_CRYPTO_ERASE : method_name(erasure, erasure->policy->method);
}

static WipeMethod method_that_ran(const Erasure *erasure)
{
    return erasure->report.zeroed_instead ? WIPE_ZERO : erasure->policy->method;
}

static bool ran_by_key(const Erasure *erasure)
{
    return erasure->report.only_key || (erasure->by_key && !erasure->report.fallback[0]);
}

static bool overwrites(WipeMethod method)
{
    return method == WIPE_ZERO || method == WIPE_SHRED;
}

Sanitization erasure_sanitization(const Erasure *erasure)
{
    if (erasure->result != ERASURE_SUCCEEDED || erasure->kind != STORAGE_DEVICE)
        return SANITIZATION_NONE;
    /* A key file may survive on flash, or in a backup. */
    if (erasure->report.only_key)
        return erasure->record->encryption == ENCRYPTION_EPHEMERAL ? SANITIZATION_PURGE : SANITIZATION_CLEAR;

    WipeMethod method = method_that_ran(erasure);
    if (method == WIPE_FORMAT)
        return SANITIZATION_PURGE;
    if (method == WIPE_THIN_DISCARD && erasure->report.key_dropped && erasure->record->only_ciphertext &&
        !erasure->shared)
        return SANITIZATION_CLEAR;
    /* A snapshot may share a thin volume's blocks, and keeps them as they were. */
    return overwrites(method) && !erasure->report.thin ? SANITIZATION_CLEAR : SANITIZATION_NONE;
}

static const char *verification(const Erasure *erasure)
{
    WipeMethod method = method_that_ran(erasure);
    if (erasure->result != ERASURE_SUCCEEDED)
        return "None";
    if (erasure->report.only_key)
        return "KeyGone";
    if (erasure->kind == STORAGE_TREE)
        return "Empty";
    if (overwrites(method) || method == WIPE_FORMAT || method == WIPE_THIN_DISCARD)
        return erasure->policy->verify == VERIFY_FULL ? "Full" : "Sample";
    return method == WIPE_COMMAND ? "None" : "Signatures";
}

static void set_text(json_t *object, const char *key, const char *text)
{
    _cleanup_free_ char *printable = text && *text ? text_printable(text) : NULL;
    if (printable)
        json_object_set_new(object, key, json_string(printable));
}

static void set_time(json_t *object, const char *key, uint64_t wall)
{
    _cleanup_free_ char *stamp = wall > 0 ? clock_format(wall) : NULL;
    set_text(object, key, stamp);
}

json_t *erasure_disk(const char *model, const char *serial)
{
    json_t *disk = must(json_object());
    set_text(disk, "model", model);
    set_text(disk, "serial", serial);
    return disk;
}

static void describe_storage(json_t *object, const Erasure *erasure)
{
    const json_t *only = json_array_size(erasure->disks) == 1 ? json_array_get(erasure->disks, 0) : NULL;
    _cleanup_free_ char *identity = identity_format(&erasure->record->identity);

    set_text(object, "model", erasure->model ? erasure->model : json_text_in(only, "model", NULL));
    set_text(object, "serial", erasure->serial ? erasure->serial : json_text_in(only, "serial", NULL));
    if (json_array_size(erasure->disks) > 1)
        json_object_set(object, "disks", erasure->disks);
    set_text(object, "identity", identity);
    set_text(object, "path", erasure->record->path);
    json_object_set_new(object, "bytes", json_integer((json_int_t)erasure->bytes));
}

static void describe_tenancy(json_t *object, const Record *record)
{
    /* A record keeps the names of its last PV and claim also once their data has gone. */
    const char *claim_uid = record->claim_uid ? record->claim_uid : record->tenant_uid;
    set_text(object, "pv", claim_uid || record_has_pv(record) ? record->name : NULL);
    set_text(object, "claim", claim_uid ? record->claim : NULL);
    set_text(object, "claimUID", claim_uid);
    set_text(object, "orderedBy",
             record->order != ORDER_WIPE ? "reclaimPolicy: Delete"
             : record->ordered_by        ? record->ordered_by
                                         : "an operator");
}

json_t *erasure_to_json(const Erasure *erasure)
{
    const Record *record = erasure->record;
    json_t *object = must(json_pack("{ss ss}", "id", erasure->id, "result", result_names[erasure->result]));
    if (erasure->result == ERASURE_REPEATED)
        return object;

    set_text(object, "cause", erasure->cause);
    set_text(object, "node", erasure->node_name);
    describe_storage(object, erasure);
    describe_tenancy(object, record);
    set_text(object, "requestedMethod", erasure_requested_method(erasure));
    set_text(object, "method",
             ran_by_key(erasure) ? METHOD_CRYPTO_ERASE : method_name(erasure, method_that_ran(erasure)));
    set_text(object, "fallback", erasure->report.fallback);
    set_text(object, "verification", verification(erasure));
    set_text(object, "sanitization", sanitization_names[erasure_sanitization(erasure)]);
    if (erasure->policy->method == WIPE_THIN_DISCARD)
        json_object_set_new(object, "sharedWithCopies", json_boolean(erasure->shared));
    if (record->key_id) {
        set_text(object, "encryption", encryption_names[record->encryption]);
        set_text(object, "keyID", record->key_id);
        json_object_set_new(object, "keyDestroyed", json_boolean(erasure->report.key_dropped));
    }
    set_time(object, "start", erasure->start);
    set_time(object, "end", erasure->end);
    set_text(object, "version", PACKAGE_VERSION);
    return object;
}

int erasure_result_of(const json_t *line)
{
    return text_lookup(result_names, ERASURE_RESULT_COUNT, json_text_in(line, "result", NULL));
}

bool erasure_is_record(const json_t *line)
{
    return erasure_result_of(line) < ERASURE_STARTED;
}

void erasure_close(json_t *line, uint64_t wall)
{
    set_text(line, "result", result_names[ERASURE_INTERRUPTED]);
    set_text(line, "cause", "the agent ended before it could record the outcome; the end is its next start");
    set_time(line, "end", wall);
}

bool erasure_matches(const json_t *record, const ErasureFilter *filter)
{
    if (filter->claim && !text_equal(json_text_in(record, "claim", NULL), filter->claim))
        return false;
    return !filter->serial || text_equal(json_text_in(record, "serial", NULL), filter->serial) ||
           json_find_item(json_object_get(record, "disks"), "serial", filter->serial);
}
