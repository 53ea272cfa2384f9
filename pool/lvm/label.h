/* A physical volume's label, and its copy of the group's metadata. Read past the page cache and with no lock:
 * LVM commits by writing one sector. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/error.h"

#define LVM_UUID_LENGTH 32

typedef struct LvmLabel {
    char uuid[LVM_UUID_LENGTH + 1]; /* empty if the device is no physical volume */
    size_t area_count;              /* of metadata areas */
    uint64_t area_size;
    uint64_t text_size;
    uint32_t checksum;
    json_t *metadata; /* NULL if it is in no group, or keeps no copy */
} LvmLabel;

/* Fills in a zeroed label, which the caller clears also after a failure. `known` may be NULL; if the disk has
 * the same metadata, that is shared. */
int lvm_label_read(int fd, const char *node, const LvmLabel *known, LvmLabel *label, Error *error);
void lvm_label_clear(LvmLabel *label);

/* The group's own section, or NULL. `ret_name` may be NULL. */
json_t *lvm_label_group(const LvmLabel *label, const char **ret_name);

/* Without its dashes. False unless it has the right form. */
bool lvm_uuid_read(const json_t *section, char ret[LVM_UUID_LENGTH + 1]);
