package main

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

func outputOf(cmd *cobra.Command, args ...string) (string, error) {
	var out strings.Builder
	cmd.SilenceUsage = true
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err := cmd.Execute()
	return out.String(), err
}

func wantRefusal(t *testing.T, cmd *cobra.Command, args, cause string) {
	t.Helper()
	out, err := outputOf(cmd, strings.Fields(args)...)
	if !errors.As(err, new(config.UsageError)) || !strings.Contains(err.Error(), cause) || out != "" {
		t.Errorf("%s %s: got %q, %v; want only a usage error with %q", cmd.Name(), args, out, err, cause)
	}
}

// The flink cases are outputs of Flink's own code.
func TestWhere(t *testing.T) {
	for _, c := range []struct {
		flags string
		keys  []string
		want  string
	}{
		{"-j 4", []string{"alice", "bob"}, "alice\t1850\t2\nbob\t2344\t2\n"},
		{"--hash flink -j 29", []string{""}, "\t94\t21\n"},
		{"--hash flink --key-type int --key-groups 720 -j 263 --", []string{"-1"}, "-1\t208\t75\n"},
		{"--hash flink --key-type long --workers 11", []string{"16938748564808161"}, "16938748564808161\t14\t1\n"},
	} {
		got, err := outputOf(newWhereCommand(), append(strings.Fields(c.flags), c.keys...)...)
		if err != nil || got != c.want {
			t.Errorf("where %s %q: got %q, %v; want %q", c.flags, c.keys, got, err, c.want)
		}
	}
}

func TestWhereRefusals(t *testing.T) {
	for args, cause := range map[string]string{
		"a":                         "-j",
		"-j 2 --key-type int -1":    "put -- before keys",
		"-j 2":                      "at least one key",
		"-j 0 a":                    "--workers must be at least 1",
		"-j 2 --key-groups 0 a":     "--key-groups must be at least 1",
		"-j 4 --key-groups 3 a":     "fewer key groups (3) than subtasks (4)",
		"-j 2 --key-type int 1 two": `key 2: key is not of the stated type: "two"`,
	} {
		wantRefusal(t, newWhereCommand(), args, cause)
	}
}
