/* Sets of physical extents. Pure. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ExtentRun {
    uint64_t disk; /* a physical volume's key */
    uint64_t start;
    uint64_t count;
} ExtentRun;

/* Sorted, and no two runs touch. A zeroed one is empty. */
typedef struct Extents {
    ExtentRun *runs;
    size_t count;
} Extents;

#define FOREACH_RUN(run, set) \
    for (const ExtentRun *(run) = (set)->runs; (run) && (run) < (set)->runs + (set)->count; (run)++)

void extents_add(Extents *set, ExtentRun run);
void extents_add_all(Extents *set, const Extents *other);
void extents_remove(Extents *set, const Extents *other);
void extents_keep(Extents *set, const Extents *other); /* only those that are in both */
Extents extents_copy(const Extents *set);
void extents_clear(Extents *set);

uint64_t extents_total(const Extents *set);
uint64_t extents_on(const Extents *set, uint64_t disk);
bool extents_contain(const Extents *set, const Extents *other);

/* Moves the first `count` on that disk, or all that there are, to `into`. Returns how many. */
uint64_t extents_take(Extents *set, uint64_t disk, uint64_t count, Extents *into);

/* A list of [disk, start, count]. Anything else in it is passed over. */
json_t *extents_to_json(const Extents *set);
Extents extents_from_json(const json_t *runs);
