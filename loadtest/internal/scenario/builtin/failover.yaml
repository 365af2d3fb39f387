version: 1
about: A consumer's process is killed, and the others get its unconfirmed records
duration: 10s
producers: {a: 2}
consumers: {b: 2, c: 1}
pace: [50000]
reroute: true
faults:
  - {at: 2s, do: kill, node: c}
show: [rate, utilisation, settle, repeated, rewind, unconfirmed, p99, max]
checks:
  # The consumers count the repeats. Any but of a record that the dead one had fails the run.
  - {name: repeats as time at the dead consumer's rate, value: rewind, max: 50ms}
  - {name: repeats over what the producers call unconfirmed, value: repeated, over: unconfirmed, max: 1}
