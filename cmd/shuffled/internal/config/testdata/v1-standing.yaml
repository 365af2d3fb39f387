insecure: true
nodes:
  a: {addr: "127.0.0.1:7401", api: "127.0.0.1:7601"}
  b: {addr: "b.example.com:7402", api: ":7602"}
  c: {addr: "127.0.0.1:7403"}
exchanges:
  frames: {standing: true, route: load, workers: {a: 8, b: 8}}
  clicks: {standing: true, route: key, timeout: 30s, workers: {a: 2, b: 2}}
