# The config of the nodes in statefulset.yaml. A node has its pod's name.
memory: 256MiB
tls: {dir: certs}
nodes:
  shuffled-0: {addr: "shuffled-0.shuffled:7401", listen: ":7401", admin: ":7501"}
  shuffled-1: {addr: "shuffled-1.shuffled:7401", listen: ":7401", admin: ":7501"}
exchanges:
  enrich:
    route: load
    format: jsonl
    exec: [python3, -u, /opt/workers/enrich.py]
    ack: line
    workers: {shuffled-0: 2, shuffled-1: 2}
  users:
    route: key
    format: csv
    key: user_id
    dir: /var/lib/shuffled/parts
    workers: {shuffled-0: 2, shuffled-1: 2}
