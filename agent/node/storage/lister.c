#include "agent/node/storage/lister.h"

typedef struct ListJob {
    Operation operation;
    Host *host;
    char *directory;
    TextList globs;
    ListerResult result;
    Error error;
} ListJob;

static void groups_add(SoughtGroups *groups, const PoolKind *kind, const char *name)
{
    *ARRAY_APPEND(groups->items, groups->count) = (SoughtGroup){.kind = kind, .name = xstrdup(name)};
}

static void groups_clear(SoughtGroups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        free(groups->items[i].name);
        text_list_clear(&groups->items[i].nodes);
    }
    free(groups->items);
}

static char *device_mounted_at(Host *host, const char *directory)
{
    _cleanup_(storage_clear) Storage storage = {0};
    storage_probe(host, directory, &storage);
    return storage_is_whole_filesystem(&storage) && text_starts_with(storage.node, "/dev/")
               ? xstrdup(storage.node)
               : NULL;
}

static void list_work(Operation *operation)
{
    ListJob *list = (ListJob *)operation;
    int r = list->directory ? storage_list_directory(list->directory, &list->result.names, &list->error)
                            : device_list_read(list->host, &list->result.devices, &list->error);
    if (r >= 0 && list->directory)
        list->result.mounted = device_mounted_at(list->host, list->directory);
    if (r >= 0 && !list->directory)
        device_list_add_links(&list->result.devices, &list->globs);
    for (size_t i = 0; r >= 0 && i < list->result.groups.count; i++) {
        SoughtGroup *group = &list->result.groups.items[i];
        group->kind->find_disks(list->host, &list->result.devices, group->name, &group->nodes);
    }
    list->error.code = r < 0 ? -r : 0;
}

static void list_overdue(Operation *operation)
{
    Lister *lister = operation->owner;
    free(lister->error);
    lister->error = xasprintf("%s does not answer", lister->directory ? lister->directory : "sysfs");
    lister->known = true;
    wake_up(&lister->wake);
}

static void list_done(Operation *operation)
{
    const ListJob *list = (ListJob *)operation;
    Lister *lister = operation->owner;
    lister->known = true;
    text_set(&lister->error, list->error.code ? list->error.message : NULL);
    if (list->error.code == 0 || (list->directory && list->error.code == ENOENT))
        lister->listed(lister, &list->result);
    if (operation->wanted_again)
        lister_refresh(lister);
    wake_up(&lister->wake);
}

static void list_clear(Operation *operation)
{
    ListJob *list = (ListJob *)operation;
    free(list->directory);
    text_list_clear(&list->globs);
    text_list_clear(&list->result.names);
    free(list->result.mounted);
    device_list_clear(&list->result.devices);
    groups_clear(&list->result.groups);
}

void lister_refresh(Lister *lister)
{
    static const OperationType type = {sizeof(ListJob), list_work, list_done, list_overdue, list_clear};
    ListJob *list = operation_new(&type, &lister->operation, lister);
    if (!list)
        return;

    list->host = lister->host;
    list->directory = xstrdup(lister->directory);
    list->globs = text_list_copy(&lister->globs);
    for (size_t i = 0; i < lister->groups.count; i++)
        groups_add(&list->result.groups, lister->groups.items[i].kind, lister->groups.items[i].name);
    list->result.asked = clock_now();
    operation_start(lister->operation, lister->workers);
}

void lister_clear(Lister *lister)
{
    operation_abandon(&lister->operation);
    free(lister->directory);
    free(lister->error);
    text_list_clear(&lister->globs);
    groups_clear(&lister->groups);
    *lister = (Lister){0};
}

void lister_seek_group(Lister *lister, const PoolKind *kind, const char *name)
{
    groups_add(&lister->groups, kind, name);
}

const TextList *lister_group_disks(const ListerResult *result, const char *name)
{
    for (size_t i = 0; i < result->groups.count; i++)
        if (text_equal(result->groups.items[i].name, name))
            return &result->groups.items[i].nodes;
    return NULL;
}
