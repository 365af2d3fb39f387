//go:build !unix

package measure

import "time"

func cpuTime() time.Duration { return 0 }
