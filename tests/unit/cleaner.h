/* Shared by the cleaner's tests. */
#pragma once

#include <stdatomic.h>

#include "cleaner/backing.h"
#include "cleaner/wipe.h"
#include "tests/unit/rig.h"

#define TENANT_BYTE 0x5a

#define ZFS_ARCHIVE (UINT64_C(0x08) << 32)
#define ZFS_NOUNLINK (UINT64_C(0x20) << 32)

/* What the linker's wrappers do to the system calls, and what they have seen. */
typedef struct Faults {
    bool no_punch;
    bool no_write_zeroes;
    bool no_discard;
    bool lying_punch;
    bool lying_discard;
    bool lying_format;
    bool lying_writes;
    bool failing_writes;
    bool unknown_types;
    bool no_openat2;
    bool zfs;           /* a directory named .zfs is ZFS's own */
    uint64_t zfs_flags; /* of every file */
    const Backing *backing;
    void (*before_unlink)(void);
    void (*before_discard)(uint64_t offset, uint64_t length);
    uint64_t written;          /* bytes */
    _Atomic(uint64_t) changes; /* calls that change storage */
} Faults;

extern Faults faults;

typedef struct Trial {
    Host *host;
    Storage storage;
    WipePolicy policy;
    WipeRequest request;
    WipeSignal (*poll)(void);
    uint64_t done;
    WipePosition flushed;
    Finding finding;
} Trial;

/* Each test has a process, and so a trial, of its own. */
extern Trial trial;

void trial_begin(const char *path, WipeMethod method);
void trial_expect(WipeOutcome outcome, Verdict verdict);

RigLoop used_loop(const char *name, uint64_t size, unsigned sector_size);
void fill(int fd, uint64_t offset, uint64_t length);
uint64_t count_bytes(int fd, uint64_t offset, uint64_t length, uint8_t value);

/* Runs a shell script with `argument` as $1, and asserts that it succeeds. */
#define run_script(script, argument) rig_run("sh", "-ec", (script), "sh", (argument))

void add_command_tests(TCase *tests);
void add_device_tests(TCase *tests);
void add_plan_tests(TCase *tests);
void add_root_tests(TCase *tests);
void add_tree_tests(TCase *tests);
void add_trim_tests(TCase *tests);
