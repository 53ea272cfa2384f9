/* `localvol csi`: a thread for each connection, so that a slow mount delays no other call. */
#pragma once

#include "common/error.h"

typedef struct CsiSettings {
    const char *node_name;
    const char *kubelet_dir; /* absolute */
    const char *socket;      /* NULL for the one in the kubelet's plugins_registry */
} CsiSettings;

/* Serves until SIGTERM or SIGINT. It keeps no state, and leaves all mounts as they are. */
int csi_serve(const CsiSettings *settings, Error *error);
