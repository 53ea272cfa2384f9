/* The ledger on disk. docs/internals/ledger.md describes the format. */
#pragma once

#include "agent/model/ledger.h"

typedef struct LedgerFile LedgerFile;

/* Locks the state directory and loads what is there. A damaged ledger is salvaged; one of a later release is
 * an error. */
int ledger_file_open(const char *state_dir, const char *node_name, LedgerFile **ret, Error *error);
void ledger_file_close(LedgerFile *file);
DEFINE_CLEANUP(LedgerFile *, ledger_file_close)

const Ledger *ledger_file_content(const LedgerFile *file);

/* The content changes only once the change is durable. Even an empty change restores a file that was removed.
 */
int ledger_file_commit(LedgerFile *file, const LedgerChange *change, Error *error);

/* Loads the ledger without locking or writing anything. */
int ledger_file_peek(const char *state_dir, Ledger *ret, Error *error);
