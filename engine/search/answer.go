package search

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/units"
)

// report passes on what is known so far.
func (r *searcher) report(doing string) {
	r.update()
	r.finding.Text = doing
	r.progress(r.finding)
}

func (r *searcher) update() {
	f := &r.finding
	f.Elapsed = time.Since(r.began)
	f.Capacity, f.Rate, f.FailedAt = 0, 0, 0
	pass, fail := r.bracket()
	if pass != nil {
		f.Capacity, f.Rate = pass.value, pass.rate
	}
	if fail != nil && fail.blame(r.latest).Kind == TargetLimit {
		f.FailedAt = fail.value
	}
	f.Trials = make([]Trial, len(r.results))
	for i, t := range r.results {
		f.Trials[i] = Trial{Step: t.step, Value: t.value, Rate: t.rate, Outcome: Fail, Text: t.text}
		switch {
		case t.passed && t.value > f.Capacity:
			f.Trials[i].Outcome = Undecided
		case t.passed:
			f.Trials[i].Outcome = Pass
		}
	}
}

func (r *searcher) describe(value float64, l length) string {
	text := "Trying " + r.amount(value)
	pass, fail := r.bracket()
	switch {
	case fail != nil && fail.value == value:
		return text + " again: it failed with " + fail.text
	case l == confirming:
		return "Confirming " + r.amount(value) + " with a longer hold"
	case pass != nil && fail != nil:
		return fmt.Sprintf("%s: holds %s, fails at %s", text, r.amount(pass.value), r.amount(fail.value))
	case pass != nil:
		return text + ": holds " + r.amount(pass.value)
	case fail != nil:
		return text + ": fails at " + r.amount(fail.value)
	}
	return text
}

// conclude gives the answer. err is what cut the search short, if anything did.
func (r *searcher) conclude(err error) {
	r.update()
	f := &r.finding
	pass, fail := r.bracket()
	f.Stopped = errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, engine.ErrEnded)
	switch {
	case errors.Is(err, errNoRecovery):
		f.Limit = Limit{Kind: TargetLimit, Text: "The target had not recovered " + units.Duration(longestRecovery) + " after an overload, so the search could not go on."}
	case errors.Is(err, errUnsteady):
		f.Limit = Limit{Text: "The same loads passed and failed by turns: quieten the machines, or loosen the objective."}
	case errors.Is(err, errMachine):
		f.Limit = r.results[len(r.results)-1].blame(r.latest)
	case f.Stopped:
		f.Limit = Limit{Text: "The search was stopped before it had an answer."}
	case err != nil:
		f.Limit = Limit{Kind: CeilingLimit, Text: "The next load was refused: " + err.Error() + "."}
	case fail != nil:
		f.Limit = fail.blame(r.latest)
	case r.MaxRate > 0:
		f.Limit = Limit{Kind: CeilingLimit, Text: "Limited by --max-rate " + units.Number(r.MaxRate) + ": raise it to search higher."}
	default:
		f.Limit = Limit{Kind: CeilingLimit, Text: "No higher load can be set."}
	}
	switch {
	case pass == nil:
		f.Verdict = None
	case err == nil && f.Limit.Kind == TargetLimit:
		f.Verdict = Found
	default:
		f.Verdict = AtLeast
	}
	f.Text = r.answer(pass, fail)
}

func (r *searcher) answer(pass, fail *result) string {
	f := r.finding
	if f.Stopped && len(f.Trials) == 0 {
		return "The search was stopped before it had judged any load."
	}
	var text strings.Builder
	switch f.Verdict {
	case Found:
		text.WriteString("Holds " + r.holds(pass))
	case AtLeast:
		text.WriteString("Holds at least " + r.holds(pass))
	default:
		text.WriteString("No load met the objective")
	}
	if f.FailedAt > 0 {
		text.WriteString("; ")
		if len(r.latest.Targets) > 1 {
			fmt.Fprintf(&text, "target %c ", 'A'+fail.target)
		}
		text.WriteString("fails at " + r.amount(fail.value) + " with " + fail.text)
	}
	text.WriteString(".")
	if f.Verdict != Found && (f.Verdict == AtLeast || f.Limit.Kind != TargetLimit) {
		text.WriteString(" " + f.Limit.Text)
	}
	if f.Verdict == Found && pass.uncertainty > 0 && fail.admitted == 0 {
		fmt.Fprintf(&text, " The latency swings and the samples are few, so this may be %.0f%% off: check it with a run of some minutes.", 100*pass.uncertainty)
	}
	if f.Verdict != None && f.Missed() {
		text.WriteString(" That is below the objective's least rate.")
	}
	if f.Derived {
		text.WriteString(" The objective, " + f.Objective.String() + ", was derived from the latency at low load; set your own with --slo.")
	}
	return text.String()
}

func (r *searcher) holds(pass *result) string {
	text := r.amount(pass.value)
	switch {
	case r.By != engine.Rate && pass.rate > 0:
		text += " (" + units.Rate(pass.rate) + ")"
	case r.By == engine.Rate && r.finding.succeeded() < pass.value:
		text += " (" + units.Rate(pass.rate) + " succeeded)"
	}
	if pass.text != "" {
		text += " at " + pass.text
	}
	return text
}

func (r *searcher) amount(value float64) string {
	switch {
	case r.By == engine.Rate:
		return units.Rate(value)
	case value == 1:
		return "1 " + strings.TrimSuffix(r.By.String(), "s")
	}
	return units.Number(value) + " " + r.By.String()
}
