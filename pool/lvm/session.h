/* Changes to one group. Its lock is held from the reading to the last command, so no other lvm comes between.
 */
#pragma once

#include "pool/lvm/allocate.h"
#include "pool/lvm/command.h"

typedef struct Session {
    const PoolAccess *pool;
    LvmDisks disks;
    const LvmDisk *disk; /* the one that was asked */
    int global_lock;
    int lock;
    Group group;   /* read anew after each command, which ends all pointers into it */
    Extents clean; /* of the free ones */
} Session;

#define SESSION_OF(access) ((Session){.pool = (access), .global_lock = -1, .lock = -1})

/* Locks, reads, checks and repairs the group of the disk that was asked. */
int session_begin(Session *session, Error *error);

/* Afterwards it can begin again. Accepts one that has not begun. */
void session_end(Session *session);

/* The parts of session_begin(), for a change to the disks of a group. */
int session_open(Session *session, bool global, Error *error);
int session_join(Session *session, const LvmDisk *disk, Error *error);

/* These take the words over. `until` is as for program_run(). */
int session_run(Session *session, TextList words, Error *error);
int session_run_until(Session *session, TextList words, const char *until, Error *error);

/* Words that name a volume, extents and our mark. */
void words_add_lv(TextList *words, const Group *group, const char *name);
void words_add_extents(TextList *words, const Group *group, const Extents *extents);
void words_add_mark(TextList *words, const char *option, PoolMark mark);

/* The volume as the caller last saw it, or NULL. */
LogicalVolume *session_find(const Session *session, const PoolVolume *volume, Error *error);

/* repair.c */
int session_repair(Session *session, Error *error);
int session_activate(Session *session, const TextList *names, const char *mode, Error *error);
int session_refresh(Session *session, const char *name, Error *error);
int session_halt_move(const Session *session, const LogicalVolume *lv, Error *error);

/* Writes to the disks themselves, so the extents must be ours. With `only_ends`, the ends of each run. */
int session_zero(const Session *session, const Extents *extents, bool only_ends, Error *error);

/* volumes.c */
TextList words_to_create(const Session *session, const char *name, const Step *step, Spread spread,
                         PoolMark mark);
int session_extend(Session *session, const char *id, const Step *step, Error *error);
int session_remove(Session *session, const char *name, Error *error);
int session_tag(Session *session, const LogicalVolume *lv, const char *tag, Error *error);
int session_change_volume(Session *session, PoolOp *op, Error *error);

/* spares.c. Each may end the session and begin it again. */

/* Finds room that holds only zeros. If there is none, it sets some aside and zeroes that. */
int session_secure(Session *session, const PoolWork *work, uint64_t from, Allocation *ret, Error *error);

/* Makes an inactive volume of them. The session goes on. */
int session_set_aside(Session *session, const char *name, const Extents *extents, Error *error);

/* Says how much is missing. */
int session_lacks_room(const Session *session, const Demand *demand, Error *error);

/* Removes them all, and first zeroes those that have a tenant's data. */
int session_clear_spares(Session *session, const PoolWork *work, Error *error);

/* vacating.c */

/* Runs a command that takes extents from the volume. In a borrowed group those are then set aside. */
int session_run_vacating(Session *session, const LogicalVolume *lv, TextList words, Error *error);

/* Does the rest of that, after a crash. */
int session_vacate(Session *session, Error *error);
bool group_is_vacating(const char *state_dir, const Group *group);

/* mirror.c and move.c. Each may end the session and begin it again. */
int mirror_await_sync(Session *session, const PoolWork *work, Error *error);
int mirror_rebuild(Session *session, const PoolWork *work, Error *error);
int mirror_replace(Session *session, const PoolWork *work, uint64_t from, Error *error);
int move_volume(Session *session, const PoolWork *work, Error *error);
int move_end(Session *session, const LogicalVolume *lv, bool finish, Error *error);

/* reading.c */

/* Reads them from the disks, with the session ended meanwhile. -EBADMSG if that fails. */
int session_read_through(Session *session, const PoolWork *work, const Extents *extents, Error *error);

/* Ends the session, and checks that the old and the new place of a move have the same bytes. -EBADMSG if not.
 */
int session_compare(Session *session, const PoolWork *work, const ExtentRun places[2], Error *error);

/* resume.c */
int lvm_resume(Host *host, Error *error);
