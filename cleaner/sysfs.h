/* The few facts that the cleaner reads from a block device's directory in sysfs. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "common/text.h"

char *block_directory(dev_t number);
bool block_has(const char *directory, const char *name);

/* The first line of an attribute, or NULL if it cannot be read. */
char *block_text(const char *directory, const char *name);

/* These return 0 or a negative errno. The lists get the resolved directories of other devices. */
int block_number(const char *directory, const char *name, uint64_t *ret);
int block_partitions(const char *directory, TextList *list);
int block_relatives(const char *directory, const char *relation, TextList *list);
