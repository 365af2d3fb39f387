import collections
import dataclasses
import functools
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import grpc

from ._client import MAX_BATCH, Client
from ._errors import Error
from .v1.exchange_pb2 import ConsumeRequest, ConsumeResponse, Range

# Records are asked for so many seconds before they will be needed: enough to cover the round
# trip, and no more, since no other consumer can have them meanwhile.
_LEAD = 0.005
_MOST_AHEAD = 4096
# How long closing waits for the node to take the last acknowledgements.
_LEAVE_TIMEOUT = 5.0


class Record(NamedTuple):
    key: bytes | None
    value: bytes
    redelivered: bool
    """A consumer may have had this record before."""


class Batch(tuple[Record, ...]):
    """Records that are acknowledged together."""

    _acknowledge: Callable[[], None] | None = None

    def ack(self) -> None:
        """Says that the records are done. Any thread may call it, and batches may be done in any order.

        If the connection has broken since the batch came, its records are delivered again all the same.
        """
        acknowledge = vars(self).pop("_acknowledge", None)
        if acknowledge is not None:
            acknowledge()


@dataclasses.dataclass
class _Flow:
    """What a consumer knows of its present stream."""

    arrived: collections.deque[Record] = dataclasses.field(default_factory=collections.deque)
    first_came: float = 0.0
    taken: int = 0  # records that have been yielded
    limit: int = 0  # that have been asked for
    told: int = 0  # as far as the node knows
    later: tuple[float, int] | None = None  # a time, and the limit from then on
    done: list[tuple[int, int]] = dataclasses.field(default_factory=list)  # ranges that the node has yet to hear of


class Consumer(Client[ConsumeResponse]):
    """Takes a place in a standing exchange, and receives its records.

    The place is `subtask`, or else a free one on the first node that has any. If its node goes, it
    tries the addresses in turn for as long as it takes. Unless the route is load, it comes back to
    the same place. What it has not acknowledged when it closes is delivered again.

    `addresses`, `tls` and `connect_timeout` are as for `Producer`.
    """

    _method = "Consume"
    _response_type = ConsumeResponse

    def __init__(
        self,
        addresses: str | Iterable[str],
        exchange: str,
        *,
        subtask: int | None = None,
        tls: str | os.PathLike[str] | None = None,
        connect_timeout: float = 10.0,
    ) -> None:
        super().__init__(addresses, tls)
        self._opening = ConsumeRequest(exchange=exchange, subtask=subtask, token=secrets.token_hex(16))
        self._named = subtask is not None
        self._subtask = 0
        self._pace: float | None = None  # the seconds that the caller takes for a record
        self._flow = _Flow()
        self._connect(connect_timeout)

    @property
    def subtask(self) -> int:
        """The number of the consumer's place."""
        return self._subtask

    def batches(self, size: int, wait: float = 0.0, *, idle: float | None = None) -> Iterator[Batch]:
        """Yields batches of `size` records, or of as many as have come `wait` seconds after the first.

        It ends when the consumer is closed, or when no record has come for `idle` seconds.
        """
        if size < 1 or wait < 0:
            raise ValueError(f"size must be at least 1 and wait at least 0, but they are {size} and {wait}")
        return self._batches(size, wait, idle)

    def close(self) -> None:
        """Sends the last acknowledgements, and leaves the place. Any thread may call it."""
        with self._lock:
            self._leaving = True
            connected = self._stream is not None
            self._to_send.notify()
            self._changed.notify_all()
        try:
            if connected:
                self._stopped.wait(_LEAVE_TIMEOUT)
        finally:
            self._stop()

    def __enter__(self) -> "Consumer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _batches(self, size: int, wait: float, idle: float | None) -> Iterator[Batch]:
        while (batch := self._next_batch(size, wait, idle)) is not None:
            began = time.monotonic()
            yield batch
            pace = (time.monotonic() - began) / len(batch)
            # Slowing down counts at once, so that little is hoarded.
            self._pace = pace if self._pace is None else max(pace, (self._pace + pace) / 2)

    def _next_batch(self, size: int, wait: float, idle: float | None) -> Batch | None:
        with self._lock:
            while not self._leaving:
                self._check()
                if not self._wait(lambda: self._has(1, of=size), idle):
                    break
                if wait:
                    self._wait(lambda: self._has(size, of=size), self._flow.first_came + wait - time.monotonic())
                if self._flow.arrived and not self._leaving:
                    return self._take(size)
        return None

    def _has(self, count: int, of: int) -> bool:
        """Asks for a batch, on whichever stream there now is, and says whether so much of it has come."""
        self._ask(self._flow.taken + of)
        return len(self._flow.arrived) >= count or self._leaving

    def _ask(self, limit: int) -> None:
        if limit > self._flow.limit:
            self._flow.limit = limit
            self._to_send.notify()

    def _take(self, size: int) -> Batch:
        flow = self._flow
        count = min(size, len(flow.arrived))
        pop = flow.arrived.popleft
        batch = Batch([pop() for _ in range(count)])
        batch._acknowledge = functools.partial(self._acknowledge, flow, flow.taken, flow.taken + count)
        flow.taken += count
        if self._pace is not None:
            spare = count * self._pace - _LEAD
            if spare > 0:
                flow.later = time.monotonic() + spare, flow.taken + size
                self._to_send.notify()
            else:
                self._ask(flow.taken + size + int(min(-spare / max(self._pace, 1e-9), _MOST_AHEAD)))
        return batch

    def _acknowledge(self, flow: _Flow, first: int, end: int) -> None:
        with self._lock:
            self._check()
            if flow is not self._flow:
                return
            if flow.done and flow.done[-1][1] == first:
                first = flow.done.pop()[0]
            flow.done.append((first, end))
            self._to_send.notify()

    def _first_request(self) -> bytes:
        return self._opening.SerializeToString()

    def _next_request(self) -> bytes | float | None:
        flow = self._flow
        delay = None
        if flow.later is not None:
            delay = flow.later[0] - time.monotonic()
            if delay <= 0:
                self._ask(flow.later[1])
                flow.later = delay = None
        if not flow.done and flow.limit == flow.told:
            return delay
        done, flow.done = flow.done[:MAX_BATCH], flow.done[MAX_BATCH:]
        flow.told = flow.limit
        ranges = [Range(first=first, end=end) for first, end in done]
        return ConsumeRequest(limit=flow.limit, acknowledged=ranges).SerializeToString()

    def _received(self, response: ConsumeResponse) -> None:
        if response.HasField("place"):
            self._subtask = response.place.subtask
            if response.place.bound:
                self._opening.subtask = self._subtask
        if not self._flow.arrived:
            self._flow.first_came = time.monotonic()
        new = tuple.__new__  # Record's own costs as much as all the rest
        self._flow.arrived.extend(
            [new(Record, (r.key if r.HasField("key") else None, r.value, r.redelivered)) for r in response.records]
        )
        self._changed.notify_all()

    def _broken(self) -> None:
        self._flow = _Flow()

    def _may_retry(self, refusal: Error) -> bool:
        if refusal.code in (grpc.StatusCode.ALREADY_EXISTS, grpc.StatusCode.OUT_OF_RANGE) and not self._named:
            self._opening.ClearField("subtask")  # the place that it had is no longer to be had
            return True
        return super()._may_retry(refusal)
