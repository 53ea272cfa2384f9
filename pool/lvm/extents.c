#include "pool/lvm/extents.h"

#include <string.h>

#include "common/memory.h"

static uint64_t end_of(const ExtentRun *run)
{
    return run->start + run->count;
}

static bool lies_before(const ExtentRun *a, const ExtentRun *b)
{
    return a->disk != b->disk ? a->disk < b->disk : end_of(a) < b->start;
}

void extents_add(Extents *set, ExtentRun run)
{
    if (run.count == 0)
        return;
    size_t first = 0;
    while (first < set->count && lies_before(&set->runs[first], &run))
        first++;

    size_t after = first;
    for (; after < set->count && !lies_before(&run, &set->runs[after]); after++) {
        const ExtentRun *other = &set->runs[after];
        uint64_t end = end_of(other) > end_of(&run) ? end_of(other) : end_of(&run);
        run.start = other->start < run.start ? other->start : run.start;
        run.count = end - run.start;
    }
    set->runs = must(reallocarray(set->runs, set->count + 1, sizeof run));
    memmove(set->runs + first + 1, set->runs + after, (set->count - after) * sizeof run);
    set->runs[first] = run;
    set->count = set->count + 1 - (after - first);
}

void extents_add_all(Extents *set, const Extents *other)
{
    FOREACH_RUN(run, other)
        extents_add(set, *run);
}

void extents_remove(Extents *set, const Extents *other)
{
    Extents rest = {0};
    FOREACH_RUN(run, set) {
        uint64_t at = run->start;
        FOREACH_RUN(hole, other) {
            if (hole->disk != run->disk || end_of(hole) <= at || hole->start >= end_of(run))
                continue;
            if (hole->start > at)
                extents_add(&rest, (ExtentRun){run->disk, at, hole->start - at});
            at = end_of(hole);
        }
        if (at < end_of(run))
            extents_add(&rest, (ExtentRun){run->disk, at, end_of(run) - at});
    }
    extents_clear(set);
    *set = rest;
}

void extents_keep(Extents *set, const Extents *other)
{
    _cleanup_(extents_clear) Extents outside = extents_copy(set);
    extents_remove(&outside, other);
    extents_remove(set, &outside);
}

Extents extents_copy(const Extents *set)
{
    Extents copy = {0};
    extents_add_all(&copy, set);
    return copy;
}

void extents_clear(Extents *set)
{
    free(set->runs);
    *set = (Extents){0};
}

uint64_t extents_total(const Extents *set)
{
    uint64_t total = 0;
    FOREACH_RUN(run, set)
        total += run->count;
    return total;
}

uint64_t extents_on(const Extents *set, uint64_t disk)
{
    uint64_t total = 0;
    FOREACH_RUN(run, set)
        total += run->disk == disk ? run->count : 0;
    return total;
}

bool extents_contain(const Extents *set, const Extents *other)
{
    _cleanup_(extents_clear) Extents outside = extents_copy(other);
    extents_remove(&outside, set);
    return outside.count == 0;
}

uint64_t extents_take(Extents *set, uint64_t disk, uint64_t count, Extents *into)
{
    _cleanup_(extents_clear) Extents taken = {0};
    uint64_t done = 0;
    FOREACH_RUN(run, set) {
        uint64_t length = run->disk != disk ? 0 : run->count < count - done ? run->count : count - done;
        extents_add(&taken, (ExtentRun){disk, run->start, length});
        done += length;
    }
    extents_remove(set, &taken);
    extents_add_all(into, &taken);
    return done;
}

json_t *extents_to_json(const Extents *set)
{
    json_t *runs = must(json_array());
    FOREACH_RUN(run, set)
        json_array_append_new(
            runs, json_pack("[III]", (json_int_t)run->disk, (json_int_t)run->start, (json_int_t)run->count));
    return runs;
}

Extents extents_from_json(const json_t *runs)
{
    Extents set = {0};
    size_t index;
    json_t *run;
    json_int_t disk, start, count;
    json_array_foreach(runs, index, run)
        if (json_unpack(run, "[III]", &disk, &start, &count) == 0)
            extents_add(&set, (ExtentRun){(uint64_t)disk, (uint64_t)start, (uint64_t)count});
    return set;
}
