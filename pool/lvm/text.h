/* LVM's text format. Pure. */
#pragma once

#include <jansson.h>

/* Sections become objects, in their order. Fractions are cut off. NULL if the text is not well formed. */
json_t *lvm_text_parse(const char *text);
