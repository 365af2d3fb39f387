version: 1
about: A consumer's process is killed, and the others get its unconfirmed records
duration: 10s
producers: {a: 2}
consumers: {b: 2, c: 1}
pace: [50000]
reroute: true
faults:
  - {at: 2s, do: kill, node: c}
show: [rate, utilisation, settle, repeated, unconfirmed, p99, max]
checks:
  - {name: repeats over records unconfirmed, value: repeated, over: unconfirmed, max: 1}
