#include "tests/sim/contents.h"

#include <stdio.h>
#include <string.h>

#include "agent/model/keys.h"
#include "common/json.h"
#include "tests/sim/copies.h"
#include "tests/sim/world.h"

#define FINALIZER "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"
#define BEING_DELETED "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"
#define FALSE_NAMES 100 /* from here up */

ApiContent contents[CONTENT_LIMIT];
size_t content_count;

static struct {
    ApiContent contents[CONTENT_LIMIT];
    size_t count;
} backup;

void contents_reset(void)
{
    content_count = backup.count = 0;
}

bool content_is_ready(const ApiContent *content)
{
    return json_is_true(json_in(content->written, "status", "readyToUse", NULL));
}

bool content_has_error(const ApiContent *content)
{
    return json_text_in(content->written, "status", "error", "message", NULL) != NULL;
}

static bool names_snapshot_uid(const ApiContent *content)
{
    return *content->volume_id || content->bound;
}

bool content_is_released(const ApiContent *content)
{
    return content->terminating && (content->being_deleted || !names_snapshot_uid(content));
}

static json_t *handle_of(const char *id)
{
    return json_sprintf(NODE_NAME ":%s", id);
}

static json_t *render(const ApiContent *content)
{
    bool taken = *content->volume_id;
    json_t *object = must(json_pack(
        "{s{so ss s{ss} s{ss*} s[s*] ss*} s{ss ss s{so} s{ss so so*}}}", "metadata", "name",
        json_sprintf("content%u", content->name), "uid", content->uid, "labels", LABEL_NODE, NODE_NAME,
        "annotations", BEING_DELETED, content->being_deleted ? "yes" : NULL, "finalizers",
        content->protected ? FINALIZER : NULL, "deletionTimestamp",
        content->terminating ? "2000-01-01T00:00:00Z" : NULL, "spec", "driver", DYNAMIC_PROVISIONER,
        "deletionPolicy", content->deletes ? "Delete" : "Retain", "source",
        taken ? "volumeHandle" : "snapshotHandle",
        handle_of(taken ? content->volume_id : content->snapshot_id), "volumeSnapshotRef", "namespace",
        space_names[content->snapshot.space], "name", json_sprintf(SNAPSHOT_NAME, content->snapshot.number),
        "uid", names_snapshot_uid(content) ? json_sprintf("of-%s", content->uid) : NULL));
    json_auto_t *written = json_deep_copy(content->written);
    json_object_update_recursive(object, written);
    return object;
}

static json_t *render_snapshot(Name name, const char *uid, const ApiContent *bound, bool terminating)
{
    return must(json_pack("{s{ss so so ss*} s{so*}}", "metadata", "namespace", space_names[name.space],
                          "name", json_sprintf(SNAPSHOT_NAME, name.number), "uid", json_sprintf("of-%s", uid),
                          "deletionTimestamp", terminating ? "2000-01-01T00:00:00Z" : NULL, "status",
                          "boundVolumeSnapshotContentName",
                          bound ? json_sprintf("content%u", bound->name) : NULL));
}

static void show_snapshot(const ApiContent *content)
{
    if (content->snapshot_exists)
        object_put(COLLECTION_SNAPSHOTS,
                   render_snapshot(content->snapshot, content->uid, content->bound ? content : NULL,
                                   content->snapshot_terminating));
}

static void remove_snapshot(ApiContent *content)
{
    _cleanup_free_ char *key =
        xasprintf("%s/" SNAPSHOT_NAME, space_names[content->snapshot.space], content->snapshot.number);
    if (content->snapshot_exists)
        object_remove(COLLECTION_SNAPSHOTS, key);
    content->snapshot_exists = false;
}

static void remove_content(ApiContent *content)
{
    _cleanup_free_ char *name = xasprintf("content%u", content->name);
    if (content->exists)
        object_remove(COLLECTION_CONTENTS, name);
    content->exists = false;
    content->needs_since = 0;
}

/* The controllers' work, one write at a time. The two do not wait for each other. */
static void reconcile(void *argument)
{
    ApiContent *content = argument;
    bool live = content->exists && !content->terminating;
    bool leaving = content->snapshot_exists && content->snapshot_terminating;
    if (content->exists && !content->labelled && one_in(2))
        content->labelled = true;
    else if (live && !content->protected)
        content->protected = true;
    else if (live && content->snapshot_exists && !content->bound && !leaving)
        content->bound = content->was_bound = true;
    else if (leaving && content->exists && names_snapshot_uid(content) && !content->being_deleted)
        content->being_deleted = true;
    else if (leaving && live && content->being_deleted && content->deletes)
        content->terminating = true;
    else if (leaving && !(content->exists && content->being_deleted && content->deletes))
        remove_snapshot(content);
    else if (!content->exists || content->labelled)
        return;
    content_update(content);
    world_provoke();
}

void content_update(ApiContent *content)
{
    steps_cancel(content);
    step_after(random_lag(2 * USEC_PER_SEC), reconcile, content);
    show_snapshot(content);
    if (content->exists && content->terminating && !content->protected) {
        trace("content%u is gone", content->name);
        remove_content(content);
    }
    if (!content->exists)
        return;

    trace("content%u (%s, for %s/" SNAPSHOT_NAME "): %s%s%s%s%s%s%s", content->name, content->snapshot_id,
          space_names[content->snapshot.space], content->snapshot.number,
          content->deletes ? "Delete" : "Retain", content->labelled ? "" : ", unlabelled",
          content->bound ? ", bound" : "", content_is_ready(content) ? ", ready" : "",
          content_has_error(content) ? ", failed" : "", content->terminating ? ", terminating" : "",
          content_is_released(content) ? ", released" : "");
    if (!content->labelled || (content_is_released(content) && content->deletes))
        content->needs_since = 0;
    else if (!content->needs_since)
        content->needs_since = clock_now();
    if (content->labelled)
        object_put(COLLECTION_CONTENTS, render(content));
}

static bool is_in_use(Name name)
{
    FOREACH_CONTENT(content)
    if (content->snapshot_exists && name_equal(content->snapshot, name))
        return true;
    return false;
}

static ApiContent *add(ApiContent model)
{
    if (content_count == CONTENT_LIMIT)
        sim_fail("contents pile up");
    ApiContent *content = &contents[content_count++];
    *content = model;
    content->exists = true;
    content->written = json_object();
    snprintf(content->uid, sizeof content->uid, "00000000-0000-4000-9000-%012u", (unsigned)content_count);
    return content;
}

/* Names come round again, so a retained content may name another's VolumeSnapshot, by all but its UID. */
static ApiContent *add_for(Space space, bool deletes)
{
    Name name = {space == SPACE_COUNT ? SPACE_OWN : space, space == SPACE_COUNT ? FALSE_NAMES - 1 : 0};
    while (is_in_use(name))
        name.number++;
    return add((ApiContent){.name = (unsigned)content_count + 1,
                            .deletes = deletes,
                            .snapshot = name,
                            .snapshot_exists = space != SPACE_COUNT});
}

ApiContent *content_take(Space space, const char *volume_id, bool deletes)
{
    ApiContent *content = add_for(space, deletes);
    snprintf(content->volume_id, sizeof content->volume_id, "%s", volume_id);
    memcpy(content->snapshot_id, content->uid, sizeof content->uid);
    trace("content%u asks for a snapshot of %s", content->name, volume_id);
    content_update(content);
    return content;
}

ApiContent *content_import(Space space, const char *snapshot_id, bool deletes)
{
    ApiContent *content = add_for(space, deletes);
    snprintf(content->snapshot_id, sizeof content->snapshot_id, "%s", snapshot_id);
    trace("content%u is pre-provisioned", content->name);
    content_update(content);
    return content;
}

/* If it can, it takes the name of the content's own VolumeSnapshot. */
Name content_claim_falsely(Space space, const ApiContent *content)
{
    Name name = {space, content->snapshot.number};
    if (is_in_use(name))
        name.number = FALSE_NAMES + content->name;
    trace("%s/" SNAPSHOT_NAME " claims content%u", space_names[space], name.number, content->name);
    object_put(COLLECTION_SNAPSHOTS, render_snapshot(name, "nobody", content, false));
    return name;
}

static ApiContent *find(const char *name)
{
    FOREACH_CONTENT(content)
    if (content->exists && content->name == strtoul(name + strlen("content"), NULL, 10))
        return content;
    return NULL;
}

KubeOutcome contents_handle(KubeMethod method, const char *name, const json_t *body)
{
    const json_t *shown = json_object_get(objects_in(COLLECTION_CONTENTS), name);
    ApiContent *content = find(name);
    if (method != KUBE_MERGE_PATCH)
        sim_fail("no loss: the agent may only patch %s", name);
    if (!content)
        return KUBE_NOT_FOUND;
    const char *version = json_text_in(body, "metadata", "resourceVersion", NULL);
    if (version && !text_equal(version, json_text_in(shown, "metadata", "resourceVersion", NULL)))
        return KUBE_CONFLICT;

    json_auto_t *patch = json_deep_copy(body);
    json_t *metadata = json_object_get(patch, "metadata");
    bool lets_go = json_object_get(metadata, "finalizers") != NULL;
    json_object_del(metadata, "finalizers");
    json_object_del(metadata, "resourceVersion");
    json_object_del(metadata, "uid");
    content->written = json_deep_copy(content->written);
    json_object_update_recursive(content->written, patch);
    if (json_in(patch, "status", "error", "message", NULL))
        trace("    its error: %s", json_text_in(patch, "status", "error", "message", NULL));

    if (lets_go)
        copies_check_let_go(content);
    else if (content_is_released(content) && content->deletes && !content->confirmed)
        content->confirmed = clock_now();
    if (json_is_true(json_in(patch, "status", "readyToUse", NULL)))
        copies_check_ready(content);
    content->was_ready |= content_is_ready(content);
    content->protected &= !lets_go;
    content_update(content);
    return KUBE_OK;
}

void contents_back_up(void)
{
    backup.count = content_count;
    memcpy(backup.contents, contents, content_count * sizeof *contents);
}

static void lose(ApiContent *content)
{
    steps_cancel(content);
    remove_snapshot(content);
    remove_content(content);
}

/* A restore takes back nothing that the agent may have begun, or has seen. */
void contents_restore(void)
{
    FOREACH_CONTENT(content)
    lose(content);
    for (size_t i = 0; i < backup.count; i++) {
        ApiContent saved = backup.contents[i];
        saved.confirmed = contents[i].confirmed;
        saved.needs_since = 0;
        saved.was_bound = contents[i].was_bound;
        contents[i] = saved;
        content_update(&contents[i]);
    }
}

void contents_renew(void)
{
    for (size_t i = 0, count = content_count; i < count; i++) {
        const ApiContent old = contents[i];
        lose(&contents[i]);
        if (!old.exists || !old.was_ready)
            continue;
        ApiContent *content = add((ApiContent){.name = old.name,
                                               .labelled = old.labelled,
                                               .deletes = old.deletes,
                                               .snapshot = old.snapshot,
                                               .snapshot_exists = old.snapshot_exists});
        memcpy(content->snapshot_id, old.snapshot_id, sizeof old.snapshot_id);
        content_update(content);
    }
}
