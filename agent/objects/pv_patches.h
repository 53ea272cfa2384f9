/* Patches on PVs. Others write to a PV too, so it is never rendered anew. Instead an annotation lists each
 * field that the patches changed, with its value before and after, and the base is the PV with those undone.
 */
#pragma once

#include "agent/model/pv.h"

#define ANNOTATION_PATCHED "localvol.io/patched"

/* For a PV that is yet to be created. If its storage `holds_data`, no patch makes its policy Delete. */
int pv_patches_apply(const struct Patches *patches, json_t **object, bool holds_data, Error *error);

/* Fills in pv->patching, and takes the patches out of pv->fs_type and pv->access_mode. */
void pv_patches_judge(const struct Patches *patches, const json_t *object, Pv *pv);
