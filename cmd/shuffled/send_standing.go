package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway/client"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/keying"
)

// standingFlags are the flags of send that mean something without a job.
var standingFlags = []string{"format", "delimiter", "quoting", "header", "no-header", "skip-rows", "quiet"}

func checkStandingFlags(cmd *cobra.Command, e *config.Exchange) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if e.Standing && !slices.Contains(standingFlags, f.Name) {
			err = fmt.Errorf("--%s is for jobs, and exchange %q is standing", f.Name, e.Name)
		}
	})
	return err
}

// sendStanding produces the records of files to a standing exchange.
func sendStanding(cmd *cobra.Command, cfg *config.Config, e *config.Exchange, files []string, quiet bool) error {
	o, err := clientOptions(cfg, e, cfg.APINodes())
	if err != nil {
		return config.Usage(err)
	}
	ctx, release := interruptible(cmd.Context())
	defer release()
	input, readErr := make(chan []*api.Record, 1), make(chan error, 1)
	go func() {
		defer close(input)
		readErr <- readRecords(ctx, e, files, input)
	}()
	// What comes before a bad record is still delivered, so that the user knows where to go on.
	counts, err := client.Produce(ctx, o, input)
	if err == nil {
		err = <-readErr
	}
	if errors.As(err, new(*format.UsageError)) && counts.Read == 0 {
		return config.Usage(err)
	}
	if !quiet || err != nil {
		summary := fmt.Sprintf("%s: %s acknowledged", cmd.CommandPath(), english.Plural(int(counts.Acknowledged), "record", ""))
		if doubtful := counts.Read - counts.Acknowledged; doubtful > 0 {
			summary += fmt.Sprintf(", and %s in doubt", humanize.Comma(int64(doubtful)))
		}
		unlessStuck(ctx, func() { fmt.Fprintln(cmd.ErrOrStderr(), summary) })
	}
	if err != nil && ctx.Err() != nil {
		return exitInterrupted
	}
	return err
}

// readRecords passes the records on in batches, each as soon as the input pauses.
func readRecords(ctx context.Context, e *config.Exchange, files []string, to chan<- []*api.Record) error {
	var placement keying.Placement
	if e.Route == config.RouteKey {
		var err error
		if placement, err = e.Placement(len(e.Subtasks())); err != nil {
			return config.Usage(err)
		}
	}
	reader, err := format.Open(files, e.FormatOptions())
	if err != nil {
		return err
	}
	defer reader.Close()
	for err == nil {
		var batch []*api.Record
		batch, err = readBatch(reader, placement)
		select {
		case to <- batch:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if errors.Is(err, io.EOF) {
		return reader.MissingKey()
	}
	return err
}

// readBatch may return both records and the error that follows them.
func readBatch(reader *format.Reader, placement keying.Placement) (batch []*api.Record, _ error) {
	for size := 0; len(batch) == 0 || size < gateway.BatchBytes && reader.Ready(); {
		line, err := reader.Next()
		if err != nil {
			return batch, err
		}
		line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		r := &api.Record{Value: bytes.Clone(line)}
		if placement.Table != nil {
			r.Key = append([]byte{}, reader.Key()...)
			_, _, err = placement.Locate(r.Key)
		}
		if err := cmp.Or(err, gateway.CheckSize(r)); err != nil {
			return batch, reader.Refuse(err.Error())
		}
		batch = append(batch, r)
		size += gateway.Cost(r)
	}
	return batch, nil
}
