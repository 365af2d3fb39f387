version: 1
about: The straggler behind round trips of 20 ms and 100 ms
warmup: 2s
duration: 3s
producers: {a: 2}
consumers: {b: 4}
pace: [50000, 50000, 50000, 5000]
runs:
  - {name: load-20ms, route: load, rtt: 20ms}
  - {name: round-robin-20ms, route: rebalance, rtt: 20ms, baseline: true}
  - {name: least-backlog-20ms, route: least-backlog, rtt: 20ms, baseline: true}
  - {name: load-100ms, route: load, rtt: 100ms}
  - {name: round-robin-100ms, route: rebalance, rtt: 100ms, baseline: true}
  - {name: least-backlog-100ms, route: least-backlog, rtt: 100ms, baseline: true}
show: [rate, capacity, utilisation, p50, p99, p99.9]
checks:
  - {name: share of capacity at 20 ms, value: load-20ms.utilisation, min: 98%}
  - {name: share of capacity at 100 ms, value: load-100ms.utilisation, min: 98%}
