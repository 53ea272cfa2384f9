/* customizeComponents: the operator's patches, and the one function that applies them. */
#pragma once

#include <stdint.h>

#include "agent/config/schema.h"

/* On a patched object, and on the pod template of a patched workload. */
#define ANNOTATION_PATCH_HASH "localvol.io/patch-hash"

#define PATCH_MAX_COUNT 100
#define PATCH_MAX_VALUES 2000

typedef enum PatchType {
    PATCH_JSON,
    PATCH_MERGE,
    PATCH_STRATEGIC,
} PatchType;

typedef struct Patch {
    char *kind; /* these two are globs */
    char *name;
    PatchType type;
    json_t *body;
    uint64_t digest;      /* of the type and the body */
    bool matches_nothing; /* as the load has warned */
} Patch;

typedef struct Patches {
    Patch *items;
    size_t count;
} Patches;

/* Wherever a Patches is asked for, NULL stands for none. */

bool patch_matches_kind(const Patch *patch, const char *kind);
bool patch_matches(const Patch *patch, const char *kind, const char *name);

/* Stands for the patches that match an object; 0 if none does. It looks at no JSON, and is cheap. */
uint64_t patches_digest(const Patches *patches, const char *kind, const char *name);

/* The digest that an object was made with, by its annotation. */
uint64_t patched_with(const json_t *object);

/* Replaces *object by a copy with the patches that match it and their hash, if any does. A failure leaves it
 * alone, and names the patch and the object. */
int patches_apply(const Patches *patches, json_t **object, Error *error);

/* One step of that, whether or not the patch matches. Fails with -ENOENT if it does not fit this object. */
int patch_apply(const Patch *patch, json_t **object, Error *error);

/* Reads customizeComponents into a Patches. */
extern const Schema patches_schema;

/* Tries the patches of a configuration that is otherwise complete on samples of what it makes. */
struct Config;
int patches_try(const Reader *reader, const YamlNode *section, const struct Config *config);
