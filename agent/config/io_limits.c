#include "agent/config/io_limits.h"

#include <limits.h>

#include "agent/config/fields.h"

#define AT(member) FIELD_AT(IoLimits, member)

static const Field fields[] = {
    {"readIOPS", &field_count, AT(read_iops), .max = INT_MAX},
    {"writeIOPS", &field_count, AT(write_iops), .max = INT_MAX},
    {"readBandwidth", &field_rate, AT(read_bandwidth)},
    {"writeBandwidth", &field_rate, AT(write_bandwidth)},
};

const Schema io_limits_schema = {SCHEMA_OF(IoLimits, fields), .place = "in ioLimits", .strict = true};

bool io_limits_equal(const IoLimits *a, const IoLimits *b)
{
    return a->read_iops == b->read_iops && a->write_iops == b->write_iops &&
           a->read_bandwidth == b->read_bandwidth && a->write_bandwidth == b->write_bandwidth;
}

bool io_limits_are_set(const IoLimits *limits)
{
    return !io_limits_equal(limits, &(IoLimits){0});
}

IoLimits io_limits_merge(const IoLimits *under, const IoLimits *over)
{
    if (!under)
        return *over;
    return (IoLimits){
        .read_iops = over->read_iops > 0 ? over->read_iops : under->read_iops,
        .write_iops = over->write_iops > 0 ? over->write_iops : under->write_iops,
        .read_bandwidth = over->read_bandwidth > 0 ? over->read_bandwidth : under->read_bandwidth,
        .write_bandwidth = over->write_bandwidth > 0 ? over->write_bandwidth : under->write_bandwidth,
    };
}

/* By the very rules of the configuration. */
int io_limits_set(IoLimits *limits, const char *key, const char *value, Error *error)
{
    for (const Field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
        if (!text_equal(field->key, key))
            continue;
        const YamlNode node = {.kind = YAML_KIND_SCALAR, .text = (char *)value, .quoted = true};
        int r = field->type->read(&(Reader){.error = error}, field, &node, (char *)limits + field->offset);
        return r < 0 ? r : 1;
    }
    return 0;
}
