/* The arithmetic of pools that span disks. */
#include "pool/spread.h"

#include "common/memory.h"
#include "pool/lvm/extents.h"
#include "tests/unit/support.h"

#define DISKS 4
#define MOST_FREE 6
#define CASES (7 * 7 * 7 * 7)

static void make_disks(unsigned number, SpreadDisk disks[DISKS])
{
    for (size_t i = 0; i < DISKS; i++, number /= MOST_FREE + 1)
        disks[i] = (SpreadDisk){.free = number % (MOST_FREE + 1)};
}

static void check_placement(Spread spread, const SpreadDisk *disks, uint64_t wanted, const Slices *slices)
{
    uint64_t used[DISKS] = {0};
    unsigned copies[DISKS] = {0};
    uint64_t total = 0;
    for (size_t i = 0; i < slices->count; i++) {
        const Slice *slice = &slices->items[i];
        used[slice->disk] += slice->extents;
        total += slice->extents;
        copies[slice->disk] |= 1U << i % 2;
        ck_assert_uint_le(used[slice->disk], disks[slice->disk].free);
        ck_assert(spread != SPREAD_MIRROR || copies[slice->disk] != 3);
        ck_assert(spread != SPREAD_STRIPE || slice->extents == slices->items[0].extents);
    }
    if (spread == SPREAD_STRIPE)
        ck_assert(total >= wanted && total < wanted + slices->count);
    else
        ck_assert_uint_eq(total, spread == SPREAD_MIRROR ? 2 * (wanted + 1) : wanted);
}

START_TEST(what_is_published_can_be_placed_and_no_more)
{
    Spread spread = (Spread)_i;
    for (unsigned number = 0; number < CASES; number++) {
        SpreadDisk disks[DISKS];
        make_disks(number, disks);
        uint64_t largest = spread_largest(spread, disks, DISKS);
        ck_assert_uint_ge(spread_available(spread, disks, DISKS), largest);
        for (uint64_t wanted = 1; wanted <= largest + 1; wanted++) {
            _cleanup_(slices_clear) Slices slices = {0};
            ck_assert(spread_place(spread, disks, DISKS, wanted, &slices) == (wanted <= largest));
            if (wanted <= largest)
                check_placement(spread, disks, wanted, &slices);
        }
    }
}

START_TEST(each_layout_has_its_own_largest_volume)
{
    const SpreadDisk disks[] = {{.free = 100}, {.free = 30}, {.free = 30}};
    ck_assert_uint_eq(spread_largest(SPREAD_LINEAR, disks, 3), 160);
    ck_assert_uint_eq(spread_largest(SPREAD_STRIPE, disks, 3), 100);
    ck_assert_uint_eq(spread_largest(SPREAD_MIRROR, disks, 3), 59);
    ck_assert_uint_eq(spread_largest(SPREAD_MIRROR, disks, 1), 0);
}

START_TEST(a_mirror_that_grows_keeps_each_copy_on_its_side)
{
    const SpreadDisk disks[] = {{50, SIDE_NONE}, {2, SIDE_FIRST}, {9, SIDE_SECOND}};
    _cleanup_(slices_clear) Slices slices = {0};
    ck_assert(spread_place(SPREAD_MIRROR, disks, 3, 9, &slices));
    ck_assert_uint_eq(slices.count, 4);
    for (size_t i = 0; i < slices.count; i++)
        ck_assert((slices.items[i].disk == 2) == (i % 2 == 1));
}

/* Two disks of four extents each. */
static Extents set_of(unsigned bits)
{
    Extents set = {0};
    for (unsigned i = 8; i-- > 0;)
        if (bits & 1U << i)
            extents_add(&set, (ExtentRun){i / 4, i % 4, 1});
    return set;
}

static unsigned bits_of(const Extents *set)
{
    unsigned bits = 0;
    FOREACH_RUN(run, set) {
        ck_assert(run == set->runs || run[-1].disk < run->disk || run[-1].start + run[-1].count < run->start);
        bits |= ((1U << run->count) - 1) << (run->disk * 4 + run->start);
    }
    return bits;
}

START_TEST(sets_of_extents_behave_as_sets)
{
    for (unsigned pair = 0; pair < 1U << 16; pair += 7) {
        unsigned a = pair >> 8, b = pair & 0xff;
        _cleanup_(extents_clear) Extents other = set_of(b), both = set_of(a), either = set_of(a),
                                         rest = set_of(a);
        ck_assert(extents_contain(&both, &other) == ((a & b) == b));
        extents_keep(&both, &other);
        extents_add_all(&either, &other);
        extents_remove(&rest, &other);
        ck_assert(bits_of(&both) == (a & b) && bits_of(&either) == (a | b) && bits_of(&rest) == (a & ~b));
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, what_is_published_can_be_placed_and_no_more, SPREAD_LINEAR, SPREAD_MIRROR + 1);
    tcase_add_test(tests, each_layout_has_its_own_largest_volume);
    tcase_add_test(tests, a_mirror_that_grows_keeps_each_copy_on_its_side);
    tcase_add_test(tests, sets_of_extents_behave_as_sets);
}
