/* What long work on one thread shares with another. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef struct Progress {
    atomic_bool cancelled;
    _Atomic(uint64_t) done_bytes;
    _Atomic(uint64_t) total_bytes; /* 0 if not known */
} Progress;
