package journal

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A file's digest covers up to so many pieces, spread evenly, which is all of a small file.
const (
	digestPiece  = 64 << 10
	digestPieces = 256
)

// A Job is what must not change between a run and the one that resumes it.
type Job struct {
	// Settings are by the names that a user knows them by. One that is empty is not set.
	Settings map[string]string `json:"settings"`
	Inputs   []Input           `json:"inputs"`
}

// An Input tells a file from what it may become, without all of it being read.
type Input struct {
	Name     string `json:"name"` // only for messages
	Size     int64  `json:"size"`
	Modified int64  `json:"modified,omitempty"` // in Unix nanoseconds, unless Digest covers all
	Digest   uint64 `json:"digest,string"`
}

// Describe returns the Input that a regular file is now.
func Describe(path string) (Input, error) {
	f, err := os.Open(path)
	if err != nil {
		return Input{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return Input{}, err
	}
	in, stride := Input{Name: path, Size: info.Size()}, int64(digestPiece)
	if in.Size > digestPieces*digestPiece {
		in.Modified, stride = info.ModTime().UnixNano(), (in.Size-digestPiece)/(digestPieces-1)
	}
	digest, buf := xxhash.New(), make([]byte, digestPiece)
	for i := int64(0); i < digestPieces && i*stride < in.Size; i++ {
		if _, err := io.CopyBuffer(digest, io.NewSectionReader(f, i*stride, digestPiece), buf); err != nil {
			return Input{}, err
		}
	}
	in.Digest = digest.Sum64()
	return in, nil
}

// change names the first way in which j differs from the job that it was.
func (j Job) change(was Job) error {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(was.Settings)), slices.Sorted(maps.Keys(j.Settings))) {
		if before, now := was.Settings[name], j.Settings[name]; before != now {
			return fmt.Errorf("%s has changed: it was %s, and is now %s", name, orUnset(before), orUnset(now))
		}
	}
	for i, in := range j.Inputs {
		if i == len(was.Inputs) {
			return fmt.Errorf("the input has changed: %s is new", in.Name)
		}
		switch before := was.Inputs[i]; {
		case in.Size == before.Size && in.Digest == before.Digest && in.Modified == before.Modified:
		case in.Name != before.Name:
			return fmt.Errorf("the input has changed: %s stands where %s did", in.Name, before.Name)
		default:
			return fmt.Errorf("the input %s has changed", in.Name)
		}
	}
	if len(was.Inputs) > len(j.Inputs) {
		return fmt.Errorf("the input has changed: %s is missing", was.Inputs[len(j.Inputs)].Name)
	}
	return nil
}

func orUnset(value string) string {
	if value == "" {
		return "not set"
	}
	return value
}
