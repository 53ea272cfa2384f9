/* The API server stores and serves JSON that jansson refuses, and text that a C string would cut short. */
#pragma once

#include "common/text.h"

/* A copy of `json` in which a NUL, half a surrogate pair or a byte that is not UTF-8 is U+FFFD. Such text
 * then equals no name that we look for. A number beyond 64 bits is null, and so is whatever is nested far
 * deeper than any field of the API. Broken syntax anywhere else stays broken. */
Buffer kube_json_legible(const Buffer *json);
