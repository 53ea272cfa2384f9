"""A TLS proxy on loopback before the API server, which breaks requests at random."""

import collections
import enum
import http.client
import json
import random
import select
import socket
import ssl
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import cluster


class Fault(enum.Enum):
    TOO_MANY = "429"
    SERVER_ERROR = "500"
    RESET = "reset"
    DROPPED_REPLY = "reply dropped after the write"
    CUT_WATCH = "cut watch"
    SILENT_WATCH = "silent watch"
    GONE = "410"


OF_READS = (Fault.TOO_MANY, Fault.SERVER_ERROR, Fault.RESET)
OF_WRITES = (*OF_READS, Fault.DROPPED_REPLY)
OF_WATCHES = (Fault.CUT_WATCH, Fault.SILENT_WATCH, Fault.GONE)


class Proxy(ThreadingHTTPServer):
    def __init__(self, seed: int, rate: float, silence: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.rate = rate
        self.silence = silence
        self.injected: collections.Counter[Fault] = collections.Counter()
        self.abandon_next_watch = False  # stay silent until the client itself gives up
        self._random = random.Random(seed)
        self._lock = threading.Lock()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(cluster.DIRECTORY / "ca.crt", cluster.DIRECTORY / "ca.key")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def draw(self, faults: tuple[Fault, ...]) -> Fault | None:
        """Takes the rarest so far, so that a short run has every kind."""
        with self._lock:
            if self._random.random() >= self.rate:
                return None
            fault = min(reversed(faults), key=lambda candidate: self.injected[candidate])
            self.injected[fault] += 1
            return fault


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def __init__(self, request: socket.socket, address: tuple[str, int], server: Proxy) -> None:
        self.upstream: http.client.HTTPSConnection | None = None
        try:
            with server.tls.wrap_socket(request, server_side=True) as secured:
                super().__init__(secured, address, server)
        except (OSError, http.client.HTTPException):
            pass  # either side may be killed at any moment, and the other then sees its connection end
        finally:
            if self.upstream:
                self.upstream.close()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(body)

    def reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def keep_silent(self) -> None:
        abandoned, self.server.abandon_next_watch = self.server.abandon_next_watch, False
        deadline = time.monotonic() + (900 if abandoned else self.server.silence)
        select.select([self.connection], [], [], deadline - time.monotonic())

    def relay_watch(self, response: http.client.HTTPResponse) -> None:
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.close_connection = True
        for line in response:
            fault = self.server.draw(OF_WATCHES)
            if fault is None:
                self.send_chunk(line)
                continue
            if fault is Fault.GONE:
                self.send_chunk(json.dumps({"type": "ERROR", "object": status_object(410)}).encode() + b"\n")
                break
            if fault is Fault.CUT_WATCH:
                self.send_chunk(line[: len(line) // 2])
            else:
                self.keep_silent()
            return
        self.send_chunk(b"")

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.draw(OF_READS if self.command == "GET" else OF_WRITES)
        if fault in (Fault.TOO_MANY, Fault.SERVER_ERROR):
            return self.reply(int(fault.value), json.dumps(status_object(int(fault.value))).encode())
        if fault is Fault.RESET:
            return self.reset()

        self.upstream = self.upstream or cluster.connect()
        headers = {key: value for key, value in self.headers.items() if key.lower() != "accept-encoding"}
        self.upstream.request(self.command, self.path, body or None, headers)
        response = self.upstream.getresponse()
        if fault is Fault.DROPPED_REPLY:
            return self.reset()
        if "watch=" in self.path and response.status == 200:
            return self.relay_watch(response)
        return self.reply(response.status, response.read())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward


def status_object(code: int) -> cluster.Json:
    reason = {410: "Expired", 429: "TooManyRequests", 500: "InternalError"}[code]
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": reason, "code": code, "message": "injected"}
