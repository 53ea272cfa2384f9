/* Devices that can discard, but have no offload that zeroes and unmaps. A sparse image shows what is in use.
 */
#include <sys/stat.h>

#include "cleaner/disk.h"
#include "tests/unit/cleaner.h"

#define SIZE (64 * MIB)

static RigLoop loop;

static uint64_t allocated(void)
{
    struct stat st;
    ck_assert_int_eq(stat(loop.image, &st), 0);
    return (uint64_t)st.st_blocks * 512;
}

static void begin(WipeMethod method)
{
    loop = rig_loop("disk", SIZE, 0);
    fill(loop.fd, 0, 64 * KIB);
    fill(loop.fd, 33 * MIB + 64 * KIB, 3 * MIB);
    fill(loop.fd, SIZE - 64 * KIB, 64 * KIB);
    ck_assert_int_eq(fsync(loop.fd), 0);
    trial_begin(loop.node, method);
    faults.no_punch = faults.no_write_zeroes = true;
}

static void expect_zeros(void)
{
    trial_expect(WIPE_DONE, VERDICT_OK);
    ck_assert_uint_eq(count_bytes(loop.fd, 0, SIZE, 0), SIZE);
}

static void expect_no_data_in(uint64_t offset, uint64_t length)
{
    ck_assert_uint_eq(count_bytes(loop.fd, offset, length, 0), length);
}

START_TEST(a_disk_is_trimmed_once_it_is_zero)
{
    begin(_i ? WIPE_SHRED : WIPE_ZERO);
    faults.before_discard = expect_no_data_in;
    expect_zeros();
    ck_assert_uint_eq(allocated(), 0);
}

static uint64_t noise_from;

static void leave_noise(uint64_t offset, uint64_t length)
{
    faults.lying_discard = offset + length > noise_from;
    if (faults.lying_discard)
        fill(loop.fd, offset, length);
}

START_TEST(a_trim_that_leaves_no_zeros_is_undone)
{
    begin(WIPE_ZERO);
    noise_from = _i ? 32 * MIB : 0;
    faults.before_discard = leave_noise;
    expect_zeros();
    ck_assert_uint_eq(faults.written / SIZE, _i ? 2 : 1);
}

START_TEST(a_cache_or_mirror_is_not_trimmed)
{
    begin(WIPE_ZERO);
    faults.backing = &(Backing){.chunk = 1};
    expect_zeros();
    ck_assert_uint_eq(allocated(), SIZE);
}

static uint64_t most_allocated;

static WipeSignal watch_allocation(void)
{
    ck_assert_uint_le(allocated(), most_allocated);
    return WIPE_GO;
}

START_TEST(a_thin_volume_never_grows_and_frees_only_zeros)
{
    begin(_i == 1 ? WIPE_SHRED : WIPE_ZERO);
    faults.backing = &(Backing){.thin = true, .may_trim = _i != 2, .chunk = 192 * KIB};
    faults.before_discard = expect_no_data_in;
    most_allocated = allocated();
    trial.poll = watch_allocation;
    expect_zeros();
    ck_assert_uint_eq(faults.written, most_allocated * (_i == 1 ? 3 : 1));
    ck_assert_uint_eq(allocated(), _i == 2 ? most_allocated : 0);
}

void add_trim_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_disk_is_trimmed_once_it_is_zero, 0, 2);
    tcase_add_loop_test(tests, a_trim_that_leaves_no_zeros_is_undone, 0, 2);
    tcase_add_test(tests, a_cache_or_mirror_is_not_trimmed);
    tcase_add_loop_test(tests, a_thin_volume_never_grows_and_frees_only_zeros, 0, 3);
}
