package router

// Pointwise returns the consumers, from first to end-1, that a producer feeds
// when each producer has its own few, as under Flink's rescale. With more
// producers than consumers, several share one. The range is empty only if the
// producer is out of range or there are no consumers.
func Pointwise(producer, producers, consumers int) (first, end int) {
	if producer < 0 || producer >= producers || consumers < 1 {
		return 0, 0
	}
	end = ceilDiv((producer+1)*consumers, producers)
	return min(ceilDiv(producer*consumers, producers), end-1), end
}

// PointwiseProducers is the inverse of [Pointwise]: it returns the producers,
// from first to end-1, that feed a consumer. The range is empty only if the
// consumer is out of range or there are no producers.
func PointwiseProducers(consumer, producers, consumers int) (first, end int) {
	if consumer < 0 || consumer >= consumers || producers < 1 {
		return 0, 0
	}
	first = consumer * producers / consumers
	return first, max((consumer+1)*producers/consumers, first+1)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
