// Package loadtest runs a protocol's workload on the real engine, for its tests.
package loadtest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/testrig"
)

// Settings applies flags, given as pairs of name and value, to a protocol's defaults.
func Settings(p protocol.Protocol, flags ...string) (protocol.Settings, error) {
	settings := p.New()
	return settings, option.Apply(settings.Options(), flags...)
}

// Build makes the workload of a URL and flags.
func Build(p protocol.Protocol, url string, flags ...string) (protocol.Workload, error) {
	settings, err := Settings(p, flags...)
	if err != nil {
		return nil, err
	}
	return settings.Workload(protocol.Target{URL: url, Inputs: option.System{}})
}

// Workload is Build for flags that must be right.
func Workload(t testing.TB, p protocol.Protocol, url string, flags ...string) protocol.Workload {
	t.Helper()
	workload, err := Build(p, url, flags...)
	testrig.Check(t, err)
	return workload
}

// Refuses checks that each set of flags gets an error which holds its key, and not the password hunter2.
func Refuses(t testing.TB, p protocol.Protocol, url string, cases map[string][]string) {
	t.Helper()
	for want, flags := range cases {
		if _, err := Build(p, url, flags...); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, want %q", flags, err, want)
		}
	}
}

// BuiltIn starts the targets of knee serve, on free ports unless the flags say otherwise.
func BuiltIn(t testing.TB, flags ...string) *serve.Server {
	t.Helper()
	var config serve.Config
	testrig.Check(t, option.Apply(config.Options(), append([]string{"port", "0"}, flags...)...))
	server, err := serve.Start(config)
	testrig.Check(t, err)
	t.Cleanup(server.Close)
	return server
}

// Closed returns a closed loop of a user on each connection.
func Closed(connections, pipeline int) engine.Load {
	return engine.Load{Users: engine.Auto, Connections: connections, Pipeline: pipeline}
}

// A Run is a run of one target. It is stopped when the test ends.
type Run struct {
	engine.Controller
	t testing.TB
}

// Start starts a run. A zero Load is the default one, and a zero Timeout is long.
func Start(t testing.TB, workload protocol.Workload, config engine.Config) *Run {
	t.Helper()
	config.Workloads = []protocol.Workload{workload}
	if config.Load == (engine.Load{}) {
		config.Load = engine.DefaultLoad()
	}
	if config.Timeout == 0 {
		config.Timeout = testrig.Patience / 2
	}
	controller, err := engine.Start(config)
	testrig.Check(t, err)
	t.Cleanup(func() { controller.Stop(t.Context()) }) // which has ended by then
	return &Run{controller, t}
}

// Requests makes n requests under a load, and returns the figures.
func Requests(t testing.TB, workload protocol.Workload, n int64, load engine.Load) engine.TargetSnapshot {
	t.Helper()
	return Start(t, workload, engine.Config{Requests: n, Load: load}).Wait()
}

// CannotStart checks that a run fails at its start, with a message that holds want.
func CannotStart(t testing.TB, workload protocol.Workload, want string) string {
	t.Helper()
	return Start(t, workload, engine.Config{Requests: 1, Load: Closed(1, 1)}).Fails(want)
}

// Fails waits for the run to end with a failure that holds want, and returns that.
func (r *Run) Fails(want string) string {
	r.t.Helper()
	last := r.await("the end", isDone)
	if last.Failure == "" {
		r.t.Fatalf("the run started: %+v, %v", last.Targets[0].Total.Requests, last.Targets[0].Errors)
	}
	if !strings.Contains(last.Failure, want) {
		r.t.Errorf("the run failed with %q, want %q", last.Failure, want)
	}
	return last.Failure
}

// AllOK checks that n requests fell due and succeeded, with no error and no deliveries.
func AllOK(t testing.TB, target engine.TargetSnapshot, n int64) {
	t.Helper()
	AllDelivered(t, target, n, 0)
}

// AllDelivered is AllOK for sends that make so many deliveries. Each of those has a latency sample.
func AllDelivered(t testing.TB, target engine.TargetSnapshot, n, deliveries int64) {
	t.Helper()
	total := target.Total
	if total.Requests != (stats.Requests{Due: n, OK: n}) || len(target.Errors) > 0 ||
		total.Deliveries != (stats.Deliveries{Expected: deliveries, Received: deliveries}) || total.Latency.Count() != max(n, deliveries) {
		t.Fatalf("%+v, %+v, %d samples, %v; want %d and %d", total.Requests, total.Deliveries, total.Latency.Count(), target.Errors, n, deliveries)
	}
}

// Until waits for the target's figures to meet a condition, and returns them.
func (r *Run) Until(what string, done func(engine.TargetSnapshot) bool) engine.TargetSnapshot {
	r.t.Helper()
	return r.await(what, func(s engine.Snapshot) bool { return len(s.Targets) > 0 && done(s.Targets[0]) }).Targets[0]
}

// Wait waits for a run with a limit to end, and then is End.
func (r *Run) Wait() engine.TargetSnapshot {
	r.t.Helper()
	r.await("the end", isDone)
	return r.End()
}

// End stops the run, lets its requests finish, and returns the figures. The test
// fails if the run did, or if a request is not accounted for.
func (r *Run) End() engine.TargetSnapshot {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testrig.Patience)
	defer cancel()
	last := r.Stop(ctx)
	if last.Failure != "" {
		r.t.Fatalf("the run failed: %s", last.Failure)
	}
	if requests := last.Targets[0].Total.Requests; requests.Open() != 0 {
		r.t.Fatalf("the requests do not add up: %+v", requests)
	}
	return last.Targets[0]
}

func isDone(s engine.Snapshot) bool { return s.Phase == engine.Done }

func (r *Run) await(what string, done func(engine.Snapshot) bool) engine.Snapshot {
	r.t.Helper()
	for deadline := time.Now().Add(testrig.Patience); ; time.Sleep(10 * time.Millisecond) {
		s := r.Snapshot()
		if done(s) {
			return s
		}
		if isDone(s) || time.Now().After(deadline) {
			for _, target := range s.Targets {
				r.t.Logf("%+v, %+v, errors %v, counters %v", target.Total.Requests, target.Actual, target.Errors, target.Counters)
			}
			r.t.Fatalf("waited in vain for %s; the run is %s %s", what, s.Phase, s.Failure)
		}
	}
}

// Counter returns one of the protocol's counters, or -1 if it has no such one.
func Counter(target engine.TargetSnapshot, name string) int64 {
	for _, counter := range target.Counters {
		if counter.Name == name {
			return counter.Value
		}
	}
	return -1
}
