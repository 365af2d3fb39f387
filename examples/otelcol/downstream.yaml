# One downstream collector. NAME and PORT must match an entry in upstream.yaml.
receivers:
  shuffled:
    name: ${env:NAME}
    endpoint: 127.0.0.1:${env:PORT}

exporters:
  debug:
    verbosity: normal

service:
  pipelines:
    logs: {receivers: [shuffled], exporters: [debug]}
    traces: {receivers: [shuffled], exporters: [debug]}
