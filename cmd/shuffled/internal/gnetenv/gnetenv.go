// Package gnetenv hides gnet's variables from gnet while the program starts. Its
// logger, which the transport never uses, panics there at a level such as "debug".
//
// Of the packages whose imports are ready, Go initialises the first by path. gnet's
// logger imports go.uber.org/zap, which needs os and sorts after this package. So
// this one must import nothing but os.
package gnetenv

import "os"

var hidden = map[string]string{}

func init() {
	for _, name := range []string{"GNET_LOGGING_LEVEL", "GNET_LOGGING_FILE"} {
		if value, set := os.LookupEnv(name); set && os.Unsetenv(name) == nil {
			hidden[name] = value
		}
	}
}

// Restore puts the variables back, for workers to inherit. Call it from main.
func Restore() {
	for name, value := range hidden {
		_ = os.Setenv(name, value) // it came from the environment, so it is valid
	}
}
