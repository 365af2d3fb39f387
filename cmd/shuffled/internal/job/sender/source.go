package sender

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/journal"
)

// A source is where a producer's records come from: files, or what mappers print
// for them. Its methods are those of a format.Reader.
type source interface {
	Next() ([]byte, error)
	NextRun(size int) (run []byte, count int, err error)
	Ready() bool
	Key() []byte
	AppendSortKey(dst, key []byte) ([]byte, error)
	Position() (file string, line int64)
	Refuse(reason string) *format.RecordError
	Reject(w io.Writer) error
	MissingKey() error
	Progress() (read, size int64)
	Close()
}

// openProducers opens the input, which may mean waiting for a header. It also
// returns a reader that has the header and the dialect.
func (s *sender) openProducers() (producers []*producer, head *format.Reader, err error) {
	defer func() {
		if errors.As(err, new(*format.UsageError)) {
			err = config.Usage(err)
		}
		if err != nil {
			closeReaders(producers)
		}
	}()
	e := s.Exchange
	options, groups := e.FormatOptions(), [][]string{s.Files}
	options.Version1 = s.Resume && journal.IsVersion1(s.journalPath())
	pointwise := protocol.Pointwise(e) && s.Senders == 1 && len(s.Files) > 1
	if i := slices.Index(s.Files, format.Stdin); slices.Contains(s.Files[i+1:], format.Stdin) && (pointwise || s.Map != "") {
		return nil, nil, config.Usagef("standard input can be only one of the files that are read at once")
	}
	if pointwise {
		groups = slices.Collect(slices.Chunk(s.Files, 1))
		if options.Format == "" && s.Map == "" {
			if options.Format, err = format.OfFiles(s.Files); err != nil {
				return nil, nil, err
			}
		}
	}
	if count := max(len(groups), s.Senders); e.Route == config.RouteForward && count != len(s.workers) {
		return nil, nil, config.Usagef("the forward route needs one worker for each file or sender, and there are %d of those and %d workers", count, len(s.workers))
	}
	for i, files := range groups {
		src, r, err := s.openSource(files, options)
		if err != nil {
			return producers, nil, err
		}
		producers = append(producers, &producer{sender: s, index: i, reader: src, numbering: newNumbering()})
		if head == nil || head.Empty() {
			head = r
		} else if err := head.SameLayout(r); err != nil {
			return producers, nil, err
		}
	}
	if head.SeveralColumns() && e.KeyType != "" && e.KeyType != "string" {
		return producers, nil, config.Usagef("--key-type %s is for a key of one column, and --key %s has several", e.KeyType, e.Key)
	}
	return producers, head, nil
}

func (s *sender) openSource(files []string, o format.Options) (src source, head *format.Reader, err error) {
	if s.Map == "" {
		r, err := format.Open(files, o)
		return r, r, err
	}
	r, err := s.mappers.Open(files, o, s.Exchange.KeepOrder)
	if err != nil {
		return nil, nil, err
	}
	return r, r.Head(), nil
}

// outputFormat returns what the workers' output is taken for, if that is not the input's format.
func (s *sender) outputFormat() format.Format {
	switch e := s.Exchange; {
	case len(e.Exec) == 0 && e.Sorted() && len(s.workers) > 1:
		return format.Raw // which keeps each key together
	case len(e.Exec) == 0 && s.spec.Format.Tabular():
		return ""
	case len(e.Exec) == 0:
		return format.Lines
	}
	return cmp.Or(format.Format(s.Exchange.OutputFormat), format.OfOutput(s.Output))
}

func closeReaders(producers []*producer) {
	for _, p := range producers {
		p.reader.Close()
	}
}
