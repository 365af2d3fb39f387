//go:build !unix

package eventloop

// firstRead is the most that gnet reads, which on this system does all the reading.
const firstRead = 256 << 10

func readMore(int, []byte) int { return 0 }
