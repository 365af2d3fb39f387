version: 1
about: Input that is already partitioned, on four nodes
duration: 3s
producers: {a: 1, b: 1, c: 1, d: 1}
consumers: {a: 1, b: 1, c: 1, d: 1}
route: key
partitioned: true
runs:
  - {name: local-table, table: local}
  - {name: plain-hashing, baseline: true}
show: [rate, remote]
checks:
  - {name: record bytes that cross the network, value: local-table.remote, max: 0%}
