version: 1
about: 50 tables of 16 buckets at parallelism 8, with writers that commit every 20,000 records
duration: 3s
producers: {a: 8}
consumers: {b: 8}
keys: 800
partitioned: true
commit-every: 20000
runs:
  - {name: forward, route: forward}
  - {name: bucket, route: bucket}
  - {name: scattered, route: rebalance, baseline: true}
show: [rate, batch]
checks:
  - {name: forward's batch over scattered, value: forward.batch, over: scattered.batch, min: 7}
  - {name: bucket's batch over scattered, value: bucket.batch, over: scattered.batch, min: 7}
