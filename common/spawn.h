/* Starts other programs, with no shell, from any thread. */
#pragma once

#include <sys/types.h>

#include "common/text.h"

typedef struct Spawn {
    const TextList *arguments;   /* the first is the program, which is looked up in PATH */
    const TextList *environment; /* NAME=value, on top of our own; the last for a name wins */
    const char *file;            /* if not NULL, is run in the program's place, under its name */
    int input;                   /* 0 for /dev/null */
    int output;
    int errors;
    int passed; /* a further descriptor, which the program gets as number `passed_as` unless that is 0 */
    int passed_as;
    int passed_next; /* unless 0, one more, which gets the number after that */
} Spawn;

/* The program inherits no other descriptor and no signal setting, and leads a process group
 * of its own, so that its children can be ended with it. Returns 0 or a negative errno. */
int spawn_start(const Spawn *spawn, pid_t *ret);

/* A program that is being started holds copies of all our descriptors for a moment. After this, which waits a
 * second at most, those that the caller has closed are really closed. */
void spawn_await_all(void);
