version: 1
about: 1,000 records a second with default settings, and then none
warmup: 500ms
duration: 3s
repeats: 3
route: forward
rate: 1000
runs:
  - {name: shuffled}
  - {name: bufio, stack: bufio, baseline: true}
  - {name: idle, rate: 0.001} # one record, at the start
show: [rate, p50, p99, p99.9, cpu]
checks:
  - {name: p50, value: shuffled.p50, max: 0.5ms}
  - {name: p99, value: shuffled.p99, max: 5ms}
  - {name: CPU of an idle connected node, value: idle.cpu, max: 1%}
