/* What a volume may read and write in a second. */
#pragma once

#include "agent/config/schema.h"

/* 0 for no limit. */
typedef struct IoLimits {
    unsigned read_iops;
    unsigned write_iops;
    uint64_t read_bandwidth;
    uint64_t write_bandwidth;
} IoLimits;

extern const Schema io_limits_schema;

bool io_limits_equal(const IoLimits *a, const IoLimits *b);
bool io_limits_are_set(const IoLimits *limits);

/* Each limit of `over`, or where that has none, of `under`, which may be NULL. */
IoLimits io_limits_merge(const IoLimits *under, const IoLimits *over);

/* Takes one of a StorageClass's parameters. Returns 1, or 0 if the key is none of ours. */
int io_limits_set(IoLimits *limits, const char *key, const char *value, Error *error);
