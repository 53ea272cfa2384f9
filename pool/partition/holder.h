/* Whether someone has taken a pool's whole disk, as opposed to its volumes. */
#pragma once

#include "discovery/storage.h"

/* `fd` is the disk's, and not exclusive. Opens the disk or a partition exclusively for a moment. */
Finding holder_check(Host *host, int fd, const Storage *storage);
