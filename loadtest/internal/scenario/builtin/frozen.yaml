version: 1
about: A fast consumer stops, and is thawed only to verify
warmup: 2s
duration: 5s
producers: {a: 2}
consumers: {b: 4}
pace: [50000, 50000, 50000, 5000]
faults:
  - {at: 0s, do: freeze, consumer: 0}
runs:
  - {name: load, route: load}
  - {name: round-robin, route: rebalance, baseline: true}
  - {name: least-backlog, route: least-backlog, baseline: true}
show: [rate, capacity, utilisation, held, p50, p99, p99.9]
checks:
  - {name: share of the capacity that remains, value: load.utilisation, min: 95%}
  - {name: held by the frozen consumer at its former rate, value: load.held, max: 100ms}
