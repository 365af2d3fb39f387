# The settings that version 1 has gained. Later releases must open this file as it is.
version: 1
name: added
warmup: 0s
producers: {a: 1}
consumers: {b: 1}
route: forward
runs:
  - {name: mixed, large-size: 1MiB, large-every: 100, latency: 5ms}
  - {name: paced, beside: mixed}
  - {name: throttled, throttle: {of: mixed, to: 50%}, open-first: consumers, storage: spill}
  - {name: short, route: rebalance, queries: 4, query-size: 100, cancel-every: 10}
  - {name: buffered, baseline: true, stack: bufio, buffer: 64KiB}
checks:
  - {value: paced.p99, over: paced.p50, against: {value: mixed.p99, over: mixed.p50}, max: 2}
