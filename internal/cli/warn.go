package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session/ramp"
	"github.com/knee/knee/engine/watch"
	"github.com/knee/knee/internal/doctor/headroom"
	"github.com/knee/knee/internal/fleet"
	"github.com/knee/knee/presets/plan"
)

// warn prints the problems that are known before a run, and keeps them for the
// dashboard, which covers what was printed.
func (r *runner) warn(problems []string) {
	for _, text := range problems {
		text = redact.Line(text, r.Secrets...)
		r.warnings = append(r.warnings, text)
		fmt.Fprintln(os.Stderr, "knee: warning:", text)
	}
}

// shortages says what this machine lacks for the run.
func (r *runner) shortages() (texts []string) {
	for _, supply := range r.fleet.shortages(r.demands()) {
		texts = append(texts, supply.String())
	}
	return texts
}

// watchProblems checks all --watch sources concurrently, so that one that hangs delays no other.
func (r *runner) watchProblems(ctx context.Context) []string {
	var sources []watch.Source
	for _, target := range r.Targets {
		sources = append(sources, target.Watches...)
	}
	ctx, cancel := context.WithTimeout(ctx, firstLoginWait)
	defer cancel()
	problems := make([]string, len(sources))
	var checks sync.WaitGroup
	for i, source := range sources {
		source.SetShell(fleet.Sampler(r.fleet.config.SSH))
		checks.Go(func() {
			if err := source.Check(ctx); err != nil {
				problems[i] = err.Error()
			}
		})
	}
	checks.Wait()
	slices.Sort(problems)
	return slices.DeleteFunc(slices.Compact(problems), func(problem string) bool { return problem == "" })
}

// demands describes the most connections that the run will ask for at one time.
func (r *runner) demands() (demands []headroom.Demand) {
	peak := peakConnections(r.Engine.Load, r.Ramp)
	for _, workload := range r.Engine.Workloads {
		d := workload.Describe()
		scheme := plan.SchemeOf(d.URL)
		demands = append(demands, headroom.Demand{
			Connections: peak, Sockets: d.Sockets, Addresses: d.Addresses, TLS: scheme.TLS, RequestBytes: d.RequestBytes, Servers: headroom.Servers(d.URL, scheme),
		})
		if r.Sequential && r.Turn == 0 {
			break
		}
	}
	return demands
}

func peakConnections(load engine.Load, stages ramp.Ramp) int {
	peak := load.Get(engine.Connections)
	for _, load := range stages.Loads(load) {
		peak = max(peak, load.Get(engine.Connections))
	}
	return int(peak)
}
