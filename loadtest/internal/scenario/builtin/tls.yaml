version: 1
about: TLS 1.3 with mutual authentication, beside plain crypto/tls
warmup: 300ms
duration: 1200ms
repeats: 5
route: forward
tls: true
runs:
  - {name: buffers, size: 32KiB, whole-buffers: true}
  - {name: crypto-tls, size: 32KiB, whole-buffers: true, stack: tcp, baseline: true}
  - {name: 100B}
  - {name: 100B-bufio, stack: bufio, buffer: 512KiB, baseline: true}
show: [rate, bytes, cpu]
checks:
  - {name: whole buffers over crypto/tls, value: buffers.bytes, over: crypto-tls.bytes, min: 0.85}
  - {name: 100 B over bufio on crypto/tls, value: 100B.rate, over: 100B-bufio.rate, min: 0.85}
