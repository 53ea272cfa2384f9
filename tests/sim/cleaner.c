/* A wipe in several steps, which keeps the contract of cleaner/wipe.h. It reads nothing back, so that a wrong
 * position to resume from shows as a leak. */
#include <fcntl.h>

#include "cleaner/wipe.h"
#include "discovery/use.h"
#include "tests/sim/erasures.h"
#include "tests/sim/files.h"
#include "tests/sim/keys.h"
#include "tests/sim/process.h"
#include "tests/sim/promises.h"
#include "tests/sim/rules.h"
#include "tests/sim/world.h"

typedef struct Run {
    Volume *volume;
    unsigned attachment;
    WipePosition position;
    bool writing;
} Run;

/* The check before a wipe resumes. It is for writes that the agent could not have known of, so only those
 * count. */
static bool was_written_behind(const Volume *volume, const WipePosition *position)
{
    for (size_t i = 0; i < position->offset && volume_cell(volume, i); i++)
        if (volume_cell(volume, i)->bytes.in_ambush)
            return true;
    return false;
}

static Run *begin(const WipeRequest *request, Finding *ret_finding)
{
    _cleanup_(storage_clear) Storage storage = {0};
    if (storage_open(NULL, request->path, request->identity, O_RDONLY, &storage) < 0) {
        *ret_finding = finding_make(storage.finding.verdict, "%s", storage.finding.detail);
        return NULL;
    }
    Volume *volume = volume_of(&storage.identity);
    if (volume->locked) {
        *ret_finding = finding_make(VERDICT_CLEANER_RUNNING, "%s is locked", volume->name);
        return NULL;
    }

    if (was_written_behind(volume, &request->resume)) {
        *ret_finding = finding_make(VERDICT_NOT_ZERO, "someone wrote to %s", volume->name);
        ret_finding->by_host = true;
        return NULL;
    }

    /* Zeros would fill a thin pool, and any other storage may keep what is discarded. */
    if ((request->policy->method == WIPE_THIN_DISCARD) != (volume->store != NULL))
        sim_fail("no leak: %s gets the wipe %s", volume->name, wipe_method_names[request->policy->method]);

    Run *run = xcalloc(1, sizeof *run);
    *run = (Run){volume, volume->attachment,
                 .position = {.method = request->policy->method, .size = volume->size}};
    if (request->resume.method == run->position.method && request->resume.size == run->position.size)
        run->position = request->resume;
    volume->locked = true;
    return run;
}

static void wipe_cell(Run *run)
{
    Cell *cell = volume_cell(run->volume, run->position.offset++);
    trace("    the wipe of %s takes cell %td", run->volume->name, cell - cells);
    promises_check_wipe(run->volume, cell);
    rules_check_wipe(cell);
    promises_note_wipe(run->volume);
    volume_count_write(run->volume);
    if (run->volume->marked)
        pool_erase_table(run->volume);

    if (cell->bytes.tenant)
        cell->unflushed = cell->bytes;
    bool quick = run->position.method == WIPE_QUICK && run->volume->kind != IDENTITY_FILESYSTEM;
    cell->bytes = (Bytes){.tenant = quick ? cell->bytes.tenant : 0,
                          .cipher = quick ? cell->bytes.cipher : 0,
                          .noise = quick && cell->bytes.noise,
                          .excused = quick};
    cell->kept = quick;
}

static void flush(const Run *run, const WipeObserver *observer)
{
    volume_flush(run->volume);
    if (run->volume->kind != IDENTITY_FILESYSTEM)
        observer->flushed(observer->userdata, &run->position);
}

/* True if nothing more is to be done. */
static bool drop_key(Run *run, const WipeRequest *request)
{
    const KeyDrop *drop = request->key_drop;
    mapping_remove(run->volume);
    if (!drop)
        return false;
    request->report->key_dropped =
        drop->run(VOLUME_FD + (int)(run->volume - volumes), drop->userdata, NULL) > 0;
    request->report->only_key = request->report->key_dropped && drop->suffices;
    if (request->report->only_key)
        keys_check_sufficient(run->volume);
    return request->report->only_key;
}

static WipeOutcome end(Run *run, WipeOutcome outcome)
{
    tally->wipes += outcome == WIPE_DONE;
    if (outcome == WIPE_DONE)
        erasures_note_wiped(run->volume);
    run->volume->locked = false;
    free(run);
    return outcome;
}

STAND_IN(WipeOutcome, wipe_run, Host *host, const WipeRequest *request, const WipeObserver *observer,
         Finding *ret_finding)
{
    Run *run = *job_state() ? *job_state() : begin(request, ret_finding);
    if (!run)
        return WIPE_REFUSED;
    *job_state() = run;

    const Volume *volume = run->volume;
    if (volume->attachment != run->attachment || world_strikes(FAULT_IO_ERRORS, 10)) {
        *ret_finding = finding_make(VERDICT_UNREADABLE, "cannot write %s", volume->name);
        return end(run, WIPE_FAILED);
    }
    if (volume_is_used(volume)) {
        *ret_finding = use_check(host, &(Storage){.identity = *request->identity}, USE_HELD_BY_CALLER);
        return end(run, WIPE_REFUSED);
    }

    WipeSignal signal = observer->poll(observer->userdata);
    if (signal == WIPE_STOP)
        return end(run, WIPE_STOPPED);
    if (signal == WIPE_GO && !run->writing && observer->writing) {
        run->writing = true;
        observer->writing(observer->userdata);
        if (drop_key(run, request))
            return end(run, WIPE_DONE);
    }
    if (signal == WIPE_GO && !volume_cell(volume, run->position.offset)) {
        flush(run, observer);
        return end(run, WIPE_DONE);
    }
    if (signal == WIPE_GO) {
        wipe_cell(run);
        if (one_in(2))
            flush(run, observer);
        world_provoke();
    }
    job_continue(signal == WIPE_GO ? random_span(20 * USEC_PER_SEC) : USEC_PER_SEC);
    return WIPE_STOPPED;
}
