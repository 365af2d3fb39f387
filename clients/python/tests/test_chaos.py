"""Kills connections, consumers and nodes under load. $KILLS says how often, and $SEED in which order."""

import collections
import concurrent.futures
import os
import random
import signal
import threading
import time

import pytest

from conftest import eventually
from shuffled import Producer

KILLS = int(os.environ.get("KILLS", "30"))
PLACES, KEYS = 4, 20

# One write to the shared log for each batch, before it is acknowledged.
CONSUMER = """
import os, sys, shuffled
log = os.open("deliveries", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
with shuffled.Consumer(sys.argv[2:], "x", subtask=int(sys.argv[1]), connect_timeout=60) as consumer:
    print("in", flush=True)
    for batch in consumer.batches(20, wait=0.002):
        lines = [b"%s %s %d %d .\\n" % (r.key, r.value, r.redelivered, consumer.subtask) for r in batch]
        os.write(log, b"\\n" + b"".join(lines))
        batch.ack()
"""


@pytest.mark.timeout(120 + KILLS)
@pytest.mark.parametrize("route", ["load", "key"])
def test_nothing_that_was_flushed_is_lost(cluster, relay, route):
    c = cluster(f"route: {route}, workers: {{a: 2, b: 2}}")
    relays = [relay(address) for address in c.addresses]
    rng, done = random.Random(os.environ.get("SEED", "1")), threading.Event()
    flushed = [0, 0]

    def produce(index):
        with Producer([r.address for r in relays][:: 1 - 2 * index], "x") as producer:
            while not done.is_set():
                for number in range(flushed[index], flushed[index] + 200):
                    producer.send(b"%d" % number, key=b"%d/%d" % (index, number % KEYS))
                producer.flush(timeout=60)
                flushed[index] += 200

    def consume(place):
        process = c.python("-c", CONSUMER, str(place), *c.addresses)
        assert process.stdout.readline() == "in\n", process.stdout.read()
        return process

    def progress():
        before = list(flushed)
        eventually(lambda: all(now > then for now, then in zip(flushed, before, strict=True)) or producers[0].done())

    consumers = [consume(place) for place in range(PLACES)]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        producers = [pool.submit(produce, index) for index in range(2)]
        try:
            for _ in range(KILLS):
                victim = rng.choices(["connection", "consumer", "node"], [3, 2, 1])[0]
                if victim == "connection":
                    rng.choice([r for r in relays if r.sockets] or relays).cut()
                elif victim == "consumer":
                    place = rng.randrange(PLACES)
                    consumers[place].kill()
                    consumers[place].wait()
                    consumers[place] = consume(place)
                else:
                    node = rng.choice("ab")
                    c.stop(node)
                    c.start(node)
                if rng.random() < 0.7:  # and otherwise the next blow comes during the recovery
                    progress()
                time.sleep(rng.random() / 100)
            for node in "ab":
                assert c.stop(node, signal.SIGTERM) == 0
                c.start(node)
                progress()
        finally:
            done.set()
        for producer in producers:
            producer.result()

    firsts, places, unmarked = collections.defaultdict(dict), collections.defaultdict(set), collections.Counter()
    for line in (c.folder / "deliveries").read_text().splitlines():
        if line.endswith("."):  # or else a kill has cut it short
            key, number, marked, place, _ = line.split()
            firsts[key].setdefault(int(number))
            places[key].add(place)
            unmarked[key, number] += marked == "0"
    assert max(unmarked.values()) == 1
    for index, count in enumerate(flushed):
        for k in range(KEYS):
            key = f"{index}/{k}"
            got = list(firsts[key]) if route == "key" else sorted(firsts[key])
            assert got == list(range(k, count, KEYS))
            assert route == "load" or len(places[key]) == 1
