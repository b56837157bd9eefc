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
	// shortest is how long a probe must last to count: longer than any failure took to begin.
	shortest time.Duration

	// Each of these is the highest of its kind under every failure.
	pass   *trial // a pass to search on from
	held   *trial // a hold that passed
	answer *trial // a hold that passed at a safe load

	overload   *trial // the latest, overruled or not
	steadyRate float64
	steadyLoad float64 // see loadAtSteadyRate
	safe       float64 // see safeLoad
	constant   *constantMiss
}

// review works the bracket out afresh, since a late outcome can turn a pass into a failure.
func (s *searcher) review() {
	for _, t := range s.trials {
		if t.open {
			s.rejudge(t)
		}
	}
	s.bracket = bracket{steadyRate: steadyRate(s.trials)}
	for i, t := range s.trials {
		if t.overloaded() {
			s.overload = t
		}
		if t.Outcome == Fail && !slices.ContainsFunc(s.trials[i+1:], t.overruledBy) {
			s.failures = append(s.failures, t)
			s.shortest = max(s.shortest, min(t.passedFor*3/2, s.leastHold()))
		}
	}
	slices.SortStableFunc(s.failures, byValue)
	if len(s.failures) > 0 {
		s.fail = s.failures[0]
	}
	s.held = s.highestPass(func(t *trial) bool { return t.hold })
	s.steadyLoad = s.loadAtSteadyRate()
	s.pass = s.highestPass(func(t *trial) bool { return t.Value <= s.steadyLoad && !s.mayBeLuck(t) })
	s.safe = s.safeLoad()
	if s.constant = s.constantMiss(); s.constant == nil {
		s.answer = s.highestPass(func(t *trial) bool { return t.hold && t.unsampled == "" && t.Value <= s.safe })
	}
}

func byValue(a, b *trial) int { return cmp.Compare(a.Value, b.Value) }

// overruledBy reports whether a later trial shows a failure to have been a stall.
func (t *trial) overruledBy(later *trial) bool {
	return later.Outcome == Pass && (later.Value == t.Value || later.Value > t.Value && later.hold)
}

func (s *searcher) longEnough(t *trial) bool { return t.hold || t.length >= s.shortest }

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

// safeLoad returns the highest load that passed, less its noise. The noise is taken off twice if a
// trial at about that load has failed, or was a hold with over half of the misses allowed.
func (s *searcher) safeLoad() (safe float64) {
	noise := 0.0
	for _, t := range s.trials {
		if value := s.lessNoise(s.sustainable(t), t.noise); s.isUnder(t) && s.longEnough(t) && value > safe {
			safe, noise = value, t.noise
		}
	}
	for _, t := range s.trials {
		failed, narrow := t.Outcome == Fail && t.Value*(1-noise) <= safe, t.hold && t.missed > t.allowed/2 && t.Value <= safe
		if t.Value > safe*(1-2*noise) && (failed || narrow) {
			return s.lessNoise(safe, noise)
		}
	}
	return safe
}

// lessNoise lowers a load that passed by what chance may have added. While nothing has failed,
// the knee is not near and the load stays as it is.
func (s *searcher) lessNoise(value, noise float64) float64 {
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
	if s.fail.overloaded() {
		return s.fail.Value
	}
	return s.round(s.fail.Value * (1 + s.pass.noise/2))
}
