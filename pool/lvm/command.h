/* Runs the lvm program, and takes its locks. */
#pragma once

#include "discovery/host.h"

#define GLOBAL_LOCK "P_global"

/* Takes one of the locks that the node's own lvm takes, such as "V_" and a group's name. Returns a
 * descriptor. */
int lvm_lock(Host *host, const char *name, Error *error);

typedef struct LvmCommand {
    const TextList *words; /* the command and its arguments */
    const char *devices;   /* all that it may see, with commas; NULL for the whole node */
    int lock;          /* the group's, which it then holds too, even if we die; -1 to have it take its own */
    const char *until; /* as for program_run(); such a command does not hold the lock */
} LvmCommand;

int lvm_run(Host *host, const LvmCommand *command, Error *error);

/* A list that ends in NULL. */
TextList lvm_words(const char *first, ...) __attribute__((sentinel));
void words_add(TextList *words, const char *format, ...) _printf_(2, 3);
