"""The throwaway control plane, as its administrator."""

import http.client
import json
import os
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

Json = dict[str, Any]
T = TypeVar("T")

PVS = "/api/v1/persistentvolumes"
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
PODS = "/api/v1/namespaces/default/pods"
CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
DIRECTORY = Path(os.environ["LOCALVOL_CLUSTER"])
PORT = urlsplit((DIRECTORY / "url").read_text().strip()).port or 443
TOKEN = (DIRECTORY / "tokens.csv").read_text().split(",")[0]
TLS = ssl.create_default_context(cafile=DIRECTORY / "ca.crt")

_connections = threading.local()


class ApiError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{status}: {text}")
        self.status = status


def harness(commands: str) -> str:
    """Runs functions of tests/lib."""
    script = f'set -e; source "$ROOT/tests/lib/all.sh"; {commands}'
    return subprocess.run(["bash", "-c", script], check=True, text=True, stdout=subprocess.PIPE).stdout.strip()


def process_id(program: str) -> int:
    return int(harness(f"process_id {DIRECTORY / program}"))


def wait_for(what: str, condition: Callable[[], T | None], seconds: float = 300, pause: float = 0.02) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out waiting for {what}")
        time.sleep(pause)
    return result


def connect() -> http.client.HTTPSConnection:
    connection = http.client.HTTPSConnection("127.0.0.1", PORT, context=TLS)
    connection.connect()
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def call(method: str, path: str, body: Json | None = None) -> Json:
    """One request, on the calling thread's kept-alive connection."""
    headers = {
        "Authorization": f"Bearer {TOKEN}",
        "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
    }
    if time.monotonic() - getattr(_connections, "used", -1e9) > 30:
        _connections.current = connect()
    _connections.used = -1e9
    _connections.current.request(method, path, None if body is None else json.dumps(body).encode(), headers)
    response = _connections.current.getresponse()
    text = response.read().decode()
    _connections.used = time.monotonic()
    if response.status >= 300:
        raise ApiError(response.status, text)
    return dict(json.loads(text))


def create_node(name: str) -> None:
    call("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}}})


def create_class(name: str, provisioner: str = "kubernetes.io/no-provisioner", binding: str = "Immediate") -> None:
    call("POST", CLASSES, {"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": binding})


def claim_object(name: str, storage_class: str, mode: str, volume: str = "") -> Json:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    return {"metadata": {"name": name}, "spec": spec | {"storageClassName": storage_class, "volumeMode": mode, "volumeName": volume}}


def pod_object(claim: str) -> Json:
    """A pod of that claim, which no scheduler takes."""
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": claim}}
    spec = {"schedulerName": "none", "containers": [{"name": "main", "image": "none"}], "volumes": [volume]}
    return {"metadata": {"name": claim}, "spec": spec}


def pv_object(name: str, node: str) -> Json:
    """A PV like those of another node's agent."""
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    return {
        "metadata": {
            "name": name,
            "labels": {"localvol.io/node": node},
            "annotations": {"pv.kubernetes.io/provisioned-by": f"local-volume-provisioner-{node}"},
        },
        "spec": {
            "capacity": {"storage": "1Ti"},
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": "elsewhere",
            "local": {"path": f"/mnt/disks/{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        },
    }


def current_version(collection: str) -> str:
    return str(call("GET", f"{collection}?limit=1")["metadata"]["resourceVersion"])


def watch_path(collection: str, version: str, selector: str = "") -> str:
    return f"{collection}?watch=true&resourceVersion={version}&labelSelector={quote(selector)}"


@dataclass(frozen=True)
class Event:
    time: float
    type: str
    object: Json


class Watch:
    """Records each change to a collection with the time of its arrival."""

    def __init__(self, collection: str) -> None:
        self.events: list[Event] = []
        self._arrived = threading.Condition()
        self._connection = connect()
        self._socket = self._connection.sock
        path = watch_path(collection, current_version(collection))
        self._connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
        threading.Thread(target=self._read, args=(self._connection.getresponse(),), daemon=True).start()

    def _read(self, response: http.client.HTTPResponse) -> None:
        try:
            for line in response:
                now, event = time.monotonic(), json.loads(line)
                with self._arrived:
                    self.events.append(Event(now, event["type"], event["object"]))
                    self._arrived.notify_all()
        except (OSError, ValueError, http.client.HTTPException):
            pass  # closed; whoever still waits times out

    def first(self, matches: Callable[[Event], bool], start: int = 0, seconds: float = 900) -> Event:
        """The first event from the index `start` on that matches."""
        deadline = time.monotonic() + seconds
        with self._arrived:
            while True:
                for event in self.events[start:]:
                    if matches(event):
                        return event
                start = len(self.events)
                if not self._arrived.wait(deadline - time.monotonic()):
                    raise TimeoutError("timed out waiting for an event")

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)
