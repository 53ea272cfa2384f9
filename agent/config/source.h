/* Turns each form that a configuration takes on disk into one map of top-level keys. */
#pragma once

#include "agent/config/schema.h"

#define SOURCE_CLASSES_KEY "storageClassMap"

typedef struct Source {
    YamlNode root; /* its children are borrowed from `trees` */
    YamlNode **trees;
    size_t tree_count;
    TextList file_names;
    size_t node_count;
    bool config_map; /* written in one step, so an empty value is meant and not half an edit */
} Source;

/* Only the keys of `schema` have their text parsed, so a stray file cannot fail the load. `path` must
 * outlive the source, which starts out zeroed and needs source_clear() even after a failure. */
int source_load(const char *path, const Schema *schema, Source *source, Error *error);
void source_clear(Source *source);
