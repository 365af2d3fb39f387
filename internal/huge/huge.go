// Package huge allocates memory that is kept for good, in huge pages once there is enough of it. A
// wide exchange touches hundreds of buffers in turn, and would otherwise spend much of its time on
// address translation.
package huge

// stretch holds at least one whole huge page, wherever it starts. Most stretches follow another,
// and so are huge pages throughout.
const stretch = 4 << 20

// A Source hands out pieces of memory. The zero value is ready to use.
type Source struct {
	taken int
	rest  []byte
}

// Take returns size bytes, to a caller that will take at most so many more, these included.
func (s *Source) Take(size, most int) []byte {
	s.taken += size
	if len(s.rest) < size {
		if size > stretch || s.taken <= stretch/2 || most < stretch {
			return make([]byte, size)
		}
		s.rest = make([]byte, stretch)
		advise(s.rest)
	}
	data := s.rest[:size:size]
	s.rest = s.rest[size:]
	return data
}
