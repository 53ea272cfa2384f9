"""What a large cluster costs an agent, and what a fleet of agents costs the API server."""

import contextlib
import functools
import os
import re
import secrets
import selectors
import signal
import ssl
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from . import cluster
from .bench_offers import start_with_one_disk
from .cluster import PVS, Watch
from .figure import Figure, Unit
from .node import MIB, Node, Program, cpu_seconds, run

OTHER_PVS = 20_000
AGENTS = 500
CHANGES = 500
FLEET = 5000


@functools.cache
def crowd_the_cluster() -> None:
    """For good, so these figures come last. The controller manager is paused: it would only add noise."""
    os.kill(cluster.process_id("controller-manager"), signal.SIGSTOP)
    os.kill(cluster.process_id("scheduler"), signal.SIGSTOP)
    with ThreadPoolExecutor(8) as pool:
        for _ in pool.map(lambda i: bool(cluster.call("POST", PVS, cluster.pv_object(f"other-{i}", f"other-{i % AGENTS}"))), range(OTHER_PVS)):
            pass


def change_pvs() -> None:
    for i in range(CHANGES):
        cluster.call("PATCH", f"{PVS}/other-{i}", {"metadata": {"annotations": {"beat": secrets.token_hex(4)}}})


def bytes_received(pid: int) -> int:
    sockets = re.split(r"\n(?=\S)", run("ss", "-Htinp", "dport", "=", f":{cluster.PORT}"))
    return sum(int(count) for text in sockets if f"pid={pid}," in text for count in re.findall(r"bytes_received:(\d+)", text))


def crowd(program: Program) -> Iterator[Figure]:
    crowd_the_cluster()
    with Node(program) as node:
        with Watch(PVS) as watch:
            node.configure()
            start_with_one_disk(node, watch)
        time.sleep(5)
        before = bytes_received(node.pid)
        change_pvs()
        time.sleep(2)
        read = bytes_received(node.pid) - before
        yield Figure("Peak memory among 20,000 other PVs", node.memory("VmHWM"), Unit.BYTES, target=24 * MIB)
        yield Figure("Read while 500 other PVs change", read, Unit.BYTES, target=4096)


def drain(selector: selectors.BaseSelector) -> int:
    """Reads every watch until all have been silent for two seconds."""
    total = 0
    while ready := selector.select(2):
        for key, _ in ready:
            with contextlib.suppress(ssl.SSLWantReadError):
                while data := key.data.recv(MIB):
                    total += len(data)
                selector.unregister(key.fileobj)
    return total


def cost_of_changes(label_selectors: list[str]) -> tuple[float, int]:
    """The API server's CPU time and bytes sent, with a watch for each selector."""
    version = cluster.current_version(PVS)
    server = cluster.process_id("apiserver")
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector, ThreadPoolExecutor(1) as pool:
        for label_selector in label_selectors:
            connection = stack.enter_context(contextlib.closing(cluster.connect()))
            path = cluster.watch_path(PVS, version, label_selector)
            connection.request("GET", path, headers={"Authorization": f"Bearer {cluster.TOKEN}"})
            connection.sock.setblocking(False)
            selector.register(connection.sock, selectors.EVENT_READ, connection.sock)
        drain(selector)

        before = cpu_seconds(server)
        changing = pool.submit(change_pvs)
        sent = drain(selector)
        while not changing.done():
            sent += drain(selector)
        changing.result()
        return cpu_seconds(server) - before, sent


def fleet(program: Program) -> Iterator[Figure]:
    if program.is_peer:
        return
    crowd_the_cluster()
    bare, _ = cost_of_changes([])
    for kind, label_selectors in (("filtered", [f"localvol.io/node=other-{i}" for i in range(AGENTS)]), ("unfiltered", [""] * AGENTS)):
        cpu, sent = cost_of_changes(label_selectors)
        yield Figure(f"Server CPU per PV change, 500 {kind} watches", cpu / CHANGES, floor=bare / CHANGES, floor_name="no watch")
        yield Figure(f"Sent per PV change, 500 {kind} watches", sent / CHANGES, Unit.BYTES)
        # Each watch adds the same work, but a filtered change is still sent only once.
        growth = FLEET / AGENTS
        yield Figure(f"Server CPU per PV change, 5,000 {kind} (derived)", (bare + max(cpu - bare, 0) * growth) / CHANGES)
        yield Figure(f"Sent per PV change, 5,000 {kind} (derived)", sent / CHANGES * (growth if kind == "unfiltered" else 1), Unit.BYTES)
