#pragma once

#include <sys/types.h>

/* The process of upstream's provisioner for this node, or 0. */
pid_t upstream_find_process(const char *proc_dir, const char *node_name);
