package sender

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/stdio"
	"github.com/shuffled/shuffled/internal/outfile"
)

// A target is the file that takes the place of standard output.
type target struct {
	file   *outfile.File // nil if there is none, or it is a stream
	stream *os.File      // standard output, a device or a pipe, which has no moment of being whole
	keeper *keeper       // nil without Resume
}

// openTarget opens the files that the job writes, as an earlier run left them if it
// goes on from there. The output's lock comes first, so that a job that is refused
// has touched nothing.
func (s *sender) openTarget() (err error) {
	if s.Output == "" && s.Exchange.Dir == "" {
		s.stream = stdio.File(s.Stdout)
	}
	if s.Output != "" {
		if err := s.openOutput(); err != nil {
			return config.Usagef("--output %s: %w", s.Output, err)
		}
	}
	if s.Resume {
		if s.keeper, err = newKeeper(s); err != nil {
			return err
		}
	}
	s.rejects, err = s.openRejects(s.keeper.earlier())
	return err
}

// openStream opens a path that must be neither emptied nor replaced, and otherwise returns nil.
func (s *sender) openStream(path string) (*os.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil
	}
	for _, standard := range []*os.File{stdio.File(s.Stdout), stdio.File(s.Stderr)} {
		if own, _ := standard.Stat(); os.SameFile(info, own) && info.Mode().IsRegular() {
			return stdio.Dup(standard) // with another offset, each would write over the other
		}
	}
	if info.Mode().IsRegular() {
		return nil, nil
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
}

func (s *sender) openOutput() (err error) {
	s.stream, err = s.openStream(s.Output)
	switch {
	case err != nil:
		return err
	case s.stream != nil && s.Resume:
		return errors.New("--resume needs a regular file of its own")
	case s.stream != nil:
		s.Stdout = s.stream
		return nil
	}
	file, err := outfile.Open(s.Output, s.Resume)
	if err != nil {
		return err
	}
	if _, absent := os.Stat(s.journalPath()); absent == nil && !s.Resume {
		file.Close()
		return fmt.Errorf("an earlier job has not finished it: add --resume to go on, or remove %s to start again", s.journalPath())
	}
	s.file, s.Stdout = file, file
	if s.Resume {
		return nil
	}
	return file.Cut(0)
}

// closeTarget names the output if the job has not failed with err. It returns what the
// job has come to, and whether the output is kept.
func (s *sender) closeTarget(err error) (kept bool, _ error) {
	if s.keeper != nil {
		defer s.keeper.journal.Close()
		// With nothing to go on from, a journal would only refuse the corrected command.
		err = cmp.Or(err, s.keeper.stop(err == nil))
		if err != nil && s.keeper.journal.Empty() {
			_ = s.keeper.journal.Remove() // if it stays, so does the output
		}
	}
	if s.rejects != nil {
		err = cmp.Or(err, s.rejects.close())
	}
	if s.stream != nil {
		return true, cmp.Or(err, writeError(s.stream.Close())) // NFS reports a full disk only now
	}
	if s.file == nil {
		return true, err
	}
	defer s.file.Close()
	if err == nil && s.keeper != nil {
		return true, s.keeper.finish()
	}
	if err == nil {
		err = writeError(s.file.Commit())
	}
	if _, absent := os.Stat(s.journalPath()); err == nil || absent == nil || errors.Is(err, outfile.ErrKept) {
		return true, err
	}
	s.file.Discard()
	return false, err
}
