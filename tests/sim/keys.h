/* Encryption as it really is. Each volume key that is ever made has a number, with which bytes are marked. */
#pragma once

#include "tests/sim/node.h"
#include "tests/sim/server.h"

void keys_reset(void);

/* For a while, as if the key directory were not mounted. */
void keys_hide(void);

/* Its own, and not that of a volume which it overlaps. NULL if it has none. */
const Header *volume_header(const Volume *volume);

void mapping_describe(const Volume *volume, CryptMapping *ret);

/* With the volume's device. */
void mapping_lose(Volume *volume);

/* The copy has its origin's header and ciphertext, which outlast the origin's key file. */
void keys_note_copy(Volume *copy, const Volume *origin);

/* For a wipe. */
void mapping_remove(Volume *volume);

/* Whether the claim's pod can start, and then the key that it writes with. */
bool pv_is_reachable(const ApiPv *pv, unsigned *ret_cipher);
bool pv_can_read(const ApiPv *pv, const Bytes *bytes);

/* For a wipe that ends with the loss of the key. */
void keys_check_sufficient(const Volume *volume);
