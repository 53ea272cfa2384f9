/* Gives storage without a PV the encryption that its next PV must have. Storage with data keeps what it has.
 */
#include <inttypes.h>

#include "agent/plan/dynamic.h"

/* A disk that is to be a pool is not itself encrypted. */
Encryption encryption_wanted(const Entry *entry)
{
    return entry->class && !entry->pool ? entry->class->encryption : ENCRYPTION_NONE;
}

/* A UUID of version 4. */
static char *make_key_id(const Planner *planner, const Volume *volume)
{
    if (volume_is_thin(&volume->entry->pool_volume))
        return xstrdup(volume->entry->pool_volume.id);
    uint64_t high = planner->snapshot->random;
    _cleanup_free_ char *salt =
        xasprintf("%" PRIu64 " %s", high, identity_key(&volume->entry->storage.identity));
    uint64_t low = text_digest(salt);
    return xasprintf("%08" PRIx64 "-%04" PRIx64 "-4%03" PRIx64 "-8%03" PRIx64 "-%012" PRIx64,
                     high & 0xffffffff, high >> 32 & 0xffff, high >> 48 & 0xfff, low >> 48 & 0xfff,
                     low & 0xffffffffffff);
}

static bool require_mapping_or_say(Planner *planner, Volume *volume, bool may_format)
{
    bool open = require_mapping(planner, volume, may_format);
    say_mapping_trouble(planner, volume, VOLUME_WAITING);
    return open;
}

/* A header that is not on record is believed, since that loses nothing. But the tenant of a plain volume may
 * have put one there for itself. */
static bool adopt_header(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    const CryptHeader *header = &volume->entry->inspection.header;
    bool was_plain = record->offer && record->claim && !record->key_id &&
                     encryption_wanted(volume->entry) == ENCRYPTION_NONE;
    const PoolVolume *made = &volume->entry->pool_volume;
    if (volume_is_thin(made))
        was_plain = !made->encrypted || !text_equal(header->id, made->id);
    if (!header->complete || was_plain || text_equal(header->id, record->key_id))
        return false;
    Record *next = volume_edit(planner, volume);
    record_drop_key(next);
    next->encryption = header->mode;
    next->key_id = xstrdup(header->id);
    return true;
}

static bool is_inspected(const Volume *volume)
{
    const Inspection *inspection = &volume->entry->inspection;
    return inspection->done && !inspection->stale && inspection->epoch == volume->record->epoch;
}

/* At once, since the wipe of another disk with the same header spares only a key that is on record. */
bool plan_kept_header(Planner *planner, Volume *volume)
{
    return volume->record && volume->record->state == RECORD_KEPT && is_inspected(volume) &&
           adopt_header(planner, volume);
}

/* For a key whose header was never written, as when its directory was refused. */
static bool drop_unmade_key(Planner *planner, Volume *volume)
{
    const Entry *entry = volume->entry;
    const Record *record = volume->record;
    if (!record->key_id || record->mapped_path || entry->storage.mapping.node || entry->crypt.running ||
        *entry->inspection.header.id)
        return false;
    record_drop_key(volume_edit(planner, volume));
    return true;
}

static bool require_kept_encryption(Planner *planner, Volume *volume)
{
    return !adopt_header(planner, volume) && !drop_unmade_key(planner, volume) &&
           (!volume->record->key_id || require_mapping_or_say(planner, volume, false));
}

/* For storage on which data has been found. */
void doubt_ciphertext(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    /* No later look may see it, as when the mapping is closed. */
    if (record && !record_is_dirty(record) && text_equal(volume->entry->inspection.header.id, record->key_id))
        volume_apply(planner, volume, EVENT_DATA_SUSPECTED);
    else if (record && record->only_ciphertext)
        volume_edit(planner, volume)->only_ciphertext = false;
}

/* For storage that holds nobody's data. */
static bool require_new_mapping(Planner *planner, Volume *volume)
{
    if (has_its_mapping(volume) || !volume->record->fingerprint.known)
        return require_mapping_or_say(planner, volume, true);
    volume_edit(planner, volume)->fingerprint = (Fingerprint){0}; /* the step may write */
    return false;
}

/* Like an operator's order, the wipe is dropped if the storage leaves, is used or is written to meanwhile. */
static void order_own_wipe(Planner *planner, Volume *volume, const char *because)
{
    volume_apply(planner, volume, EVENT_WIPE_ORDERED);
    volume->edited->fingerprint = volume->entry->inspection.fingerprint;
    text_set(&volume->edited->ordered_by, because);
    volume->edited->own_wipe = true;
}

/* For storage that has passed its inspection. One with a key is opened first, since only then has that seen
 * inside. */
bool require_no_key(Planner *planner, Volume *volume)
{
    if (!volume->record || !volume->record->key_id)
        return true;
    if (volume->entry->pool_volume.fresh || require_new_mapping(planner, volume))
        order_own_wipe(planner, volume, "localvol, for a key that no claim has used");
    return false;
}

/* A claim may have come and gone unseen, and no sample can show that the noise behind a mapping hides
 * nothing. A pool's volume is claimed before its path leads anywhere. */
bool needs_new_key(const Record *record)
{
    return record->key_id && !record->key_watched && record->kind == KIND_STATIC;
}

/* The last step before a PV or a pool is made. */
bool require_encryption(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    Encryption wanted = encryption_wanted(volume->entry);
    if (record_is_dirty(record))
        return require_kept_encryption(planner, volume);
    if (record && record->key_id)
        return record->encryption == wanted && !needs_new_key(record)
                   ? require_new_mapping(planner, volume)
                   : !drop_unmade_key(planner, volume) && require_no_key(planner, volume);

    if (wanted != ENCRYPTION_NONE) {
        Record *next = volume_edit(planner, volume);
        next->encryption = wanted;
        next->key_id = make_key_id(planner, volume);
        next->key_watched = true;
        next->only_ciphertext = next->proof != PROOF_AS_IS && next->proof != PROOF_UNJUDGED;
        next->fingerprint = (Fingerprint){0};
    } else if (record && record->proof == PROOF_NOISE) {
        order_own_wipe(planner, volume, "localvol, since the class is no longer encrypted");
    }
    return !volume->edited;
}

static bool shows_write(const Volume *volume)
{
    const Inspection *inspection = &volume->entry->inspection;
    return verdict_is_data(inspection->finding.verdict) ||
           fingerprint_shows_write(&volume->record->fingerprint, &inspection->fingerprint);
}

/* A claim may have come and gone unseen. */
static bool is_seen_unwritten(const Volume *volume)
{
    return is_inspected(volume) && volume->entry->inspection.finding.verdict == VERDICT_OK &&
           !shows_write(volume);
}

static bool is_unconfigured(const Planner *planner, const Volume *volume)
{
    return !volume->class && !planner->probing && !planner->snapshot->stop.reason;
}

static bool is_idle(const Planner *planner, const Volume *volume)
{
    const Record *record = volume->record;
    if (volume->entry->pool_volume.fresh)
        return !text_equal(volume->entry->storage.mapping.id, record->key_id);
    if (!entry_is_mapped(volume->entry, record->key_id) || record->state == RECORD_WIPE_ORDERED)
        return false;
    if (volume->entry->storage.finding.verdict == VERDICT_DISK_LOST)
        return closes_for_lost_disk(planner, volume);
    if (holds_ephemeral_data(record) || (!record_is_dirty(record) && volume->entry->from_pool))
        return false;
    if (record->encryption == ENCRYPTION_EPHEMERAL && !is_seen_unwritten(volume))
        return false;
    if (!volume->class)
        return is_unconfigured(planner, volume);
    return volume_cordon(planner, volume) != CORDON_NONE ||
           (record_is_dirty(record) && record->state != RECORD_KEPT &&
            volume->class->on_existing_data != EXISTING_DATA_OFFER);
}

/* Nothing else inspects storage that has left its class. True until that has shown it to be unwritten. */
static bool plan_last_look(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    if (!is_unconfigured(planner, volume) || record->encryption != ENCRYPTION_EPHEMERAL ||
        record_is_dirty(record) || !entry_is_mapped(volume->entry, record->key_id) ||
        !may_inspect_published(planner, volume))
        return false;
    const Finding *finding = require_finding_quietly(planner, volume, NEED_SAMPLE);
    if (finding && shows_write(volume))
        volume_apply(planner, volume, EVENT_DATA_SUSPECTED);
    return !finding || volume->edited;
}

/* Closes the mapping of storage that is not about to get a PV, so that its disk can be pulled or put to other
 * use. */
bool plan_closing(Planner *planner, Volume *volume)
{
    const Record *record = volume->record;
    if (!may_act_offline(planner->snapshot))
        return false;
    if (volume->entry)
        return volume->entry->storage.mapping.node &&
               (plan_last_look(planner, volume) ||
                (is_idle(planner, volume) && !is_key_shared(planner, record) &&
                 !require_closed(planner, volume)));

    if (!record->mapped_path || planner->probing || planner->snapshot->stop.reason ||
        holds_ephemeral_data(record))
        return false;
    close_stray_mapping(planner, volume);
    text_set(&volume_edit(planner, volume)->mapped_path, NULL);
    volume->edited->key_watched = false;
    return true;
}
