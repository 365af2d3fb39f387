version: 1
about: Keyed exchanges of 64 x 64 and 256 x 256, in 64 MiB a node
duration: 1500ms
repeats: 3
route: key
runs:
  - {name: 64x64, producers: {a: 64}, consumers: {b: 64}}
  - {name: 2x4, producers: {a: 2}, consumers: {b: 4}, baseline: true}
  - name: 256x256
    producers: {a: 64, b: 64, c: 64, d: 64}
    consumers: {a: 64, b: 64, c: 64, d: 64}
show: [rate, frame, rss, p50, p99]
checks:
  - {name: 64 x 64 over 2 x 4, value: 64x64.rate, over: 2x4.rate, min: 0.5}
  - {name: 256 x 256 over 2 x 4, value: 256x256.rate, over: 2x4.rate, min: 0.1}
