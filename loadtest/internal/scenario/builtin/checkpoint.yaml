version: 1
about: Aligned barriers on a keyed route, under the straggler's full backpressure
duration: 30s
producers: {a: 2}
consumers: {b: 4}
pace: [50000, 50000, 50000, 5000]
route: key
checkpoint: 300ms
show: [rate, checkpoints, checkpoint-p50, checkpoint-p99, p50, p99]
checks:
  - {name: p99 of a barrier's completion, value: checkpoint-p99, max: 25ms}
