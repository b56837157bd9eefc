package search

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/units"
)

// report passes on what is known so far.
func (s *searcher) report(doing string) {
	s.update()
	s.result.Text = doing
	s.progress(s.result)
}

func (s *searcher) update() {
	r := &s.result
	r.Elapsed = time.Since(s.began)
	r.Capacity, r.Step, r.Throughput, r.FailedAt = 0, 0, 0, 0
	if s.answer != nil {
		r.Capacity, r.Step, r.Throughput = s.answer.Value, s.answer.Step, s.answer.Throughput
	}
	if s.fail != nil && s.blame(s.fail).Kind == TargetLimit {
		r.FailedAt = s.fail.Value
	}
	r.Trials = make([]Trial, len(s.trials))
	for i, t := range s.trials {
		r.Trials[i] = t.Trial
	}
}

func (s *searcher) describe(p nextTrial) string {
	value, hold, pass, fail := p.value, p.maxNoise == 0, s.pass, s.fail
	text := "Trying " + s.amount(value)
	switch {
	case hold && fail != nil && value >= fail.Value:
		return "Making sure that " + s.amount(value) + " fails"
	case hold:
		return "Confirming " + s.amount(value) + " with a long hold"
	case pass != nil && fail != nil:
		return fmt.Sprintf("%s: %s passed, %s failed", text, s.amount(pass.Value), s.amount(fail.Value))
	case pass != nil:
		return text + ": " + s.amount(pass.Value) + " passed"
	case fail != nil:
		return text + ": " + s.amount(fail.Value) + " failed"
	}
	return text
}

// conclude gives the answer.
func (s *searcher) conclude() {
	s.review()
	s.update()
	r, answer, fail, err := &s.result, s.answer, s.fail, s.err
	r.Stopped = errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, engine.ErrEnded)
	switch {
	case errors.Is(err, errNoRecovery):
		r.Limit = Limit{Kind: TargetLimit, Text: "The target had not recovered " + units.Duration(longestRecovery) + " after an overload, so the search could not go on."}
	case errors.Is(err, errUnsteady):
		r.Limit = Limit{Text: "The same loads passed and failed by turns: quieten the machines, or loosen the objective."}
	case r.Stopped:
		r.Limit = Limit{Text: "The search was stopped before it had an answer."}
	case errors.Is(err, errEndlessByRate), errors.Is(err, errNoLatency):
		r.Limit = Limit{Text: "The search could not begin: " + err.Error() + "."}
	case err != nil:
		r.Limit = Limit{Kind: CeilingLimit, Text: "The next load was refused: " + err.Error() + "."}
	case fail != nil:
		r.Limit = s.blame(fail)
	case s.By != engine.Rate && s.MaxUsers > 0 && s.pass.Value >= float64(s.MaxUsers):
		r.Limit = Limit{Kind: CeilingLimit, Text: "Limited by --max-users " + units.Count(s.MaxUsers) + ": raise it to search higher."}
	case s.MaxRate > 0:
		r.Limit = Limit{Kind: CeilingLimit, Text: "Limited by --max-rate " + units.Number(s.MaxRate) + ": raise it to search higher."}
	default:
		r.Limit = Limit{Kind: CeilingLimit, Text: "No higher load can be set."}
	}
	switch {
	case answer == nil:
		r.Verdict, r.Text = None, s.noAnswer()
	case err == nil && r.Limit.Kind == TargetLimit:
		r.Verdict, r.Margin = Found, max(math.Ceil(100*(s.bound()/answer.Value-1)-1e-9)/100, usualMargin)
		r.Text = "Holds " + s.holds(answer) + s.fails() + "."
		if r.Margin > usualMargin && answer.Value*r.Margin > 1 {
			r.Text += fmt.Sprintf(" The trials could not place the knee more closely: it may be up to %.0f%% higher.", 100*r.Margin)
		}
	default:
		r.Verdict, r.Text = AtLeast, "Holds at least "+s.holds(answer)+s.fails()+". "+r.Limit.Text
	}
	if answer != nil && r.Missed() {
		r.Text += " That is below the objective's least rate."
	}
	if r.Derived {
		r.Text += " The objective, " + r.Objective.String() + ", was derived from the latency at low load; set your own with --slo."
	}
}

func (s *searcher) noAnswer() string {
	r, fail, err := s.result, s.fail, s.err
	if c := s.constant; c != nil && err == nil {
		if text := s.describeConstant(c); text != "" {
			s.result.Limit, s.result.FailedAt = Limit{}, fail.Value
			return text
		}
	}
	switch top := s.held; {
	case r.Stopped && len(r.Trials) == 0:
		return "The search was stopped before it had judged any load."
	case err == nil && top != nil && top.unsampled != "":
		return "No load was confirmed, since the hold at " + s.amount(top.Value) + " drew no " + top.unsampled + " request" + s.fails() + ". Give it more weight."
	case err != nil || fail == nil:
		return "No load was confirmed by a long hold" + s.fails() + ". " + r.Limit.Text
	case r.Limit.Kind != TargetLimit:
		return "No load met the objective. " + r.Limit.Text
	}
	return "No load met the objective" + s.fails() + "."
}

func (s *searcher) holds(answer *trial) string {
	text := s.amount(answer.Value)
	var asides []string
	switch {
	case s.By != engine.Rate && answer.Throughput > 0 && !holdsStreams(s.latest.Targets[answer.Target]):
		asides = append(asides, s.rate(answer.Throughput))
	case s.By == engine.Rate && s.result.succeeded() < answer.Value:
		asides = append(asides, units.Rate(answer.Throughput)+" succeeded")
	}
	if target := s.latest.Targets[0]; target.FanOut {
		if step, ok := stepOf(target, answer.Step); ok {
			if len(asides) > 0 && s.By != engine.Rate {
				asides[0] += " sent"
			}
			asides = append(asides, units.Rate(step.Settled.DeliveryRate(step.Span()))+" delivered")
		}
	}
	text += inBrackets(strings.Join(asides, ", "))
	if answer.Text != "" {
		text += " at " + answer.Text
	}
	return text
}

func (s *searcher) fails() string {
	if s.result.FailedAt == 0 {
		return ""
	}
	who := ""
	if len(s.latest.Targets) > 1 {
		who = fmt.Sprintf("target %c ", 'A'+s.fail.Target)
	}
	return "; " + who + "fails at " + s.amount(s.fail.Value) + " with " + s.fail.Text
}

func (s *searcher) amount(value float64) string {
	switch {
	case s.By == engine.Rate:
		return s.rate(value)
	case value == 1:
		return "1 " + strings.TrimSuffix(s.By.String(), "s")
	}
	return units.Number(value) + " " + s.By.String()
}

// rate names journeys, where they are what it counts.
func (s *searcher) rate(value float64) string {
	if len(s.latest.Targets) > 0 && s.latest.Targets[0].Journeys != nil {
		return strings.Replace(units.Rate(value), "/", " journeys/", 1)
	}
	return units.Rate(value)
}
