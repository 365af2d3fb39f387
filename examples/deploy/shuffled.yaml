# Two nodes on one machine. docs/operations.md walks through it.
memory: 64MiB
nodes:
  a: {addr: "127.0.0.1:7401", admin: "127.0.0.1:7501"}
  b: {addr: "127.0.0.1:7402", admin: "127.0.0.1:7502"}
exchanges:
  # Each record goes to whichever worker has room, and its answer returns to the sender.
  enrich:
    route: load
    format: jsonl
    exec: [python3, -u, enrich.py]
    ack: line
    workers: {a: 3, b: 1}
  # Each user's rows end up together, in one of parts/JOB/part-0000N.csv.
  users:
    route: key
    format: csv
    key: user_id
    dir: parts
    workers: {a: 2, b: 2}
