import atexit
import collections
import os
from collections.abc import Iterable
from types import TracebackType

from ._client import MAX_BATCH, Client, log
from ._encode import heads
from .v1.exchange_pb2 import ProduceRequest, ProduceResponse

MAX_RECORD = 16 << 20
"""The most bytes in a record, key and value together."""

_OVERHEAD = 256  # what a record counts for in the window, beside its bytes
_MAX_WINDOW = 64 << 20
_FULL_REQUEST = 1 << 20

# A key, a value, their cost, and whether they have been sent before.
_Entry = tuple[bytes | None, bytes, int, bool]


class Producer(Client[ProduceResponse]):
    """Sends records to a standing exchange. Threads may share it.

    It keeps each record until a consumer has acknowledged it, and at most 64 MiB of them and one
    more. If its node goes, it tries the addresses in turn for as long as it takes, and then sends
    those records again. Leaving its `with` block flushes, unless an exception is the cause.

    `addresses` is the `api` address of one node, or a list of them. `tls` is the folder that
    `shuffled certs` wrote. If no node accepts it within `connect_timeout` seconds, it raises `Error`.
    """

    _method = "Produce"
    _response_type = ProduceResponse

    def __init__(
        self,
        addresses: str | Iterable[str],
        exchange: str,
        *,
        tls: str | os.PathLike[str] | None = None,
        connect_timeout: float = 10.0,
    ) -> None:
        super().__init__(addresses, tls)
        self._exchange = exchange
        # Records are numbered as the node numbers them, plus the `_base` of the present stream.
        self._unsent: collections.deque[_Entry] = collections.deque()
        self._sent: dict[int, _Entry] = {}  # and not acknowledged, in order
        self._base = 0
        self._next_sent = 0
        self._next = 0  # the number of the next record that is given to `send`
        self._held = 0  # the cost of all those records
        self._limit = 0
        self._window = 0
        self._flushes: dict[object, int] = {}  # for each flush, the number up to which it waits
        self._connect(connect_timeout)
        atexit.register(self._stop)

    def send(self, value: bytes, key: bytes | None = None, *, timeout: float | None = None) -> None:
        """Queues a record, which leaves at once. It waits while the consumers are behind.

        After `timeout` seconds of that it raises `TimeoutError`, and has not taken the record.
        """
        if type(value) is not bytes:
            value = _as_bytes("value", value)
        size = len(value)
        if key is not None:
            key = _as_bytes("key", key)
            size += len(key)
        if size > MAX_RECORD:
            raise ValueError(f"the record has {size} bytes, and the limit is {MAX_RECORD}")
        with self._lock:
            if not self._has_room() and not self._wait(self._has_room, timeout):
                raise TimeoutError(f"there was no room for the record within {timeout:g} s")
            if not self._unsent:
                self._to_send.notify()
            self._next += 1
            self._held += size + _OVERHEAD
            self._unsent.append((key, value, size + _OVERHEAD, False))

    def flush(self, timeout: float | None = None) -> None:
        """Waits until every record so far is acknowledged, or raises `TimeoutError` after `timeout` seconds."""
        with self._lock:
            this = object()
            self._flushes[this] = self._next
            try:
                if not self._wait(lambda: next(iter(self._sent), self._next_sent) >= self._flushes[this], timeout):
                    count = len(self._sent) + len(self._unsent)
                    raise TimeoutError(f"{count} records were not acknowledged within {timeout:g} s")
            finally:
                del self._flushes[this]

    def close(self, timeout: float | None = None) -> None:
        """Flushes, and then disconnects even if that has failed."""
        try:
            self.flush(timeout)
        finally:
            self._stop()

    def __enter__(self) -> "Producer":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        if kind is None:
            self.close()
        else:
            self._stop()

    def _stop(self) -> None:
        atexit.unregister(self._stop)
        with self._lock:
            count = 0 if self._failure else len(self._sent) + len(self._unsent)
        if count:
            log.warning(
                "a producer to %r ends with %d records unacknowledged, which may be lost", self._exchange, count
            )
        super()._stop()

    def _has_room(self) -> bool:
        return self._next < self._limit and self._held < self._window and self._failure is None

    def _first_request(self) -> bytes:
        return ProduceRequest(exchange=self._exchange).SerializeToString()

    def _next_request(self) -> bytes | None:
        unsent, sent = self._unsent, self._sent
        if not unsent:
            return None
        parts: list[bytes] = []
        number, size = self._next_sent, 0
        for _ in range(min(len(unsent), MAX_BATCH)):
            key, value, cost, repeat = unsent[0]
            if size and size + cost > _FULL_REQUEST:
                break
            before_key, before_value = heads(None if key is None else len(key), len(value), repeat)
            parts += before_key, key or b"", before_value, value
            sent[number] = unsent.popleft()
            number += 1
            size += cost
        self._next_sent = number
        return b"".join(parts)

    def _received(self, response: ProduceResponse) -> None:
        pop, base = self._sent.pop, self._base
        for done in response.acknowledged:
            self._held -= sum([pop(number)[2] for number in range(base + done.first, base + done.end)])
        self._limit = base + response.limit
        self._window = min(response.window, _MAX_WINDOW)
        self._changed.notify_all()

    def _broken(self) -> None:
        # The records that were not acknowledged close ranks before those that were not sent.
        for flush, end in self._flushes.items():
            if end < self._next_sent:
                self._flushes[flush] = self._next_sent - sum(number >= end for number in self._sent)
        self._unsent.extendleft((key, value, cost, True) for key, value, cost, _ in reversed(self._sent.values()))
        self._next_sent -= len(self._sent)
        self._base = self._next_sent
        self._sent = {}


def _as_bytes(name: str, data: object) -> bytes:
    """Copies what the caller could change while the producer keeps it."""
    if isinstance(data, bytes):
        return data
    try:
        return memoryview(data).tobytes()  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"a record's {name} must be bytes, not {type(data).__name__}") from None
