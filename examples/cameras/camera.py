"""A camera: it sends grey images to whichever model has room, and skips frames while all are behind."""

import argparse
import itertools
import random
import time

import shuffled

WIDTH, HEIGHT = 256, 200


def capture() -> bytes:
    """Stands in for a sensor. The image is a binary PGM file."""
    return b"P5 %d %d 255\n" % (WIDTH, HEIGHT) + random.randbytes(WIDTH * HEIGHT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--fps", type=float, default=100)
    parser.add_argument("--frames", type=int, help="stop after so many (default: at Ctrl-C)")
    parser.add_argument("--nodes", nargs="+", default=["127.0.0.1:7601", "127.0.0.1:7602"])
    parser.add_argument("--exchange", default="frames")
    args = parser.parse_args()

    sent = skipped = 0
    with shuffled.Producer(args.nodes, args.exchange) as producer:
        try:
            for _ in itertools.islice(itertools.count(), args.frames):
                try:
                    # Without the timeout this would wait, and no frame would be skipped.
                    producer.send(capture(), key=args.name.encode(), timeout=1 / args.fps)
                    sent += 1
                except TimeoutError:
                    skipped += 1
                time.sleep(1 / args.fps)
        except KeyboardInterrupt:
            print("waiting for the last frames; Ctrl-C again gives them up")
    print(f"{args.name}: {sent} frames were seen by a model, and {skipped} were skipped")


if __name__ == "__main__":
    main()
