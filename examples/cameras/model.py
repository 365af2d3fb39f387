"""A model server: it loads once, takes batches of up to 32 images, and may come and go at any time."""

import argparse
import collections
import signal
import statistics
import sys
import time

import shuffled


def infer(images: list[bytes], seconds: float) -> list[float]:
    """Stands in for a network on a GPU, where a batch costs about as much as one image."""
    time.sleep(seconds)
    return [statistics.fmean(image.partition(b"\n")[2][::100]) for image in images]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.1, help="that a batch takes")
    parser.add_argument("--nodes", nargs="+", default=["127.0.0.1:7601", "127.0.0.1:7602"])
    parser.add_argument("--exchange", default="frames")
    args = parser.parse_args()

    # Leaving the with block hands an unfinished batch to another model. So does a crash.
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, lambda *_: sys.exit())
    with shuffled.Consumer(args.nodes, args.exchange) as consumer:
        for batch in consumer.batches(32, wait=0.05):
            brightness = infer([record.value for record in batch], args.seconds)
            cameras = collections.Counter((record.key or b"").decode() for record in batch)
            repeats = sum(record.redelivered for record in batch)
            print(f"place {consumer.subtask}: {dict(cameras)}, {repeats} repeats, brightest {max(brightness):.0f}")
            batch.ack()


if __name__ == "__main__":
    main()
