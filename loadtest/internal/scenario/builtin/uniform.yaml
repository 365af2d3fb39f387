version: 1
about: Equal consumers, unpaced and paced
warmup: 400ms
duration: 1500ms
repeats: 3
producers: {a: 2}
consumers: {b: 4}
runs:
  - {name: load, route: load}
  - {name: round-robin, route: rebalance, baseline: true}
  - {name: least-backlog, route: least-backlog, baseline: true}
  - {name: load-paced, route: load, pace: [50000]}
  - {name: round-robin-paced, route: rebalance, pace: [50000], baseline: true}
  - {name: least-backlog-paced, route: least-backlog, pace: [50000], baseline: true}
show: [rate, fairness, p50, p99, p99.9]
checks:
  - {name: rate over round robin's, value: load.rate, over: round-robin.rate, min: 0.95}
  - {name: smallest share over the largest when paced, value: load-paced.fairness, min: 90%}
