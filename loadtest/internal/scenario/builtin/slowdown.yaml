version: 1
about: Checkpoints through four saturated exchanges whose sink suddenly slows; and a consumer that stops
warmup: 1s
duration: 6s
producers: {a: 2}
stages: [{b: 2}, {a: 2}, {b: 2}]
consumers: {a: 2}
route: load
stage-routes: [key, load, key]
checkpoint: 200ms
overtake: true
runs:
  - name: 1ms
    faults: &to-1ms
      - {at: 1s, do: pace, consumer: 0, rate: 1000}
      - {at: 1s, do: pace, consumer: 1, rate: 1000}
  - name: 10ms
    faults: &to-10ms
      - {at: 1s, do: pace, consumer: 0, rate: 100}
      - {at: 1s, do: pace, consumer: 1, rate: 100}
  - {name: 1ms-ordinary, faults: *to-1ms, overtake: false, baseline: true}
  - {name: 10ms-ordinary, faults: *to-10ms, overtake: false, baseline: true}
  - {name: steady, warmup: 400ms, duration: 1500ms, repeats: 5}
  - {name: steady-ordinary, warmup: 400ms, duration: 1500ms, repeats: 5, overtake: false, baseline: true}
  - name: stop
    stages: []
    stage-routes: []
    consumers: {b: 4}
    checkpoint: 0s
    overtake: false
    reroute: true
    faults:
      - {at: 500ms, do: freeze, consumer: 0, for: 5s}
show: [rate, checkpoint-p50, checkpoint-p99, checkpoint-max, overtaken, rss-growth, stranded]
checks:
  - {name: p99 of a checkpoint at 1 ms a record, value: 1ms.checkpoint-p99, max: 100ms}
  - {name: the longest at 1 ms, value: 1ms.checkpoint-max, max: 250ms}
  - {name: growth of memory at 1 ms, value: 1ms.rss-growth, max: 8MiB}
  - {name: p99 of a checkpoint at 10 ms a record, value: 10ms.checkpoint-p99, max: 100ms}
  - {name: the longest at 10 ms, value: 10ms.checkpoint-max, max: 250ms}
  - {name: growth of memory at 10 ms, value: 10ms.rss-growth, max: 8MiB}
  - {name: rate over that with ordinary barriers, value: steady.rate, over: steady-ordinary.rate, min: 0.95}
  - {name: longest wait outside the stopped consumer's frame, value: stop.stranded, max: 100ms}
  - {name: records repeated, value: stop.repeated, max: 0}
