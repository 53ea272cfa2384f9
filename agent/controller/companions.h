/* The claims that a pod needs on one node. The first to get a volume ties the pod to that node. */
#pragma once

#include "agent/controller/caches.h"

/* It borrows from the caches, so it lasts for one call of a reconciler. */
typedef struct Companions {
    const Cache *caches;
    const Config *config;
    Map by_claim; /* a TextList of keys; built at the first question */
} Companions;

typedef struct ClaimList {
    const Claim **items;
    size_t count;
} ClaimList;

/* The claims that every unscheduled pod of this claim uses, itself among them. None without such a pod. */
ClaimList companions_of(Companions *companions, const Claim *claim);

/* Whether a claim is one for which an agent has yet to make a volume. */
bool companion_is_waiting(const Companions *companions, const Claim *claim);

void companions_clear(Companions *companions);
void claim_list_clear(ClaimList *list);
