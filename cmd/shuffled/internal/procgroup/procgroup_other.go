//go:build !unix

package procgroup

import (
	"errors"
	"os/exec"
)

var errNotUnix = errors.New("commands need the pipes and process groups of Unix")

func Start(*exec.Cmd) (Group, error)        { return 0, errNotUnix }
func StartSession(*exec.Cmd) (Group, error) { return 0, errNotUnix }

func (Group) Terminate()   {}
func (Group) Kill()        {}
func (Group) Suspend(bool) {}
