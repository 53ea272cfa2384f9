/* What the owner of a btrfs subvolume can set on it. Any other directory is left alone. */
#pragma once

#include <stdbool.h>

bool subvolume_is_read_only(int fd);

/* Both return 0 or a negative errno. */
int subvolume_make_writable(int fd);
int subvolume_forget_received(int fd);
