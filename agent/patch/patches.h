/* The one function that applies the operator's patches. */
#pragma once

#include "agent/config/patches.h"

/* On a patched object, and on the pod template of a patched workload. */
#define ANNOTATION_PATCH_HASH "localvol.io/patch-hash"

/* The digest that an object was made with, by its annotation. */
uint64_t patched_with(const json_t *object);

/* Replaces *object by a copy with the patches that match it and their hash, if any does. A failure leaves it
 * alone, and names the patch and the object. */
int patches_apply(const Patches *patches, json_t **object, Error *error);

/* One step of that, whether or not the patch matches. Fails with -ENOENT if it does not fit this object. */
int patch_apply(const Patch *patch, json_t **object, Error *error);

/* Finds all that is wrong with a patch whatever the object. */
int patch_check(const Patch *patch, Error *error);
