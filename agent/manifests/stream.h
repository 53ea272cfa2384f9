/* Patches a stream of YAML documents, as Helm asks of a post-renderer. */
#pragma once

#include "agent/config/config.h"
#include "agent/patch/patches.h"

/* Gives the documents as an array of objects that are not yet patched. Each value has the type that
 * Kubernetes would give it, and a List stands for its items. */
int stream_read(int fd, const char *name, json_t **ret, Error *error);

/* The ConfigMap that holds localvol's configuration, or NULL. */
const json_t *stream_find_config(const json_t *objects);
int stream_load_config(const json_t *config_map, Config **ret, Error *error);

int stream_patch(const Patches *patches, json_t *objects, Error *error);

/* Whether the patch matches none of the objects, though it is not for those that only the programs make. */
bool stream_misses(const Patch *patch, const json_t *objects);
