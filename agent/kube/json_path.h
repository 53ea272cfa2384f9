/* Reading inside JSON objects, by a path of keys that ends in NULL. */
#pragma once

#include <jansson.h>

/* NULL if there is no such value. */
json_t *json_in(const json_t *object, ...) __attribute__((sentinel));

/* NULL unless the value is a text that is not empty. */
const char *json_text_in(const json_t *object, ...) __attribute__((sentinel));
