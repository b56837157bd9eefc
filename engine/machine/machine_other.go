//go:build !unix

package machine

import "time"

func cpu() time.Duration {
	times, err := self().Times()
	if err != nil {
		return 0
	}
	return time.Duration((times.User + times.System) * float64(time.Second))
}

func fileLimit() int { return 0 }
