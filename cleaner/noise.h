/* Shred's bytes. They must defeat compression and de-duplication, but need not be secret. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Lengths are multiples of 8. */
void noise_fill(uint8_t *bytes, size_t length, uint64_t seed);

/* Whether the bytes are a piece of what noise_fill() makes, from any seed. */
bool noise_is_ours(const uint8_t *bytes, size_t length);
