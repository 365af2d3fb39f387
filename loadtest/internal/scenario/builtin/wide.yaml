version: 1
about: Keyed exchanges from 2 x 4 to 1,024 x 1,024, with default settings
warmup: 1s
duration: 1500ms
route: key
producers: {a: 256}
consumers: {b: 256}
runs:
  # Saturated, between two processes. Those in a ratio are medians of three.
  - {name: 2x4, producers: {a: 2}, consumers: {b: 4}, warmup: 500ms, repeats: 3, baseline: true}
  - {name: 64x64, producers: {a: 64}, consumers: {b: 64}, repeats: 3}
  - {name: 256x256, repeats: 3}
  - {name: 1024x1024, producers: {a: 1024}, consumers: {b: 1024}, warmup: 2500ms, repeats: 3}
  - {name: 100x300, producers: {a: 100}, consumers: {b: 300}}
  - {name: 4x512, producers: {a: 4}, consumers: {b: 512}}
  - {name: 512x4, producers: {a: 512}, consumers: {b: 4}}

  - &open
    name: producers-first
    open-first: producers
    producers: {a: 1024}
    consumers: {b: 1024}
    rate: 1000
    warmup: 0s
    duration: 100ms
  - {<<: *open, name: consumers-first, open-first: consumers}

  # A lone record, at 256 x 256.
  - {name: idle, rate: 500, duration: 2s}
  - {name: 1-percent, throttle: {to: 1%, of: 256x256}}

  # A paced exchange by itself, and then on one link with a troubled 256 x 256.
  - {name: neighbour, producers: {a: 2}, consumers: {b: 4}, throttle: {to: 10%, of: 2x4}, warmup: 200ms, duration: 1s, baseline: true}
  - {name: stopped, beside: neighbour, faults: [{at: 0s, do: freeze, consumer: 0}]}
  - {name: zipf, beside: neighbour, skew: 1.1}

  - {name: 64x64-1-node, producers: {a: 64}, consumers: {a: 64}}
  - {name: 256x256-1-node, consumers: {a: 256}}
  - name: 64x64-8-nodes
    producers: &8-each {a: 8, b: 8, c: 8, d: 8, e: 8, f: 8, g: 8, h: 8}
    consumers: *8-each
  - name: 256x256-8-nodes
    producers: &32-each {a: 32, b: 32, c: 32, d: 32, e: 32, f: 32, g: 32, h: 32}
    consumers: *32-each
show: [rate, cost, frame, rss, p50, p99, open, beside-p99]
checks:
  - {name: 64 x 64 over 2 x 4, value: 64x64.rate, over: 2x4.rate, min: 0.47}
  - {name: 256 x 256 over 2 x 4, value: 256x256.rate, over: 2x4.rate, min: 0.33}
  - {name: "1,024 x 1,024 over 2 x 4", value: 1024x1024.rate, over: 2x4.rate, min: 0.15}
  - {name: p99 at 64 x 64, value: 64x64.p99, max: 30ms}
  - {name: p99 at 256 x 256, value: 256x256.p99, max: 60ms}
  - {name: "largest process at 1,024 x 1,024", value: 1024x1024.rss, max: 256MiB}
  - {name: "time to open 1,024 x 1,024, producers first", value: producers-first.open, max: 1500ms}
  - {name: "time to open 1,024 x 1,024, consumers first", value: consumers-first.open, max: 1500ms}
  - {name: "largest process as it opens, producers first", value: producers-first.rss, max: 256MiB}
  - {name: "largest process as it opens, consumers first", value: consumers-first.rss, max: 256MiB}
  - {name: p99 of a lone record when idle, value: idle.p99, max: 3ms}
  - {name: p99 of a lone record at 1% load, value: 1-percent.p99, max: 3ms}
  # The measured time has two edges, at each of which a few records are on their way.
  - {name: rate that a neighbour keeps beside a stopped consumer, value: stopped.beside-delivered, min: 98%}
  - {name: its p99 beside a stopped consumer, value: stopped.beside-p99, max: 30ms}
  - {name: largest process with a stopped consumer, value: stopped.rss, max: 256MiB}
  - {name: rate that a neighbour keeps beside Zipf keys, value: zipf.beside-delivered, min: 98%}
  - {name: its p99 beside Zipf keys, value: zipf.beside-p99, max: 30ms}
  - {name: largest process with Zipf keys, value: zipf.rss, max: 256MiB}
