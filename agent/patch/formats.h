/* The three formats of a patch. Each changes *document in place and borrows nothing from the patch. After a
 * failure the document is half patched: -ENOENT says that the patch does not fit this document, and any other
 * code that it fits none. */
#pragma once

#include <jansson.h>

#include "common/error.h"

#define PATCH_MAX_DEPTH 64

typedef struct Measure {
    size_t values;
    size_t bytes; /* roughly, in memory */
    size_t depth;
} Measure;

Measure value_measure(const json_t *value);

/* RFC 6902. The check finds all that is wrong whatever the document. */
int json_patch_check(const json_t *patch, Error *error);
int json_patch_apply(json_t **document, const json_t *patch, Error *error);

/* RFC 7386. It never fails. */
int merge_patch_apply(json_t **document, const json_t *patch, Error *error);

/* Kubernetes' strategic merge patch. */
int strategic_patch_apply(json_t **document, const json_t *patch, Error *error);
