#include "agent/node/storage/roster.h"

typedef struct ListJob {
    Job job;
    Roster *roster; /* NULL once it is cleared */
    Host *host;
    char *directory;
    TextList globs;
    RosterResult result;
    Error error;
} ListJob;

static void list_work(Job *job)
{
    ListJob *list = (ListJob *)job;
    int r = list->directory ? storage_list_directory(list->directory, &list->result.names, &list->error)
                            : device_list_read(list->host, &list->result.devices, &list->error);
    if (r >= 0 && !list->directory)
        device_list_add_links(&list->result.devices, &list->globs);
    list->error.code = r < 0 ? -r : 0;
}

static void list_overdue(Job *job)
{
    Roster *roster = ((ListJob *)job)->roster;
    if (!roster)
        return;
    free(roster->error);
    roster->error = xasprintf("%s does not answer", roster->directory ? roster->directory : "sysfs");
    roster->known = true;
    wake_up(&roster->wake);
}

static void deliver(Roster *roster, const ListJob *list)
{
    roster->job = NULL;
    roster->known = true;
    text_set(&roster->error, list->error.code ? list->error.message : NULL);
    if (list->error.code == 0 || (list->directory && list->error.code == ENOENT))
        roster->listed(roster, &list->result);
    if (roster->again)
        roster_refresh(roster);
    wake_up(&roster->wake);
}

static void list_done(Job *job)
{
    _cleanup_free_ ListJob *list = (ListJob *)job;
    if (list->roster)
        deliver(list->roster, list);
    free(list->directory);
    text_list_clear(&list->globs);
    text_list_clear(&list->result.names);
    device_list_clear(&list->result.devices);
}

void roster_refresh(Roster *roster)
{
    roster->again = roster->job != NULL;
    if (roster->job)
        return;

    roster->job = xcalloc(1, sizeof *roster->job);
    *roster->job = (ListJob){
        .job = {.work = list_work, .done = list_done, .overdue = list_overdue},
        .roster = roster,
        .host = roster->host,
        .directory = xstrdup(roster->directory),
        .globs = text_list_copy(&roster->globs),
        .result.asked = clock_now(),
    };
    workers_submit(roster->workers, &roster->job->job);
}

void roster_clear(Roster *roster)
{
    if (roster->job)
        roster->job->roster = NULL;
    free(roster->directory);
    free(roster->error);
    text_list_clear(&roster->globs);
    *roster = (Roster){0};
}
