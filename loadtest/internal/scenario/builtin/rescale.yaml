version: 1
about: Keys that change consumer in a rescale, beside modulo and Flink's ranges
warmup: 0s
duration: 1500ms
producers: {a: 1}
route: key
rate: 500000 # so that every key is seen both before and after
runs:
  - &4-to-6 {name: 4-to-6, consumers: {b: 6}, active: 4, faults: [{at: 700ms, do: rescale, to: 6}]}
  - {<<: *4-to-6, name: 4-to-6-modulo, table: modulo, baseline: true}
  - {<<: *4-to-6, name: 4-to-6-flink, table: flink, baseline: true}
  - &8-to-9 {name: 8-to-9, consumers: {b: 9}, active: 8, faults: [{at: 700ms, do: rescale, to: 9}]}
  - {<<: *8-to-9, name: 8-to-9-modulo, table: modulo, baseline: true}
  - {<<: *8-to-9, name: 8-to-9-flink, table: flink, baseline: true}
  - &32-to-33 {name: 32-to-33, consumers: {b: 33}, active: 32, faults: [{at: 700ms, do: rescale, to: 33}]}
  - {<<: *32-to-33, name: 32-to-33-modulo, table: modulo, baseline: true}
  - {<<: *32-to-33, name: 32-to-33-flink, table: flink, baseline: true}
  - &6-to-4 {name: 6-to-4, consumers: {b: 6}, active: 6, faults: [{at: 700ms, do: rescale, to: 4}]}
  - {<<: *6-to-4, name: 6-to-4-modulo, table: modulo, baseline: true}
  - {<<: *6-to-4, name: 6-to-4-flink, table: flink, baseline: true}
show: [keys-moved, groups-moved, groups-needed]
checks:
  - {name: groups moved from 4 to 6 over the minimum, value: 4-to-6.groups-moved, over: 4-to-6.groups-needed, max: 1}
  - {name: groups moved from 8 to 9 over the minimum, value: 8-to-9.groups-moved, over: 8-to-9.groups-needed, max: 1}
  - {name: groups moved from 32 to 33 over the minimum, value: 32-to-33.groups-moved, over: 32-to-33.groups-needed, max: 1}
  - {name: groups moved from 6 to 4 over the minimum, value: 6-to-4.groups-moved, over: 6-to-4.groups-needed, max: 1}
  # Fewer moves would leave the consumers unbalanced.
  - {name: enough groups moved from 4 to 6, value: 4-to-6.groups-moved, over: 4-to-6.groups-needed, min: 1}
  - {name: enough groups moved from 8 to 9, value: 8-to-9.groups-moved, over: 8-to-9.groups-needed, min: 1}
  - {name: enough groups moved from 32 to 33, value: 32-to-33.groups-moved, over: 32-to-33.groups-needed, min: 1}
  - {name: enough groups moved from 6 to 4, value: 6-to-4.groups-moved, over: 6-to-4.groups-needed, min: 1}
