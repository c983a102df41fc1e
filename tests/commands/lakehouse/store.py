"""An S3 server on this machine, behind a relay that can hold a request back, or refuse it."""

import json
import re
import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

from pyarrow import fs

from tests.commands.submitting import PATIENCE, wait_until

HOST = "127.0.0.1"
_KEY = "test"  # It exists only on this server.
_DENIED = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


def s3a_settings(port):
    """With a fixed endpoint, region and provider, the client looks nowhere else for them."""
    settings = {
        "endpoint": f"http://{HOST}:{port}",
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": _KEY,
        "secret.key": _KEY,
    }
    return {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items()}


class Hold:
    """The first request that matches waits here. It is then sent on, or lost."""

    def __init__(self, pattern):
        self.pattern = re.compile(pattern.encode())
        self.reached, self.over, self.is_lost = threading.Event(), threading.Event(), False


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection((HOST, self.server.target)) as server, suppress(OSError):
            for end in (server, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._answer, args=[server], daemon=True).start()
            while sent := self.request.recv(1 << 16):
                if self.server.is_read_only and sent.startswith((b"PUT /", b"POST /")):
                    self.request.sendall(_DENIED)
                    while self.request.recv(1 << 16):  # The client hangs up once it has read that.
                        pass
                    break
                hold = self.server.hold
                if hold and hold.pattern.match(sent) and not hold.reached.is_set():
                    hold.reached.set()
                    if not hold.over.wait(PATIENCE) or hold.is_lost:
                        break
                server.sendall(sent)
            server.shutdown(socket.SHUT_RDWR)

    def _answer(self, server):
        with suppress(OSError):
            while answer := server.recv(1 << 16):
                self.request.sendall(answer)
            self.request.shutdown(socket.SHUT_RDWR)


class Store(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target):
        super().__init__((HOST, 0), _Relay)
        self.target, self.port, self.hold = target, self.server_address[1], None
        self.is_read_only = False
        self.files = fs.S3FileSystem(
            endpoint_override=f"http://{HOST}:{target}",
            region="us-east-1",
            access_key=_KEY,
            secret_key=_KEY,
            allow_bucket_creation=True,
        )

    @contextmanager
    def holding(self, pattern):
        self.hold = Hold(pattern)
        try:
            yield self.hold
        finally:
            self.hold.over.set()

    @contextmanager
    def read_only(self):
        self.is_read_only = True
        try:
            yield
        finally:
            self.is_read_only = False

    def names(self, uri):
        """Of the files below a folder."""
        folder = _key(uri)
        found = self.files.get_file_info(fs.FileSelector(folder, True, recursive=True))
        return sorted(entry.path.removeprefix(f"{folder}/") for entry in found if entry.is_file)

    def read(self, uri):
        with self.files.open_input_stream(_key(uri)) as stream:
            return stream.read()

    def write(self, uri, content):
        with self.files.open_output_stream(_key(uri)) as stream:
            stream.write(content)


def _key(uri):
    return uri.partition("://")[2]


def _free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def serving(weed, folder):
    keys = [{"accessKey": _KEY, "secretKey": _KEY}]
    identities = [{"name": _KEY, "credentials": keys, "actions": ["Admin"]}]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    command = [
        *(weed, "server", "-dir=.", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *(f"-{name}={HOST}" for name in ("ip", "ip.bind", "s3.ip.bind")),
        *(f"-{name}={port}" for name, port in ports.items()),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=64", "-volume.minFreeSpace=0"),
    ]
    with ExitStack() as running:
        log = running.enter_context((folder / "server.log").open("w"))
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        running.enter_context(server)
        running.callback(server.kill)
        wait_until(lambda: _is_listening(ports["s3.port"]), lambda: server.poll() is None)
        store = running.enter_context(Store(ports["s3.port"]))
        threading.Thread(target=store.serve_forever, daemon=True).start()
        running.callback(store.shutdown)
        store.files.create_dir("lake")
        yield store
