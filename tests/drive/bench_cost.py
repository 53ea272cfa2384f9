"""The agent's CPU for one change, with ten times the volumes."""

import secrets
import time
from collections.abc import Callable, Iterator

from . import cluster
from .bench_offers import first_start, is_in_phase, recycle, wait_until_quiet
from .cluster import CLAIMS, PVS, Watch
from .figure import Figure
from .node import MIB, Node, Program, cpu_seconds

FEW, MANY = 100, 1000
ROUNDS = 25
REPORT_TIME = 0.4  # for capacity to be published, which is part of the cost


def mean_cpu(node: Node, change: Callable[[], object]) -> float:
    before = cpu_seconds(node.pid)
    for _ in range(ROUNDS):
        change()
        time.sleep(REPORT_TIME)
    return (cpu_seconds(node.pid) - before) / ROUNDS


def static_costs(program: Program, count: int) -> tuple[float, float]:
    """Of the first start, and of one claim, release, wipe and offer."""
    with Node(program) as node, Watch(PVS) as watch:
        first_start(node, watch, count)
        wait_until_quiet(watch)
        return cpu_seconds(node.pid), mean_cpu(node, lambda: recycle(node, watch, "0"))


def request_volume(node: Node) -> str:
    """Makes a claim as the scheduler and the controller leave it. Returns the name of its PV."""
    claim = cluster.claim_object(f"c{secrets.token_hex(6)}", node.name, "Filesystem")
    claim["metadata"] |= {"labels": {"localvol.io/node": node.name}, "annotations": {"volume.kubernetes.io/selected-node": node.name}}
    return f"pvc-{cluster.call('POST', CLAIMS, claim)['metadata']['uid']}"


def directory_cost(program: Program, count: int) -> float:
    with Node(program) as node, Watch(PVS) as watch:
        node.new_filesystem(node.disks, 4096 * MIB)
        node.configure("localvol.io", "WaitForFirstConsumer", provisioning="Directory", quota=False)
        node.start()
        for name in [request_volume(node) for _ in range(count)]:
            watch.first(is_in_phase(name, "Bound"))
        wait_until_quiet(watch)
        return mean_cpu(node, lambda: watch.first(is_in_phase(request_volume(node), "Bound")))


def cost(program: Program) -> Iterator[Figure]:
    if program.is_peer:
        return
    few, many = static_costs(program, FEW), static_costs(program, MANY)
    floor = f"with {FEW}"
    yield Figure(f"CPU for a first start with {MANY:,} volumes", many[0], floor=few[0], floor_name=floor, target=12)
    yield Figure(f"CPU for a claim, release, wipe and offer among {MANY:,}", many[1], floor=few[1], floor_name=floor, target=1.5)
    among_few, among_many = directory_cost(program, FEW), directory_cost(program, MANY)
    yield Figure(f"CPU for a Directory claim among {MANY:,}", among_many, floor=among_few, floor_name=floor, target=1.5)
