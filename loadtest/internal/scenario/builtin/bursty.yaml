version: 1
about: Four consumers that each stop for 20 ms at uneven times, beside the same with Latency set to 50 ms
warmup: 500ms
duration: 5s
producers: {a: 2}
consumers: {b: 4}
pace: [50000]
faults:
  - {at: 0s, every: 200ms, do: hiccup, for: 20ms}
runs:
  - {name: key, route: key}
  - {name: key-50ms, route: key, latency: 50ms, baseline: true}
  - {name: rebalance, route: rebalance}
  - {name: rebalance-50ms, route: rebalance, latency: 50ms, baseline: true}
  - {name: load, route: load}
  - {name: load-50ms, route: load, latency: 50ms, baseline: true}
show: [rate, capacity, utilisation, p50, p99, p99.9]
checks:
  - {name: rate by key over that at 50 ms, value: key.rate, over: key-50ms.rate, min: 0.95}
  - {name: rate of rebalance over that at 50 ms, value: rebalance.rate, over: rebalance-50ms.rate, min: 0.95}
  - {name: rate by load over that at 50 ms, value: load.rate, over: load-50ms.rate, min: 0.95}
