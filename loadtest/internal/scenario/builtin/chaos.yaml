version: 1
about: Cuts, stalls and flipped bytes under full load
duration: 30s
producers: {a: 2}
consumers: {b: 2}
route: key
checksums: true
faults:
  - {at: 0s, every: 120ms, do: cut}
  - {at: 70ms, every: 600ms, do: flip}
  - {at: 1s, every: 3s, do: stall, for: 200ms}
show: [rate, records, cuts, stalls, flips, recovery, pause]
checks:
  - {name: cuts, value: cuts, min: 200}
  - {name: stalls, value: stalls, min: 1}
  - {name: flipped bytes, value: flips, min: 1}
  - {name: records, value: records, min: 20000000}
  - {name: median time from a cut to flowing again, value: recovery, max: 50ms}
