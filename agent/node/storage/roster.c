#include "agent/node/storage/roster.h"

typedef struct ListJob {
    Operation operation;
    Host *host;
    char *directory;
    TextList globs;
    RosterResult result;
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
    Roster *roster = operation->owner;
    free(roster->error);
    roster->error = xasprintf("%s does not answer", roster->directory ? roster->directory : "sysfs");
    roster->known = true;
    wake_up(&roster->wake);
}

static void list_done(Operation *operation)
{
    const ListJob *list = (ListJob *)operation;
    Roster *roster = operation->owner;
    roster->known = true;
    text_set(&roster->error, list->error.code ? list->error.message : NULL);
    if (list->error.code == 0 || (list->directory && list->error.code == ENOENT))
        roster->listed(roster, &list->result);
    if (operation->wanted_again)
        roster_refresh(roster);
    wake_up(&roster->wake);
}

static void list_clear(Operation *operation)
{
    ListJob *list = (ListJob *)operation;
    free(list->directory);
    text_list_clear(&list->globs);
    text_list_clear(&list->result.names);
    device_list_clear(&list->result.devices);
}

void roster_refresh(Roster *roster)
{
    static const OperationType type = {sizeof(ListJob), list_work, list_done, list_overdue, list_clear};
    ListJob *list = operation_new(&type, &roster->operation, roster);
    if (!list)
        return;

    list->host = roster->host;
    list->directory = xstrdup(roster->directory);
    list->globs = text_list_copy(&roster->globs);
    list->result.asked = clock_now();
    operation_start(roster->operation, roster->workers);
}

void roster_clear(Roster *roster)
{
    operation_abandon(&roster->operation);
    free(roster->directory);
    free(roster->error);
    text_list_clear(&roster->globs);
    *roster = (Roster){0};
}
