version: 1
about: Short 4 x 4 exchanges that come and go, a fifth of them cancelled and retried; and batches of 1 MiB
runs:
  - name: busy # 100,000 exchanges, which take 50 s at the target
    warmup: 0s
    duration: 55s
    records: 10000000
    producers: {a: 4}
    consumers: {b: 4}
    route: rebalance
    queries: 200
    query-size: 100
    cancel-every: 5
  - name: idle # 200 a second, one at a time
    warmup: 500ms
    duration: 3s
    rate: 20000
    producers: {a: 4}
    consumers: {b: 4}
    route: rebalance
    queries: 1
    query-size: 100
  - {name: batches, warmup: 300ms, duration: 1s, repeats: 5, route: forward, size: 1MiB, whole-buffers: true}
  - {name: raw-tcp, warmup: 300ms, duration: 1s, repeats: 5, route: forward, size: 1MiB, whole-buffers: true, stack: tcp, baseline: true}
show: [exchanges, bytes, p50, p99, cancel-p99, heap, heap-growth]
checks:
  - {name: exchanges a second, value: busy.exchanges, min: 2000}
  - {name: open to end on idle nodes at p50, value: idle.p50, max: 1ms}
  - {name: a cancel seen by every end at p99, value: busy.cancel-p99, max: 50ms}
  - {name: "growth of the heap from 50,000 exchanges to 100,000", value: busy.heap-growth, max: 1MiB}
  - {name: 1 MiB batches over raw TCP, value: batches.bytes, over: raw-tcp.bytes, min: 0.8}
