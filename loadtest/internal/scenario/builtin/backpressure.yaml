version: 1
about: A source, two stages and a sink on three nodes; the sink drops to 30% and recovers
duration: 12s
producers: {a: 1}
stages: [{b: 1}, {c: 1}]
consumers: {a: 1}
route: forward
pace: [500000]
faults:
  - {at: 3s, do: pace, consumer: 0, rate: 150000}
  - {at: 8s, do: pace, consumer: 0, rate: 500000}
show: [rate, capacity, follow, rss, p50, p99]
checks:
  - {name: the source follows each way, value: follow, max: 1s}
  - {name: largest process beyond its pool, value: over-pool, max: 32MiB}
