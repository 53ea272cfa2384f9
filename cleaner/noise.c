/* SplitMix64, each step of which can be undone. */
#include "cleaner/noise.h"

#include <string.h>

#define INCREMENT UINT64_C(0x9e3779b97f4a7c15)

static uint64_t mix(uint64_t word)
{
    word = (word ^ (word >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ (word >> 27)) * UINT64_C(0x94d049bb133111eb);
    return word ^ (word >> 31);
}

static uint64_t unmix(uint64_t word)
{
    word = (word ^ (word >> 31) ^ (word >> 62)) * UINT64_C(0x319642b2d24d8ec3);
    word = (word ^ (word >> 27) ^ (word >> 54)) * UINT64_C(0x96de1b173f119089);
    return word ^ (word >> 30) ^ (word >> 60);
}

void noise_fill(uint8_t *bytes, size_t length, uint64_t seed)
{
    for (size_t at = 0; at < length; at += sizeof seed) {
        uint64_t word = mix(seed += INCREMENT);
        memcpy(bytes + at, &word, sizeof word);
    }
}

bool noise_is_ours(const uint8_t *bytes, size_t length)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t state = unmix(word);
    for (size_t at = sizeof word; at < length; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        if (word != mix(state += INCREMENT))
            return false;
    }
    return true;
}
