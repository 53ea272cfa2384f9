/* The scenarios with snapshots and copies. scenarios.c lists them. */
#pragma once

void strangers_ask_for_copies(void);
void source_changes_hands_unseen(void);
void contents_are_deleted(void);
void backup_outlasts_its_data(void);
void snapshot_races_the_wipe(void);
