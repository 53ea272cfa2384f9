#include "agent/cli/listing.h"

#include "common/clock.h"

uint64_t json_number_at(const json_t *object, const char *key)
{
    json_int_t number = json_integer_value(json_object_get(object, key));
    return number > 0 ? (uint64_t)number : 0;
}

static ListedProgress progress_from_json(const json_t *json)
{
    return (ListedProgress){
        .method = json_text_in(json, "method", NULL),
        .done_bytes = json_number_at(json, "doneBytes"),
        .total_bytes = json_number_at(json, "totalBytes"),
        .bytes_per_second = json_number_at(json, "bytesPerSecond"),
        .elapsed_seconds = json_number_at(json, "elapsedSeconds"),
        .seconds_left = json_number_at(json, "secondsLeft"),
    };
}

static Row row_from_json(json_t *json)
{
    const char *state_name = json_text_in(json, "state", NULL);
    int state = text_lookup(volume_state_names, VOLUME_STATE_COUNT, state_name);

    return (Row){
        .json = json,
        .name = json_text_in(json, "name", NULL),
        .class_name = json_text_in(json, "class", NULL),
        .path = json_text_in(json, "path", NULL),
        .volume_mode = json_text_in(json, "volumeMode", NULL),
        .state_name = state_name ? state_name : "Unknown",
        .reason = json_text_in(json, "reason", NULL),
        .message = json_text_in(json, "message", NULL),
        .remedy = json_text_in(json, "remedy", NULL),
        .claim = json_text_in(json, "claim", NULL),
        .identity = json_text_in(json, "identity", NULL),
        .kind = json_text_in(json, "kind", NULL),
        .device = json_text_in(json, "device", NULL),
        .model = json_text_in(json, "model", NULL),
        .serial = json_text_in(json, "serial", NULL),
        .slot = json_text_in(json, "slot", NULL),
        .media = json_text_in(json, "media", NULL),
        .state = state < 0 ? VOLUME_PENDING : (VolumeState)state,
        .capacity = json_number_at(json, "capacityBytes"),
        .wipe_at = clock_parse(json_text_in(json, "wipeAt", NULL)),
        .has_pv = json_is_true(json_object_get(json, "hasPV")),
        .cordoned = json_is_true(json_object_get(json, "cordoned")),
        .weak_identity = json_is_true(json_object_get(json, "weakIdentity")),
        .progress = progress_from_json(json_object_get(json, "wipe")),
    };
}

Listing listing_from_json(json_t *status)
{
    const json_t *volumes = json_object_get(status, "volumes");
    Listing listing = {.json = status, .count = json_array_size(volumes)};

    listing.rows = xcalloc(listing.count + 1, sizeof *listing.rows);
    for (size_t i = 0; i < listing.count; i++)
        listing.rows[i] = row_from_json(json_array_get(volumes, i));
    return listing;
}

void listing_clear(Listing *listing)
{
    json_decref(listing->json);
    free(listing->rows);
    *listing = (Listing){0};
}

int listing_request(const char *state_dir, const ControlRequest *request, Listing *listing, Error *error)
{
    static const ControlRequest status_request = {.command = CONTROL_STATUS};

    json_t *status = NULL;
    int r = control_call(state_dir, request ? request : &status_request, &status, error);
    if (r < 0)
        return r;

    listing_clear(listing);
    *listing = listing_from_json(status);
    return 0;
}

void listing_narrow(Listing *listing, const Row *row)
{
    json_t *volumes = must(json_array());
    if (row) {
        json_array_append(volumes, row->json);
        listing->rows[0] = *row;
    }
    listing->count = row != NULL;
    json_object_set_new(listing->json, "volumes", volumes);
}

/* The stored form of one identity can change, as when the storage is first put on record. */
bool row_has_storage(const Row *row, const char *identity)
{
    _cleanup_(identity_clear) Identity a = {0};
    _cleanup_(identity_clear) Identity b = {0};

    if (text_equal(row->identity, identity))
        return true;
    return row->identity && identity && identity_parse(row->identity, &a, NULL) >= 0 &&
           identity_parse(identity, &b, NULL) >= 0 && identity_compare(&a, &b) == IDENTITY_SAME;
}

const Row *listing_find_again(const Listing *listing, const Row *earlier)
{
    for (const Row *row = listing->rows; row < listing->rows + listing->count; row++)
        if (text_equal(row->name, earlier->name) && row_has_storage(row, earlier->identity))
            return row;
    return NULL;
}

const char *row_label(const Row *row)
{
    if (row->path)
        return row->path;
    return row->name ? row->name : "a volume";
}
