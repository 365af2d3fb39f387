package inbound

// Missing returns the places, among the fixed producers, of those that the input still waits
// to meet. Any goroutine may call it.
func (in *Input) Missing() (places []int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for i := 0; i < len(in.producers) && len(places) < in.missing && !in.over(); i++ {
		if in.producers[i] == nil {
			places = append(places, i)
		}
	}
	return places
}
