// Package flagonce has a command refuse a second value for a flag that takes one,
// where the last would otherwise win without a word.
package flagonce

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Apply covers the flags of cmd and of the commands below it, but for switches and lists.
func Apply(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if _, isList := flag.Value.(pflag.SliceValue); !isList && flag.NoOptDefVal == "" {
			flag.Value = &once{Value: flag.Value}
			if flag.DefValue == "0s" || flag.DefValue == "0B" {
				flag.DefValue = "0" // which help leaves out, whatever the value's type
			}
		}
	})
	for _, sub := range cmd.Commands() {
		Apply(sub)
	}
}

type once struct {
	pflag.Value
	given bool
}

func (o *once) Set(text string) error {
	if o.given {
		return errors.New("it is given more than once, and takes one value; where that may be a list, put commas between")
	}
	o.given = true
	return o.Value.Set(text)
}
