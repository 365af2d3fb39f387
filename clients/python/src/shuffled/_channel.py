"""How a connection to a node is made."""

import collections
import contextlib
import os
import socket
import ssl
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

# How long one node has to accept a connection.
DIAL_TIMEOUT = 3.0

_OPTIONS = (
    ("grpc.max_receive_message_length", 17 << 20),
    # A node that is silent for 15 s counts as gone.
    ("grpc.keepalive_time_ms", 5_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Despite its name, this is the time allowed for connecting.
    ("grpc.min_reconnect_backoff_ms", int(DIAL_TIMEOUT * 1000)),
    # A connection of an earlier channel would bring its backoff along, and gRPC's retries keep copies.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    # Nodes are reached directly, as they reach each other.
    ("grpc.enable_http_proxy", 0),
)

# Unless it has once freed a larger block, glibc gives the memory of each message back to the
# system, and faulting it in again costs a tenth of the rate for images. See mallopt(3).
bytes(16 << 20)


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 1 << 16:
        raise ValueError(f"expected a node's api address as host:port, such as 127.0.0.1:7601, but got {address!r}")
    return host.strip("[]"), int(port)


class Certificates:
    """The clients' files in a folder that `shuffled certs` wrote. Each connection reads them anew."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self._ca, self._key, self._cert = (self.folder / name for name in ("ca.crt", "client.key", "client.crt"))
        self.credentials()  # so that a file that is missing is found at once

    def credentials(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self._ca.read_bytes(), self._key.read_bytes(), self._cert.read_bytes())

    def node_at(self, address: str) -> str:
        """Returns the name of the node at an address. Its certificate has that, and gRPC must be told it."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False  # any node of the cluster will do, and the CA vouches for that
        context.load_verify_locations(self._ca)
        context.load_cert_chain(self._cert, self._key)
        context.set_alpn_protocols(["h2"])
        with socket.create_connection(split_address(address), DIAL_TIMEOUT) as plain, context.wrap_socket(plain) as tls:
            certificate: dict[str, Any] = tls.getpeercert() or {}
        for kind, name in certificate.get("subjectAltName", ()):
            if kind == "DNS" and not name.lower().endswith(".client.shuffled"):
                return str(name).replace("*", "any")
        raise ssl.SSLCertVerificationError("its certificate is not a node's")


def _dial(address: str, certificates: Certificates | None) -> grpc.Channel:
    if certificates is None:
        return grpc.insecure_channel(f"dns:///{address}", _OPTIONS)
    name = ("grpc.ssl_target_name_override", certificates.node_at(address))
    return grpc.secure_channel(f"dns:///{address}", certificates.credentials(), (*_OPTIONS, name))


_lock = threading.Lock()
_latest: dict[object, grpc.Channel] = {}
_users: collections.Counter[grpc.Channel] = collections.Counter()


@contextlib.contextmanager
def shared_channel(address: str, certificates: Certificates | None) -> Iterator[grpc.Channel]:
    """Lends the process's channel to a node. Each channel has a thread that polls, so hundreds would stall it.

    Once any user has left with an error, later ones get a new channel, which dials at once.
    """
    key = os.getpid(), address, certificates and certificates.folder
    with _lock:
        channel = _latest.get(key)
        if channel is not None:
            _users[channel] += 1
    if channel is None:
        channel = _dial(address, certificates)
        with _lock:
            _latest[key] = channel
            _users[channel] += 1
    failed = True
    try:
        yield channel
        failed = False
    finally:
        with _lock:
            _users[channel] -= 1
            last = _users[channel] == 0
            if last:
                del _users[channel]
            if (last or failed) and _latest.get(key) is channel:
                del _latest[key]
        if last:
            channel.close()
