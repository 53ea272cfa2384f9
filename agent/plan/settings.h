/* What a PV takes from its StorageClass: the reclaim policy and mount options. */
#pragma once

#include "agent/plan/snapshot.h"

/* A digest of them. PVs carry it, so it never changes. */
char *class_settings(const StorageClassInfo *storage_class);
