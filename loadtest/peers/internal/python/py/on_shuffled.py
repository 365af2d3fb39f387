"""A producer or a consumer on shuffled, with nothing tuned."""

import sys
import threading
import time

from work import NAME, Job, Sink, Source, read_job

import shuffled


def produce(job: Job) -> None:
    with shuffled.Producer(job.address, NAME) as producer:
        source = Source(job)
        for record in source:
            producer.send(record)
            if job.interval:
                time.sleep(job.interval)
    source.report()


def consume(job: Job) -> None:
    with shuffled.Consumer(job.address, NAME) as consumer:
        sink = Sink(job)

        def close_at_end() -> None:
            sys.stdin.read()
            consumer.close()

        threading.Thread(target=close_at_end, daemon=True).start()
        for batch in consumer.batches(job.batch):
            for record in batch:
                sink.take(record.value)
            batch.ack()
    sink.report()


if __name__ == "__main__":
    job = read_job()
    (produce if job.produce else consume)(job)
