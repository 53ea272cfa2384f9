#include "agent/node/storage/disk_search.h"

#include "discovery/device.h"

typedef struct Sought {
    Record *record;
    char *node;
    size_t matches;
} Sought;

typedef struct SearchJob {
    Job job;
    DiskSearch *search;
    Host *host;
    Sought *items;
    Whereabouts *answers; /* one for each item, once it is done */
    size_t count;
    bool has_news; /* some item is not in the last result */
} SearchJob;

static void job_free(SearchJob *job)
{
    for (size_t i = 0; job && i < job->count; i++) {
        record_free(job->items[i].record);
        free(job->items[i].node);
    }
    if (job) {
        free(job->items);
        free(job->answers);
    }
    free(job);
}

static IdentityKind kind_of(const Device *device)
{
    switch (device->type) {
    case DEVICE_DISK:
        return IDENTITY_DISK;
    case DEVICE_PARTITION:
        return IDENTITY_PARTITION;
    case DEVICE_LOOP:
        return IDENTITY_LOOP;
    default:
        return IDENTITY_MAPPING;
    }
}

/* Leaves most other disks unopened. */
static bool is_candidate(const SearchJob *job, const Device *device)
{
    for (size_t i = 0; i < job->count; i++) {
        const Record *record = job->items[i].record;
        if (record->identity.kind == kind_of(device) &&
            (!record->serial || text_equal(record->serial, device->serial)))
            return true;
    }
    return false;
}

static void job_work(Job *base)
{
    SearchJob *job = (SearchJob *)base;
    _cleanup_(device_list_clear) DeviceList devices = {0};
    Error error;
    if (device_list_read(job->host, &devices, &error) < 0)
        return;

    for (size_t i = 0; i < devices.count; i++) {
        if (!is_candidate(job, &devices.items[i]))
            continue;
        _cleanup_(storage_clear) Storage storage = {0};
        storage_probe(job->host, devices.items[i].node, &storage);
        for (Sought *item = job->items; item < job->items + job->count; item++) {
            if (record_may_use(item->record, &storage.identity)) {
                text_set(&item->node, devices.items[i].node);
                item->matches++;
            }
        }
    }
}

static void job_done(Job *base)
{
    SearchJob *job = (SearchJob *)base;
    DiskSearch *search = job->search;
    job->answers = xcalloc(job->count, sizeof *job->answers);
    for (size_t i = 0; i < job->count; i++)
        job->answers[i] = (Whereabouts){job->items[i].record->id, job->items[i].matches > 0};

    job_free(take_ptr(&search->result));
    if (search->outdated)
        job_free(take_ptr(&search->running));
    else
        search->result = take_ptr(&search->running);
    wake_up(&search->wake);
}

bool disk_search_find(DiskSearch *search, const Record *record, const char **ret_node)
{
    if (!search->wanted)
        search->wanted = xcalloc(1, sizeof *search->wanted);
    *ARRAY_APPEND(search->wanted->items, search->wanted->count) = (Sought){.record = record_copy(record)};

    for (size_t i = 0; search->result && i < search->result->count; i++) {
        const Sought *item = &search->result->items[i];
        if (item->record->id != record->id || item->record->epoch != record->epoch)
            continue;
        /* Of a clone, or of two paths to one disk, either could be the wrong one. */
        *ret_node = item->matches == 1 ? item->node : NULL;
        return true;
    }
    search->wanted->has_news = true;
    return false;
}

void disk_search_run(DiskSearch *search)
{
    SearchJob *job = take_ptr(&search->wanted);
    if (!job)
        job_free(take_ptr(&search->result));
    if (!job || !job->has_news || search->running) {
        job_free(job);
        return;
    }
    job->job = (Job){.work = job_work, .done = job_done};
    job->search = search;
    job->host = search->host;
    search->running = job;
    search->outdated = false;
    workers_submit(search->workers, &job->job);
}

void disk_search_describe(const DiskSearch *search, Snapshot *snapshot)
{
    snapshot->sought = search->result ? search->result->answers : NULL;
    snapshot->sought_count = search->result ? search->result->count : 0;
}

void disk_search_devices_changed(DiskSearch *search)
{
    search->outdated = true;
    if (!search->result)
        return;
    job_free(take_ptr(&search->result));
    wake_up(&search->wake);
}
