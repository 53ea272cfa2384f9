/* Undoes what editors and shells do to a text file, without moving anything to another line. */
#pragma once

#include "common/text.h"

/* Drops what libyaml would refuse or misread: tabs that indent nothing, a byte order mark where files were
 * joined, and JSON's surrogate pairs. Lines end in LF. Input with a NUL byte, as UTF-16 has, is left as it
 * is. */
Buffer yaml_tidy(const char *bytes, size_t length);

/* Text pasted from a web page may hold no-break or zero-width spaces, which YAML takes for letters. */
bool text_has_false_space(const char *text, size_t length);

/* Whether such a space, as an indent or after a colon or dash, has made plain text of a key or a list. */
bool text_hides_structure(const char *text);

/* A word processor curls the quotes around a value, and YAML then takes them for part of it. */
bool text_has_false_quote(const char *text);

#define FALSE_SPACE_ADVICE "a no-break or zero-width space is here; type the line again"
