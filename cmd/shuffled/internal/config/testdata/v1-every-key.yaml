# Version 1 with every key that it has gained. Later releases must open this file as it is.
version: 1
memory: 256MiB
tls:
  ca: ca.pem
  cert: node.pem
  key: node.key
  client-cert: client.pem
  client-key: client.key
  roles: true
  operator-cert: operator.pem
  operator-key: operator.key
insecure: true
pprof: true
show-stderr: true
start-wait: 45s
reconnect-wait: 1m30s
nodes:
  a: {addr: "127.0.0.1:7401", listen: :7411, admin: "127.0.0.1:7501"}
exchanges:
  enrich:
    route: load
    format: jsonl
    exec: [curl, -d, "@-", http://localhost/enrich?v=1.10]
    ack: line
    prefetch: 8
    keep-order: true
    retries: 3
    timeout: 10s
    retry-delay: 250ms
    max-rejects: 0
    ok-exit: [0, 1]
    compress: zstd
    rejects: rejects.jsonl
    workers: {a: 2}
  sessions:
    format: csv
    delimiter: ";"
    quoting: backslash
    no-header: true
    skip-rows: 2
    key: 1
    hash: flink
    key-type: long
    key-groups: 128
    sort: true
    sort-by: 2
    spill: runs
    out-dir: parts
    force: true
    workers: {a: 2}
  users:
    route: key
    table: table.json
    exec: [grep, -v, bot]
    ok-exit: 0,1
    spill: /var/spill
    spill-limit: 1GiB
    workers: {a: 2}
