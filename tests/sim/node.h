/* The node's storage as it really is. Volumes overlap where they share cells. */
#pragma once

#include "discovery/identity.h"
#include "pool/layout.h"
#include "tests/sim/engine.h"

#define CELL_COUNT 24
#define CELL_BYTES (UINT64_C(1) << 30)

/* The volumes for static classes come first, then the pools' disks, then what the pools have made. */
#define STATIC_COUNT 10
#define POOL_DISK_COUNT 2
#define POOL_CELLS 6
#define VOLUME_LIMIT 128

/* A cell of a thin pool's store holds so many cells of thin volumes. Those come after the disks' cells. */
#define THIN_RATIO 3
#define THIN_CELLS (POOL_CELLS * THIN_RATIO)
#define CELL_LIMIT (CELL_COUNT + THIN_CELLS)

#define STRANGER 999 /* the tenant of data that was there before the agent */
#define HOST 998     /* and of what the node's own programs write */

typedef struct Header {
    const struct Volume *of; /* NULL for none */
    unsigned cipher;
    bool complete;
} Header;

typedef struct OpenMapping {
    unsigned cipher; /* 0 for none */
    unsigned number;
    uint64_t size;
    bool ready;
} OpenMapping;

typedef struct Bytes {
    Header header;
    unsigned cipher; /* that they were written with, or 0 for plain */
    unsigned tenant; /* who wrote them, or 0 for zeros */
    bool signature;
    bool formatted; /* the storage got a header while they were on it */
    bool noise;     /* not zeros, though they may be nobody's */
    bool excused;   /* an operator chose that the next tenant may see them */
    bool given_up;
    bool in_ambush;
    bool uncounted; /* no count of writes that the agent can compare includes them */
    bool evident;   /* of the host's: the agent has the means to find out that they were written */
    uint64_t written;
} Bytes;

typedef struct Cell {
    uint64_t wipe_until; /* the promises allow a wipe up to this time */
    Bytes bytes;
    Bytes unflushed; /* what a power loss would bring back */
    unsigned users;

    bool condemned;    /* may be wiped until it is claimed again */
    bool ordered;      /* and that is an operator's order, which no restore takes back */
    bool retiring;     /* may be wiped whenever it is not claimed */
    bool kept;         /* it is offered as it is, so its content proves nothing */
    bool unrecorded;   /* the agent may have lost all that it knew about it */
    bool called_clean; /* it is free, and the agent has told its pool that it holds zeros */
} Cell;

typedef struct Volume {
    const char *name;
    const char *id; /* NULL if it has no lasting identifier */
    IdentityKind kind;
    uint8_t own[THIN_CELLS];  /* in place of first_cell, for a pool's volume */
    uint8_t copy[POOL_CELLS]; /* for a mirror */
    uint32_t image;           /* for a copy: a bit for each of its cells that came with data */
    size_t unit;              /* the volume that it comes and goes with; as a rule its parent */
    size_t first_cell;
    size_t cell_count;

    unsigned attachment; /* 0 while it is pulled */
    unsigned number;     /* of its kernel name */
    uint64_t appeared;
    uint64_t size;
    uint64_t writes; /* since it was attached */

    OpenMapping mapping;
    PoolVolume member; /* for a pool's volume */
    PoolMark mark;     /* for a pool's disk */
    unsigned group;    /* for either, if the pool spans disks */
    unsigned joined;   /* how often the disk has joined one */

    /* For a thin volume or a snapshot. */
    struct Volume *store;
    const struct Volume *family; /* the first of those that it was copied from */
    bool has_filesystem;
    bool wiped; /* at least in part, since it was last claimed */

    bool weak;
    bool selected;
    bool locked;
    bool mounted_by_host;
    bool watched; /* the agent has seen it unused, at a time when nobody had a right to write to it */
    bool marked;
    bool in_table;
    bool had_pv;
    bool had_header;
    bool forgotten; /* a pool's disk, by an operator */
    bool mirror;
    bool copy_stale;
} Volume;

extern Cell cells[CELL_LIMIT];
extern Volume volumes[VOLUME_LIMIT];
extern size_t volume_count;

#define FOREACH_VOLUME(volume) \
    for (Volume * (volume) = volumes; (volume) < volumes + volume_count; (volume)++)
#define FOREACH_POOL_DISK(disk) \
    for (Volume * (disk) = volumes + STATIC_COUNT; volume_is_pool_disk(disk); (disk)++)
#define FOREACH_CELL(cell, volume) \
    for (Cell * (cell) = volume_cell(volume, 0); (cell); (cell) = volume_cell_after(volume, cell))

/* Both give NULL past its end. */
Cell *volume_cell(const Volume *volume, size_t index);
Cell *volume_cell_after(const Volume *volume, const Cell *cell);

uint32_t cells_of(const Volume *volume); /* a bit for each that lies on a disk */

/* What is true of a volume's cell becomes true of another. */
void cell_take_over(Cell *cell, const Cell *model);

/* Gives a cell that no volume shows the same bytes, which may be wiped and must not leak. */
void cell_leave_copy(Cell *cell, const Cell *model);
void volume_move_cell(Volume *volume, size_t index, size_t to);

void node_reset(void);
void node_plug(const Volume *unit);
void node_pull(const Volume *unit);
void node_detach(Volume *volume);
void node_reboot(void);
void node_release_locks(void);

/* Tells the agent of each link that now leads elsewhere. */
void node_announce_links(void);

/* Makes `path` lead to the volume: by its lasting name if it has one and `lasting` is set. */
void volume_link(const Volume *volume, const char *path, bool lasting);

/* Each gives NULL if there is none. */
Volume *volume_at(const char *path);
Volume *volume_of(const Identity *identity);

bool volume_is_pool_disk(const Volume *volume);
bool volume_is_pooled(const Volume *volume);
char *volume_kernel_name(const Volume *volume);
bool volumes_overlap(const Volume *a, const Volume *b);
bool volume_is_blank(const Volume *volume);
bool volume_passes_sample(const Volume *volume);
bool volume_is_used(const Volume *volume);
void volume_flush(const Volume *volume);
void volume_count_write(const Volume *volume);
void volume_write(const Volume *volume, unsigned tenant, bool excused);
void volume_write_encrypted(const Volume *volume, unsigned tenant, bool excused, unsigned cipher);
