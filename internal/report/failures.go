package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/session"
)

// A FailureSample is one example of a cause of errors, with its secrets masked.
type FailureSample struct {
	Cause     string    `json:"cause"`
	Time      time.Time `json:"time"`
	Agent     string    `json:"agent,omitempty"`
	Operation string    `json:"operation,omitempty"`
	Endpoint  string    `json:"endpoint,omitempty"`
	User      int       `json:"user,omitempty"`
	After     Millis    `json:"after_ms,omitempty"`
	Request   string    `json:"request,omitempty"`
	Reply     string    `json:"reply,omitempty"`
	Detail    string    `json:"detail,omitempty"`
	Line      string    `json:"line"`
}

// AddFailureSamples gives the report the samples of its run. No file holds them
// unless the run has asked for that, since a reply may hold personal data.
func (r *Report) AddFailureSamples(state session.State) {
	for i, target := range state.Targets[:min(len(state.Targets), len(r.Targets))] {
		var samples []FailureSample
		for _, cause := range target.Errors {
			samples = append(samples, each(target.SamplesOf(cause.Text), sampleOf)...)
		}
		r.Targets[i].unsavedSamples = samples
	}
}

func sampleOf(s backend.FailureSample) FailureSample {
	return FailureSample{
		Cause: s.Cause, Time: s.Time.Round(time.Millisecond), Agent: s.Agent, Operation: s.Operation, Endpoint: s.Endpoint,
		User: s.User, After: millis(s.After), Request: s.Request, Reply: s.Reply, Detail: s.Detail, Line: s.Line,
	}
}

// withAllSamples returns a copy of the report in which the unsaved failure samples are shown and written too.
func (r Report) withAllSamples() *Report {
	r.Targets = slices.Clone(r.Targets)
	for i, t := range r.Targets {
		if t.unsavedSamples != nil {
			r.Targets[i].FailureSamples = t.unsavedSamples
		}
	}
	return &r
}

// succeeded reports whether any request succeeded or, if none was due, any connection was opened.
func (t TargetReport) succeeded() bool {
	return t.Requests.OK > 0 || t.Requests.Due == 0 && t.Connections.Peak > 0
}

// causes lists the error causes, the most frequent first.
func (t TargetReport) causes() []string {
	return slices.SortedFunc(maps.Keys(t.Errors), func(a, b string) int { return cmp.Or(cmp.Compare(t.Errors[b], t.Errors[a]), cmp.Compare(a, b)) })
}

func (t TargetReport) mainCause() string { return cmp.Or(t.causes()...) }

// example returns the longest sample line for a cause, or "".
func (t TargetReport) example(cause string) (line string) {
	for _, s := range t.FailureSamples {
		if s.Cause == cause && len(s.Line) > len(line) {
			line = s.Line
		}
	}
	return line
}

// Heading returns the sample's title in the HTML report.
func (s FailureSample) Heading() string {
	live := backend.FailureSample{Agent: s.Agent, Operation: s.Operation, Endpoint: s.Endpoint, User: s.User, After: s.After.duration()}
	return listed(s.Cause, s.Time.Format("15:04:05.000"), live.Circumstances())
}

// Lines marks what was sent with > and what came with <, as curl does.
func (s FailureSample) Lines() (lines []string) {
	for _, part := range [][2]string{{"", s.Detail}, {"> ", s.Request}, {"< ", s.Reply}} {
		for line := range strings.Lines(part[1]) {
			lines = append(lines, part[0]+strings.TrimSuffix(line, "\n"))
		}
	}
	return lines
}
