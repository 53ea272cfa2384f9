/* The keys of nodeCleanup. */
#include "agent/config/config.h"
#include "agent/config/names.h"
#include "agent/config/sections.h"
#include "common/clock.h"

#define AT(member) FIELD_AT(NodeCleanup, member)

static const Field fields[] = {
    {"storageClassNames", &field_list, AT(class_names), .check = check_object_name},
    {"delay", &field_duration, AT(delay_usec), .fallback = "60s"},
    {"deleteClaims", &field_bool, AT(delete_claims)},
    {"dryRun", &field_bool, AT(dry_run)},
    {"maxLostNodes", &field_count, AT(max_lost_nodes), .fallback = "3", .max = 1000000},
};

static int finish(const Reader *reader, const YamlNode *map, void *object)
{
    const NodeCleanup *cleanup = object;
    if (cleanup->class_names.count == 0)
        return yaml_error(map, reader->error, "storageClassNames is missing");
    if (cleanup->delay_usec < USEC_PER_SEC)
        return yaml_error(yaml_get(map, "delay"), reader->error,
                          "must be at least 1s, and longer than a Node takes to register again");
    return 0;
}

/* Strict, because a misspelt dryRun would delete claims. */
const Schema node_cleanup_schema = {SCHEMA_OF(NodeCleanup, fields), .place = "in nodeCleanup", .strict = true,
                                    .finish = finish};
