import concurrent.futures
import shutil
import signal
import subprocess
import threading

import grpc
import pytest

import shuffled
from conftest import ROOT, eventually, spare_address
from shuffled import Consumer, Producer


def take(consumer, count):
    """Returns one batch of exactly so many records."""
    return next(consumer.batches(count, wait=60))


def values(batch):
    return [record.value + (b"*" if record.redelivered else b"") for record in batch]


def test_records_are_any_bytes(cluster):
    c = cluster("workers: {b: 1}")
    sent = [(None, b""), (b"", b"\n\0"), (b"\xff", bytes(range(256))), (b"k", bytes(shuffled.MAX_RECORD - 1))]
    with Producer(c.api["a"], "x") as producer, Consumer(c.api["b"], "x") as consumer:
        for key, value in sent:
            producer.send(value, key=key)
        batch = take(consumer, len(sent))
        assert list(batch) == [(key, value, False) for key, value in sent]
        batch.ack()


def test_a_bad_record_is_refused_and_the_producer_goes_on(cluster):
    c = cluster("workers: {a: 1}")
    with Producer(c.api["a"], "x") as producer, Consumer(c.api["a"], "x") as consumer:
        with pytest.raises(ValueError, match="limit"):
            producer.send(bytes(shuffled.MAX_RECORD), key=b"k")
        with pytest.raises(TypeError, match="key must be bytes, not str"):
            producer.send(b"", key="ann")
        with pytest.raises(TypeError, match="value must be bytes, not int"):
            producer.send(3)
        buffer = bytearray(b"before")
        producer.send(buffer)
        buffer[:] = b"after"
        batch = take(consumer, 1)
        assert values(batch) == [b"before"]
        batch.ack()


def test_flush_waits_for_every_acknowledgement(cluster):
    c = cluster("workers: {b: 1}")
    with Producer(c.api["a"], "x") as producer, Consumer(c.api["b"], "x") as consumer:
        producer.send(b"0")
        producer.send(b"1")
        first, second = take(consumer, 1), take(consumer, 1)
        second.ack()
        second.ack()
        with pytest.raises(TimeoutError):
            producer.flush(timeout=0.1)
        first.ack()
        producer.flush()


def test_a_batch_is_what_has_come_in_time(cluster):
    c = cluster("workers: {b: 1}")
    with Producer(c.api["a"], "x") as producer, Consumer(c.api["b"], "x") as consumer:
        assert list(consumer.batches(32, idle=0.05)) == []
        producer.send(b"lone")
        for batch in consumer.batches(32, wait=0.05):
            assert values(batch) == [b"lone"]
            batch.ack()
            consumer.close()


@pytest.mark.parametrize(("size", "most"), [(1, 2_000), (1 << 20, 65)])
def test_a_producer_without_consumers_is_held_back(cluster, caplog, size, most):
    c = cluster("workers: {b: 1}")
    with pytest.raises(TimeoutError), Producer(c.api["a"], "x") as producer:
        for _ in range(most):
            producer.send(bytes(size), timeout=0.3)
    assert "unacknowledged" in caplog.text


def test_what_a_consumer_leaves_goes_to_the_next_in_order(cluster):
    c = cluster("route: key, workers: {b: 1}")
    with Producer(c.api["a"], "x") as producer:
        for value in b"0", b"1", b"2":
            producer.send(value, key=b"k")
        with Consumer(c.api["b"], "x") as consumer:
            take(consumer, 1).ack()
            take(consumer, 1)
        with Consumer(c.api["b"], "x") as consumer:
            batch = take(consumer, 2)
            assert values(batch) == [b"1*", b"2"]
            batch.ack()


def test_a_producer_moves_to_another_node_and_sends_only_the_rest_again(cluster):
    c = cluster("workers: {b: 1}")
    with Producer(c.addresses, "x") as producer, Consumer(c.api["b"], "x") as consumer:
        for value in b"0", b"1", b"2":
            producer.send(value)
        _, middle, _ = take(consumer, 1), take(consumer, 1), take(consumer, 1)
        middle.ack()
        eventually(lambda: len(producer._sent) == 2)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            flushed = pool.submit(producer.flush)
            eventually(lambda: producer._flushes)
            producer.send(b"3")
            c.stop("a")
            again, later = take(consumer, 2), take(consumer, 1)
            assert values(again) == [b"0*", b"2*"]
            assert not flushed.done()
            again.ack()
            flushed.result()
        later.ack()


def test_a_keyed_consumer_comes_back_to_its_place(cluster):
    c = cluster("route: key, workers: {a: 1, b: 2}")
    with Consumer(c.api["b"], "x") as first:
        consumer = Consumer(c.addresses[::-1], "x")
        assert (first.subtask, consumer.subtask) == (1, 2)
    with consumer, pytest.raises(LookupError), Producer(c.api["a"], "x") as producer:
        for key in range(30):
            producer.send(b"%d" % key, key=b"%d" % key)
        stale = take(consumer, 1)
        c.stop("b")
        c.start("b")
        stale.ack()
        assert values(take(consumer, 1)) == [stale[0].value + b"*"]
        assert consumer.subtask == 2
        raise LookupError  # so as not to wait for the other places


def test_refusals_say_why(cluster):
    c = cluster("timeout: 1s, workers: {a: 1, b: 1}")
    code = grpc.StatusCode
    with Consumer(c.api["a"], "x") as holder:
        for address, exchange, subtask, want, words in [
            (c.api["a"], "y", None, code.NOT_FOUND, 'no standing exchange "y"'),
            (c.api["a"], "x", None, code.RESOURCE_EXHAUSTED, "no free place"),
            (c.addresses[::-1], "x", 0, code.ALREADY_EXISTS, "is taken"),
            (c.api["a"], "x", 1, code.FAILED_PRECONDITION, 'on node "b"'),
        ]:
            with pytest.raises(shuffled.Error, match=words) as refusal:
                Consumer(address, exchange, subtask=subtask)
            assert refusal.value.code == want
        with Producer(c.api["a"], "x") as producer:
            producer.send(b"held")
            with pytest.raises(shuffled.Error, match="timeout of 1s"):
                list(holder.batches(1))
            with Consumer(c.api["b"], "x") as other:
                take(other, 1).ack()
    with pytest.raises(shuffled.Error, match=r"no node has accepted .* 127\.0\.0\.1"):
        Producer(spare_address(), "x", connect_timeout=0.3)
    with pytest.raises(ValueError, match="host:port"):
        Producer("http://localhost:7601", "x")
    with pytest.raises(shuffled.Error, match="closed"):
        producer.send(b"late")


def test_tls_admits_only_the_clusters_clients(cluster, tmp_path):
    c = cluster("workers: {b: 1}", tls=True)
    certs = tmp_path / "certs"
    with Producer(c.api["a"], "x", tls=certs) as producer, Consumer(c.api["b"], "x", tls=str(certs)) as consumer:
        producer.send(b"secret")
        take(consumer, 1).ack()
    ours = certs.rename(tmp_path / "ours")
    subprocess.run([c.command, "certs", "c.yaml"], cwd=tmp_path, check=True)
    strange = certs.rename(tmp_path / "strange")
    ours.rename(certs)
    with pytest.raises(shuffled.Error, match="certificate verify failed"):
        Producer(c.api["a"], "x", tls=strange, connect_timeout=0.5)
    shutil.copy(certs / "ca.crt", strange)
    for tls, said in (strange, "no node has accepted .* s;"), (None, "no node has accepted .* s, without TLS;"):
        with pytest.raises(shuffled.Error, match=said):
            Producer(c.api["a"], "x", tls=tls, connect_timeout=0.5)


@pytest.mark.parametrize(
    ("client", "wait"),
    [
        ("Producer", "client.send(b''); client.flush()"),
        ("Producer", "[client.send(b'') for _ in range(10**9)]"),
        ("Consumer", "list(client.batches(1))"),
    ],
)
def test_ctrl_c_ends_a_wait(cluster, client, wait):
    c = cluster("workers: {a: 1}")
    process = c.python(
        "-uc",
        "import shuffled, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"with shuffled.{client}({c.api['a']!r}, 'x') as client: print('in'); {wait}",
    )
    assert process.stdout.readline() == "in\n"
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.2)
    process.send_signal(signal.SIGINT)
    assert process.stdout.read().endswith("KeyboardInterrupt\n")


def test_closing_leaves_no_thread(cluster):
    c = cluster("workers: {a: 1}")
    before = set(threading.enumerate())
    with Producer(c.api["a"], "x"), Consumer(c.api["a"], "x"):
        pass
    eventually(lambda: set(threading.enumerate()) <= before)


def test_the_example_runs(cluster):
    c = cluster("workers: {a: 1, b: 1}")
    common = "--exchange", "x", "--nodes", *c.addresses
    model = c.python("-u", ROOT / "examples/cameras/model.py", *common)
    camera = c.python(ROOT / "examples/cameras/camera.py", "door", "--frames", "40", "--fps", "1000", *common)
    assert "frames were seen" in camera.stdout.read()
    assert camera.wait() == 0
    model.terminate()
    assert "door" in model.stdout.read()
    assert model.wait() == 0
