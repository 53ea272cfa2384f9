/* What the fuzzer feeds, and the unit tests replay from tests/fuzz/corpus/. A target aborts when it finds a
 * fault. */
#pragma once

#include "common/text.h"

typedef struct FuzzTarget {
    const char *name;
    void (*run)(const Buffer *input, const char *directory); /* it may write in the directory */
} FuzzTarget;

/* Ends in a row without a name. */
extern const FuzzTarget fuzz_targets[];
