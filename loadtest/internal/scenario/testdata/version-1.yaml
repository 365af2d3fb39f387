# Every setting of version 1. Later releases must open this file as it is.
version: 1
name: everything
about: Every setting of version 1
repeats: 2
warmup: 500ms
duration: 10s
producers: {a: 2}
consumers: {b: 3, c: 1}
size: 64B
max-size: 1KiB
memory: 32MiB
runs:
  - name: spread
    route: load
    active: 3
    pace: [1000, 1000, 100, 1000]
    load: 0.5
    reroute: true
    rtt: 20ms
    bandwidth: 10MB/s
    checksums: true
    compress: s2
    faults:
      - {at: 1s, do: pace, consumer: 0, rate: 500}
      - {at: 2s, every: 4s, do: rotate}
      - {at: 3s, do: freeze, consumer: 1, for: 1s}
      - {at: 4s, do: join, consumer: 3}
      - {at: 5s, do: leave, consumer: 2}
      - {at: 6s, do: kill, node: c}
      - {at: 7s, do: cut}
      - {at: 7s, do: flip}
      - {at: 8s, do: stall, for: 100ms}
      - {at: 9s, do: discard, for: 100ms}
  - name: keyed
    route: key
    consumers: {b: 4}
    rate: 5000
    keys: 1000
    skew: 1.1
    partitioned: true
    table: flink
    commit-every: 100
    tls: true
    faults: [{at: 5s, do: rescale, to: 2}]
  - {name: barriers, route: broadcast, checkpoint: 1s}
  - {name: staged, route: forward, stages: [{c: 2}], consumers: {b: 2}, warmup: 0s, records: 1000}
  - {name: raw, baseline: true, stack: tcp, route: forward, consumers: {b: 2}, max-size: 0, whole-buffers: true}
show: [rate, p99.9]
checks:
  - {name: tail, value: spread.p99.9, max: 120ms}
  - {value: spread.utilisation, min: 45%}
  - {value: spread.rss, max: 100MiB}
  - {value: raw.bytes, min: 10MB/s}
  - {value: keyed.rate, over: raw.rate, min: 0.001}
