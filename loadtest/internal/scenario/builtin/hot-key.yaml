version: 1
about: Eight paced consumers by key, with hot keys spread and with plain hashing
warmup: 500ms
duration: 3s
producers: {a: 2}
consumers: {b: 8}
pace: [5000]
route: key
spread: true
runs:
  - {name: one-key, hot-share: 0.6}
  - {name: one-key-hashed, hot-share: 0.6, spread: false, baseline: true}
  - {name: zipf, skew: 1.2}
  - {name: zipf-hashed, skew: 1.2, spread: false, baseline: true}
  # One producer's 40,000 records are a second of the consumers' capacity.
  - {name: moving, producers: {a: 1}, hot-share: 0.6, hot-for: 40000}
  - {name: moving-hashed, producers: {a: 1}, hot-share: 0.6, hot-for: 40000, spread: false, baseline: true}
  - {name: even, pace: [], duration: 1s, repeats: 5}
  - {name: even-hashed, pace: [], duration: 1s, repeats: 5, spread: false, baseline: true}
show: [rate, utilisation, off-owner, p50, p99]
checks:
  - {name: capacity used when one key has 60%, value: one-key.utilisation, min: 90%}
  - {name: with Zipf keys, value: zipf.utilisation, min: 90%}
  - {name: with a hot key that changes every second, value: moving.utilisation, min: 90%}
  - {name: consumers of even keys that get another's, value: even.off-owner, max: 0}
  - {name: rate with even keys over plain hashing's, value: even.rate, over: even-hashed.rate, min: 0.95}
