version: 1
about: A fast consumer behind a link of 10 MB/s
duration: 8s
route: forward
bandwidth: 10MB/s
show: [rate, bytes, link-use, unsent, unsent-limit, p50, p99]
checks:
  - {name: share of the link's rate, value: link-use, min: 90%}
  - {name: most unsent over the high watermark plus one batch, value: unsent, over: unsent-limit, max: 1}
