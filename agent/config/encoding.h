/* Undoes what editors and shells do to a text file, without moving anything to another line. */
#pragma once

#include "common/text.h"

/* Gives UTF-8 with LF line ends and no byte order mark, from UTF-8 or UTF-16. Broken UTF-16 comes out as
 * broken UTF-8, so that the parser reports its line. */
Buffer encoding_normalise(const char *bytes, size_t length);

/* Text pasted from a web page may hold no-break or zero-width spaces, which YAML takes for letters. */
bool encoding_has_false_space(const char *text, size_t length);

/* Whether such a space, as an indent or after a colon or dash, has made plain text of a key or a list. */
bool encoding_hides_structure(const char *text);

/* A word processor curls the quotes around a value, and YAML then takes them for part of it. */
bool encoding_has_false_quote(const char *text);

#define FALSE_SPACE_ADVICE "a no-break or zero-width space is here; type the line again"
