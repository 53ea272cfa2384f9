/* Signals to every process below this one, which must be a subreaper so that none can get away. */
#pragma once

#include <stdbool.h>

/* Makes this process a subreaper. Returns 0, or a negative errno if descendants could not be found. */
int descendants_adopt(void);

/* Reaches also those that fork meanwhile, if the signal stops or kills. Returns whether any was neither
 * stopped nor dead. */
bool descendants_signal(int number);

/* Returns when all have been killed and reaped, however long the kernel holds on to one. */
void descendants_kill(void);
