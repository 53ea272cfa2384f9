/* How large a thin pool's stores must be, and how much it can promise. */
#include "pool/lvm/thin.h"

/* A mapping takes 16 bytes in a tree whose nodes may be a third full, and a shared block a count in another.
 * The kernel keeps up to a tenth for itself, and the rest keeps the worst case below FILL_HIGH. */
#define METADATA_PER_CHUNK 96
#define METADATA_BASE (3 * POOL_GRAIN)
#define METADATA_LIMIT (POOL_GRAIN * 15 * 1024)

#define CHUNK_LEAST (POOL_GRAIN / 16)
#define CHUNK_HEADROOM 4 /* the chunk size is for good, so it allows for that many times the disks */

/* The first write to a block that is older than a snapshot takes a new one before it frees the old, even if
 * nothing shares that any more. Such writes wait once they have used up the slack. */
#define SLACK_SHARE 256
#define SLACK_LIMIT (256 * POOL_GRAIN)

#define GROWTH_PERCENT 70
#define HIGH_PERCENT 80
#define CRITICAL_PERCENT 95

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* In extents, as are the next four. */
static uint64_t slack_for(const Group *group, uint64_t data)
{
    return 1 + least(data / SLACK_SHARE, SLACK_LIMIT / group->extent_size);
}

static uint64_t committed_limit(const Group *group, uint64_t chunk_size)
{
    return (METADATA_LIMIT - METADATA_BASE) / METADATA_PER_CHUNK * chunk_size / group->extent_size;
}

static uint64_t metadata_for(const Group *group, uint64_t chunk_size, uint64_t committed)
{
    uint64_t bytes = least(committed, committed_limit(group, chunk_size)) * group->extent_size;
    return group_extents_for(group, METADATA_BASE + bytes / chunk_size * METADATA_PER_CHUNK);
}

static uint64_t on_closed_disks(const Group *group, const LogicalVolume *store)
{
    uint64_t extents = 0;
    FOREACH_PV_OF(pv, group)
        if (!pv->disk || pv->disk->given->standing.role != ROLE_OPEN)
            extents += extents_on(&store->all, pv->key);
    return extents;
}

/* Stripes are added for as long as any disk has room, so they can take as much as a linear volume. What it
 * would take to move the stores off a disk that is cordoned or retired stays free. */
static uint64_t free_for_stores(const Group *group, const LogicalVolume *pool, Spread spread)
{
    spread = spread == SPREAD_MIRROR ? SPREAD_MIRROR : SPREAD_LINEAR;
    if (!pool)
        return demand_largest(group, &(Demand){.spread = spread}, &group->free);

    const LogicalVolume *data = pool->thin.data, *metadata = pool->thin.metadata;
    if (pool->condition != CONDITION_WHOLE || data->move || metadata->move || data->altered ||
        metadata->altered)
        return 0;
    const Demand demand = demand_to_grow(data, spread, 0);
    return less(demand_largest(group, &demand, &group->free),
                on_closed_disks(group, data) + on_closed_disks(group, metadata));
}

bool thin_pool_lies_on_closed_disk(const Group *group, const LogicalVolume *pool)
{
    return pool && on_closed_disks(group, pool->thin.data) + on_closed_disks(group, pool->thin.metadata) > 0;
}

bool thin_pool_may_run_out(const LogicalVolume *pool, const PoolRequest *request)
{
    return request->overcommit > OVERCOMMIT_NONE ||
           (pool && pool->thin.committed > pool->thin.data->extent_count);
}

bool thin_pool_is_mistuned(const LogicalVolume *pool, const PoolRequest *request)
{
    return pool->condition == CONDITION_WHOLE && !pool->thin.data->move && !pool->thin.metadata->move &&
           lv_has_flag(pool, "ERROR_WHEN_FULL") != thin_pool_may_run_out(pool, request);
}

uint64_t thin_chunk_size(const Group *group, const LogicalVolume *pool, const PoolRequest *request)
{
    if (pool)
        return pool->thin.chunk_size;
    uint64_t extents = 0, chunk_size = CHUNK_LEAST;
    FOREACH_PV_OF(pv, group)
        extents += pv->extent_count;
    extents = extents * CHUNK_HEADROOM * request->overcommit / OVERCOMMIT_NONE;
    while (chunk_size < POOL_GRAIN && committed_limit(group, chunk_size) < extents)
        chunk_size *= 2;
    return chunk_size;
}

typedef struct Budget {
    StoreSizes present;
    StoreSizes largest;
    uint64_t committed;
    uint64_t capacity; /* the most that may be committed */
} Budget;

/* The data leaves room for all the metadata that it could need, and as much again for a repair of that. */
static Budget budget_of(const Group *group, const LogicalVolume *pool, const PoolRequest *request)
{
    Budget budget = {0};
    if (pool) {
        budget.present = (StoreSizes){pool->thin.data->extent_count, pool->thin.metadata->extent_count};
        budget.committed = pool->thin.committed;
    }
    uint64_t chunk_size = thin_chunk_size(group, pool, request);
    uint64_t free = group->lost_count > 0 ? 0 : free_for_stores(group, pool, request->spread);
    uint64_t metadata =
        metadata_for(group, chunk_size, (budget.present.data + free) * request->overcommit / OVERCOMMIT_NONE);
    uint64_t bitmap = !pool && request->spread == SPREAD_MIRROR;

    budget.largest.metadata = budget.present.metadata + free;
    budget.largest.data =
        budget.present.data + less(free, less(2 * metadata, budget.present.metadata) + bitmap);
    uint64_t described =
        less(budget.largest.metadata * group->extent_size, METADATA_BASE) / METADATA_PER_CHUNK;
    budget.capacity =
        least(less(budget.largest.data, slack_for(group, budget.largest.data)) * request->overcommit /
                  OVERCOMMIT_NONE,
              least(described * chunk_size / group->extent_size, committed_limit(group, chunk_size)));
    return budget;
}

static unsigned percent(uint64_t used, uint64_t total)
{
    return total > 0 ? (unsigned)(used * 100 / total) : 0;
}

static void measure_fill(const LogicalVolume *pool, ThinState *state)
{
    const ThinPoolStatus *status = &pool->thin.status;
    state->data_percent = percent(status->data_used, status->data_total);
    state->metadata_percent = percent(status->metadata_used, status->metadata_total);
    uint64_t fullest = most(state->overcommitted ? state->data_percent : 0, state->metadata_percent);
    state->fill = !status->writable             ? FILL_FULL
                  : fullest >= CRITICAL_PERCENT ? FILL_CRITICAL
                  : fullest >= HIGH_PERCENT     ? FILL_HIGH
                                                : FILL_SAFE;
}

ThinState thin_state(const Group *group, const LogicalVolume *pool, const PoolRequest *request)
{
    const Budget budget = budget_of(group, pool, request);
    ThinState state = {.exists = pool != NULL,
                       .overcommitted = budget.committed > budget.present.data,
                       .size = budget.present.data * group->extent_size,
                       .committed = budget.committed * group->extent_size};
    if (pool && pool->thin.known)
        measure_fill(pool, &state);
    if (state.fill < FILL_CRITICAL && group->lost_count == 0 && (!pool || pool->condition != CONDITION_LOST))
        state.room = less(budget.capacity, budget.committed) * group->extent_size;
    return state;
}

/* While the disks allow it, the data grows by all that is added, so that no write depends on growth in time.
 * It does not take a new disk at once, since it never gives any of that back. */
StoreSizes thin_sizes(const Group *group, const LogicalVolume *pool, const PoolRequest *request,
                      uint64_t added)
{
    const Budget budget = budget_of(group, pool, request);
    const ThinState state = thin_state(group, pool, request);
    const StoreSizes present = budget.present;
    uint64_t committed = budget.committed + added;
    uint64_t slack = slack_for(group, committed);

    uint64_t data = present.data + added + (pool ? 0 : slack);
    if (added > 0)
        data =
            most(data, (committed * OVERCOMMIT_NONE + request->overcommit - 1) / request->overcommit + slack);
    if (state.overcommitted && state.data_percent >= GROWTH_PERCENT)
        data = most(data, present.data + present.data / 2 + 1);

    uint64_t metadata = metadata_for(group, thin_chunk_size(group, pool, request), committed);
    if (state.metadata_percent >= GROWTH_PERCENT)
        metadata = most(metadata, least(2 * present.metadata, METADATA_LIMIT / group->extent_size));
    return (StoreSizes){most(present.data, least(data, least(committed + slack, budget.largest.data))),
                        most(present.metadata, least(metadata, budget.largest.metadata))};
}

bool thin_pool_should_grow(const Group *group, const LogicalVolume *pool, const PoolRequest *request)
{
    const StoreSizes sizes = thin_sizes(group, pool, request, 0);
    return sizes.data > pool->thin.data->extent_count || sizes.metadata > pool->thin.metadata->extent_count;
}
