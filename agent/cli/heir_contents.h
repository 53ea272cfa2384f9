/* A takeover's last step: the VolumeSnapshotContents of the old node follow their snapshots. */
#pragma once

#include "agent/cli/handover.h"

/* Gives how many are labelled for the old node though their snapshots are here. */
int contents_count_left(const Handover *handover, const char *old_node, Error *error);

/* Labels those for this node. Gives 1 once that is done, and 0 if it waits for an administrator. */
int contents_hand_over(Handover *handover, const char *old_node, Error *error);
