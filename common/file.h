#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "common/text.h"

/* Reads a whole file, or fails with -EFBIG past `limit` bytes. `ret->data` is never NULL on success. */
int file_read(const char *path, size_t limit, Buffer *ret, Error *error);

/* Returns 0 or a negative errno. */
int file_write_all(int fd, const void *bytes, size_t length);

/* Creates a directory and any missing parents. */
int directory_create(const char *path, mode_t mode, Error *error);
