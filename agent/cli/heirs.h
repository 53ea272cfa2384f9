/* What a takeover finds: the old node's claims, and where on this node the data of each is. */
#pragma once

#include "agent/cli/api.h"
#include "agent/cli/listing.h"
#include "common/map.h"

typedef struct Heir {
    char *claim;      /* namespace/name */
    char *pv_name;    /* that the claim is or will be bound to; NULL if any will do */
    char *old_pv_uid; /* of the PV that is to make way, or NULL */
    char *claim_uid;  /* that this PV is bound to, or NULL */
    char *storage_class;
    char *access_mode;
    char *root_state;

    char *volume;   /* its name in the status; NULL if its storage is not here */
    char *identity; /* likewise; NULL for a pool's volume */
    char *place;    /* for people */
    char *obstacle; /* why it cannot get its data, or NULL */
    bool guessed;   /* only the ledger's memory of a last claim speaks for it */
} Heir;

typedef struct Estate {
    const char *old_node;
    Heir **heirs;
    size_t count;
    Map by_claim;
    json_t *leftovers; /* the old node's PVs that have no claim, and whose storage is here */
} Estate;

/* Fills in one that has only `old_node`. `saved` is a status of the old node, or NULL. */
int estate_survey(Estate *estate, const Api *api, const Listing *here, const Listing *saved, Error *error);
void estate_clear(Estate *estate);

/* Whether the row is a foreign pool that is to be taken over. */
bool estate_has_pool(const Estate *estate, const Row *row);

/* `*ret` is NULL if it does not exist. */
int heir_get_claim(const Heir *heir, const Api *api, json_t **ret, Error *error);
