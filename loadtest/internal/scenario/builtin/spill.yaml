version: 1
about: Outputs that spill for slow consumers, and outputs that are kept and read afterwards
warmup: 500ms
duration: 1500ms
repeats: 3
producers: {a: 2}
consumers: {b: 4}
route: key
runs:
  - {name: plain, baseline: true}
  - {name: saturated, storage: spill}
  - {name: loaded, storage: spill, throttle: {to: 70%, of: plain}, repeats: 1}
  - name: stopped
    storage: spill
    consumers: {b: 64}
    duration: 6s
    repeats: 1
    faults: [{at: 1500ms, do: freeze, consumer: 0, for: 5s}]
  - {name: pipelined, producers: {a: 1}, consumers: {b: 256}, baseline: true}
  # 0.4 GiB and 4 GiB. These end when their records have been read. Those whose memory is compared
  # have the same duration, since each consumer's timeline takes memory for all of it.
  - {name: file, stack: file, route: forward, producers: {a: 1}, consumers: {a: 1}, records: 4294967, warmup: 0s, duration: 2s, baseline: true}
  - {name: keep, storage: keep, producers: {a: 1}, consumers: {b: 256}, records: 4294967, warmup: 0s, duration: 60s}
  - {name: file-4GiB, stack: file, route: forward, producers: {a: 1}, consumers: {a: 1}, records: 42949670, warmup: 0s, duration: 60s, repeats: 1, baseline: true}
  - {name: keep-4GiB, storage: keep, producers: {a: 1}, consumers: {b: 256}, records: 42949670, warmup: 0s, duration: 60s, repeats: 1}
  - {name: keep-1024, storage: keep, producers: {a: 1}, consumers: {b: 1024}, records: 2000000, warmup: 0s, duration: 3s, repeats: 1}
show: [rate, spilled, kept, write-bytes, read-rate, elapsed, rss, descriptors]
checks:
  - {name: rate with Spill over that without, value: saturated.rate, over: plain.rate, min: 0.9}
  - {name: on disk at 70% load, value: loaded.spilled, max: 0B}
  - {name: rate that the other 63 keep, value: stopped.kept, min: 80%}
  - {name: writing over plain sequential writes, value: keep.write-bytes, over: file.write-bytes, min: 0.6}
  - {name: reading over the pipelined rate, value: keep.read-rate, over: pipelined.rate, min: 0.6}
  - {name: memory beyond the pool with 4 GiB, value: keep-4GiB.over-pool, max: 32MiB}
  - name: growth in time for ten times the data, over a plain file's
    value: keep-4GiB.elapsed
    over: keep.elapsed
    against: {value: file-4GiB.elapsed, over: file.elapsed}
    max: 1.2
  - {name: memory for ten times the data, value: keep-4GiB.rss, over: keep.rss, max: 1.2}
  - {name: open files with 1024 consumers over those with 256, value: keep-1024.descriptors, over: keep.descriptors, max: 1.2}
