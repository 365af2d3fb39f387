//go:build !unix

package main

import "context"

func suspendable(context.Context) func(suspend func(bool)) { return nil }
