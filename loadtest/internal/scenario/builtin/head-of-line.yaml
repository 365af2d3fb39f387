version: 1
about: Eight channels on one connection, one consumer frozen, beside a design without credit
duration: 7s
producers: {a: 8}
consumers: {b: 8}
route: forward
faults:
  - {at: 2s, do: freeze, consumer: 0}
runs:
  - {name: paced, pace: [400000]}
  - {name: paced-creditless, pace: [400000], stack: creditless, baseline: true}
  - {name: unpaced}
  - {name: unpaced-creditless, stack: creditless, baseline: true}
show: [rate, kept, rss]
checks:
  - {name: rate that the other seven keep (paced), value: paced.kept, min: 90%}
  - {name: rate that the other seven keep (unpaced), value: unpaced.kept, min: 90%}
