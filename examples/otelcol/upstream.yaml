# Takes OTLP over HTTP, and spreads it over two downstream collectors.
receivers:
  otlp:
    protocols:
      http:
        endpoint: 127.0.0.1:4318

exporters:
  shuffled:
    collectors:
      - {name: a, endpoint: "127.0.0.1:7401"}
      - {name: b, endpoint: "127.0.0.1:7402"}
    tls: {insecure: true} # the downstream collectors have no certificates

service:
  pipelines:
    logs: {receivers: [otlp], exporters: [shuffled]}
    traces: {receivers: [otlp], exporters: [shuffled]}
