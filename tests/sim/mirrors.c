/* A mirror's writes go to its own cells. Its second copy catches up only when that matters. */
#include <string.h>

#include "tests/sim/pools.h"
#include "tests/sim/world.h"

const Volume *disk_of_cell(size_t cell)
{
    FOREACH_POOL_DISK(disk)
    if (cells_of(disk) & 1U << cell)
        return disk;
    sim_fail("cell %zu is on no pool's disk", cell);
}

void mirror_level(Volume *volume)
{
    for (size_t i = 0; i < volume->cell_count; i++)
        cell_leave_copy(&cells[volume->copy[i]], volume_cell(volume, i));
    volume->copy_stale = false;
}

void mirror_swap(Volume *volume)
{
    for (size_t i = 0; i < volume->cell_count; i++) {
        uint8_t other = volume->copy[i];
        volume->copy[i] = volume->own[i];
        volume_move_cell(volume, i, other);
    }
}

static void go_on_without(Volume *volume, const Volume *disk)
{
    if (disk_of_cell(volume->own[0]) == disk)
        mirror_swap(volume);
    else if (!volume->copy_stale)
        mirror_level(volume);
    trace("    %s goes on without %s", volume->name, disk->name);
    volume->copy_stale = true;
}

void mirrors_lose_disk(const Volume *disk)
{
    FOREACH_MEMBER(volume, disk)
    if (volume->mirror && volume->attachment && !volume->copy_stale)
        go_on_without(volume, disk);
}

/* With both disks the kernel can tell which copy is the newer. With one, only the agent's record can. */
void mirror_activate(Volume *volume)
{
    const Volume *own = disk_of_cell(volume->own[0]);
    const Volume *copy = disk_of_cell(volume->copy[0]);
    if (!own->attachment && volume->copy_stale && !own->forgotten)
        sim_fail("no loss: the stale copy of %s on %s is taken for current", volume->name, copy->name);

    if (own->attachment && copy->attachment) {
        mirror_level(volume);
    } else {
        go_on_without(volume, own->attachment ? copy : own);
    }
    node_plug(volume);
}
