"""Produce to and consume from the standing exchanges of shuffled's nodes.

    with shuffled.Producer("127.0.0.1:7601", "clicks") as producer:
        producer.send(b"any bytes", key=b"ann")

    with shuffled.Consumer("127.0.0.1:7602", "clicks") as consumer:
        for batch in consumer.batches(32, wait=0.05):
            for record in batch:
                print(record.key, record.value)
            batch.ack()

Records arrive at least once. Nodes store nothing: a record is safe only once it is acknowledged.
"""

from ._consumer import Batch, Consumer, Record
from ._errors import Error
from ._producer import MAX_RECORD, Producer

__all__ = ["MAX_RECORD", "Batch", "Consumer", "Error", "Producer", "Record"]
