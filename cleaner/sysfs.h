/* The few facts that the cleaner reads from a block device's directory in sysfs. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "common/text.h"

char *blockdir_of(dev_t number);
bool blockdir_has(const char *directory, const char *name);

/* The first line of an attribute, or NULL if it cannot be read. */
char *blockdir_text(const char *directory, const char *name);

/* These return 0 or a negative errno. The lists get the resolved directories of other devices. */
int blockdir_number(const char *directory, const char *name, uint64_t *ret);
int blockdir_device_number(const char *directory, dev_t *ret);
int blockdir_partitions(const char *directory, TextList *list);
int blockdir_relatives(const char *directory, const char *relation, TextList *list);
