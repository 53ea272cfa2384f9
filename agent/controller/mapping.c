#include "agent/controller/mapping.h"

#include <string.h>

#include "agent/config/fields.h"

/* A PV that was claimed just as its infra class left the guest is no reason to refuse the next edit. */
static bool would_be_stranded(const ClusterPv *pv, const GuestClass *guest, const StorageClass *present)
{
    return pv->claim && pv->infra_class && text_equal(pv->class_name, guest->name) &&
           !text_list_contains(&guest->infra_classes, pv->infra_class) &&
           (!present || text_list_contains(&present->mapped_from, pv->infra_class));
}

static char *find_refusal(const GuestClass *guest, const StorageClass *present, const Cache *pvs)
{
    if (present && present->mapped_from.count == 0)
        return xasprintf("the StorageClass %s was not made by localvol; delete it, or choose another name",
                         guest->name);

    const ClusterPv *first = NULL;
    MAP_FOREACH(const ClusterPv, pv, &pvs->items)
        if (would_be_stranded(pv, guest, present) && (!first || strcmp(pv->meta.name, first->meta.name) < 0))
            first = pv;
    return first ? xasprintf(
                       "%s cannot be re-pointed while it has claimed volumes of the infra class %s, such as "
                       "the PV %s; keep that mapping, or use a new guest name",
                       guest->name, first->infra_class, first->meta.name)
                 : NULL;
}

/* A refused guest keeps its infra classes, so no other can have them. */
static char *find_conflict(const MappingVerdict *verdict, const GuestClass *guest, const Cache *classes)
{
    const Config *config = verdict->config;
    for (size_t i = 0; i < config->guest_count; i++) {
        const StorageClass *held =
            verdict->refusals[i] ? map_get(&classes->items, config->guests[i].name) : NULL;
        for (size_t j = 0; held && j < held->mapped_from.count; j++)
            if (text_list_contains(&guest->infra_classes, held->mapped_from.items[j]))
                return xasprintf("%s cannot have the infra class %s, which %s keeps for now", guest->name,
                                 held->mapped_from.items[j], held->meta.name);
    }
    return NULL;
}

MappingVerdict mapping_judge(const Config *config, const Cache *classes, const Cache *pvs)
{
    MappingVerdict verdict = {config, xcalloc(config->guest_count + 1, sizeof(char *))};
    const GuestClass *guests = config->guests;
    for (size_t i = 0; i < config->guest_count; i++)
        verdict.refusals[i] = find_refusal(&guests[i], map_get(&classes->items, guests[i].name), pvs);

    for (bool spread = true; spread;) {
        spread = false;
        for (size_t i = 0; i < config->guest_count; i++) {
            if (verdict.refusals[i])
                continue;
            verdict.refusals[i] = find_conflict(&verdict, &guests[i], classes);
            spread |= verdict.refusals[i] != NULL;
        }
    }
    return verdict;
}

void mapping_verdict_clear(MappingVerdict *verdict)
{
    for (size_t i = 0; i < verdict->config->guest_count; i++)
        free(verdict->refusals[i]);
    free(verdict->refusals);
}

json_t *mapping_report(const MappingVerdict *verdict, const Cache *classes)
{
    const Config *config = verdict->config;
    json_auto_t *in_force = must(json_object());
    json_auto_t *refused = must(json_object());

    MAP_FOREACH(const StorageClass, class, &classes->items)
        if (class->mapped_from.count > 0)
            json_object_set_new(in_force, class->meta.name, field_write_list(NULL, &class->mapped_from));
    for (size_t i = 0; i < config->guest_count; i++)
        if (verdict->refusals[i])
            json_object_set_new(refused, config->guests[i].name, json_string(verdict->refusals[i]));

    StorageDriverType type = config_driver_type(config);
    if (type == STORAGE_DRIVER_NONE && json_object_size(in_force) == 0)
        return NULL;
    return must(
        json_pack("{ss sO sO}", "type", storage_driver_names[type], "inForce", in_force, "refused", refused));
}
