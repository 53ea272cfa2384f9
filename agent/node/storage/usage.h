/* Used bytes and inodes of mounted volumes. They are measured on workers, and only when someone asks. */
#pragma once

#include "agent/node/storage/workers.h"
#include "agent/plan/plan.h"
#include "common/wake.h"

typedef struct UsageMeter {
    Workers *workers;
    Wake wake;    /* called when a measurement that nobody waited for has ended */
    Map readings; /* by the entry's local path */
    Map jobs;     /* by filesystem, so that one that hangs costs one thread and hides no other */
} UsageMeter;

typedef enum UsageDemand {
    USAGE_KNOWN,   /* measure only volumes that never were */
    USAGE_REFRESH, /* measure all, for later */
    USAGE_FRESH,   /* measure all, and wait a few milliseconds for the answers */
} UsageDemand;

/* Gives the plan's volumes the latest figures. */
void usage_describe(UsageMeter *meter, Plan *plan, UsageDemand demand);

/* The latest figures of one mounted volume. If it has none, usage_measure_new() will get them. */
Usage usage_of(UsageMeter *meter, const Entry *entry);
void usage_measure_new(UsageMeter *meter);
