/* Project quotas on XFS and ext4. */
#pragma once

#include "discovery/storage.h"

/* Returns NULL if project quotas are enforced on the filesystem of `fd`, else why not. */
char *quota_obstacle(int fd, const Storage *storage);

/* Finds a project with no limit and no files, trying from one that `seed` decides. */
int quota_find_project(const Storage *storage, const char *seed, uint32_t *ret, Error *error);

/* A size of 0 lifts the limit, and that on inodes. */
int quota_set_limit(const Storage *storage, uint32_t project, uint64_t size, Error *error);

/* False also if that cannot be read. */
bool quota_lacks_inode_limit(const Storage *storage, uint32_t project);

/* Sets a higher limit if that leaves the project less than a quarter more than it has, and never
 * lowers one. */
int quota_limit_inodes(const Storage *storage, uint32_t project, uint64_t inodes, Error *error);

/* Puts an empty directory, and whatever is made in it, into the project. */
int quota_assign(int directory_fd, uint32_t project, Error *error);
