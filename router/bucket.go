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
	subtasks uint64
	channels channelMap
}

// ByBucket returns a bucket writer. The output's consumers must be subtasks 0 to
// n-1. A bucket goes to subtask (XXH64(table) mod n + bucket) mod n, which spreads
// each table's buckets evenly.
func ByBucket(out *transport.Output) (*BucketWriter, error) {
	to := out.Consumers()
	channels, err := channelsBySubtask(to)
	if err == nil {
		err = out.Declare(fmt.Sprintf("bucket, over %d subtasks", len(to)))
	}
	if err != nil {
		return nil, err
	}
	return &BucketWriter{out, uint64(len(to)), channels}, nil
}

// Write sends a record to its bucket's consumer. Buckets count from zero.
func (w *BucketWriter) Write(table string, bucket int, record []byte) error {
	if bucket < 0 {
		return fmt.Errorf("%w: table %q has no bucket %d", transport.ErrInvalid, table, bucket)
	}
	subtask := (xxhash.Sum64String(table)%w.subtasks + uint64(bucket)) % w.subtasks
	return w.out.Write(w.channels.of(int32(subtask)), record)
}
