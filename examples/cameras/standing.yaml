nodes:
  a: {addr: "127.0.0.1:7401", api: "127.0.0.1:7601", admin: "127.0.0.1:7501"}
  b: {addr: "127.0.0.1:7402", api: "127.0.0.1:7602"}
exchanges:
  frames: {standing: true, route: load, workers: {a: 8, b: 8}}
