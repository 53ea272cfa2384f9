"""A node of our own: loop disks, a configuration, and the program under test."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import cluster
from .cluster import Json

MIB = 1 << 20

# Like Ctrl-C, so that each Node gets to remove its directory on the real disk.
signal.signal(signal.SIGTERM, signal.default_int_handler)


@dataclass(frozen=True)
class Program:
    path: str
    is_peer: bool = False


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def timed(*command: str | Path) -> float:
    start = time.monotonic()
    run(*command)
    return time.monotonic() - start


class Node:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.name = f"n{secrets.token_hex(4)}"
        self.work = Path(os.environ["LOCALVOL_SANDBOX"]) / self.name
        self.disks = self.work / "disks"
        self.disks.mkdir(parents=True)
        # The ledger is synced, and only a real disk charges for that.
        self.lasting = Path(tempfile.mkdtemp(prefix="localvol-", dir="/var/tmp"))
        self.config = self.work / "config"
        self.kubeconfig = cluster.DIRECTORY / "agent.kubeconfig"
        self.port = 0
        self.process: subprocess.Popen[bytes] | None = None
        cluster.create_node(self.name)

    def __enter__(self) -> "Node":
        return self

    def __exit__(self, failure: type[BaseException] | None, *rest: object) -> None:
        self.stop(signal.SIGKILL)
        if failure and (self.work / "log").exists():
            print(*(self.work / "log").read_text().splitlines()[-60:], sep="\n")
        # One lazy unmount takes all the mounts below, where thousands of single ones would take minutes.
        subprocess.run(["umount", "-l", self.disks], check=False, stderr=subprocess.DEVNULL)
        self._harness("disks_remove")
        shutil.rmtree(self.lasting)
        shutil.rmtree(self.work)

    def _harness(self, commands: str) -> str:
        return cluster.harness(f"WORK={self.work} DISKS={self.disks}; {commands}")

    def new_disk(self, size: int, directory: Path | None = None) -> Path:
        image = (directory or self.work) / f"{secrets.token_hex(4)}.img"
        image.touch()
        os.truncate(image, size)
        return Path(self._harness(f"disk_attach {image}"))

    def new_filesystem(self, target: Path, size: int, *options: str) -> None:
        disk = self.new_disk(size)
        run("mkfs.ext4", "-q", *options, disk)
        run("mount", "--mkdir", disk, target)

    def configure(self, provisioner: str = "kubernetes.io/no-provisioner", binding: str = "Immediate", **keys: object) -> None:
        """One class with the node's name, as a mounted ConfigMap, which is the form that both programs read."""
        cluster.create_class(self.name, provisioner, binding)
        self.config.mkdir()
        directory = {} if "deviceSelector" in keys else {"hostDir": str(self.disks), "mountDir": str(self.disks)}
        (self.config / "storageClassMap").write_text(json.dumps({self.name: directory | keys}))

    def _command(self, peer_flags: Sequence[str]) -> list[str]:
        listen = f"--listen-address=127.0.0.1:{self.port}"
        if not self.program.is_peer:
            return [self.program.path, "run", listen, f"--config={self.config}", f"--state-dir={self.lasting / 'state'}"]
        # Its configuration has a fixed place, which an overlay provides in a mount namespace of its own.
        (self.work / "etc/provisioner").mkdir(parents=True, exist_ok=True)
        shutil.copytree(self.config, self.work / "etc/provisioner/config", dirs_exist_ok=True)
        overlay = f'mount -t overlay -o lowerdir={self.work}/etc:/etc overlay /etc && exec "$@"'
        return ["unshare", "--mount", "--propagation", "slave", "sh", "-c", overlay, "-", self.program.path, listen, *peer_flags]

    def prepare(self) -> None:
        self.port = self.port or int(cluster.harness("free_port"))

    def start(self, peer_flags: Sequence[str] = ()) -> None:
        self.prepare()
        settings = {"MY_NODE_NAME": self.name, "MY_NAMESPACE": "localvol", "KUBECONFIG": str(self.kubeconfig)}
        with (self.work / "log").open("ab") as log:
            self.process = subprocess.Popen(self._command(peer_flags), env=os.environ | settings, stdout=log, stderr=log)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait()
        self.process = None

    @property
    def pid(self) -> int:
        assert self.process and self.process.poll() is None, "the program has ended"
        return self.process.pid

    def memory(self, field: str) -> int:
        """A figure of /proc/PID/status, in bytes."""
        return int(re.findall(rf"^{field}:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text(), re.M)[0]) * 1024

    def metric(self, name: str) -> float:
        """The sum of the series of one of the metrics that both programs have."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        text = opener.open(f"http://127.0.0.1:{self.port}/metrics").read().decode()
        return sum(map(float, re.findall(rf"^local_volume_provisioner_{name}(?:{{.*}})? (\S+)$", text, re.M)))

    def status(self) -> Json:
        return dict(json.loads(run(self.program.path, "status", "--json", f"--state-dir={self.lasting / 'state'}")))

    def pv_name(self, entry: str) -> str:
        digest = 0x811C9DC5
        for byte in f"{entry}{self.name}{self.name}".encode():
            digest = (digest ^ byte) * 0x01000193 % 2**32
        return f"local-pv-{digest:x}"


def cpu_seconds(pid: int) -> float:
    """Of all threads of a process, exactly: this is the clock that clock_getcpuclockid(3) gives."""
    return time.clock_gettime(~pid << 3 | 2)
