# The one Collector that every process of the comparison runs. Build it from the folder above.
dist:
  name: otelcol
  output_path: ./_compare

receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0
  - gomod: github.com/shuffled/shuffled/examples/otelcol v0.0.0
    import: github.com/shuffled/shuffled/examples/otelcol/shuffledreceiver
  - gomod: github.com/shuffled/shuffled/examples/otelcol v0.0.0
    import: github.com/shuffled/shuffled/examples/otelcol/compare/source

exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/loadbalancingexporter v0.164.1
  - gomod: github.com/shuffled/shuffled/examples/otelcol v0.0.0
    import: github.com/shuffled/shuffled/examples/otelcol/shuffledexporter
  - gomod: github.com/shuffled/shuffled/examples/otelcol v0.0.0
    import: github.com/shuffled/shuffled/examples/otelcol/compare/sink

replaces:
  - github.com/shuffled/shuffled => ../../..
  - github.com/shuffled/shuffled/examples/otelcol => ..
