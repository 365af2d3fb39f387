version: 1
about: One channel between two processes, beside raw TCP and TCP with bufio
warmup: 200ms
duration: 650ms
repeats: 3
route: forward
runs:
  - {name: buffers, size: 32KiB, whole-buffers: true}
  - {name: raw-tcp, size: 32KiB, whole-buffers: true, stack: tcp, baseline: true}
  - {name: 16B, size: 16B}
  - {name: 16B-bufio, size: 16B, stack: bufio, buffer: 512KiB, baseline: true}
  - {name: 100B, size: 100B}
  - {name: 100B-bufio, size: 100B, stack: bufio, buffer: 512KiB, baseline: true}
  - {name: 1KiB, size: 1KiB}
  - {name: 1KiB-bufio, size: 1KiB, stack: bufio, buffer: 512KiB, baseline: true}
show: [rate, bytes, allocs, cpu, frame]
checks:
  - {name: whole buffers over raw TCP, value: buffers.bytes, over: raw-tcp.bytes, min: 0.8}
  - {name: 16 B over bufio, value: 16B.rate, over: 16B-bufio.rate, min: 0.8}
  - {name: 100 B over bufio, value: 100B.rate, over: 100B-bufio.rate, min: 0.8}
  - {name: 1 KiB over bufio, value: 1KiB.rate, over: 1KiB-bufio.rate, min: 0.8}
  # Allocations are counted for both whole processes, so they are never quite zero.
  - {name: allocations per 16 B record, value: 16B.allocs, max: 0.01}
  - {name: allocations per 100 B record, value: 100B.allocs, max: 0.01}
  - {name: allocations per 1 KiB record, value: 1KiB.allocs, max: 0.01}
