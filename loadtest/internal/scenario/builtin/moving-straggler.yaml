version: 1
about: The slow consumer is another one every 2 s
duration: 10s
producers: {a: 2}
consumers: {b: 4}
pace: [50000, 50000, 50000, 5000]
faults:
  - {at: 1s, every: 2s, do: rotate}
runs:
  - {name: load, route: load}
  - {name: round-robin, route: rebalance, baseline: true}
  - {name: least-backlog, route: least-backlog, baseline: true}
show: [rate, capacity, utilisation, p50, p98, p99, p99.9]
checks:
  - {name: share of capacity, value: load.utilisation, min: 99%}
  - {name: p99.9, value: load.p99.9, max: 60ms}
