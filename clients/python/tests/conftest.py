"""Real nodes for the tests, built from this clone unless $SHUFFLED names the command."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def command(tmp_path_factory):
    if "SHUFFLED" in os.environ:
        return os.environ["SHUFFLED"]
    path = tmp_path_factory.mktemp("bin") / "shuffled"
    subprocess.run(["go", "build", "-o", path, "./cmd/shuffled"], cwd=ROOT, check=True)
    return path


# These lie below the ports that the kernel hands out, so they stay free while a node restarts.
_ports = iter(range(random.randrange(10_000, 30_000), 32_000))


def spare_address():
    for port in _ports:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return f"127.0.0.1:{port}"


def eventually(condition):
    """The test's timeout ends a wait that is in vain."""
    while not condition():
        time.sleep(0.005)


class Cluster:
    """Nodes a and b, with one exchange called x."""

    def __init__(self, command, folder, stack, exchange, tls):
        self.command, self.folder, self.stack = command, folder, stack
        self.api = {name: spare_address() for name in "ab"}
        self.addresses = list(self.api.values())
        self.nodes = {}
        nodes = "".join(f"  {name}: {{addr: '{spare_address()}', api: '{api}'}}\n" for name, api in self.api.items())
        security = "tls: {dir: certs}\n" if tls else ""
        (folder / "c.yaml").write_text(f"{security}nodes:\n{nodes}exchanges:\n  x: {{standing: true, {exchange}}}\n")
        if tls:
            subprocess.run([command, "certs", "c.yaml"], cwd=folder, check=True)
        for name in self.api:
            self.start(name)

    def spawn(self, *args, **options):
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "clients/python/src")}
        process = self.stack.enter_context(subprocess.Popen(args, cwd=self.folder, env=environment, **options))
        self.stack.callback(process.kill)
        return process

    def python(self, *args):
        return self.spawn(sys.executable, *args, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def start(self, name):
        log = self.folder / f"{name}.log"
        with log.open("w") as file:
            node = self.nodes[name] = self.spawn(self.command, "serve", "c.yaml", "--node", name, stderr=file)
        eventually(lambda: '"ready"' in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()

    def stop(self, name, how=signal.SIGKILL):
        self.nodes[name].send_signal(how)
        return self.nodes[name].wait()


@pytest.fixture
def cluster(command, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda exchange, tls=False: Cluster(command, tmp_path, stack, exchange, tls)


class Relay:
    """Passes connections on to an address, and cuts them on request."""

    def __init__(self, target):
        self.target = target.split(":")
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                try:
                    far = socket.create_connection(self.target)
                except OSError:
                    near.close()
                    continue
                self.sockets.append(near)
                for pair in (near, far), (far, near):
                    threading.Thread(target=self.copy, args=pair, daemon=True).start()

    def copy(self, source, sink):
        with source, contextlib.suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                sink.sendall(data)
        self.shut(sink)

    def shut(self, connection):
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    def cut(self):
        while self.sockets:
            self.shut(self.sockets.pop())

    def close(self):
        self.shut(self.listener)
        self.listener.close()
        self.cut()


@pytest.fixture
def relay():
    with contextlib.ExitStack() as stack:
        yield lambda target: stack.enter_context(contextlib.closing(Relay(target)))
