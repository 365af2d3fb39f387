version: 1
about: Two consumers join the straggler's four, and then one leaves
duration: 9s
producers: {a: 2}
consumers: {b: 4, c: 2}
active: 4
pace: [50000, 50000, 50000, 5000, 50000, 50000]
faults:
  - {at: 2s, do: join, consumer: 4}
  - {at: 2s, do: join, consumer: 5}
  - {at: 6s, do: leave, consumer: 0}
runs:
  - {name: load, route: load}
  - {name: round-robin, route: rebalance, baseline: true}
  - {name: least-backlog, route: least-backlog, baseline: true}
show: [rate, capacity, utilisation, settle, p50, p99, p99.9]
checks:
  - {name: time to 90% of each new capacity, value: load.settle, max: 1s}
