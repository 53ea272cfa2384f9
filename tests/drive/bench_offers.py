"""How quickly PVs appear, and what an idle agent costs."""

import ctypes
import os
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from statistics import median

from . import cluster
from .cluster import CLAIMS, PVS, Event, Watch
from .figure import Figure, Unit
from .node import MIB, Node, Program, cpu_seconds, run

MS_BIND = 4096
PAUSE = 0.1  # lets the control plane finish with one PV before the next is timed
CAPACITIES = "/apis/storage.k8s.io/v1/csistoragecapacities"


def create_time(pause: float) -> float:
    time.sleep(pause)
    body = cluster.pv_object(f"floor-{secrets.token_hex(6)}", "floor")
    start = time.monotonic()
    cluster.call("POST", PVS, body)
    return time.monotonic() - start


def is_added(name: str) -> Callable[[Event], bool]:
    return lambda event: event.type == "ADDED" and event.object["metadata"]["name"] == name


def is_in_phase(name: str, phase: str) -> Callable[[Event], bool]:
    return lambda event: event.object["metadata"]["name"] == name and event.object["status"].get("phase") == phase


def entry_times(node: Node, watch: Watch, count: int) -> tuple[float, float]:
    """The medians of a new link's way to its PV and, in turn with those, of a bare create."""
    disks = [node.new_disk(16 * MIB) for _ in range(count)]
    entries, creates = [], []
    for disk in disks:
        creates.append(create_time(PAUSE))
        # Spread over a polling period.
        time.sleep(PAUSE + (10 * len(entries) / count if node.program.is_peer else 0))
        mark, start = len(watch.events), time.monotonic()
        (node.disks / disk.name).symlink_to(disk)
        entries.append(watch.first(is_added(node.pv_name(disk.name)), mark).time - start)
    return median(entries), median(creates)


def recycle(node: Node, watch: Watch, entry: str, tenant: Callable[[], object] = lambda: None) -> float:
    """Takes a PV through one claim. Returns the time from Released to its successor."""
    name, claim = node.pv_name(entry), f"c{secrets.token_hex(6)}"
    mark = len(watch.events)
    cluster.call("POST", CLAIMS, cluster.claim_object(claim, node.name, "Filesystem", name))
    watch.first(is_in_phase(name, "Bound"), mark)
    tenant()
    time.sleep(PAUSE)
    cluster.call("DELETE", f"{CLAIMS}/{claim}")
    released = watch.first(is_in_phase(name, "Released"), mark).time
    offered = watch.first(is_added(name), mark).time
    time.sleep(PAUSE)
    return offered - released


def start_with_one_disk(node: Node, watch: Watch) -> None:
    (node.disks / "first").symlink_to(node.new_disk(16 * MIB))
    node.start()
    watch.first(is_added(node.pv_name("first")))


def latency(program: Program) -> Iterator[Figure]:
    with Node(program) as node, Watch(PVS) as watch:
        node.configure(blockCleanerCommand=["/bin/true"]) if program.is_peer else node.configure()
        start_with_one_disk(node, watch)
        entry, create = entry_times(node, watch, 5 if program.is_peer else 21)
        yield Figure("New entry to PV, median", entry, floor=create, floor_name="one create", target=5)
        recycled = median(recycle(node, watch, "first") for _ in range(3 if program.is_peer else 21))
        yield Figure("Released to the next PV, median", recycled, floor=create, floor_name="one create", target=25)

        time.sleep(5)
        before = cpu_seconds(node.pid)
        time.sleep(60)
        yield Figure("Idle CPU in a minute", cpu_seconds(node.pid) - before, target=0.005)
        yield Figure("Resident memory", node.memory("VmRSS"), Unit.BYTES, target=18 * MIB)


def first_start(node: Node, watch: Watch, count: int) -> float:
    libc = ctypes.CDLL(None, use_errno=True)
    run("mount", "-t", "tmpfs", "disks", node.disks)
    node.new_filesystem(node.work / "shared", 64 * MIB)
    for i in range(count):
        source, target = node.work / "shared" / str(i), node.disks / str(i)
        source.mkdir()
        target.mkdir()
        if libc.mount(bytes(source), bytes(target), None, MS_BIND, None) != 0:
            raise OSError(ctypes.get_errno(), "cannot bind", str(target))
    node.configure()
    node.prepare()
    os.sync()
    time.sleep(2)

    names: set[str] = set()

    def is_last(event: Event) -> bool:
        if event.object["spec"].get("storageClassName") == node.name:
            names.add(event.object["metadata"]["name"])
        return len(names) == count

    start = time.monotonic()
    node.start()
    return watch.first(is_last).time - start


def wait_until_quiet(watch: Watch) -> None:
    cluster.wait_for("the control plane to catch up", lambda: time.monotonic() - watch.events[-1].time > 4, pause=0.5)


def scale(program: Program) -> Iterator[Figure]:
    with Node(program) as node, Watch(PVS) as watch:
        serial = sum(create_time(0) for _ in range(250))
        wait_until_quiet(watch)
        small = first_start(node, watch, 250)
        yield Figure("First start with 250 volumes", small, floor=serial, floor_name="250 creates", target=2)
        wait_until_quiet(watch)
    if program.is_peer:
        return  # it would take eight minutes at its five requests a second

    with Node(program) as node, Watch(PVS) as watch:
        large = first_start(node, watch, 2500)
        yield Figure("First start with 2,500 volumes", large, floor=small, floor_name="with 250", target=12)
        wait_until_quiet(watch)
        crowded, _ = entry_times(node, watch, 21)
        yield Figure("Resident memory with 2,500 volumes", node.memory("VmRSS"), Unit.BYTES)
    with Node(program) as node, Watch(PVS) as watch:
        node.configure()
        start_with_one_disk(node, watch)
        alone, _ = entry_times(node, watch, 21)
    yield Figure("One more entry among 2,500", crowded, floor=alone, floor_name="with none", target=2)


def provision_times(node: Node, pvs: Watch, capacities: Watch) -> tuple[float, float]:
    """From the scheduler's choice of node to the PV, and to the capacity object."""
    claim = f"c{secrets.token_hex(6)}"
    uid = cluster.call("POST", CLAIMS, cluster.claim_object(claim, node.name, "Block"))["metadata"]["uid"]
    cluster.call("POST", cluster.PODS, cluster.pod_object(claim))  # the controller waits a second for a claim's pod
    time.sleep(1.5)
    marks, start = (len(pvs.events), len(capacities.events)), time.monotonic()
    cluster.call("PATCH", f"{CLAIMS}/{claim}", {"metadata": {"annotations": {"volume.kubernetes.io/selected-node": node.name}}})
    published = capacities.first(lambda event: event.object.get("storageClassName") == node.name, marks[1], 60)
    return pvs.first(is_added(f"pvc-{uid}"), marks[0], 60).time - start, published.time - start


def dynamic(program: Program) -> Iterator[Figure]:
    if program.is_peer:
        return
    with Node(program) as node, Watch(PVS) as pvs, Watch(CAPACITIES) as capacities:
        selector = {"paths": [str(node.new_disk(1024 * MIB))], "deviceTypes": ["loop"], "settleTime": "0s"}
        node.configure("localvol.io", "WaitForFirstConsumer", provisioning="Partition", deviceSelector=selector)
        node.start()
        flags = [f"--config={node.config}", f"--kubeconfig={cluster.DIRECTORY / 'admin.kubeconfig'}", "--namespace=localvol"]
        with subprocess.Popen([program.path, "controller", "--listen-address=", *flags], stderr=subprocess.DEVNULL) as controller:
            try:
                capacities.first(lambda event: event.object.get("capacity", "0") != "0", seconds=60)
                to_pv, to_capacity = zip(*(provision_times(node, pvs, capacities) for _ in range(11)))
            finally:
                controller.terminate()
    yield Figure("Node selected to dynamic PV, median", median(to_pv), target=0.25)
    yield Figure("Node selected to capacity object, median", median(to_capacity), target=1)
