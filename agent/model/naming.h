/* The names and sizes that PVs get. Users keep them, so none of this ever changes. */
#pragma once

#include "discovery/storage.h"

/* Upstream's name. */
char *pv_short_name(const char *entry, const char *node, const char *class_name);

/* For when another PV has the short one. */
char *pv_long_name(const char *entry, const char *node, const char *class_name);

/* The node's name, or a stable digest if that is no valid label value. */
char *node_label_value(const char *node);

/* Any text as a valid label value, which is also a harmless file name. May be empty. */
char *label_value_from(const char *text);

/* The name of the link that the agent keeps for a disk that a selector found. */
char *link_name(const Storage *storage);

/* Whether the path ends in a name that link_name() has given to that storage. */
bool is_link_name_of(const char *path, const Identity *identity);

/* The path of an encrypted PV, and back: its key's id within that path, or NULL if it is no such path. A thin
 * volume has its link for that, and its own id as its key's. */
char *mapped_path_of(const char *state_dir, const char *key_id);
const char *mapped_path_key(const char *path);

/* Rounded down as upstream does. */
uint64_t pv_capacity(uint64_t size);
