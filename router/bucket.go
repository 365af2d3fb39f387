package router

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/shuffled/shuffled/transport"
)

// A BucketWriter sends all records of one bucket of one table to one consumer, at
// any parallelism, so that each consumer writes few buckets in large batches.
type BucketWriter struct {
	out      *transport.Output
	channels []int32 // by subtask
}

// ByBucket returns a bucket writer. The output's consumers must be subtasks 0 to
// n-1. A bucket goes to subtask (XXH64(table) mod n + bucket) mod n, which spreads
// each table's buckets evenly.
func ByBucket(out *transport.Output) (*BucketWriter, error) {
	channels, err := channelsBySubtask(out.Consumers())
	if err == nil {
		err = out.Declare(fmt.Sprintf("bucket, over %d subtasks", len(channels)))
	}
	if err != nil {
		return nil, err
	}
	return &BucketWriter{out, channels}, nil
}

// Write sends a record to its bucket's consumer. Buckets count from zero.
func (w *BucketWriter) Write(table string, bucket int, record []byte) error {
	if bucket < 0 {
		return fmt.Errorf("%w: table %q has no bucket %d", transport.ErrInvalid, table, bucket)
	}
	n := uint64(len(w.channels))
	return w.out.Write(int(w.channels[(xxhash.Sum64String(table)%n+uint64(bucket))%n]), record)
}
