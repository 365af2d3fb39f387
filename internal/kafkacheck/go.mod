module github.com/shuffled/shuffled/internal/kafkacheck

go 1.26.0

require (
	github.com/shuffled/shuffled v0.0.0
	github.com/twmb/franz-go v1.22.3
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/klauspost/compress v1.21.0 // indirect
	github.com/pierrec/lz4/v4 v4.1.33 // indirect
	github.com/twmb/franz-go/pkg/kmsg v1.15.1 // indirect
)

replace github.com/shuffled/shuffled => ../..
