package backend

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/units"
)

// A FailureSample is one example of a cause. Its texts are safe to print and free of secrets.
type FailureSample struct {
	Cause string
	Time  time.Time // by the clock of the machine that saw it
	Agent string    // in a fleet
	// Operation and Endpoint are set where the target has several.
	Operation, Endpoint string
	User                int           // from 1; 0 for a connection that could not be opened
	After               time.Duration // since the request was sent
	// Request and Reply have several lines. Either may be empty.
	Request, Reply string
	// Detail is the underlying error's text, for a failure with no Request or Reply.
	Detail string
	// Line is a one-line summary, without the cause.
	Line string
}

// Circumstances says whose request it was, where it went and how long it took.
func (s FailureSample) Circumstances() string {
	parts := []string{s.Operation, s.Endpoint, s.Agent}
	if s.User > 0 {
		parts = append(parts, "user "+strconv.Itoa(s.User), "after "+units.Latency(s.After))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}

// A SampleQuota counts the samples that each cause has been given.
type SampleQuota map[string]int

// Take reports whether a cause needs another sample, and counts it if so. With many causes each gets
// only one, which keeps snapshots small.
func (q SampleQuota) Take(cause string) bool {
	const each, manyCauses = 3, 10
	taken := q[cause]
	if taken == each || taken > 0 && len(q) > manyCauses || taken == 0 && q.Full() {
		return false
	}
	q[cause]++
	return true
}

// Full reports whether there is no room for another cause.
func (q SampleQuota) Full() bool { return len(q) >= maxCauses }
