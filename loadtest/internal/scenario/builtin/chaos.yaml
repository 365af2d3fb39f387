version: 1
about: Cuts, stalls and flipped bytes under full load; at width also barriers, Pause, stops, large records and rescaling
warmup: 500ms
duration: 9s
route: key
runs:
  - name: run
    duration: 15s
    producers: {a: 2}
    consumers: {b: 2}
    faults:
      - {at: 0s, every: 60ms, do: cut}
      - &flips {at: 70ms, every: 600ms, do: flip}
      - &stalls {at: 1s, every: 3s, do: stall, for: 200ms}
  # Each input has local producers, and some on another node.
  - name: wide-barriers
    producers: {a: 96, b: 32}
    consumers: {b: 64, c: 64}
    max-size: 300B
    large-size: 300KiB
    large-every: 10000
    checkpoint: 500ms
    faults:
      - &cuts {at: 0s, every: 120ms, do: cut}
      - *flips
      - *stalls
      - &pauses {at: 0s, every: 500ms, do: pause, for: 50ms}
      - &hiccups {at: 0s, every: 2s, do: hiccup, for: 20ms}
      - &stops {at: 2s, every: 4s, do: freeze, consumer: 1, for: 500ms}
  - name: wide-rescale
    producers: {a: 64, c: 64}
    consumers: {b: 192}
    active: 128
    keys: 10000
    max-size: 300B
    large-size: 300KiB
    large-every: 10000
    faults:
      - *cuts
      - *flips
      - *stalls
      - *pauses
      - *hiccups
      - *stops
      - {at: 1100ms, do: rescale, to: 192}
      - {at: 2200ms, do: rescale, to: 64}
      - {at: 5s, do: rescale, to: 160}
      - {at: 7500ms, do: rescale, to: 128}
show: [rate, records, cuts, stalls, flips, pauses, checkpoints, recovery, pause, rss]
checks:
  - {name: cuts, value: run.cuts, min: 200}
  - {name: stalls, value: run.stalls, min: 1}
  - {name: flipped bytes, value: run.flips, min: 1}
  - {name: records, value: run.records, min: 20000000}
  - {name: median time from a cut to flowing again, value: run.recovery, max: 50ms}
  # These show that the wide runs met their faults while records flowed.
  - {name: cuts amid barriers, value: wide-barriers.cuts, min: 60}
  - {name: pauses amid barriers, value: wide-barriers.pauses, min: 1000}
  - {name: records amid barriers, value: wide-barriers.records, min: 1000000}
  - {name: barriers that every consumer aligned, value: wide-barriers.checkpoints, min: 18}
  - {name: cuts amid rescaling, value: wide-rescale.cuts, min: 60}
  - {name: pauses amid rescaling, value: wide-rescale.pauses, min: 1000}
  - {name: records amid rescaling, value: wide-rescale.records, min: 1000000}
