/* Objects like those that a configuration leads to, made with no node and no cluster. */
#pragma once

#include "agent/config/config.h"
#include "agent/patch/patches.h"

typedef struct Sample {
    json_t *object;
    const char *name_prefix; /* how real names begin; NULL if the object's own name is the real one */
    json_t *patched;         /* with the patches tried so far */
    bool partly_patched;     /* by one that only some of the real objects will meet */
} Sample;

typedef struct Samples {
    Sample *items;
    size_t count;
} Samples;

/* `written` is the tree that `config` was read from. */
Samples samples_make(const Config *config, const YamlNode *written);
void samples_clear(Samples *samples);

/* Whether the patch may be for an object that only a flag or a Helm release would bring about. */
bool samples_may_lack(const Patch *patch);
