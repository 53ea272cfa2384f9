#pragma once

/* A row of a table of reasons why a volume is not on offer. */
typedef struct Reason {
    const char *name;   /* CamelCase; appears in JSON, metrics and Events, so it never changes */
    const char *remedy; /* what the operator can do about it */
} Reason;
