# A Collector with the shuffled exporter and receiver, for the Collector's builder.
dist:
  name: otelcol
  output_path: ./_build

receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0
  - gomod: github.com/shuffled/shuffled/examples/otelcol v0.0.0
    import: github.com/shuffled/shuffled/examples/otelcol/shuffledreceiver

exporters:
  - gomod: go.opentelemetry.io/collector/exporter/debugexporter v0.165.0
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter v0.165.0
  - gomod: github.com/shuffled/shuffled/examples/otelcol v0.0.0
    import: github.com/shuffled/shuffled/examples/otelcol/shuffledexporter

# The two modules come from this clone. Paths start at output_path.
replaces:
  - github.com/shuffled/shuffled => ../../..
  - github.com/shuffled/shuffled/examples/otelcol => ..
