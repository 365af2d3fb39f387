//go:build unix && !linux

package sorter

func preferHugePages([]byte) {}
