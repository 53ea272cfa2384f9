/* A listing, for people. */
#pragma once

#include "agent/cli/listing.h"
#include "agent/cli/table.h"

/* Whether the agent is ready, with its problems and warnings. */
void view_readiness(Buffer *out, const Listing *listing);

/* A table of the volumes, and then why each that has a reason is not on offer. */
void view_volumes(Buffer *out, const Listing *listing);
void view_classes(Buffer *out, const Listing *listing);
void view_snapshots(Buffer *out, const Listing *listing);

/* The same for a dry run, with its warnings. */
void view_scan(Buffer *out, const Listing *listing);

/* All that is known of one volume. */
void view_volume(Buffer *out, const Row *row);

/* Indented lines with the row's message and remedy, if it has any. */
void view_explanation(Buffer *out, const Row *row);

/* As in "Zero 42% of 100 GiB, 1.2 GiB/s, 48s left"; NULL if nothing is under way. */
char *view_progress(const ListedProgress *progress);

/* For `status --cluster`: the sums by class, and then by node. */
void view_cluster(Buffer *out, const json_t *status);

/* view_disks.c. Adding an item of `disks` also gives `notes` a line if there is something to explain. */
Table view_disk_table(void);
void view_disk_row(Table *table, Buffer *notes, const json_t *disk, uint64_t now);
Colour view_health_colour(const char *health);

/* A table of the disks whose health is known, if there are any. */
void view_disks(Buffer *out, const Listing *listing);
