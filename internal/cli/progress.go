package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui"
)

// showProgress writes a line a second for each target, until the run ends, ctx ends or a
// write fails. Callers treat a failed write as a hang-up.
func showProgress(ctx context.Context, w io.Writer, run session.Run) tui.Exit {
	over := make(chan struct{})
	go func() {
		defer close(over)
		p := progress{said: map[string]string{}}
		for {
			select {
			case <-ctx.Done():
				return
			case <-run.Done():
				return
			case <-time.After(100 * time.Millisecond):
			}
			if text := p.next(run.State()); text != "" {
				if _, err := io.WriteString(w, text); err != nil {
					return
				}
			}
		}
	}()
	select {
	case <-over:
	case <-ctx.Done():
	case <-run.Done():
	}
	return exitOf(run)
}

// progress turns the states of a run into lines of text.
type progress struct {
	shown  time.Duration     // the age of the last line about a phase before the load
	sample time.Duration     // the end of the last sample shown
	run    time.Time         // when the run began that the lines are about
	said   map[string]string // by subject, the key of the last remark printed
}

// next returns the lines that a state adds.
func (p *progress) next(state session.State) string {
	var b strings.Builder
	now := state.Snapshot
	if t := state.Table; t != nil {
		if p.said["table"] != strconv.Itoa(t.Done) && t.Done < t.Runs() {
			p.said = map[string]string{"table": strconv.Itoa(t.Done)}
			fmt.Fprintln(&b, redact.Clean(tableProgress(t)))
		}
		if state.Started != p.run {
			p.run, p.shown, p.sample = state.Started, 0, 0
		}
	}
	if now.Phase == engine.Preparing || now.Phase == engine.Connecting {
		if now.Age-p.shown >= time.Second {
			p.shown = now.Age.Truncate(time.Second)
			fmt.Fprintf(&b, "%6s  %s\n", units.Duration(p.shown), beforeLoad(now))
		}
		return b.String()
	}
	if len(state.Targets) == 0 || now.Phase == engine.Done {
		return ""
	}
	if history := state.Targets[0].History; len(history) > 0 && history[len(history)-1].At != p.sample {
		p.sample = history[len(history)-1].At
		p.writeSamples(&b, state)
	}
	if ramp := state.Ramp; ramp != nil && ramp.Name != "" && len(ramp.Knobs) > 0 {
		p.remark(&b, "ramp", ramp.Name, fmt.Sprintf("phase %d of %d: %s", ramp.Stage, ramp.Stages, ramp.Name))
	}
	if state.Searching() {
		p.remark(&b, "search", state.Search.Text, state.Search.Text)
	}
	return b.String()
}

// remark prints text only when the subject's gist has changed, so that it is not repeated every second.
func (p *progress) remark(b *strings.Builder, subject, gist, text string) {
	if gist != p.said[subject] && gist != "" {
		fmt.Fprintf(b, "%8s%s\n", "", redact.Clean(text))
	}
	p.said[subject] = gist
}

func beforeLoad(now engine.RunSnapshot) string {
	if task := now.Progress; now.Phase == engine.Preparing && task.Total > 0 {
		return fmt.Sprintf("%s: %s of %s (%s)", task.Task, units.Count(task.Done), units.Count(task.Total),
			units.Percent(float64(task.Done)/float64(task.Total)))
	}
	return string(now.Phase)
}

func (p *progress) writeSamples(b *strings.Builder, state session.State) {
	for _, target := range state.Targets {
		// A second in which a turn began or ended would show as a dip.
		n := len(target.History)
		if n == 0 || slices.ContainsFunc(target.History[max(n-2, 0):], func(s session.Sample) bool { return s.Resting }) {
			continue
		}
		label, sample := "", target.History[len(target.History)-1]
		if all := state.Targets; len(all) > 1 {
			label = fmt.Sprintf("%-*s  ", max(len(all[0].Name), len(all[1].Name)), target.Name)
		}
		if target.Journeys != nil {
			p.remark(b, "unit", "journeys", "rates count finished journeys, and latencies are of their requests")
		}
		fmt.Fprintf(b, "%6s  %s%s\n", units.Duration(sample.At.Round(time.Second)), label, describeSample(sample, state)+describeEvents(sample, target))
		if causes := target.Errors; len(causes) > 0 {
			p.remark(b, "error "+label, causes[0].Text, label+"most errors: "+causes[0].Text)
		}
		if limit := target.Limit; sample.Wanted > 0 || limit.Kind == search.MachineLimit {
			p.remark(b, "limit "+label, string(limit.Kind), label+limit.Text)
		}
	}
}

func describeSample(s session.Sample, state session.State) string {
	rate := func(perSecond float64) string { return units.RateIn(state.PerMinute, perSecond) }
	latency := func(d time.Duration) string { return percentileText(d, s.Latency.Known) }
	line := fmt.Sprintf("%10s", rate(s.Rate))
	if s.Wanted > 0 {
		line += fmt.Sprintf(" of %-9s", rate(s.Wanted))
	}
	line += fmt.Sprintf("  p50 %-8s p99 %-8s errors %-4s connections %s",
		latency(s.Latency.Ranked[stats.P50]), latency(s.Latency.Ranked[stats.P99]), units.Count(s.Requests.Errors()), units.Count(s.Actual.Connections))
	if s.Wanted > 0 && s.Actual.Waiting > 0 { // overdue, and not yet errors
		line += "  waiting " + units.Count(s.Actual.Waiting)
	}
	if doing := s.Actual.Doing; doing.LoggingIn > 0 {
		line += "  logging in " + units.Count(doing.LoggingIn)
	}
	if s.Deliveries.Expected > 0 || s.Deliveries.Lost > 0 {
		line += fmt.Sprintf("  received %s  lost %s", units.Count(s.Deliveries.Received), units.Count(s.Deliveries.Lost))
	}
	switch phase := state.Snapshot.Phase; {
	case s.Load.Paused:
		line += "  (paused)"
	case phase != engine.Running:
		line += "  (" + string(phase) + ")"
	}
	return line
}

// describeEvents adds the rate of events or tokens, since streams may run for long before any request ends.
func describeEvents(s session.Sample, target session.TargetState) (text string) {
	for i, counter := range target.Counters[:min(len(target.Counters), len(s.Counters))] {
		if counter.Name == "events" || counter.Name == "tokens" {
			text = "  " + counter.Name + " " + units.Rate(stats.Rate(s.Counters[i], s.Span))
		}
	}
	return text
}

func percentileText(d time.Duration, known bool) string {
	switch {
	case !known:
		return "-"
	case d == stats.Never:
		return "no reply"
	}
	return units.Latency(d)
}
