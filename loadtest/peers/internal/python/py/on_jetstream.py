"""A producer or a consumer on JetStream. README.md says how it is tuned."""

import asyncio
import contextlib
import itertools
import sys

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api, errors
from work import NAME, Job, Sink, Source, read_job

BATCHES_AHEAD = 4


async def set_up(js: JetStreamContext, job: Job) -> None:
    await js.add_stream(
        name=NAME,
        subjects=[NAME],
        storage=api.StorageType.MEMORY,
        retention=api.RetentionPolicy.WORK_QUEUE if job.work else api.RetentionPolicy.INTEREST,
        max_msgs=job.backlog,
        discard=api.DiscardPolicy.NEW,
    )


async def produce_singly(js: JetStreamContext, job: Job, source: Source) -> None:
    """A full stream refuses a record, which is JetStream's backpressure."""
    for record in source:
        while True:
            try:
                await js.publish(NAME, record)
                break
            except errors.ServiceUnavailableError:
                await asyncio.sleep(0.001)
        if job.interval:
            await asyncio.sleep(job.interval)


async def produce_batches(nc: Client, js: JetStreamContext, job: Job, source: Source) -> None:
    """Only a batch's last record is acknowledged. Its place in the stream vouches for the others."""
    records, pending = iter(source), []
    while batch := list(itertools.islice(records, job.batch)):
        for record in batch[:-1]:
            await nc.publish(NAME, record)
        pending.append((await js.publish_async(NAME, batch[-1]), source.count))
        if len(pending) == BATCHES_AHEAD:
            ack, count = pending.pop(0)
            if (await ack).seq != count:
                raise RuntimeError("the stream has dropped records")
    await js.publish_async_completed()


async def consume_pushed(js: JetStreamContext, job: Job) -> Sink:
    """One acknowledgement stands for a batch."""

    async def take(message: Msg) -> None:
        sink.take(message.data)
        if sink.count % job.batch == 0 or subscription.pending_msgs == 0:
            await message.ack()

    config = api.ConsumerConfig(ack_policy=api.AckPolicy.ALL, max_ack_pending=BATCHES_AHEAD * job.batch)
    subscription = await js.subscribe(NAME, durable=NAME, cb=take, manual_ack=True, config=config)
    sink = Sink(job)
    await asyncio.to_thread(sys.stdin.read)
    return sink


async def consume_pulled(nc: Client, js: JetStreamContext, job: Job) -> Sink:
    """Pulling is how consumers of different speeds share a stream."""
    subscription = await js.pull_subscribe(NAME, durable=NAME)
    sink = Sink(job)

    async def fetch() -> list[Msg]:
        with contextlib.suppress(asyncio.TimeoutError):
            return await subscription.fetch(job.batch, timeout=0.5)
        return []

    end = asyncio.create_task(asyncio.to_thread(sys.stdin.read))
    messages: list[Msg] = []
    while not end.done():
        if not job.ahead:
            for message in await fetch():
                sink.take(message.data)
                await message.ack()
            continue
        # The next fetch is under way while this one is worked on.
        following = asyncio.create_task(fetch())
        for message in messages:
            await asyncio.to_thread(sink.take, message.data)
            await message.ack()
        messages = await following
    return sink


async def main(job: Job) -> None:
    nc = await nats.connect(job.address)
    js = nc.jetstream()
    await set_up(js, job)
    if job.produce:
        source = Source(job)
        await (produce_singly(js, job, source) if job.work or job.interval else produce_batches(nc, js, job, source))
        while (await js.stream_info(NAME)).state.messages:  # until all are acknowledged
            await asyncio.sleep(0.01)
        source.report()
    else:
        sink = await (consume_pulled(nc, js, job) if job.work else consume_pushed(js, job))
        sink.report()
    await nc.close()


if __name__ == "__main__":
    asyncio.run(main(read_job()))
