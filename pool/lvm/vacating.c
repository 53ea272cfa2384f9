/* The owner of a borrowed group would hand the extents that a volume leaves to its next volume as they are.
 * So they are set aside to be zeroed, and a note in the state directory keeps them in mind until then. */
#include "common/file.h"
#include "pool/lvm/session.h"

static char *note_path(const char *state_dir, const Group *group)
{
    return xasprintf("%s/lvm/%s.vacating", state_dir, group->uuid);
}

bool group_is_vacating(const char *state_dir, const Group *group)
{
    _cleanup_free_ char *path = group->borrowed && state_dir ? note_path(state_dir, group) : NULL;
    return path && access(path, F_OK) == 0;
}

/* It adds to any note that a crash has left. */
static int write_note(const Session *session, const LogicalVolume *lv, Error *error)
{
    const char *state_dir = session->pool->request->state_dir;
    _cleanup_free_ char *directory = path_join(state_dir, "lvm");
    _cleanup_free_ char *path = note_path(state_dir, &session->group);
    json_auto_t *earlier = json_load_file(path, 0, NULL);
    _cleanup_(extents_clear) Extents all = extents_from_json(json_object_get(earlier, "runs"));
    extents_add_all(&all, &lv->all);

    json_auto_t *note = must(json_pack("{ss so}", "id", lv->id, "runs", extents_to_json(&all)));
    _cleanup_free_ char *text = must(json_dumps(note, JSON_COMPACT));
    int r = directory_create(directory, 0700, error);
    return r < 0 ? r : file_replace(path, text, error);
}

static int set_aside(Session *session, const char *id, const Extents *left, Error *error)
{
    const Group *group = &session->group;
    _cleanup_free_ char *name = xasprintf(NAME_PREFIX "%s" VACATED_SUFFIX, id);

    /* Where lvm makes no volume, they are zeroed at once, under the lock. */
    if (group->lost_count > 0 || !extents_contain(&group->free, left))
        return session_zero(session, left, false, error);
    if (!map_get(&group->lvs_by_name, name))
        return session_set_aside(session, name, left, error);

    TextList words = lvm_words("lvextend", "--stripes=1", "--alloc=normal", NULL);
    words_add(&words, "--extents=+%ju", (uintmax_t)extents_total(left));
    words_add_lv(&words, group, name);
    words_add_extents(&words, group, left);
    return session_run(session, words, error);
}

int session_vacate(Session *session, Error *error)
{
    const Group *group = &session->group;
    const char *state_dir = session->pool->request->state_dir;
    if (!group->section || !group_is_vacating(state_dir, group))
        return 0;
    _cleanup_free_ char *path = note_path(state_dir, group);
    json_auto_t *note = json_load_file(path, 0, NULL);
    const char *id = json_string_value(json_object_get(note, "id"));
    _cleanup_(extents_clear) Extents left = extents_from_json(json_object_get(note, "runs"));

    /* The group may have changed in any way since a crash. */
    _cleanup_(extents_clear) Extents unused = {0};
    FOREACH_PV_OF(pv, group)
        extents_add(&unused, (ExtentRun){pv->key, 0, pv->extent_count});
    FOREACH_LV_OF(lv, group)
        extents_remove(&unused, &lv->own);
    extents_keep(&left, &unused);

    int r = left.count > 0 && id && pool_id_is_valid(id) ? set_aside(session, id, &left, error) : 0;
    return r >= 0 && unlink(path) < 0 ? error_set(error, errno, "cannot remove %s", path) : r;
}

int session_run_vacating(Session *session, const LogicalVolume *lv, TextList words, Error *error)
{
    int r = session->group.borrowed ? write_note(session, lv, error) : 0;
    if (r < 0) {
        text_list_clear(&words);
        return r;
    }
    r = session_run(session, words, error);
    return r < 0 ? r : session_vacate(session, error);
}
