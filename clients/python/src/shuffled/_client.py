"""What producers and consumers share: one stream to a node, which is opened again when it breaks."""

import abc
import itertools
import logging
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import grpc
from google.protobuf.message import Message

from ._channel import Certificates, shared_channel, split_address
from ._errors import Error

Response = TypeVar("Response", bound=Message)

# The most records or ranges in a request.
MAX_BATCH = 4096

# A wait in the caller's thread wakes this often, since on Windows Ctrl-C cannot interrupt one.
_LONGEST_WAIT = 0.5
_LONGEST_PAUSE = 0.5  # between two rounds of the addresses

# How a stream ends when its connection does, depending on the moment.
_BROKEN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN)
# Another node may well answer otherwise.
_PARTICULAR = (grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.NOT_FOUND)

log = logging.getLogger("shuffled")


class Client(abc.ABC, Generic[Response]):
    """A thread of the client's own reads the responses, and one of gRPC's asks for the requests.

    `_lock` guards all state, and is held when a subclass's hooks are called.
    """

    _method: str
    _response_type: type[Response]

    def __init__(self, addresses: str | Iterable[str], tls: str | os.PathLike[str] | None) -> None:
        self._addresses = [addresses] if isinstance(addresses, str) else list(addresses)
        if not self._addresses:
            raise ValueError("at least one address is needed")
        for address in self._addresses:
            split_address(address)
        self._certificates = None if tls is None else Certificates(tls)

        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)  # for the caller
        self._to_send = threading.Condition(self._lock)  # for gRPC's thread
        self._stopped = threading.Event()
        self._failure: Error | None = None
        self._call: grpc.Call | None = None
        self._stream: object | None = None  # stands for the stream that a node has accepted
        self._accepted_once = False
        self._leaving = False  # the stream is to end once all requests have gone
        self._trouble: dict[str, Error] = {}  # by address, since a stream was last accepted
        self._thread = threading.Thread(target=self._run, name=f"shuffled {self._method}", daemon=True)

    @abc.abstractmethod
    def _first_request(self) -> bytes: ...

    @abc.abstractmethod
    def _next_request(self) -> bytes | float | None:
        """Returns a request, or the seconds after which to ask again, or None to wait for `_to_send`."""

    @abc.abstractmethod
    def _received(self, response: Response) -> None: ...

    @abc.abstractmethod
    def _broken(self) -> None:
        """Is called when a stream that was accepted has ended."""

    def _may_retry(self, refusal: Error) -> bool:
        """Says whether to try on after a node has refused a stream."""
        return refusal.code in (*_BROKEN, *_PARTICULAR, grpc.StatusCode.DEADLINE_EXCEEDED)

    def _connect(self, timeout: float) -> None:
        self._thread.start()
        try:
            with self._lock:
                if not self._wait(lambda: self._accepted_once, timeout):
                    # A node that wants TLS closes a plain connection without a word.
                    how = ", without TLS" if self._certificates is None else ""
                    raise self._why_unconnected(f"no node has accepted the client within {timeout:g} s{how}")
        except BaseException:
            self._stop()
            raise

    def _wait(self, ready: Callable[[], object], timeout: float | None = None) -> bool:
        """Waits with the lock held. It raises the client's failure, unless `ready` comes first."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not ready():
            self._check()
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            self._changed.wait(min(left, _LONGEST_WAIT))
        return True

    def _check(self) -> None:
        if self._failure is not None:
            raise Error(str(self._failure), self._failure.code)

    def _why_unconnected(self, what: str) -> Error:
        refusals = (e.code for e in self._trouble.values() if e.code not in _BROKEN)
        return Error("; ".join([what, *map(str, self._trouble.values())]), next(refusals, grpc.StatusCode.UNAVAILABLE))

    def _fail(self, failure: Error) -> None:
        with self._lock:
            self._failure = self._failure or failure
            self._stopped.set()
            self._changed.notify_all()

    def _stop(self) -> None:
        self._fail(Error("the client is closed", grpc.StatusCode.CANCELLED))
        with self._lock:
            call = self._call
        if call is not None:
            call.cancel()
            self._thread.join(_LONGEST_WAIT)  # a signal handler may have interrupted the lock's holder

    def _run(self) -> None:
        try:
            self._reconnect()
        except Error as failure:
            self._fail(failure)
        except Exception as bug:
            self._fail(Error(f"the client's thread has failed: {bug!r}", grpc.StatusCode.INTERNAL))
            raise

    def _reconnect(self) -> None:
        failures = 0
        for address in itertools.cycle(self._addresses):
            accepted, end = self._converse(address)
            with self._lock:
                if self._failure is not None:
                    return
                if self._leaving or not (end.code in _BROKEN if accepted else self._may_retry(end)):
                    raise end
                if self._accepted_once and (accepted or str(end) != str(self._trouble.get(address))):
                    log.warning("%s; trying again", end)
                self._trouble[address] = end
                tried_all = len(self._trouble) == len(set(self._addresses))
                # At first, refusals all round are a mistake. Later they are a node that is not quite back.
                if tried_all and not self._accepted_once and all(e.code not in _BROKEN for e in self._trouble.values()):
                    raise self._why_unconnected("no node accepts the client")
            failures = 0 if accepted else failures + 1
            if tried_all:
                pause = min(0.01 * 1.5 ** min(failures, 20), _LONGEST_PAUSE) / len(self._addresses)
                self._stopped.wait(pause * random.uniform(0.5, 1))

    def _converse(self, address: str) -> tuple[bool, Error]:
        """Runs one stream. Returns whether it was accepted, and how it ended."""
        stream, answered = object(), threading.Event()
        end = Error(f"{address}: the stream has ended", grpc.StatusCode.CANCELLED)
        try:
            with shared_channel(address, self._certificates) as channel:
                method: Any = channel.stream_stream(f"/shuffled.v1.Exchange/{self._method}")
                self._listen(method(self._requests(stream, answered)), stream, answered)
        except OSError as e:
            end = Error(f"{address}: {e}", grpc.StatusCode.UNAVAILABLE)
        except grpc.RpcError as e:
            end = Error(f"{address}: {e.details()}", e.code())
        finally:
            with self._lock:
                accepted = self._stream is not None
                self._stream = self._call = None
                if accepted:
                    self._broken()
                self._to_send.notify_all()
            answered.set()
        return accepted, end

    def _listen(self, call: Any, stream: object, answered: threading.Event) -> None:
        with self._lock:
            self._call = call
            if self._failure is not None:
                call.cancel()
        for data in call:
            response = self._response_type.FromString(data)
            with self._lock:
                if self._stream is None:
                    self._stream, self._accepted_once = stream, True
                    self._trouble.clear()
                    self._changed.notify_all()
                    answered.set()
                self._received(response)

    def _requests(self, stream: object, answered: threading.Event) -> Iterator[bytes]:
        with self._lock:
            first = self._first_request()
        yield first
        answered.wait()
        while (request := self._await_request(stream)) is not None:
            yield request

    def _await_request(self, stream: object) -> bytes | None:
        with self._lock:
            while self._stream is stream:
                request = self._next_request()
                if isinstance(request, bytes):
                    return request
                if self._leaving:
                    break
                self._to_send.wait(request)
        return None
