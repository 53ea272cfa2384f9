/* Checks on an object after a patch. Each looks only at what differs from the object before it. */
#pragma once

#include <jansson.h>

#include "common/error.h"

/* Refuses a change to a field that localvol depends on. */
int result_check_fields(const json_t *before, const json_t *after, Error *error);

/* Refuses a value that the API server would. */
int result_check_values(const json_t *before, const json_t *after, Error *error);
