#include "discovery/use.h"

#include <libmount.h>

#include "discovery/use_survey.h"

DEFINE_CLEANUP(struct libmnt_table *, mnt_unref_table)
DEFINE_CLEANUP(struct libmnt_iter *, mnt_free_iter)

static void survey_clear(Survey *survey)
{
    for (MountView view = 0; view < VIEW_COUNT; view++)
        cached_unref(survey->tables[view]);
    text_list_clear(&survey->swaps);
}

static int read_swaps(TextList *swaps, Error *error)
{
    _cleanup_(mnt_unref_tablep) struct libmnt_table *table = must(mnt_new_table());
    int r = mnt_table_parse_swaps(table, "/proc/swaps");
    if (r < 0 && r != -ENOENT) /* a kernel without swap has no such file */
        return error_set(error, r, "cannot read /proc/swaps");

    _cleanup_(mnt_free_iterp) struct libmnt_iter *cursor = must(mnt_new_iter(MNT_ITER_FORWARD));
    for (struct libmnt_fs *entry; mnt_table_next_fs(table, cursor, &entry) == 0;)
        if (mnt_fs_get_source(entry))
            text_list_add(swaps, mnt_fs_get_source(entry));
    return 0;
}

static int survey_read(Survey *survey, Error *error)
{
    int r = read_swaps(&survey->swaps, error);
    for (MountView view = 0; r >= 0 && view < VIEW_COUNT; view++)
        r = host_mounts(survey->host, view, &survey->tables[view], error);
    return r;
}

bool use_weigh(Finding *found, Finding next)
{
    if (found->verdict == VERDICT_OK || (next.by_host && !found->by_host)) {
        finding_clear(found);
        *found = next;
    } else {
        finding_clear(&next);
    }
    return found->by_host;
}

Finding use_run(const Survey *survey, UseCheck *const *checks)
{
    Finding found = {0};
    while (*checks && !use_weigh(&found, (*checks)(survey)))
        checks++;
    return found;
}

static bool kubelet_mounts(const Survey *survey, const Place *root)
{
    for (size_t t = 0; t < TABLE_COUNT; t++) {
        const PlaceEntry *entries = survey->tables[t]->by_root;
        Span span = mounts_within(survey->tables[t], root);
        for (size_t i = span.first; i < span.end && place_compare(&entries[i].place, root) == 0; i++)
            if (entries[i].mount->for_pod)
                return true;
    }
    return false;
}

bool use_describe_mount(const Survey *survey, const Mount *mount, char **ret_where)
{
    if (mount->viewer == 0) {
        *ret_where = xstrdup(mount->target);
        return mount->for_pod;
    }
    _cleanup_free_ char *name = process_name(survey->host, mount->viewer);
    *ret_where = xasprintf("%s, in the mount namespace of %s", mount->target, name);
    return mount->for_pod || (mount->in_container && kubelet_mounts(survey, &mount->root)) ||
           !process_is_hosts(survey->host, mount->viewer);
}

Finding use_writer_finding(const Survey *survey, const Writer *writer, const char *what)
{
    _cleanup_free_ char *name = process_name(survey->host, writer->pid);
    Finding finding = finding_make(VERDICT_OPEN_FOR_WRITING, "%s has %s open for writing", name, what);
    finding.by_host = process_is_hosts(survey->host, writer->pid);
    return finding;
}

Finding use_swap_finding(const char *what)
{
    Finding finding = finding_make(VERDICT_SWAP, "%s is in use as swap", what);
    finding.by_host = true;
    return finding;
}

static Finding look(Survey survey, const Users *users, UseProbe probe)
{
    survey.users = users;
    survey.tables[TABLE_OTHERS] = users->mounts;
    return survey.storage->kind == STORAGE_TREE ? use_of_tree(&survey) : use_of_device(&survey, probe);
}

static Finding find_user(const Survey *survey, UseProbe probe, Freshness freshness)
{
    /* The node's own disks are checked again at each change of mounts, which must not cost a scan. */
    MountTable no_mounts = {.count = 0};
    const Users nobody = {.mounts = &no_mounts};
    Finding found = probe == USE_PODS_ONLY ? (Finding){0} : look(*survey, &nobody, USE_HELD_BY_CALLER);
    if (found.by_host || found.verdict == VERDICT_MULTIPATH_MEMBER)
        return found;
    finding_clear(&found);

    /* After the survey's tables were read: the scan leaves out copies of their mounts, which may outlast
     * them. */
    Error error;
    _cleanup_cached_ Users *users = NULL;
    if (users_get(survey->host, freshness, &users, &error) < 0)
        return finding_unreadable(&error);
    return look(*survey, users, probe);
}

static Finding check(Host *host, const Storage *storage, UseProbe probe, Freshness freshness)
{
    if (storage->kind == STORAGE_NONE)
        return finding_make(VERDICT_UNREADABLE, "there is no storage whose use could be checked");

    Error error;
    _cleanup_(survey_clear) Survey survey = {.host = host, .storage = storage};
    if (survey_read(&survey, &error) < 0)
        return finding_unreadable(&error);

    Finding found = find_user(&survey, probe, freshness);
    if (found.detail) {
        /* A tenant chooses the names of its files, mounts and processes. */
        _cleanup_free_ char *raw = found.detail;
        found.detail = text_printable(raw);
    }
    return found;
}

Finding use_check(Host *host, const Storage *storage, UseProbe probe)
{
    return check(host, storage, probe, SCAN_RECENT);
}

Finding use_check_afresh(Host *host, const Storage *storage, UseProbe probe)
{
    return check(host, storage, probe, SCAN_FRESH);
}
