/* The record of one run of a wipe. docs/operating/erasures.md describes its JSON, which is a released format.
 */
#pragma once

#include "agent/model/record.h"

#define METHOD_CRYPTO_ERASE "CryptoErase"

typedef enum ErasureResult {
    ERASURE_SUCCEEDED,
    ERASURE_FAILED,
    ERASURE_INTERRUPTED,

    /* Lines of the log that are no records. */
    ERASURE_STARTED,
    ERASURE_REPEATED, /* the run has ended as the one before it did */
    ERASURE_RESULT_COUNT,
} ErasureResult;

/* The terms of NIST SP 800-88, revision 2. */
typedef enum Sanitization {
    SANITIZATION_NONE,
    SANITIZATION_CLEAR,
    SANITIZATION_PURGE,
    SANITIZATION_COUNT,
} Sanitization;

#define ERASURE_ID_SIZE sizeof "00112233445566778899aabbccddeeff"

/* It borrows all that it points to. */
typedef struct Erasure {
    char id[ERASURE_ID_SIZE];
    const char *node_name;
    const Record *record; /* as it was when the run began */
    StorageKind kind;
    uint64_t bytes;
    const char *model; /* these two may be NULL */
    const char *serial;
    json_t *disks; /* of erasure_disk(); may be NULL */
    const WipePolicy *policy;
    bool by_key; /* dropping the key is meant to be all of it */
    bool shared; /* a snapshot or a copy keeps the blocks that it has in common with it, and its key */
    WipeReport report;
    uint64_t start; /* by clock_wall() */
    uint64_t end;
    ErasureResult result;
    const char *cause; /* of a failure or an interruption */
} Erasure;

void erasure_choose_id(Erasure *erasure);
const char *erasure_requested_method(const Erasure *erasure);
Sanitization erasure_sanitization(const Erasure *erasure);

json_t *erasure_disk(const char *model, const char *serial);
json_t *erasure_to_json(const Erasure *erasure);

/* Negative for a result that this release does not know. */
int erasure_result_of(const json_t *line);
bool erasure_is_record(const json_t *line);

/* Turns the line of a run that started, and whose end nobody saw, into its record. */
void erasure_close(json_t *line, uint64_t wall);

/* NULL matches all. */
typedef struct ErasureFilter {
    const char *serial;
    const char *claim;
} ErasureFilter;

bool erasure_matches(const json_t *record, const ErasureFilter *filter);
