version: 1
about: A channel within one node, beside one over TCP
warmup: 300ms
duration: 1500ms
repeats: 5
route: forward
runs:
  - {name: local, consumers: {a: 1}}
  - {name: tcp, baseline: true}
show: [rate, bytes, allocs, cpu]
checks:
  - {name: local rate over TCP's, value: local.rate, over: tcp.rate, min: 2}
