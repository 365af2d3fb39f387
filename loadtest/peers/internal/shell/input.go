package shell

import (
	"bufio"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
)

const (
	header = "id,user,time,country,amount,note\n"
	// keyColumn is user, which has this many values.
	keyColumn = "2"
	users     = 100_000
	// A note is a piece of this text, of the length that makes rows average 95 B.
	notes = "the quick brown fox jumps over the lazy dog while five wizards box and jackdaws love my big sphinx"
)

var countries = []string{"BR", "DE", "FR", "IN", "JP", "NG", "US"}

// input is a CSV file with a header. It has no quoting, which the other tools
// would not understand.
type input struct {
	path string
	rows int
}

// create writes the same rows every time.
func (in input) create(ctx context.Context) (err error) {
	f, err := os.Create(in.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	w := bufio.NewWriterSize(f, 1<<20)
	_, err = w.WriteString(header)
	random := rand.New(rand.NewPCG(1, 2))
	for i := 0; i < in.rows && err == nil; i++ {
		if _, err = w.Write(appendRow(w.AvailableBuffer(), i, random)); err == nil {
			err = ctx.Err()
		}
	}
	if err != nil {
		return err
	}
	// Without Sync, the kernel would write the file back during the measurements.
	return errors.Join(w.Flush(), f.Sync())
}

func appendRow(b []byte, i int, random *rand.Rand) []byte {
	b = strconv.AppendInt(b, 100_000_000+int64(i), 10)
	b = strconv.AppendInt(append(b, ",user-"...), random.Int64N(users), 10)
	b = strconv.AppendInt(append(b, ','), 1_700_000_000_000+int64(i)*7, 10)
	b = append(append(b, ','), countries[random.IntN(len(countries))]...)
	b = strconv.AppendInt(append(b, ','), random.Int64N(100_000), 10)
	from := random.IntN(20)
	b = append(append(b, ','), notes[from:from+30+random.IntN(41)]...)
	return append(b, '\n')
}
