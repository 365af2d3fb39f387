package kafkacheck

import (
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shuffled/shuffled/router"
)

func TestPartitionsMatchFranzGo(t *testing.T) {
	// Without a hasher, franz-go partitions as Kafka's Java client does.
	client := kgo.StickyKeyPartitioner(nil).ForTopic("topic")
	hash := router.Kafka()
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 20000 {
		key := make([]byte, i%70)
		for j := range key {
			key[j] = byte(rng.Uint32())
		}
		for _, partitions := range []int{1, 3, 12, 64, 1 + rng.IntN(1<<20)} {
			want := client.Partition(&kgo.Record{Key: key}, partitions)
			if got, err := hash.Group(key, partitions); err != nil || got != want {
				t.Fatalf("key %x of %d partitions: got %d, %v; want %d", key, partitions, got, err, want)
			}
		}
	}
}
