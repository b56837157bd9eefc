package session

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/search/bottleneck"
	"github.com/knee/knee/engine/stats"
)

// explainEvery throttles the bottleneck analysis, which may scan thousands of series.
const explainEvery = time.Second

const mostPromoted, rememberedSteps = 6, 1000

// An explainer is the state of one target's bottleneck analysis.
type explainer struct {
	record   bottleneck.Record
	recovery bottleneck.RecoveryTimer
	// The run's age, the search's answer and the current step, as of the last analysis.
	explained time.Duration
	answer    search.Answer
	step      int
	// heldBack counts, by step, the snapshots in which something other than the target held
	// the load back, less those in which the target did.
	heldBack map[int]int
	promoted []stats.Reading                // hidden series that are now shown because they were evidence
	rested   time.Time                      // when it was last seen to wait for its turn
	latest   map[[2]string][2]stats.Reading // the last two of each shown reading
}

// Watch implements Run.
func (s *Session) Watch(target int, source string) error {
	if err := s.change(func() error { return nil }); err != nil {
		return err
	}
	if target < 0 || target >= len(s.config.Targets) || s.config.Targets[target].Watcher == nil {
		return errors.New("the run has no such target")
	}
	return s.config.Targets[target].Watcher.Watch(source)
}

// read records a target's readings, and puts those to display in its snapshot. A sample that overlaps
// the other target's turn becomes a gap, or it would dilute the means.
func (e *explainer) read(now engine.Snapshot, i int, watcher Watcher) {
	target := &now.Targets[i]
	var watched []stats.Reading
	if watcher != nil {
		watched, target.Advice = watcher.Readings(), slices.Concat(target.Advice, watcher.Problems())
	}
	if target.Resting {
		e.rested = time.Now().Add(tick) // the turn may begin just before the next look
	}
	watched = slices.Clone(watched)
	for j, r := range watched {
		watched[j].Gap = r.Gap || r.Span > 0 && r.At.Add(-r.Span).Before(e.rested)
	}
	if !target.Resting {
		e.record.Observe(now, i, time.Now(), target.Readings, watched)
	}
	target.Readings = e.show(target.Readings, watched)
	for j := range target.Readings {
		target.Readings[j].Gap = target.Readings[j].Gap || target.Resting
	}
}

// show returns the readings to display. Samples come twice a second and the history keeps one, so a
// rate is the mean of the last two.
func (e *explainer) show(lists ...[]stats.Reading) (shown []stats.Reading) {
	latest := map[[2]string][2]stats.Reading{}
	for _, list := range lists {
		for _, r := range list {
			isThis := func(other stats.Reading) bool { return other.Name == r.Name && other.Source == r.Source }
			if r.Role != stats.Shown && (!slices.ContainsFunc(e.promoted, isThis) || slices.ContainsFunc(shown, isThis)) {
				continue
			}
			key := [2]string{r.Source, r.Name}
			pair := e.latest[key]
			if !r.At.Equal(pair[1].At) {
				pair = [2]stats.Reading{pair[1], r}
			}
			if before := pair[0]; !r.Gap && !before.Gap && min(r.Span, before.Span) > tick && r.Span+before.Span < 3*time.Second/2 {
				r.Value = (r.Value + before.Value) / 2
			}
			latest[key], r.At, r.Span = pair, time.Time{}, 0
			shown = append(shown, r)
		}
	}
	e.latest = latest
	return shown
}

// explain brings the bottleneck, the recovery and the steps' usage up to date.
func (t *targetObserver) explain(now engine.Snapshot, result *search.Result) {
	target, e := t.TargetSnapshot, &t.explainer
	if e.heldBack == nil {
		e.heldBack = map[int]int{}
	}
	switch t.Limit.Kind {
	case search.NoLimit:
	case search.TargetLimit:
		e.heldBack[target.LastStep().ID]--
	default:
		e.heldBack[target.LastStep().ID]++
	}
	is := func(outcome search.Outcome) func(int) bool {
		return func(step int) bool {
			s := target.Steps[step]
			return t.Verdicts[step].Outcome == outcome && (s.Load.Purpose == engine.Trial || e.heldBack[s.ID] <= 0)
		}
	}
	met := func(step int) bool { return t.Verdicts[step].Outcome == search.Pass }
	missed := func(step int) bool { return t.Verdicts[step].Outcome == search.Fail }
	var answer search.Answer
	if result != nil {
		answer = result.Verdict
	}
	searchTrusted := result != nil && !result.Stopped && !result.Unrecovered && (answer != "" || now.Phase == engine.Running)
	t.Recovery = e.recovery.Observe(now, target, met, is(search.Fail), result != nil && answer == "", searchTrusted)
	if now.Age-e.explained < explainEvery && now.Phase != engine.Done && answer == e.answer && target.LastStep().ID == e.step {
		return
	}
	maps.DeleteFunc(e.heldBack, func(step, _ int) bool { return step < e.step-rememberedSteps })
	e.explained, e.answer, e.step = now.Age, answer, target.LastStep().ID
	if result != nil && len(result.Trials) > 0 {
		t.Bottleneck = e.record.Explain(t.searchedKnee(target, result))
	} else if t.Bottleneck = e.record.Explain(bottleneck.KneeOf(target, is(search.Pass), is(search.Fail))); t.Bottleneck.Kind == bottleneck.Unknown && len(t.Readings) == 0 && !t.Bottleneck.Located {
		t.Bottleneck = bottleneck.Finding{} // no search and nothing watched, so say nothing
	} else if t.Bottleneck.Kind == "" && len(t.Readings) > 0 && len(bottleneck.KneeOf(target, is(search.Pass), missed).Failed) > 0 {
		t.Bottleneck = bottleneck.Finding{Kind: bottleneck.Unknown, Text: "This machine, a knob or a ceiling held the load back in the steps that failed, so they do not show the target's limit."}
	}
	for _, r := range t.Bottleneck.Evidence {
		if r.Role != stats.Shown && len(e.promoted) < mostPromoted && !slices.Contains(e.promoted, r) {
			e.promoted = append(e.promoted, r)
		}
	}
	t.Usage = e.record.Usages(target.Steps, t.Bottleneck.Evidence)
}

// searchedKnee builds the Knee from a search's trials. Failed stays empty until the search has
// narrowed down, and if the failures were not the target's.
func (t *targetObserver) searchedKnee(target engine.TargetSnapshot, result *search.Result) bottleneck.Knee {
	const near = 1.25
	knee := bottleneck.Knee{Target: target}
	highest := 0.0
	for _, trial := range result.Trials {
		at := slices.IndexFunc(target.Steps, func(step engine.Step) bool { return step.ID == trial.Step && !step.Merged })
		switch {
		case at < 0:
		case t.Verdicts[at].Outcome == search.Fail && trial.Value >= result.FailedAt:
			knee.Failed = append(knee.Failed, target.Steps[at])
		case t.Verdicts[at].Outcome == search.Pass && trial.Value < result.FailedAt:
			knee.Passed = append(knee.Passed, target.Steps[at])
			if trial.Step == result.Step || result.Step == 0 && trial.Value >= highest {
				knee.Best, highest = target.Steps[at], trial.Value
			}
		}
	}
	if highest == 0 || result.Step == 0 && (result.Verdict != "" || result.FailedAt > near*highest) {
		knee.Failed = nil
	}
	return knee
}
