# Every setting of config version 1. Later releases must open this file as it is.
version: 1
memory: 256MiB
tls: {dir: certs}
insecure: false
pprof: true
start-wait: 45s
nodes:
  b: {addr: "b.example.com:7402", listen: ":7412"}
  a: {addr: "127.0.0.1:7401", admin: "127.0.0.1:7501"}
exchanges:
  enrich:
    route: load
    format: jsonl
    exec: [python3, -u, enrich.py, --rate, 1.10]
    ack: line
    prefetch: 8
    keep-order: true
    retries: 0
    compress: s2
    rejects: rejects.jsonl
    workers: {b: 1, a: 2}
  users:
    format: csv
    delimiter: ";"
    no-header: true
    skip-rows: 2
    key: 3
    hash: flink
    key-type: long
    key-groups: 128
    dir: parts
    force: true
    workers: {a: 2, b: 2}
