/* Which of the configured guest classes may come into force. Pure. */
#pragma once

#include "agent/controller/caches.h"

typedef struct MappingVerdict {
    const Config *config;
    char **refusals; /* for each of its guests, why it must stay as it is, or NULL */
} MappingVerdict;

MappingVerdict mapping_judge(const Config *config, const Cache *classes, const Cache *pvs);
void mapping_verdict_clear(MappingVerdict *verdict);

/* What is in force and what was refused, as `status --cluster` shows it. NULL if there is no mapping. */
json_t *mapping_report(const MappingVerdict *verdict, const Cache *classes);
