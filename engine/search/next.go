package search

import (
	"cmp"
	"math"
	"strconv"

	"github.com/knee/knee/engine"
)

const (
	// precision is how close probes bring a pass and a failure, and how far under that
	// pass the answer is sought: at the very edge a queue would grow without end.
	precision = 0.03
	// stride is how far above the answer the failure that bounds it may lie.
	stride = 0.06
	// usualMargin is how far above the answer the knee may lie without a word about it.
	usualMargin = 0.10
)

// review judges the trials again, since a late outcome can turn a pass into a failure.
func (s *searcher) review() {
	for _, t := range s.trials {
		if t.open {
			s.rejudge(t)
		}
	}
}

// lowestFailure returns the lowest failure that stands, or nil.
func (s *searcher) lowestFailure() (fail *trial) {
	for _, t := range s.trials {
		if t.Outcome == Fail && !t.overruled && (fail == nil || t.Value <= fail.Value) {
			fail = t
		}
	}
	return fail
}

// highestPass returns the highest of the wanted passes under every failure, or nil.
func (s *searcher) highestPass(wanted func(*trial) bool) (pass *trial) {
	fail := s.lowestFailure()
	for _, t := range s.trials {
		if t.Outcome == Pass && (fail == nil || t.Value < fail.Value) && (pass == nil || t.Value >= pass.Value) && wanted(t) {
			pass = t
		}
	}
	return pass
}

func anyTrial(*trial) bool { return true }
func isHold(t *trial) bool { return t.hold }

// held reports whether a pass was a long hold that owed nothing to an allowance for bursts.
func (s *searcher) held(t *trial) bool { return t.hold && !s.borrowed(t) }

// confirmed returns the hold that the answer can rest on, or nil: one that passed with
// room to spare, or else well under another that passed.
func (s *searcher) confirmed() *trial {
	if s.constantMiss() != nil {
		return nil
	}
	top := s.highestPass(isHold)
	return s.highestPass(func(t *trial) bool {
		doubt := 0.0
		switch {
		case !s.held(t), t.unsampled != "":
			return false
		case t.queued:
			doubt = 2.5 * t.noise()
		case !t.firm:
			doubt = 0.9 * t.noise()
		}
		return t.Value <= top.Value*(1-doubt) || t.Value <= s.floor()
	})
}

// next picks the load to try and whether to hold it long, or 0 when the answer is known.
func (s *searcher) next() (value float64, hold bool) {
	fail, pass, top, answer := s.lowestFailure(), s.highestPass(anyTrial), s.highestPass(isHold), s.confirmed()
	misled := s.timesMisled()
	switch {
	case pass == nil && fail == nil:
		return s.start(), false
	case fail == nil && s.above(pass) > pass.Value:
		return s.above(pass), false
	case fail == nil && !pass.hold:
		return pass.Value, true
	case s.constantMiss() != nil, top != nil && top.unsampled != "", fail != nil && fail.Value <= s.floor():
		return 0, false
	case fail != nil && s.timesTried(fail.Value) == 1 && fail.Value >= s.start() && (pass == nil || !fail.overloaded && fail.Value > 1.9*pass.Value):
		return fail.Value, false // one stall would otherwise cost a whole search below it
	case pass == nil:
		return s.sustainable(fail, s.below(fail.Value, 0.75)), false
	case fail != nil && misled == 0 && s.middle(pass, fail, precision) > 0:
		return s.middle(pass, fail, precision), false
	case top == nil && misled > 0:
		// Probes have passed what a hold failed, so only holds count, in strides that grow.
		return s.sustainable(fail, s.below(fail.Value, min(stride*math.Exp2(float64(misled-1)), 0.75))), true
	case top == nil || misled == 0 && top.Value < s.sustainable(pass, s.under(pass.Value)):
		return s.sustainable(pass, s.under(pass.Value)), true
	}
	// The lowest of the holds just under the top, none of which will do as an answer.
	unfit := top
	for _, t := range s.trials {
		if t.hold && t.Outcome == Pass && t.Value < unfit.Value && (answer == nil || t.Value > answer.Value) {
			unfit = t
		}
	}
	share := precision
	if s.held(unfit) {
		share = unfit.noise()
	}
	if lower := s.sustainable(unfit, s.below(unfit.Value, share)); answer == nil || answer != top && answer.Value < s.below(lower, stride) {
		return lower, true
	}
	if fail == nil || s.blame(fail).Kind == KnobLimit {
		return 0, false
	}
	return s.bound(answer, top, fail), true
}

// bound returns the load to hold so that a failure close above a pass is certain, or 0.
// It must have come twice, since one stall can fail any load.
func (s *searcher) bound(answer, top, fail *trial) float64 {
	if middle := s.middle(top, fail, max((1+usualMargin)*answer.Value/top.Value-1, precision)); middle > 0 {
		if steady := s.steadyRate(); top.Throughput > 0.9*steady && top.Throughput < steady {
			// The knee is likely at what the overloaded target serves.
			return min(middle, s.round(top.Value*(1+stride)+s.unit()/2))
		}
		return middle
	}
	near, count := min(max(s.round(answer.Value*(1+stride)), fail.Value), s.ceiling), 0
	for _, t := range s.trials {
		if t.Outcome == Fail && !t.overruled && t.Value <= near {
			count++
		}
	}
	if count < 2 {
		return near
	}
	return 0
}

func (s *searcher) timesTried(value float64) (count int) {
	for _, t := range s.trials {
		if t.Value == value {
			count++
		}
	}
	return count
}

// timesMisled counts the failures that stand at or below a load that had passed.
func (s *searcher) timesMisled() (count int) {
	passed := 0.0
	for _, t := range s.trials {
		switch {
		case t.Outcome == Pass:
			passed = max(passed, t.Value)
		case t.Outcome == Fail && !t.overruled && t.Value <= passed:
			count++
		}
	}
	return count
}

// record adds a trial. A pass overrules the failures at its load, and a hold those below too.
func (s *searcher) record(latest *trial) {
	for _, t := range s.trials {
		if latest.Outcome == Pass && t.Outcome == Fail && (t.Value == latest.Value || t.Value < latest.Value && latest.hold) {
			t.overruled = true
			latest.firm = latest.firm && !(t.overloaded && t.Value > (1-usualMargin)*latest.Value)
		}
	}
	s.trials, s.recovered = append(s.trials, latest), false
	if latest.Outcome == Fail {
		s.lastFailure = latest
	}
}

// middle returns the value halfway between, or 0 if they are within a share of each other.
func (s *searcher) middle(pass, fail *trial, within float64) float64 {
	value := s.round(math.Sqrt(pass.Value * fail.Value))
	if fail.Value <= pass.Value*(1+within) || value <= pass.Value || value >= fail.Value {
		return 0
	}
	return value
}

// above doubles a load that passed, as far as the ceiling allows.
func (s *searcher) above(pass *trial) float64 {
	value := min(s.round(2*pass.Value), s.ceiling)
	if s.MaxRate > 0 && s.base.With(s.By, value).WantedRate() == 0 && pass.offered > 0 {
		// Users whom the ceiling holds back would put no more load on the target.
		value = min(value, math.Floor(pass.Value*s.MaxRate/pass.offered))
	}
	return value
}

// under backs off from a pass by the precision, which may be no whole user.
func (s *searcher) under(value float64) float64 {
	if value*precision < s.unit() {
		return value
	}
	return s.below(value, precision)
}

// below returns a value that is lower by a share, and no lower than the floor.
func (s *searcher) below(value, share float64) float64 {
	return max(min(s.round(value*(1-share)), value-s.unit()), s.floor())
}

func (s *searcher) start() float64 {
	value := s.From
	switch {
	case value > 0:
	case s.By == engine.Rate && s.base.Rate < lowRate:
		value = s.base.Rate
	case s.By == engine.Rate:
		value = firstRate
	case s.MaxRate > 0 && s.base.WantedRate() == 0:
		value = s.floor()
	default:
		value = max(firstCount, s.floor())
	}
	return min(value, s.ceiling)
}

// floor is the lowest value that is tried.
func (s *searcher) floor() float64 {
	if s.By == engine.Rate {
		return min(1, s.base.Rate)
	}
	return min(s.base.Get(s.By), cmp.Or(s.From, math.Inf(1)))
}

// unit is the least change of the knob.
func (s *searcher) unit() float64 {
	if s.By == engine.Rate {
		return 0
	}
	return 1
}

// round keeps three digits, so that the answer claims no more than was measured.
func (s *searcher) round(value float64) float64 {
	if s.By != engine.Rate && value < 1000 {
		return math.Round(value)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return rounded
}
