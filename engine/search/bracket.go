package search

import (
	"cmp"
	"slices"
	"time"
)

// A bracket is what the trials so far say about the knee. A trial that it lacks is nil.
type bracket struct {
	failures []*trial // that no later pass has overruled, lowest first
	fail     *trial   // the first of them
	overload *trial   // the latest, overruled or not

	// misled counts the failures at a load that an earlier pass had vouched for. After one, or after a
	// failure before any pass, a probe counts only if it lasts for shortest.
	misled   int
	shortest time.Duration

	// These are the highest passes under every failure: of any length, of one that counts,
	// of a hold, and of a hold at a safe load.
	best, pass, held, answer *trial

	steady   float64 // see steadyRate
	safe     float64 // see safeLoad
	constant *constantMiss
}

// review works the bracket out afresh, since a late outcome can turn a pass into a failure.
func (s *searcher) review() {
	for _, t := range s.trials {
		if t.open {
			s.rejudge(t)
		}
	}
	s.bracket = bracket{steady: steadyRate(s.trials)}
	passed := 0.0
	for i, t := range s.trials {
		switch t.Outcome {
		case Pass:
			passed = max(passed, t.Value*(1-t.noise))
		case Fail:
			if t.overloaded {
				s.overload = t
			}
			if slices.ContainsFunc(s.trials[i+1:], func(later *trial) bool { return s.overrules(later, t) }) {
				continue
			}
			s.failures = append(s.failures, t)
			if t.Value <= passed {
				s.misled++
			}
			if t.Value <= passed || passed == 0 {
				s.shortest = max(s.shortest, min(3*t.length, s.leastHold()))
			}
		}
	}
	slices.SortStableFunc(s.failures, byValue)
	if len(s.failures) > 0 {
		s.fail = s.failures[0]
	}
	s.best = s.highestPass(func(*trial) bool { return true })
	s.pass = s.highestPass(s.counts)
	s.held = s.highestPass(func(t *trial) bool { return t.hold })
	s.safe = s.safeLoad()
	if s.constant = s.constantMiss(); s.constant == nil {
		s.answer = s.highestPass(func(t *trial) bool { return t.hold && t.unsampled == "" && t.Value <= s.safe })
	}
}

func byValue(a, b *trial) int { return cmp.Compare(a.Value, b.Value) }

// overrules reports whether a later trial shows a failure to have been a stall.
func (s *searcher) overrules(later, fail *trial) bool {
	if later.hold {
		return later.Outcome == Pass && later.Value >= fail.Value && s.unborrowed(later) == 1
	}
	return later.Outcome == Pass && later.Value == fail.Value
}

func (s *searcher) counts(t *trial) bool { return t.hold || t.length >= s.shortest }

// isUnder reports whether a trial passed under every failure.
func (s *searcher) isUnder(t *trial) bool {
	return t.Outcome == Pass && (s.fail == nil || t.Value < s.fail.Value)
}

func (s *searcher) highestPass(wanted func(*trial) bool) (pass *trial) {
	for _, t := range s.trials {
		if s.isUnder(t) && wanted(t) && (pass == nil || t.Value >= pass.Value) {
			pass = t
		}
	}
	return pass
}

// safeLoad returns the highest load that a pass vouches for. It is lower by the noise again
// if a trial at about that load has failed, or was a hold with over half of the misses allowed.
func (s *searcher) safeLoad() (safe float64) {
	noise := 0.0
	for _, t := range s.trials {
		if value := s.vouched(t.Value*s.unborrowed(t), t.noise); s.isUnder(t) && s.counts(t) && value > safe {
			safe, noise = value, t.noise
		}
	}
	if slices.ContainsFunc(s.trials, func(t *trial) bool {
		return t.Value <= safe && t.Value > safe*(1-2*noise) && (t.Outcome == Fail || t.hold && t.missed > t.allowed/2)
	}) {
		return s.vouched(safe, noise)
	}
	return safe
}

// vouched returns the load that a pass shows to be safe. Under a failure, it may have been luck.
func (s *searcher) vouched(value, noise float64) float64 {
	if s.fail == nil {
		return value
	}
	return max(s.round(value*(1-noise)), s.floor())
}

// bound returns the load that the knee is taken to lie under: the second failure, since
// one may be a stall or bad luck.
func (s *searcher) bound() float64 {
	return max(s.failures[min(1, len(s.failures)-1)].Value, s.pastNoise())
}

// pastNoise returns the lowest failure, raised by its noise unless it was an overload.
func (s *searcher) pastNoise() float64 {
	if s.fail.overloaded {
		return s.fail.Value
	}
	return s.round(s.fail.Value * (1 + s.pass.noise/2))
}
