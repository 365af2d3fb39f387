// Package flagonce has a command refuse a second value for a flag that takes one,
// where the last would otherwise win without a word.
package flagonce

import (
	"errors"
	"reflect"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Apply covers the flags of cmd and of the commands below it, but for switches and lists.
func Apply(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if _, isList := flag.Value.(pflag.SliceValue); !isList && flag.NoOptDefVal == "" {
			if flag.DefValue == zero(flag.Value) {
				flag.DefValue = "" // help leaves a zero out, but tells one only by pflag's own types
			}
			flag.Value = &once{Value: flag.Value}
		}
	})
	for _, sub := range cmd.Commands() {
		Apply(sub)
	}
}

// zero returns how the zero of a value's type is written. The value must be a pointer.
func zero(v pflag.Value) string {
	return reflect.New(reflect.TypeOf(v).Elem()).Interface().(pflag.Value).String()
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
