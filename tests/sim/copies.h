/* The promises, for snapshots and for the copies that claims get. */
#pragma once

#include "tests/sim/contents.h"

/* From then on the bytes of a claim's copy count as that claim's own. */
void copies_check_made(Volume *copy, const Volume *origin);

/* Allows its wipe. */
void copies_check_drop(const Volume *snapshot);

/* For the new PV of a claim that has a data source. */
void copies_check_provisioned(const ApiPv *pv, const Tenant *claim);

/* After every step. */
void copies_check_links(void);

/* For a write of the agent's that has gone through. */
void copies_check_ready(const ApiContent *content);
void copies_check_let_go(const ApiContent *content);

/* Once the faults have ended. */
void copies_check_rest(void);
