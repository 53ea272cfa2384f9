/* customizeComponents: the operator's patches, and the objects that each is for. */
#pragma once

#include <stdint.h>

#include "agent/config/schema.h"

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

extern const char *const patch_type_names[3];

/* Reads customizeComponents into a Patches. */
extern const Schema patches_schema;
