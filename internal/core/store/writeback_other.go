//go:build !linux

package store

func startWriteback(File) {}
