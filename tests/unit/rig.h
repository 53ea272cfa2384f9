/* Real loop devices and mounts for unit tests. They need root. Check runs each test in a process of its own,
 * and everything made here goes away with that process, even if it crashes. */
#pragma once

#include <sys/types.h>

#include "tests/unit/support.h"

#define RIG_MIB (UINT64_C(1) << 20)

/* For add_tests(): whether to add the tests that use the rig. If they cannot run, says so loudly, and with
 * CI=true adds a test that fails. */
bool rig_available(TCase *tests);

/* Moves this test into a private mount namespace. Mounting through the rig does so by itself. */
void rig_enter(void);

typedef struct RigLoop {
    char node[32];
    const char *image;
    dev_t number;
    int fd; /* read-write, not exclusive; the device detaches once this and all its other users are gone */
} RigLoop;

typedef struct RigLoopOptions {
    uint64_t offset;
    uint64_t size_limit;
    unsigned sector_size; /* 0 for 512 */
    bool read_only;
} RigLoopOptions;

/* A loop device on a new sparse file, scratch_path(name). A `sector_size` of 0 means 512. */
RigLoop rig_loop(const char *name, uint64_t size, unsigned sector_size);

/* A loop device on an existing file or block device. */
RigLoop rig_loop_attach(const char *image, RigLoopOptions options);

/* Detaches now, and waits until the kernel has. */
void rig_loop_detach(RigLoop *loop);

/* Tells the kernel of a partition, without writing a table. Returns its node. */
const char *rig_partition(const RigLoop *loop, int number, uint64_t start, uint64_t size);

void rig_mkfs(const char *node, const char *type);

/* These create scratch_path(name), mount there and return that path. */
const char *rig_mount(const char *source, const char *name, const char *type, const char *options);
const char *rig_bind(const char *source, const char *name);
const char *rig_filesystem(const char *name, const char *type, uint64_t size); /* on a new loop device */

void rig_unmount(const char *path);

/* Runs a program, without a shell, and asserts that it succeeds. */
#define rig_run(...) rig_run_argv((const char *const[]){__VA_ARGS__, NULL})
void rig_run_argv(const char *const *argv);
