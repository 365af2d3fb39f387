version: 1
about: 2 x 4 by key, beside round robin
warmup: 400ms
duration: 1500ms
repeats: 5
producers: {a: 2}
consumers: {b: 4}
runs:
  - {name: key, route: key}
  - {name: round-robin, route: rebalance, baseline: true}
show: [rate, frame, p50, p99]
checks:
  - {name: rate over round robin's, value: key.rate, over: round-robin.rate, min: 0.7}
