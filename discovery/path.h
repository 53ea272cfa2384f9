/* Paths and their links. For discovery/ and the folders that write to storage. */
#pragma once

#include "common/error.h"
#include "common/text.h"

/* Called just before `name` is looked up in `directory`, a path with no links in it. */
typedef void PathVisitor(const char *directory, const char *name, void *userdata);

/* The absolute path with its links resolved as far as they lead. `visit` may be NULL. */
char *path_resolve(const char *path, PathVisitor *visit, void *userdata);

/* The last component, within `path`. */
const char *path_name(const char *path);

/* Drops the last component of an absolute path. Returns false for "/", which stays. */
bool path_ascend(char *path);

int path_of_fd(int fd, char **ret, Error *error);

/* Opens the very file of `fd` again, which may be an O_PATH descriptor. Works like open(). */
int path_reopen(int fd, int flags);

/* The names in a directory, in no order. One that does not exist has none. */
int path_list(const char *directory, TextList *ret, Error *error);
