"""What the producers and consumers of both stacks do with their records.

A program's argument is a Job as JSON. It prints a line when it is connected, starts at a line on
standard input, and prints its result as JSON. A consumer ends when that input does.
"""

import dataclasses
import json
import struct
import sys
import time
from collections.abc import Iterator

NAME = "bench"  # of the exchange, and of the stream, its subject and its consumer
STAMP = struct.Struct("<qd")  # a record's number, and when it was made


@dataclasses.dataclass
class Job:
    produce: bool
    address: str
    size: int
    warmup: float
    seconds: float
    interval: float  # between records, or 0 for as fast as they are taken
    work: float  # seconds that the consumer takes for a record
    batch: int  # that the consumer asks for
    backlog: int  # the most records in JetStream's stream
    ahead: bool  # its consumers fetch while they work


def read_job() -> Job:
    return Job(**json.loads(sys.argv[1]))


def await_start() -> float:
    print("ready", flush=True)
    input()
    return time.monotonic()


class Source:
    def __init__(self, job: Job) -> None:
        self.count = 0
        self.padding = bytes(job.size - STAMP.size)
        self.end = await_start() + job.warmup + job.seconds

    def __iter__(self) -> Iterator[bytes]:
        while (now := time.monotonic()) < self.end:
            self.count += 1
            yield STAMP.pack(self.count, now) + self.padding

    def report(self) -> None:
        print(json.dumps({"count": self.count}))


class Sink:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.first = await_start() + job.warmup
        self.end = self.first + job.seconds
        self.count = self.sum = self.measured = 0
        self.worked = 0.0
        self.latencies: list[float] = []
        self.timed = bool(job.work or job.interval)

    def take(self, record: bytes) -> None:
        number, made = STAMP.unpack_from(record)
        self.count += 1
        self.sum += number
        now = time.monotonic()
        if self.job.work:
            time.sleep(self.job.work)
        if self.first <= now < self.end:
            self.measured += 1
            if self.timed:
                self.latencies.append(now - made)
                self.worked += time.monotonic() - now

    def report(self) -> None:
        print(json.dumps({name: getattr(self, name) for name in ("count", "sum", "measured", "worked", "latencies")}))
