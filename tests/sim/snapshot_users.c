/* What tenants and operators do with snapshots and copies, by mistake and with ill will too. */
#include "tests/sim/contents.h"
#include "tests/sim/thin.h"
#include "tests/sim/world.h"

static Space any_space(void)
{
    return (Space)random_below(SPACE_COUNT);
}

static Space other_space(Space space)
{
    return space == SPACE_OWN ? SPACE_OTHER : SPACE_OWN;
}

static const ApiPv *any_source(void)
{
    const ApiPv *chosen = NULL;
    unsigned seen = 0;
    FOREACH_PV(pv)
    if (pv->volume && pv->volume->store && pv->claim && (pv->claim->exists || one_in(4)) && one_in(++seen))
        chosen = pv;
    return chosen;
}

static ApiContent *any_content(void)
{
    ApiContent *chosen = NULL;
    unsigned seen = 0;
    FOREACH_CONTENT(content)
    if (content->exists && (!content_has_error(content) || one_in(3)) && one_in(++seen))
        chosen = content;
    return chosen;
}

static void request_blank(void)
{
    tenant_ask((Tenant){
        .name.space = any_space(), .size = (1 + random_below(2)) * CELL_BYTES, .filesystem = one_in(3)});
}

static void take_snapshot(void)
{
    const ApiPv *pv = any_source();
    if (!pv) {
        request_blank();
        return;
    }
    Space space = pv->claim->name.space;
    content_take(one_in(8) ? other_space(space) : space, pv->volume->member.id, !one_in(3));
}

/* `model` is NULL for a snapshot that is not taken yet. */
static void request_copy(SourceKind kind, Name source, Space space, const Volume *model)
{
    size_t count = model && model->cell_count > 0 && !one_in(10) ? model->cell_count : 1 + random_below(2);
    bool filesystem = model && !model->member.raw;
    tenant_ask((Tenant){.name.space = space,
                        .size = (count + one_in(4)) * CELL_BYTES,
                        .filesystem = filesystem != one_in(10),
                        .source_kind = kind,
                        .source = source});
}

/* A stranger names the source in its own namespace, or in the one that has it. */
static void request_as_anyone(SourceKind kind, Name source, const Volume *model)
{
    Space space = one_in(6) ? other_space(source.space) : source.space;
    request_copy(kind, one_in(2) ? source : (Name){space, source.number}, space, model);
}

static void clone_claim(void)
{
    const ApiPv *pv = any_source();
    if (pv)
        request_as_anyone(SOURCE_CLAIM, pv->claim->name, pv->volume);
    else
        request_blank();
}

static void restore_snapshot(void)
{
    const ApiContent *content = any_content();
    if (content)
        request_as_anyone(SOURCE_SNAPSHOT, content->snapshot, thin_find(content->snapshot_id));
    else
        take_snapshot();
}

static void restore_by_false_claim(void)
{
    const ApiContent *content = any_content();
    Space space = any_space();
    if (content)
        request_copy(SOURCE_SNAPSHOT, content_claim_falsely(space, content), space,
                     thin_find(content->snapshot_id));
}

/* Mostly of a snapshot, which may have a content already. */
static void import_snapshot(void)
{
    const Volume *chosen = NULL;
    unsigned seen = 0;
    FOREACH_VOLUME(volume)
    if (volume->store && ((volume->in_table && volume->member.form == FORM_SNAPSHOT) || one_in(6)) &&
        one_in(++seen))
        chosen = volume;
    if (chosen)
        content_import(one_in(4) ? SPACE_COUNT : any_space(), chosen->member.id, !one_in(3));
}

static void flip_policy(void *argument)
{
    ApiContent *content = argument;
    content->deletes = !content->deletes;
    content_update(content);
}

static void flip_any_policy(void)
{
    ApiContent *content = any_content();
    if (content)
        flip_policy(content);
}

/* The second thought of an operator comes to whichever content is being deleted by then. */
static void save_deleted(void *unused)
{
    FOREACH_CONTENT(content)
    if (content->exists && content->terminating && content->deletes)
        flip_policy(content);
}

static void delete_snapshot(void)
{
    ApiContent *content = any_content();
    if (!content)
        return;
    if (content->snapshot_exists && !one_in(6))
        content->snapshot_terminating = true;
    else
        content->terminating = true;
    content_update(content);
    if (world_strikes(FAULT_POLICY, 2))
        step_after(random_span(USEC_PER_SEC), save_deleted, NULL);
}

static void stall_watch(void)
{
    static const Collection watched[] = {COLLECTION_CONTENTS, COLLECTION_CONTENTS, COLLECTION_CLAIMS,
                                         COLLECTION_SNAPSHOTS};
    if (!world_has(FAULT_WATCHES))
        return;
    size_t which = random_below(ARRAY_SIZE(watched));
    trace("the watch of collection %d stalls", watched[which]);
    client_stall_watch(watched[which], random_span(60 * USEC_PER_SEC));
}

void snapshot_users_act(void)
{
    static const struct {
        unsigned weight;
        void (*act)(void);
    } acts[] = {
        {3, request_blank},    {6, take_snapshot},          {4, clone_claim},
        {5, restore_snapshot}, {1, restore_by_false_claim}, {2, import_snapshot},
        {1, flip_any_policy},  {5, delete_snapshot},        {2, stall_watch},
    };
    size_t chosen = 0;
    unsigned total = 0;
    for (size_t i = 0; i < ARRAY_SIZE(acts); i++) {
        total += acts[i].weight;
        if (random_below(total) < acts[i].weight)
            chosen = i;
    }
    acts[chosen].act();
}

static bool has_content(const Volume *snapshot)
{
    FOREACH_CONTENT(content)
    if (content->exists && text_equal(content->snapshot_id, snapshot->member.id))
        return true;
    return false;
}

void snapshot_users_clean_up(void)
{
    FOREACH_VOLUME(volume)
    if (volume->in_table && volume->member.form == FORM_SNAPSHOT && !volume->member.dropped &&
        !has_content(volume))
        content_import(SPACE_COUNT, volume->member.id, true)->protected = true;
    FOREACH_CONTENT(content)
    {
        if (!content->exists || (content->deletes && content_is_released(content)))
            continue;
        content->deletes = content->terminating = content->snapshot_terminating = true;
        content_update(content);
    }
}
