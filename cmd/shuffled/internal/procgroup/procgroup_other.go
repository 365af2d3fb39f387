//go:build !unix

package procgroup

import (
	"errors"
	"os/exec"
)

var errNotUnix = errors.New("commands need the pipes and process groups of Unix")

func Start(*exec.Cmd, string) (Group, error) { return Group{}, errNotUnix }
func StartSession(*exec.Cmd) (Group, error)  { return Group{}, errNotUnix }
func KillStrays(string)                      {}

func (Group) Terminate()   {}
func (Group) Kill()        {}
func (Group) Suspend(bool) {}
func (Group) Release()     {}
