// Package journal remembers how far a job has come, so that it can go on after any
// crash. It owns the journal's file and format, and telling whether a job is still the
// same. When to save, and syncing the output first, is left to the caller.
//
// A journal is the line "shuffled journal 2", and then entries. Each is a length and a
// CRC32C, both 32-bit big-endian, and so many bytes, of which the first is its kind:
//
//	j  the [Job], as JSON; it comes first, and once
//	a  a [Run]: producer, first ID and count as varints, then the answers
//	s  a [State], as JSON
//
// The last whole state counts, with the runs before it. What follows it was cut off by
// a crash. When most of the file is out of date, it is replaced by a rename.
//
// Version 1 is laid out alike, but numbers more rows as records, and stays version 1.
package journal

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/internal/outfile"
)

const (
	title = "shuffled journal "
	// firstLine is as long in each version.
	firstLine = len(title + "2\n")

	kindJob, kindRun, kindState = 'j', 'a', 's'

	// slack is how much that is out of date a journal may always hold.
	slack = 16 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("it is damaged")
)

// A State is a moment at which the output and the rejects were on disk.
type State struct {
	// Output and Rejects are the lengths of those files, and Done and Rejected the
	// records in them.
	Output   int64  `json:"output"`
	Rejects  int64  `json:"rejects,omitempty"`
	Done     uint64 `json:"done"`
	Rejected uint64 `json:"rejected,omitempty"`
	// RejectsFile is that file's name, once it holds any.
	RejectsFile string `json:"rejects_file,omitempty"`
	Headed      bool   `json:"headed,omitempty"` // the output has its header
	// Finished says that nothing is left but to name the output.
	Finished bool   `json:"finished,omitempty"`
	Lanes    []Lane `json:"lanes,omitempty"` // by producer
}

// A Lane is how far one producer's records have come. They have IDs from 0, but for
// those that were refused as they were read.
type Lane struct {
	// Settled has the IDs that need no more work, as rising ranges of first and end.
	Settled [][2]uint64 `json:"settled,omitempty"`
	Refused uint64      `json:"refused,omitempty"`
}

// A Run is the answers to consecutive records, which wait for their turn in the output.
type Run struct {
	Producer     int
	First, Count uint64
	Answers      []byte
}

// passed reports whether a producer's record has had its turn.
func (s *State) passed(producer int, id uint64) bool {
	if producer >= len(s.Lanes) {
		return false
	}
	settled := s.Lanes[producer].Settled
	return len(settled) > 0 && settled[0][0] == 0 && id < settled[0][1]
}

// A Journal belongs to one goroutine at a time. The caller keeps other jobs off it.
type Journal struct {
	// State is the last that was saved.
	State State
	// Found says that an earlier run left the journal.
	Found bool

	version int
	failed  error // nothing is saved after a save that failed
	path    string
	job     Job
	file    *outfile.Handle
	w       *bufio.Writer
	size    int64          // with what w holds
	least   int64          // the size when it was last replaced
	latest  map[int]uint64 // by producer, the highest ID that starts a run in it
}

// Open goes on with the journal at path, or starts one. It refuses that of another job.
func Open(path string, job Job) (*Journal, error) {
	j := &Journal{path: path, job: job, version: 2}
	file, err := os.Open(path)
	j.file = &outfile.Handle{File: file}
	if err == nil {
		j.Found, err = true, j.load()
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil {
		err = j.replace()
	}
	if err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

// IsVersion1 reports whether there is a journal of that version at path.
func IsVersion1(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	version, _ := readVersion(f) // Open has the error
	return version == 1
}

func readVersion(f io.ReaderAt) (int, error) {
	start := make([]byte, 32)
	n, _ := f.ReadAt(start, 0) // whatever came is judged
	line, _, _ := strings.Cut(string(start[:n]), "\n")
	version, ours := strings.CutPrefix(line, title)
	switch {
	case !ours:
		return 0, errors.New("it is not a journal")
	case version != "1" && version != "2":
		return 0, fmt.Errorf("it is a journal of version %q, and this release reads versions 1 and 2", version)
	}
	return strconv.Atoi(version)
}

// load finds the last state, and sets size to its end.
func (j *Journal) load() error {
	info, err := j.file.Stat()
	if err != nil {
		return err
	}
	j.version, err = readVersion(j.file)
	if err != nil {
		return err
	}
	var was *Job
	err = scan(j.file, info.Size(), func(kind byte, body []byte, end int64) error {
		var err error
		switch kind {
		case kindJob:
			err = json.Unmarshal(body, &was)
		case kindState:
			j.State, j.size = State{}, end
			err = json.Unmarshal(body, &j.State)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case was == nil || j.size == 0:
		return errDamaged
	}
	return j.job.change(*was)
}

// scan visits the entries of a journal, up to the first that is not whole within size.
func scan(f io.ReaderAt, size int64, visit func(kind byte, body []byte, end int64) error) error {
	var (
		head  [8]byte
		entry bytes.Buffer
	)
	at := int64(firstLine)
	for r := bufio.NewReader(io.NewSectionReader(f, at, size-at)); at+int64(len(head)) < size; {
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return err
		}
		length := int64(binary.BigEndian.Uint32(head[:]))
		at += int64(len(head)) + length
		if length == 0 || at > size {
			break
		}
		entry.Reset()
		if _, err := io.CopyN(&entry, r, length); err != nil {
			return err
		}
		if crc32.Checksum(entry.Bytes(), castagnoli) != binary.BigEndian.Uint32(head[4:]) {
			break
		}
		if err := visit(entry.Bytes()[0], entry.Bytes()[1:], at); err != nil {
			return err
		}
	}
	return nil
}

// Runs visits the saved runs that had not had their turn in State. Visit must not keep
// the answers.
func (j *Journal) Runs(visit func(Run) error) error {
	if j.size == 0 {
		return nil
	}
	return scan(j.file, j.size, func(kind byte, body []byte, _ int64) error {
		if kind != kindRun {
			return nil
		}
		var head [3]uint64
		answers, err := protocol.ParseNumbers(body, head[:])
		if err != nil || head[0] >= uint64(len(j.State.Lanes)) {
			return errDamaged
		}
		if j.State.passed(int(head[0]), head[1]) {
			return nil
		}
		return visit(Run{int(head[0]), head[1], head[2], answers})
	})
}

// Keep adds a run, which is safe after the next Save.
func (j *Journal) Keep(r Run) error {
	j.latest[r.Producer] = max(j.latest[r.Producer], r.First)
	return j.append(protocol.AppendNumbers([]byte{kindRun}, uint64(r.Producer), r.First, r.Count), r.Answers)
}

// Save makes s the state that a later run goes on from.
func (j *Journal) Save(s State) error {
	if j.failed == nil {
		j.failed = j.save(s)
	}
	return j.failed
}

func (j *Journal) save(s State) error {
	j.State = s
	if err := j.commit(); err != nil {
		return err
	}
	// The job is always needed, and runs until their turn.
	spent := len(j.latest) > 0
	for producer, id := range j.latest {
		spent = spent && s.passed(producer, id)
	}
	if j.size > 2*j.least+slack || spent && j.size > slack {
		return j.replace()
	}
	return nil
}

func (j *Journal) commit() error {
	if err := j.appendJSON(kindState, j.State); err != nil {
		return err
	}
	if err := j.w.Flush(); err != nil {
		return err
	}
	return j.file.Sync()
}

// replace writes what still counts to a new file, and renames that over the journal.
func (j *Journal) replace() error {
	path := j.path + ".new"
	os.Remove(path) // a crash may have left one
	file, err := outfile.Create(path, j.path, 0o600)
	if err != nil {
		return err
	}
	old := *j
	defer old.Close()
	j.file, j.w, j.size, j.latest = file.Handle, bufio.NewWriter(file), int64(firstLine), map[int]uint64{}
	_, _ = fmt.Fprintf(j.w, "%s%d\n", title, j.version) // commit has the same error
	if err := errors.Join(j.appendJSON(kindJob, j.job), old.Runs(j.Keep), j.commit()); err != nil {
		file.Discard()
		return err
	}
	j.least = j.size
	return file.Commit()
}

func (j *Journal) appendJSON(kind byte, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return j.append([]byte{kind}, body)
}

func (j *Journal) append(start, rest []byte) error {
	head := binary.BigEndian.AppendUint32(nil, uint32(len(start)+len(rest)))
	head = binary.BigEndian.AppendUint32(head, crc32.Update(crc32.Checksum(start, castagnoli), castagnoli, rest))
	j.size += int64(len(head) + len(start) + len(rest))
	_, _ = j.w.Write(append(head, start...)) // the next has the same error
	_, err := j.w.Write(rest)
	return err
}

// Empty reports whether the journal vouches for no record.
func (j *Journal) Empty() bool { return j.State.Done+j.State.Rejected == 0 && len(j.latest) == 0 }

// Close leaves the journal for a later run.
func (j *Journal) Close() { j.file.Close() }

// Remove ends the journal of a job that has nothing left to do.
func (j *Journal) Remove() error { return os.Remove(j.path) }
