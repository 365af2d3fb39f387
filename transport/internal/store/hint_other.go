//go:build !linux

package store

func startWriteback(File) {}

func startReading(File, int64, int64) {}
