version: 1
about: 2,000 records that take 10 ms each, and on one consumer 100 ms
warmup: 0s
duration: 12s # a run that is not done by then shows no elapsed time
producers: {a: 2}
consumers: {b: 4}
size: 20B
records: 2000
pace: [100, 100, 100, 10]
runs:
  - {name: load, route: load}
  - {name: round-robin, route: rebalance, baseline: true}
  - {name: least-backlog, route: least-backlog, baseline: true}
show: [elapsed, records, capacity, p50, p99, p99.9]
checks:
  - {name: done within 1.15 of the ideal 6.45 s, value: load.elapsed, max: 7.4175s}
