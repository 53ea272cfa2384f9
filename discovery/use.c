#include "discovery/use.h"

#include <libmount.h>

#include "discovery/use_context.h"

DEFINE_CLEANUP(struct libmnt_table *, mnt_unref_table)
DEFINE_CLEANUP(struct libmnt_iter *, mnt_free_iter)

static void context_clear(UseContext *context)
{
    for (MountView view = 0; view < VIEW_COUNT; view++)
        cached_unref(context->tables[view]);
    text_list_clear(&context->swaps);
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

static int context_read(UseContext *context, Error *error)
{
    int r = read_swaps(&context->swaps, error);
    for (MountView view = 0; r >= 0 && view < VIEW_COUNT; view++)
        r = host_mounts(context->host, view, &context->tables[view], error);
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

Finding use_run(const UseContext *context, UseCheck *const *checks)
{
    Finding found = {0};
    while (*checks && !use_weigh(&found, (*checks)(context)))
        checks++;
    return found;
}

static bool kubelet_mounts(const UseContext *context, const Place *root)
{
    for (size_t t = 0; t < TABLE_COUNT; t++) {
        const PlaceEntry *entries = context->tables[t]->by_root;
        Span span = mounts_within(context->tables[t], root);
        for (size_t i = span.first; i < span.end && place_compare(&entries[i].place, root) == 0; i++)
            if (entries[i].mount->for_pod)
                return true;
    }
    return false;
}

bool use_describe_mount(const UseContext *context, const Mount *mount, char **ret_where)
{
    if (mount->viewer == 0) {
        *ret_where = xstrdup(mount->target);
        return mount->for_pod;
    }
    _cleanup_free_ char *name = process_name(context->host, mount->viewer);
    *ret_where = xasprintf("%s, in the mount namespace of %s", mount->target, name);
    return mount->for_pod || (mount->in_container && kubelet_mounts(context, &mount->root)) ||
           !process_is_hosts(context->host, mount->viewer);
}

Finding use_writer_finding(const UseContext *context, const Writer *writer, const char *what)
{
    _cleanup_free_ char *name = process_name(context->host, writer->pid);
    Finding finding = finding_make(VERDICT_OPEN_FOR_WRITING, "%s has %s open for writing", name, what);
    finding.by_host = process_is_hosts(context->host, writer->pid);
    return finding;
}

Finding use_swap_finding(const char *what)
{
    Finding finding = finding_make(VERDICT_SWAP, "%s is in use as swap", what);
    finding.by_host = true;
    return finding;
}

static Finding look(UseContext context, const Users *users, UseProbe probe)
{
    context.users = users;
    context.tables[TABLE_OTHERS] = users->mounts;
    return context.storage->kind == STORAGE_TREE ? use_of_tree(&context) : use_of_device(&context, probe);
}

static Finding find_user(const UseContext *context, UseProbe probe, Freshness freshness)
{
    /* The node's own disks are checked again at each change of mounts, which must not cost a scan. */
    MountTable no_mounts = {.count = 0};
    const Users nobody = {.mounts = &no_mounts};
    Finding found = probe == USE_PODS_ONLY ? (Finding){0} : look(*context, &nobody, USE_HELD_BY_CALLER);
    if (found.by_host || found.verdict == VERDICT_MULTIPATH_MEMBER)
        return found;
    finding_clear(&found);

    /* After the context's tables were read: the scan leaves out copies of their mounts, which may outlast
     * them. */
    Error error;
    _cleanup_cached_ Users *users = NULL;
    if (users_get(context->host, freshness, &users, &error) < 0)
        return finding_unreadable(&error);
    return look(*context, users, probe);
}

static Finding check(Host *host, const Storage *storage, UseProbe probe, Freshness freshness)
{
    if (storage->kind == STORAGE_NONE)
        return finding_make(VERDICT_UNREADABLE, "there is no storage whose use could be checked");

    Error error;
    _cleanup_(context_clear) UseContext context = {.host = host, .storage = storage};
    if (context_read(&context, &error) < 0)
        return finding_unreadable(&error);

    Finding found = find_user(&context, probe, freshness);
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
