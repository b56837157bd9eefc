package search

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine"
)

const (
	shortestProbe, longestRoughProbe = 600 * time.Millisecond, 3 * time.Second
	shortestHold, longestHold        = 25 * time.Second, time.Minute
	// unboundedHold is the hold while nothing has failed. It is longer, because no overload
	// has used up an allowance for bursts.
	unboundedHold = 40 * time.Second
	// holdMisses is how many misses the objective should allow in a hold's samples.
	holdMisses = 10
	// A failing trial ends early once it has more misses than one of this length is allowed.
	nominalTrial = 15 * time.Second
	// earlyMisses fail a probe while no load has passed, so that failures which have
	// nothing to do with load are soon seen at several loads.
	earlyMisses = 3
	// A failing trial goes on for a second and 200 replies, or five seconds, to measure the steady rate.
	shortestOverload, longestOverload = time.Second, 5 * time.Second
	overloadReplies                   = 200

	leastNoise, mostNoise = 0.03, 0.25
)

// A trial is a load that is kept up until its step decides something. The search chooses
// when to stop; the verdict is the step's own.
type trial struct {
	Trial
	maxNoise    float64 // as in nextTrial
	first, last engine.Snapshot
	length      time.Duration
	passedFor   time.Duration // before it began to fail for good
	hold        bool          // it lasted as long as an answer must
	open        bool          // some of its requests have yet to end

	offered   float64       // requests a second that fell due
	latency   time.Duration // the slowest target's median
	noise     float64       // see noiseOf
	sustained float64       // successes a second from the overload before it to its end
	// Of its samples, missed count against the objective's tightest term, which allows some.
	tightest                 term
	samples, missed, allowed float64
	unsampled                string // an operation that the objective names, and that it never sent

	served    float64 // successes a second while it was failing, if fewer than it was asked for
	collapsed bool    // it was slow, and served far less than it had before
}

func (t *trial) overloaded() bool { return t.served > 0 }

// try keeps up a load until it has passed or failed, and records that.
func (s *searcher) try(p nextTrial) {
	s.report(s.describe(p))
	load := s.base.With(s.By, p.value)
	s.leadIn(load)
	load.Purpose = engine.Trial
	s.set(load)
	t := &trial{Trial: Trial{Value: p.value, Step: s.latest.Targets[0].LastStep().ID}, maxNoise: p.maxNoise, first: s.latest}
	if !s.measure(t) {
		return
	}
	// The step's last requests must meet the same load as its first.
	load.Purpose = engine.Transition
	s.set(load)
	decided := func() bool {
		s.rejudge(t)
		return t.Outcome != Undecided || !t.open
	}
	if !s.await(max(s.latencyLimit(), 2*s.usualLatency(), time.Second)+s.journeyLength()+pollEvery, decided) {
		s.report("Waiting for the last requests at " + s.amount(p.value) + " to end")
		s.set(s.base.With(s.By, min(s.light(), p.value)))
	}
	if s.await(forever, decided) {
		s.trials, s.recovered = append(s.trials, t), false
	}
}

// measure watches a trial's step until it is time to end it. It returns false if a pause,
// a lost agent or the end of the search spoiled the step.
func (s *searcher) measure(t *trial) bool {
	// A long step changes slowly, so it is polled less often.
	for onset := s.latest; s.poll(max(pollEvery, t.length/20)) && s.latest.Targets[0].LastStep().ID == t.Step; {
		failed := t.Outcome == Fail
		s.rejudge(t)
		probe, hold := s.lengths()
		t.last, t.length = s.latest, s.latest.Targets[0].LastStep().Duration
		t.hold = t.length >= hold
		if !failed {
			onset, t.passedFor = s.latest, t.length
		}
		if t.Outcome == Fail {
			failing := between(onset, s.latest, t.Target)
			replies := failing.paced.Replies
			shown := failing.span >= longestOverload || failing.span >= shortestOverload && (replies >= overloadReplies || replies == 0)
			if shown && (t.hold || s.cannotPass(t, failing)) {
				s.noteOverload(t, failing)
				return true
			}
			continue
		}
		// In a closed loop, users who still wait for a reply from an earlier step are missing from this one.
		stuck := s.base.WantedRate() == 0 && s.earlierOpen() && t.length < nominalTrial
		if t.hold && !s.drainsAllowance(t) || !t.hold && t.length >= probe && t.noise <= t.maxNoise && !stuck && !s.mayBeLuck(t) {
			successes, span := s.sinceOverload()
			t.sustained = successes / span
			return true
		}
	}
	return false
}

// lengths returns how long a probe and a hold last at the current load: long enough for samples
// beyond the objective's percentiles, and longer than a reply and a think time.
func (s *searcher) lengths() (probe, hold time.Duration) {
	var forOneMiss time.Duration
	for _, target := range s.latest.Targets {
		step := target.LastStep()
		for _, t := range s.result.Objective {
			if _, samples, allowed, ok := t.misses(figuresOf(step)); ok && allowed > 0 && step.Stats.Requests.Due > 0 && (samples > 0 || t.Operation != "") {
				forOneMiss = max(forOneMiss, seconds(min(step.Duration.Seconds()/max(samples, 1)/allowed, 3600)))
			}
		}
	}
	round := s.usualLatency() + s.base.ThinkMax
	if s.base.Rate == 0 {
		round = max(round, s.base.Interval)
	} else {
		round = max(round, seconds(2/s.latest.Load.Rate))
	}
	probe = max(shortestProbe, min(forOneMiss, longestRoughProbe), s.shortest, round, s.journeyLength(), s.timeToStall())
	hold = max(s.leastHold(), min(holdMisses*forOneMiss, longestHold), 5*round, 2*s.journeyLength(), 2*s.timeToStall())
	if s.fail == nil {
		hold = max(hold, unboundedHold)
	}
	return probe, hold
}

// cannotPass reports whether a trial that is failing could not pass by going on: it has too
// many misses for that, or has failed in another way for half of its time.
func (s *searcher) cannotPass(t *trial, failing window) bool {
	lasting := failing.span >= max(2*shortestOverload, t.length/2)
	if t.missed <= t.allowed || lasting && shortfall(failing.now.LastStep()) > 0 {
		return lasting
	}
	planned := max(nominalTrial, 5*s.usualLatency()).Seconds() / t.length.Seconds()
	return t.allowed == 0 || t.missed > max(t.allowed*planned, t.allowed+3*math.Sqrt(t.allowed)+2) || t.missed >= earlyMisses && s.pass == nil
}

// noteOverload keeps what the target served while it failed a trial.
func (s *searcher) noteOverload(t *trial, w window) {
	weak := s.pass != nil && w.rate() < 0.9*s.pass.Throughput
	t.collapsed = weak && w.gained.Latency.Percentile(90) > max(3*s.unloaded[t.Target].Percentile(90)+time.Millisecond, s.latencyLimit()/4)
	// A closed loop slows down with its target, so it shows a shortfall only through refusals.
	refused := w.paced.Requests.Failed > w.paced.Replies/100
	if rate := w.servedRate(); rate > 0 && (refused || s.base.WantedRate() > 0) {
		t.served = rate
	} else if weak {
		t.served = w.rate()
	}
}

// rejudge brings a trial up to date with its step's record.
func (s *searcher) rejudge(t *trial) {
	t.judge(s.result.Objective, s.latest)
	t.open, t.latency, t.noise = false, 0, 0
	for i, target := range s.latest.Targets {
		step, ok := stepOf(target, t.Step)
		if ok && i == t.Target {
			t.count(s.result.Objective, step)
		}
		t.open = t.open || step.Stats.Requests.Open()+step.Stats.Deliveries.Open() > 0
		t.latency = max(t.latency, step.Settled.Latency.Percentile(50))
	}
	for _, target := range s.latest.Targets {
		step, _ := stepOf(target, t.Step)
		t.noise = max(t.noise, s.noiseOf(t, step))
	}
}

// count finds the term whose allowance of misses a step has used most of.
func (t *trial) count(objective Objective, step engine.Step) {
	figures, most := figuresOf(step), -1.0
	t.offered, t.unsampled = float64(step.Stats.Requests.Due)/step.Duration.Seconds(), ""
	for _, term := range objective.withImplied(figures) {
		missed, samples, share, ok := term.misses(figures)
		if used := missed / max(share*samples, 1e-9); ok && samples > 0 && used > most {
			most, t.tightest, t.samples, t.missed, t.allowed = used, term, samples, missed, share*samples
		}
		if term.Operation != "" && figures.timerIndex(term.Operation) < 0 && figures.of(term.Operation).Requests.Due == 0 {
			t.unsampled = term.Operation
		}
	}
}

// noiseOf returns the share of its load by which chance may have put a pass above the knee.
// A queue's length varies as the square root of the requests, so the share falls as one over that.
// It is least if requests came evenly, none missed, and their latency hardly varied.
func (s *searcher) noiseOf(t *trial, step engine.Step) float64 {
	swings, latency := 3.0, step.Settled.Latency
	switch spread := latency.Percentile(99) - latency.Min(); {
	case step.Load.Poisson:
		swings *= math.Sqrt2
	case t.missed == 0 && spread <= min(step.Duration/250, cmp.Or(s.latencyLimit(), forever)/4):
		swings = 0
	}
	return min(max(swings/math.Sqrt(t.samples+1), leastNoise), mostNoise)
}

func (s *searcher) openTrials() bool {
	return slices.ContainsFunc(s.trials, func(t *trial) bool { return t.open })
}

// latencyLimit is the longest latency that the objective names.
func (s *searcher) latencyLimit() (longest time.Duration) {
	for _, t := range s.result.Objective {
		if t.Metric.isLatency() {
			longest = max(longest, seconds(t.Limit))
		}
	}
	return longest
}
