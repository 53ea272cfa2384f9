/* The kinds of pool. Each is defined in the folder of its name, and thin pools in that of LVM. */
#include "pool/kind.h"

extern const PoolKind partition_pool, directory_pool, lvm_pool, thin_pool;

const PoolKind *const pool_kinds[] = {&partition_pool, &directory_pool, &lvm_pool, &thin_pool, NULL};
