"""How long wipes take, by the programs' own metric, against the plain tools on the same storage."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from .bench_offers import is_in_phase, recycle
from .cluster import PVS, Watch
from .figure import Figure
from .node import MIB, Node, Program, run, timed

DEVICE_MIB = 2048
FILES = 200_000
ROUNDS = 3


def compare(node: Node, fill: Callable[[], object], tool: Callable[[], float], **keys: object) -> tuple[float, float]:
    """The medians of the wipe of the entry `a` and, in turn with it, of the tool."""
    wipes, floors = [], []
    with Watch(PVS) as watch:
        node.configure(**keys)
        # The peer's metric includes the wait for its next poll.
        node.start(peer_flags=["--discovery-period=100ms"])
        watch.first(is_in_phase(node.pv_name("a"), "Available"))

        def tenant() -> None:
            fill()
            floors.append(tool())
            fill()

        for _ in range(ROUNDS):
            before = node.metric("persistentvolume_delete_duration_seconds_sum")
            recycle(node, watch, "a", tenant)
            wipes.append(node.metric("persistentvolume_delete_duration_seconds_sum") - before)
    return median(wipes), median(floors)


def zero(node: Node, directory: Path, tool: Callable[[Path], float]) -> tuple[float, float]:
    disk = node.new_disk(DEVICE_MIB * MIB, directory)
    (node.disks / "a").symlink_to(disk)

    def fill() -> None:
        with disk.open("r+b") as device:
            for _ in range(DEVICE_MIB):
                device.write(b"\xa5" * MIB)
            device.flush()
            os.fsync(device.fileno())
            os.posix_fadvise(device.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    script = {"blockCleanerCommand": [os.environ["PEER_CLEANER"]]} if node.program.is_peer else {}
    return compare(node, fill, lambda: tool(disk), **script)


def one_dd_pass(disk: Path) -> float:
    return timed("dd", "if=/dev/zero", f"of={disk}", "bs=4M", f"count={DEVICE_MIB // 4}", "oflag=direct", "conv=fsync", "status=none")


def devices(program: Program) -> Iterator[Figure]:
    if program.is_peer and "PEER_CLEANER" not in os.environ:
        return
    with Node(program) as node:
        # ramfs has no fallocate, so a loop device on it can neither discard nor write zeroes.
        run("mount", "--mkdir", "-t", "ramfs", "plain", node.work / "plain")
        wipe, floor = zero(node, node.work / "plain", one_dd_pass)
        yield Figure("Zero 2 GiB without offload", wipe, floor=floor, floor_name="dd", target=1.25)
    with Node(program) as node:
        wipe, floor = zero(node, node.lasting, lambda disk: timed("blkdiscard", "-z", disk))
        yield Figure("Zero 2 GiB with offload", wipe, floor=floor, floor_name="blkdiscard -z", target=1.25)


def fill_tree(root: Path, directories: int) -> None:
    for directory in range(directories):
        (root / str(directory)).mkdir(parents=True)
        fd = os.open(root / str(directory), os.O_DIRECTORY)
        for file in range(FILES // directories):
            os.mknod(f"file-{file}", dir_fd=fd)
        os.close(fd)
    run("sync", "-f", root)


def tree(program: Program, directories: int, shape: str) -> Figure:
    with Node(program) as node:
        node.new_filesystem(node.disks / "a", 1024 * MIB, "-N", str(2 * FILES))
        root = node.disks / "a" / "data"
        wipe, floor = compare(node, lambda: fill_tree(root, directories), lambda: timed("rm", "-rf", root))
    return Figure(f"200,000 files in {shape}", wipe, floor=floor, floor_name="rm -rf", target=0.85)


def trees(program: Program) -> Iterator[Figure]:
    yield tree(program, 200, "200 directories")
    yield tree(program, 1, "one directory")
