version: 1
about: A keyed exchange goes from 4 consumers to 6 to 3, steadily loaded and saturated
duration: 9s
producers: {a: 2}
consumers: {b: 6}
active: 4
route: key
faults:
  - {at: 3s, do: rescale, to: 6}
  - {at: 6s, do: rescale, to: 3}
runs:
  - {name: steady, rate: 500000}
  - {name: saturated, pace: [50000]}
show: [rate, keys-moved, pause, p50, p99, max]
checks:
  - {name: longest pause of a consumer (steady), value: steady.pause, max: 200ms}
  - {name: longest wait of a record (steady), value: steady.max, max: 200ms}
  - {name: longest pause of a consumer (saturated), value: saturated.pause, max: 200ms}
