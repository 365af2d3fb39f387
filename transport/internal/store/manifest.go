package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
	"slices"
)

const (
	manifestName = "manifest"
	manifestHead = "shuffled kept output, version %d, checksum %08x\n"
	maxManifest  = 256 << 20
)

// A Key names a kept output.
type Key struct {
	Exchange string `json:"exchange"`
	Attempt  uint64 `json:"attempt"`
	Subtask  int    `json:"subtask"`
}

// A Manifest describes a kept output. It is written last.
type Manifest struct {
	Key
	Node       string    `json:"node"`
	Producers  int       `json:"producers,omitempty"` // of the exchange; the first release did not store it
	Routing    []byte    `json:"routing"`             // as the producer declared it
	Codec      uint8     `json:"codec"`               // for sending it
	BufferSize int       `json:"buffer_size"`
	Salt       uint32    `json:"salt"`
	Segments   []int64   `json:"segments"` // their sizes
	Channels   []Channel `json:"channels"`
}

// A Channel is what a kept output has for one consumer.
type Channel struct {
	Consumer int    `json:"consumer"`
	Records  uint64 `json:"records"`
}

// Bytes returns the size of the segments.
func (m *Manifest) Bytes() (n int64) {
	for _, size := range m.Segments {
		n += size
	}
	return n
}

func (m *Manifest) encode() []byte {
	body, _ := json.Marshal(m) // it has nothing that could fail
	body = append(body, '\n')
	return append(fmt.Appendf(nil, manifestHead, Version, crc32.Checksum(body, castagnoli)), body...)
}

func parseManifest(data []byte) (*Manifest, error) {
	var version int
	var sum uint32
	head, body, _ := bytes.Cut(data, []byte("\n"))
	if _, err := fmt.Sscanf(string(head)+"\n", manifestHead, &version, &sum); err == nil && version != Version {
		return nil, fmt.Errorf("is of format version %d, and this release reads version %d", version, Version)
	}
	m := new(Manifest)
	if string(head)+"\n" != fmt.Sprintf(manifestHead, Version, crc32.Checksum(body, castagnoli)) || json.Unmarshal(body, m) != nil ||
		slices.ContainsFunc(m.Segments, func(size int64) bool { return size <= 0 }) {
		return nil, errors.New("is damaged")
	}
	return m, nil
}

func (d *Dir) readManifest(name string) (*Manifest, error) {
	path := filepath.Join(d.root, name, manifestName)
	f, err := d.fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.NewSectionReader(f, 0, maxManifest))
	if err != nil {
		return nil, err
	}
	m, err := parseManifest(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	if d.folder(m.Key) != name {
		return nil, fmt.Errorf("%s is that of another output", path)
	}
	return m, nil
}
