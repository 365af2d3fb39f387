"""A worker for `ack: line`: it prints exactly one line for each line that it reads."""

import json
import os
import sys


def enrich(record: dict[str, object]) -> dict[str, object]:
    return record | {"worker": int(os.environ["SHUFFLED_SUBTASK"])}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(enrich(json.loads(line))), flush=True)
