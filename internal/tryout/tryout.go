// Package tryout makes one pass through a workload as one user, and prints what was sent,
// received, captured and checked. The pass runs on the engine, as the load would.
package tryout

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
)

const (
	// usualBody is how much of a body is shown, unless its reply has failed.
	usualBody  = 2 << 10
	longestRow = 200
	// listenFor is the length of a pass that sends nothing.
	listenFor = time.Second
)

// A Result says how a pass went.
type Result struct {
	Reached bool // the target was reached, and the setup and the login succeeded
	Passed  bool
}

// Run makes the pass with the timeout, seed and driver of config. It prints only at the end, since
// a value captured as a secret must also be masked in earlier output.
func Run(ctx context.Context, w io.Writer, workload protocol.Workload, config engine.Config) (Result, error) {
	var mu sync.Mutex
	var traces []protocol.Trace
	about := workload.Describe()
	if about.Trace != nil {
		about.Trace(func(t protocol.Trace) {
			mu.Lock()
			defer mu.Unlock()
			traces = append(traces, t)
		})
	}
	config = engine.Config{
		Workloads: []protocol.Workload{workload}, Load: engine.Load{Users: 1, Connections: 1}, Requests: int64(len(about.Operations)),
		Timeout: config.Timeout, Seed: config.Seed, Driver: config.Driver, Threads: 1, SampleSuccesses: !about.TracesRequests,
	}
	switch {
	case about.Journeys != nil:
		config.Requests = int64(len(about.Journeys))
	case about.ListenOnly:
		config.Requests, config.Duration = 0, listenFor
	}
	run, err := engine.Start(config)
	if err != nil {
		return Result{}, err
	}
	for s := run.Snapshot(); ctx.Err() == nil && s.Phase != engine.Done && !endless(s, config.Timeout); s = run.Snapshot() {
		time.Sleep(10 * time.Millisecond)
	}
	last := run.Stop(ctx)
	mu.Lock()
	defer mu.Unlock()
	p := printer{w: w, about: workload.Describe()}
	p.traces(traces)
	return p.outcome(last), nil
}

// endless reports whether the pass is at a stream that has flowed for the whole time-out.
func endless(s engine.Snapshot, timeout time.Duration) bool {
	return s.Measured > timeout && s.Targets[0].Total.Requests.Held > 0
}

type printer struct {
	w     io.Writer
	about protocol.Description
	said  []string // failure causes that were already printed
}

func (p *printer) traces(traces []protocol.Trace) {
	// Names come from the preset, so only the secrets known before the run need masking in them.
	known := p.about.Secrets
	name := func(text string) string { return redact.Line(text, known...) }
	for _, t := range traces {
		p.about.Secrets = slices.Concat(p.about.Secrets, t.Transcript.Secrets, t.Note.Secrets)
	}
	p.about.Secrets = slices.Compact(slices.Sorted(slices.Values(p.about.Secrets)))
	for i, t := range traces {
		switch {
		case t.Title != "":
			fmt.Fprintf(p.w, "\n== %s\n", name(t.Title))
		case t.Transcript.Request.Head != nil:
			if fmt.Fprintln(p.w); t.Name != "" {
				fmt.Fprintf(p.w, "* %s\n", name(t.Name))
			}
			request, _ := t.Transcript.Clone(usualBody).Masked(p.about)
			p.quote(">", request.String())
		case t.Transcript.Reply.Head != nil:
			if !failed(traces[i+1:]) {
				t.Transcript = t.Transcript.Clone(usualBody)
			}
			_, reply := t.Transcript.Masked(p.about)
			p.quote("<", reply.String())
			fmt.Fprintf(p.w, "* answered in %s\n", units.Latency(t.Latency))
		default:
			p.note(t.Note)
		}
	}
}

// failed reports whether the notes that come next tell of a failure.
func failed(traces []protocol.Trace) bool {
	for _, t := range traces {
		if t.Note.Text == "" || t.Note.Failed {
			return t.Note.Failed
		}
	}
	return false
}

func (p *printer) safe(text string) string { return redact.Line(text, p.about.Secrets...) }

func (p *printer) note(note protocol.Note) {
	text := p.safe(note.Text)
	switch {
	case note.Failed:
		p.said = append(p.said, text)
		fmt.Fprintf(p.w, "! %s\n", text)
	case note.Secrets != nil:
		fmt.Fprintf(p.w, "* %s %s (%s)\n", text, redact.Mask, units.Bytes(len(note.Value)))
	default:
		fmt.Fprintln(p.w, strings.TrimSpace("* "+text+" "+redact.Cut(p.safe(note.Value), longestRow)))
	}
}

func (p *printer) quote(mark, text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(p.w, strings.TrimRight(mark+" "+line, " \n"))
	}
}

func (p *printer) sample(s backend.FailureSample) {
	if fmt.Fprintln(p.w); s.Operation != "" {
		fmt.Fprintf(p.w, "* %s\n", s.Operation)
	}
	p.quote(">", s.Request)
	p.quote("<", s.Reply)
	if s.Cause == "" {
		fmt.Fprintf(p.w, "* answered in %s\n", units.Latency(s.After))
	}
}

func (p *printer) outcome(last engine.Snapshot) Result {
	target := last.Targets[0]
	for _, s := range target.FailureSamples {
		// A traced request has been shown already, and so has a login.
		if s.Request+s.Reply != "" && !p.about.TracesRequests && !slices.ContainsFunc(p.said, func(cause string) bool { return strings.HasSuffix(s.Cause, cause) }) {
			p.sample(s)
		}
	}
	fmt.Fprintln(p.w)
	for _, remark := range target.Advice {
		if last.Failure == "" {
			fmt.Fprintf(p.w, "Note: %s\n", redact.Clean(remark))
		}
	}
	if last.Failure != "" {
		cause, _, _ := strings.Cut(last.Failure, "; knee try")
		fmt.Fprintf(p.w, "Failed: %s\n", p.safe(cause))
		return Result{}
	}
	for _, cause := range target.Errors {
		fmt.Fprintf(p.w, "Failed: %s\n", p.safe(cause.Text))
	}
	counts, noun := target.Paced().Requests, "requests"
	if target.Journeys != nil {
		noun = "journeys"
	}
	if target.ListenOnly {
		fmt.Fprintf(p.w, "The connection was opened, and this workload sends nothing.\n")
	} else {
		fmt.Fprintf(p.w, "%d of %d %s succeeded.\n", counts.OK, counts.Due, noun)
	}
	return Result{Reached: true, Passed: target.Errors == nil && counts.OK == counts.Due && (counts.OK > 0 || target.ListenOnly)}
}
