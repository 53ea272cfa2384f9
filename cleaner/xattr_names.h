/* listxattr() gives up at 64 KiB of names, but XFS and btrfs let an owner set more. */
#pragma once

#include "common/text.h"

/* Adds the names of a directory's user. attributes, however many. Returns 0 or a negative errno, which is
 * -E2BIG on other filesystems. */
int xattr_list_user_names(int directory_fd, TextList *names);
