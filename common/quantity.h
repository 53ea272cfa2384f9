/* Sizes and durations, to and from text. */
#pragma once

#include <stdint.h>

#include "common/error.h"

/* Bytes, from "4096", "100Gi", "100GiB", "100 GB", "1.5Ti" or "1e9"; a fraction of a byte rounds up. As in
 * Kubernetes, G is a power of 1000 and Gi of 1024. "100m" is refused: there it is a tenth of a byte. */
int quantity_parse(const char *text, uint64_t *ret, Error *error);

/* Bytes, from a quantity as the API server writes it: 1.1Gi comes as "1181116006400m". A fraction of a byte
 * rounds up, and more than INT64_MAX gives that. 0 for NULL, or for a text that is no size. */
uint64_t quantity_from_api(const char *text);

/* An exact Kubernetes quantity, such as "1536Mi". */
char *quantity_format(uint64_t bytes);

/* Rounded, for people: "1.5 GiB". */
char *quantity_human(uint64_t bytes);

/* Microseconds, from a Go duration such as "1h30m" or "1.5s". */
int duration_parse(const char *text, uint64_t *ret_usec, Error *error);

/* An exact Go duration, such as "1m30s". */
char *duration_format(uint64_t usec);

/* Rounded down, for people: "2h 5m". */
char *duration_human(uint64_t usec);
