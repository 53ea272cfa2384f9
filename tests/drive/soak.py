"""Tenants claim, write and release volumes while the agent is killed and its requests are broken. Prints TAP."""

import argparse
import contextlib
import http.client
import itertools
import mmap
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import cluster
from .cluster import CLAIMS, PVS, ApiError, Json, wait_for
from .node import MIB, Node, Program
from .proxy import Fault, Proxy

DISK_SIZE = 4 * MIB
DEVICES, TREES = 4, 2
SECRETS = "/api/v1/namespaces/localvol/secrets"


def insist(method: str, path: str, body: Json | None = None) -> Json:
    """A request that outlasts a restart of the API server. Empty if it had already been done, or there is no object."""

    def attempt() -> list[Json]:
        with contextlib.suppress(OSError, http.client.HTTPException):
            try:
                return [cluster.call(method, path, body)]
            except ApiError as error:
                if error.status in (404, 409):
                    return [{}]
        return []

    return wait_for(f"{method} {path}", attempt, pause=0.2)[0]


def read_volume(path: Path) -> bytes:
    if path.is_dir():
        return b"".join(file.read_bytes() for file in path.iterdir() if file.name != "lost+found")
    with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as device, mmap.mmap(-1, DISK_SIZE) as buffer:
        device.readinto(buffer)
        return bytes(buffer)


def write_volume(path: Path, data: bytes) -> None:
    with (path / "data").open("wb") if path.is_dir() else path.open("r+b") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


class Soak:
    def __init__(self, node: Node, proxy: Proxy, seed: int) -> None:
        self.node, self.proxy, self.random = node, proxy, random.Random(seed)
        self.entries = [f"v{i}" for i in range(DEVICES + TREES)]
        self.numbers = itertools.count()
        self.leaks: list[str] = []
        self.losses: list[str] = []
        self.cycles = self.kills = self.tokens = 0

    def wait_phase(self, entry: str, phase: str, other_than: str = "") -> Json:
        def look() -> Json | None:
            pv = insist("GET", f"{PVS}/{self.node.pv_name(entry)}")
            return pv if pv and pv["status"].get("phase") == phase and pv["metadata"]["uid"] != other_than else None

        return wait_for(f"{entry} to be {phase}", look, pause=0.1)

    def cycle(self, entry: str) -> None:
        path, claim = self.node.disks / entry, f"{self.node.name}-{next(self.numbers)}"
        pv = self.wait_phase(entry, "Available")
        insist("POST", CLAIMS, cluster.claim_object(claim, self.node.name, "Filesystem", pv["metadata"]["name"]))
        uid = self.wait_phase(entry, "Bound")["metadata"]["uid"]
        if found := read_volume(path).strip(b"\0"):
            self.leaks.append(f"{claim} found {found[:40]!r}")

        data = f"{claim:<32}".encode() * (DISK_SIZE // 32)
        write_volume(path, data)
        time.sleep(self.random.uniform(0, 0.4))
        if read_volume(path) != data:
            self.losses.append(claim)
        insist("DELETE", f"{CLAIMS}/{claim}")
        self.wait_phase(entry, "Available", other_than=uid)

    def run(self, cycles: int) -> None:
        tickets = iter(range(cycles))

        def tenant(entry: str) -> None:
            for _ in tickets:
                self.cycle(entry)

        with ThreadPoolExecutor(len(self.entries)) as pool:
            list(pool.map(tenant, self.entries))
        self.cycles += cycles

    def kill_agent(self) -> None:
        assert self.node.pid
        self.node.stop(signal.SIGKILL)
        self.kills += 1
        time.sleep(self.random.uniform(0, 0.5))
        self.node.start()

    def rotate_token(self) -> None:
        """Each token is bound to a Secret, so deleting that revokes it."""
        self.tokens += 1
        name = f"{self.node.name}-{self.tokens}"
        insist("POST", SECRETS, {"metadata": {"name": name}})
        bound = {"spec": {"expirationSeconds": 86400, "boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": name}}}
        token = insist("POST", "/api/v1/namespaces/localvol/serviceaccounts/localvol/token", bound)["status"]["token"]
        (self.node.work / "token.new").write_text(token)
        (self.node.work / "token.new").rename(self.node.work / "token")
        insist("DELETE", f"{SECRETS}/{self.node.name}-{self.tokens - 1}")

    @contextlib.contextmanager
    def meanwhile(self, action: Callable[[], object], longest_pause: float) -> Iterator[None]:
        done = threading.Event()

        def repeat() -> None:
            while not done.wait(self.random.uniform(0, longest_pause)):
                action()

        with ThreadPoolExecutor(1) as pool:
            repeating = pool.submit(repeat)
            try:
                yield
            finally:
                done.set()
            repeating.result()

    def at_rest(self) -> tuple[int, int]:
        """Resident bytes, and descriptors other than sockets, of which the client keeps a varying few."""
        time.sleep(5)
        links = [os.readlink(fd) for fd in Path(f"/proc/{self.node.pid}/fd").iterdir()]
        sockets = sum(link.startswith("socket:") for link in links)
        assert sockets < 40, f"{sockets} sockets are open"
        return self.node.memory("VmRSS"), len(links) - sockets


def set_up(soak: Soak) -> None:
    node = soak.node
    for entry in soak.entries[:DEVICES]:
        (node.disks / entry).symlink_to(node.new_disk(DISK_SIZE))
    for entry in soak.entries[DEVICES:]:
        node.new_filesystem(node.disks / entry, 16 * MIB)
    # Slow enough for kills and faults to land within wipes.
    node.configure(wipeRateLimit="16Mi")

    soak.rotate_token()
    template = (cluster.DIRECTORY / "admin.kubeconfig").read_text()
    node.kubeconfig = node.work / "kubeconfig"
    node.kubeconfig.write_text(
        template.replace(f":{cluster.PORT}", f":{soak.proxy.server_port}").replace(f'token: "{cluster.TOKEN}"', "tokenFile: token")
    )
    node.start()


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/soak", description=__doc__)
    parser.add_argument("--cycles", type=int, default=500)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    options = parser.parse_args()
    is_long = options.cycles >= 200
    print(f"# seed {options.seed}", flush=True)

    proxy = Proxy(options.seed, rate=0.08, silence=2)
    with Node(Program(os.environ["LOCALVOL"])) as node:
        soak = Soak(node, proxy, options.seed)
        set_up(soak)
        with soak.meanwhile(soak.kill_agent, longest_pause=4):
            soak.run(options.cycles // 2)

        # One process sees the rest through, so that any growth shows.
        with ThreadPoolExecutor(1) as pool:
            restart = pool.submit(cluster.harness, "sleep 1; apiserver_stop; apiserver_start >&2")
            soak.run(options.cycles // 6)
            restart.result()
        memory_before, descriptors_before = soak.at_rest()
        proxy.abandon_next_watch = is_long
        soak.rotate_token()
        with soak.meanwhile(soak.rotate_token, longest_pause=30):
            soak.run(options.cycles - soak.cycles)

        proxy.rate = 0
        wait_for("readiness", lambda: node.status()["ready"], pause=0.5)
        memory, descriptors = soak.at_rest()
        states = sorted(volume["state"] for volume in node.status()["volumes"])

    faults = ", ".join(f"{proxy.injected[fault]} x {fault.value}" for fault in Fault)
    print(f"# {soak.cycles} cycles, {soak.kills} kills, {soak.tokens} tokens, 1 restart of the API server; {faults}")
    print(f"# resident {memory_before / MIB:.1f} -> {memory / MIB:.1f} MiB, descriptors {descriptors_before} -> {descriptors}")
    checks = [
        ("every kind of fault was injected", all(proxy.injected[fault] for fault in Fault), faults),
        ("no marker reached a later claim", not soak.leaks, soak.leaks),
        ("no marker was lost from a claimed volume", not soak.losses, soak.losses),
        ("nothing is stuck", states == ["Available"] * len(soak.entries), states),
        ("descriptors are flat", descriptors <= descriptors_before, descriptors),
    ]
    if is_long:
        checks.append(("memory is flat", memory - memory_before < MIB, memory))
    for number, (name, passed, detail) in enumerate(checks, 1):
        print(f"ok {number} {name}" if passed else f"not ok {number} {name}\n# {detail}")
    return 0 if all(passed for _, passed, _ in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
