/* VolumeSnapshots and their contents in the API server, with the parts of the snapshot-controller and of
 * `localvol controller`. */
#pragma once

#include "tests/sim/server.h"

#define CONTENT_LIMIT 512

/* A content, and the VolumeSnapshot that it names. Each stays in the table once it is gone. */
typedef struct ApiContent {
    json_t *written; /* by the agent; never changed in place */
    unsigned name;
    Name snapshot;
    char uid[UUID_TEXT_SIZE];
    char volume_id[UUID_TEXT_SIZE];   /* empty if it is pre-provisioned */
    char snapshot_id[UUID_TEXT_SIZE]; /* that it has or is to get */
    bool exists;
    bool labelled;
    bool deletes;
    bool protected;
    bool terminating;
    bool being_deleted; /* the snapshot-controller's annotation */

    bool snapshot_exists;
    bool snapshot_terminating;
    bool bound;

    /* What the promises go by. */
    bool was_ready;
    bool was_bound;
    uint64_t confirmed;   /* when a write first showed the agent that it was deleted under Delete, or 0 */
    uint64_t needs_since; /* since when the agent's watch has had it keep its snapshot, or 0 */
} ApiContent;

extern ApiContent contents[CONTENT_LIMIT];
extern size_t content_count;

#define FOREACH_CONTENT(content) \
    for (ApiContent * (content) = contents; (content) < contents + content_count; (content)++)

void contents_reset(void);

/* Each makes a VolumeSnapshot too, unless `space` is SPACE_COUNT. */
ApiContent *content_take(Space space, const char *volume_id, bool deletes);
ApiContent *content_import(Space space, const char *snapshot_id, bool deletes);

/* A VolumeSnapshot whose status names that content, which does not name it. */
Name content_claim_falsely(Space space, const ApiContent *content);

/* After any change to its fields. */
void content_update(ApiContent *content);

bool content_is_ready(const ApiContent *content);
bool content_has_error(const ApiContent *content);
bool content_is_released(const ApiContent *content);

KubeOutcome contents_handle(KubeMethod method, const char *name, const json_t *body);

void contents_back_up(void);
void contents_restore(void);

/* As a backup tool restores them: under new UIDs, and pre-provisioned. */
void contents_renew(void);
