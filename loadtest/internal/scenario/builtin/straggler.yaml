version: 1
about: One consumer of four is ten times slower, at saturation and at 70% load
duration: 5s
producers: {a: 2}
consumers: {b: 4}
pace: [50000, 50000, 50000, 5000]
runs:
  - {name: load, route: load}
  - {name: round-robin, route: rebalance, baseline: true}
  - {name: least-backlog, route: least-backlog, baseline: true}
  - {name: load-70, route: load, load: 0.7}
  - {name: round-robin-70, route: rebalance, load: 0.7, baseline: true}
  - {name: least-backlog-70, route: least-backlog, load: 0.7, baseline: true}
show: [rate, capacity, utilisation, p50, p99, p99.9]
checks:
  - {name: share of capacity, value: load.utilisation, min: 99%}
  - {name: p99, value: load.p99, max: 12ms}
  - {name: p99 at 70% load, value: load-70.p99, max: 8ms}
