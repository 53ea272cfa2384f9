#include "agent/node/storage/lister.h"

typedef struct ListJob {
    Operation operation;
    Host *host;
    char *directory;
    TextList globs;
    ListerResult result;
    Error error;
} ListJob;

static void list_work(Operation *operation)
{
    ListJob *list = (ListJob *)operation;
    int r = list->directory ? storage_list_directory(list->directory, &list->result.names, &list->error)
                            : device_list_read(list->host, &list->result.devices, &list->error);
    if (r >= 0 && !list->directory)
        device_list_add_links(&list->result.devices, &list->globs);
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
    device_list_clear(&list->result.devices);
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
    list->result.asked = clock_now();
    operation_start(lister->operation, lister->workers);
}

void lister_clear(Lister *lister)
{
    operation_abandon(&lister->operation);
    free(lister->directory);
    free(lister->error);
    text_list_clear(&lister->globs);
    *lister = (Lister){0};
}
