package search

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine"
)

const (
	shortestProbe, longestProbe = 600 * time.Millisecond, 3 * time.Second
	shortestHold, longestHold   = 25 * time.Second, time.Minute
	// unboundedHold is for an answer with no overload behind it, which would have used up
	// an allowance for bursts.
	unboundedHold = 40 * time.Second
	// restTime is given to a target that has collapsed, since under a light load it looks
	// well before it is.
	restTime = 15 * time.Second
	// holdMisses is how many misses the objective should allow in a hold's samples.
	holdMisses = 10
	// telltaleMisses fail a probe while no load has passed, so that failures which have
	// nothing to do with load are soon seen at several loads.
	telltaleMisses = 3
	// An overload goes on for so long, or so many replies, to show what the target then serves.
	shortestOverload, longestOverload = time.Second, 5 * time.Second
	overloadReplies                   = 200
)

// A trial is a load that is kept up until its step decides something. A probe ends as
// soon as it passes, and a hold goes its full length. Either fails only when even a full
// hold could not pass. The search chooses when to stop; the verdict is the step's own.
type trial struct {
	Trial
	hold      bool
	open      bool // some of its requests have yet to end
	overruled bool // by a later hold

	offered float64 // requests a second that fell due
	// missed is how many of its samples count against the objective's tightest term.
	missed, samples float64
	tightest        term
	unsampled       string        // an operation that the objective names, and that it never sent
	latency         time.Duration // the slowest target's median

	queued    bool    // a queue never emptied, so the target may have been a little over its capacity
	firm      bool    // it passed with room for a longer run's bad luck
	sustained float64 // successes a second from the last failure to its end

	served       float64 // successes a second at the end of a failure
	overloaded   bool    // that was less than it was asked for
	refused      bool    // it gave error replies to the rest
	collapsed    bool    // it was slow, and served far less than it had before
	failingFor   time.Duration
	end          time.Duration
	repliesAtEnd int64
	first, last  engine.Snapshot
}

// noise is the share by which a queue's random swings may have misplaced the knee.
func (t *trial) noise() float64 { return min(max(2.5/math.Sqrt(t.samples), precision), 0.25) }

// A mark is a step's record at one moment.
type mark struct {
	at      time.Duration
	figures []Figures // for each target
}

// try keeps up a load until it has passed or failed, and records that.
func (s *searcher) try(ctx context.Context, value float64, hold bool) error {
	s.report(s.describe(value, hold))
	load := s.base.With(s.By, value)
	if err := s.leadIn(ctx, load); err != nil {
		return err
	}
	t := &trial{Trial: Trial{Value: value}, hold: hold, open: true}
	load.Purpose = engine.Trial
	if err := s.set(ctx, load); err != nil {
		return err
	}
	t.Step, t.first = s.latest.Targets[0].LastStep().ID, s.latest
	marks, err := s.measure(ctx, t)
	if marks == nil || err != nil {
		return err
	}
	// The step's last requests must meet the same load as its first.
	load.Purpose = engine.Transition
	if err := s.set(ctx, load); err != nil {
		return err
	}
	decided := func() bool {
		t.judge(s.result.Objective, s.latest)
		return t.Outcome != Undecided || !s.isOpen(t)
	}
	if err := s.await(ctx, max(s.patience(), 2*s.usualLatency(), time.Second)+s.journeyLength()+pollEvery, decided); err != nil {
		return err
	}
	t.end, t.repliesAtEnd = s.latest.Measured, s.latest.Targets[t.Target].Paced().Replies
	if !decided() {
		s.report("Waiting for the last requests at " + s.amount(value) + " to end")
		if err := s.set(ctx, s.base.With(s.By, min(s.light(), value))); err != nil {
			return err
		}
		if err := s.await(ctx, forever, decided); err != nil {
			return err
		}
	}
	s.summarise(t, marks)
	s.record(t)
	return nil
}

// measure watches a trial's step until it is time to end it. It returns nil if a pause or
// a lost agent spoiled the step.
func (s *searcher) measure(ctx context.Context, t *trial) (marks []mark, err error) {
	var stuckUntil time.Duration
	for failingSince := -1; ; {
		// The longer a step has lasted, the less a moment more can change.
		if paused, err := s.pollIn(ctx, max(pollEvery, s.latest.Targets[0].LastStep().Duration/25)); paused || err != nil || s.latest.Targets[0].LastStep().ID != t.Step {
			return nil, err
		}
		now := mark{at: s.latest.Targets[0].LastStep().Duration}
		for _, target := range s.latest.Targets {
			now.figures = append(now.figures, figuresOf(target.LastStep()))
		}
		marks, t.last = append(marks, now), s.latest
		t.judge(s.result.Objective, s.latest)
		if successes, span := s.sinceOverload(); span > 0 {
			t.sustained = successes / span.Seconds()
		}
		if s.usersStuck() {
			stuckUntil = now.at
		}
		failing, hopeless := s.prospects(t, marks)
		if !failing {
			failingSince = -1
		} else if failingSince < 0 {
			failingSince = len(marks) - 1
		}
		switch length, left := s.length(t.hold || failing), s.outlasts(t.Throughput); {
		case failing && (hopeless || now.at >= length):
			since := marks[failingSince]
			replies := now.figures[t.Target].Replies - since.figures[t.Target].Replies
			if span := now.at - since.at; span >= shortestOverload && (replies >= overloadReplies || replies == 0) || span >= longestOverload {
				t.hold, t.failingFor = t.hold && now.at >= length, span
				return marks, nil
			}
		case failing || now.at < length:
		case now.at >= longestHold, t.hold && (left == 0 || now.at+left > longestHold), !t.hold && now.at-stuckUntil > s.base.ThinkMax+pollEvery:
			return marks, nil
		}
	}
}

// usersStuck reports whether users of a closed loop still wait for what they asked before
// the trial. Until they ask again, its figures know nothing of them.
func (s *searcher) usersStuck() bool {
	return s.base.WantedRate() == 0 && s.earlierOpen()
}

// length returns how long a probe or a hold lasts at the current load. It brings samples
// beyond the objective's percentiles, and outlasts replies, thinking and outages, such
// as a quota makes until it is renewed.
func (s *searcher) length(hold bool) time.Duration {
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
	if !hold {
		if last, step := s.lastFailure, s.latest.Targets[0].LastStep(); last != nil && last.missed > 0 && (s.highestPass(anyTrial) == nil || step.Load.Get(s.By) == last.Value) {
			// The first pass, or one that overrules, must have had the samples to show the misses before it.
			needed := (telltaleMisses + 1) * last.samples / last.missed
			round = max(round, min(seconds(step.Duration.Seconds()*needed/float64(step.Stats.Requests.Due+1)), shortestHold))
		}
		return max(shortestProbe, min(forOneMiss, longestProbe), round, s.journeyLength())
	}
	length := max(shortestHold, min(holdMisses*forOneMiss, longestHold), 5*round, 2*s.journeyLength(), 3*s.longestOutage)
	if s.steadyRate() == 0 && s.lowestFailure() == nil {
		length = max(length, unboundedHold)
	}
	return length
}

// prospects says whether a step under way misses the objective so far, and whether it
// would still do so if the rest of a hold were perfect. Requests that are already older than
// a limit count as slow.
func (s *searcher) prospects(t *trial, marks []mark) (failing, hopeless bool) {
	now := marks[len(marks)-1]
	planned := max(min(s.length(true), max(restTime, 5*s.usualLatency())).Seconds()/now.at.Seconds(), 1)
	failing = t.Outcome == Fail
	for i, target := range s.latest.Targets {
		step := target.LastStep()
		hopeless = hopeless || failing && (shortfall(step) > precision && backlogGrows(marks, i) || step.Unopened > 0)
		for _, term := range s.result.Objective.withoutFloor().withImplied(figuresOf(step).rows()) {
			figures := now.figures[i]
			missed, samples, allowed, counted := term.misses(figures)
			// A timer may have ended long ago in a request that is still open.
			if term.Metric == percentile && figures.timerIndex(term.Operation) < 0 {
				overdue := overdue(marks, i, term)
				missed, samples = missed+overdue, samples+overdue
			}
			value, _, _ := term.measure(figures.of(term.Operation))
			switch limit := allowed * samples * planned; {
			case counted && missed > allowed*samples:
				failing, hopeless = true, hopeless || missed > max(limit, allowed*samples+3*math.Sqrt(allowed*samples)+2) || allowed == 0
				hopeless = hopeless || !t.hold && missed >= telltaleMisses && s.highestPass(anyTrial) == nil
			case term.Metric == mean && failing:
				hopeless = hopeless || value > term.Limit*min(planned, 3)
			case term.Metric == droppedShare && failing:
				hopeless = hopeless || !term.admits(value)
			}
		}
	}
	return failing, hopeless
}

// backlogGrows reports whether more were open at each half of the last second, as they
// are not after a pause.
func backlogGrows(marks []mark, target int) bool {
	open := func(ago time.Duration) int64 {
		at := slices.IndexFunc(marks, func(m mark) bool { return m.at >= marks[len(marks)-1].at-ago })
		return marks[at].figures[target].Requests.Open() + marks[at].figures[target].Deliveries.Open()
	}
	return open(0) > open(time.Second/2) && open(time.Second/2) > open(time.Second)
}

// overdue returns about how many open requests are older than a term's limit: those that
// have stayed open beyond what their latency explains. It only helps to end a trial early.
func overdue(marks []mark, target int, t term) float64 {
	now := marks[len(marks)-1]
	at := slices.IndexFunc(marks, func(m mark) bool { return m.at > now.at-max(seconds(t.Limit), 3*pollEvery) })
	if at <= 0 || now.figures[target].of(t.Operation).OfJourneys { // an open journey may only be thinking
		return 0
	}
	fewest := math.Inf(1)
	for _, m := range marks[at-1:] {
		f := m.figures[target].of(t.Operation)
		fewest = min(fewest, float64(max(f.Requests.Open(), f.Deliveries.Open())))
	}
	f := now.figures[target].of(t.Operation)
	young := float64(max(f.Requests.Due, f.Deliveries.Expected)) / now.at.Seconds() * t.Limit
	return max(fewest-math.Round(young), 0)
}

// rejudge brings a trial up to date with its step's record.
func (s *searcher) rejudge(t *trial) {
	t.judge(s.result.Objective, s.latest)
	t.open = s.isOpen(t)
	step, ok := stepOf(s.latest.Targets[t.Target], t.Step)
	if !ok {
		return
	}
	t.offered = float64(step.Stats.Requests.Due) / step.Duration.Seconds()
	figures, most := figuresOf(step), -1.0
	t.unsampled = ""
	for _, term := range s.result.Objective.withImplied(figures.rows()) {
		missed, samples, allowed, ok := term.misses(figures)
		if used := missed / max(allowed*samples, 1e-9); ok && samples > 0 && used > most {
			most, t.tightest, t.missed, t.samples = used, term, missed, samples
		}
		if term.Operation != "" && figures.timerIndex(term.Operation) < 0 && figures.of(term.Operation).Requests.Due == 0 {
			t.unsampled = term.Operation
		}
	}
}

// summarise keeps what choosing the next load needs to know of a trial that has ended.
func (s *searcher) summarise(t *trial, marks []mark) {
	t.firm = true
	for i, target := range s.latest.Targets {
		step, _ := stepOf(target, t.Step)
		t.latency = max(t.latency, step.Settled.Latency.Percentile(50))
		parts := tenths(marks, i)
		t.firm = t.firm && s.hasRoom(step, parts)
		t.queued = t.queued || step.Load.WantedRate() > 0 && slices.ContainsFunc(parts[len(parts)/2:], func(part Figures) bool { return s.waited(part, figuresOf(step)) })
	}
	s.rejudge(t)
	if t.Outcome != Fail {
		return
	}
	last := marks[len(marks)-1]
	from := slices.IndexFunc(marks, func(m mark) bool {
		span, replies := last.at-m.at, last.figures[t.Target].Replies-m.figures[t.Target].Replies
		return span <= max(shortestOverload, t.failingFor*3/4) || replies <= overloadReplies && span <= longestOverload
	})
	gained := last.figures[t.Target].Stats.Since(marks[from].figures[t.Target].Stats)
	if span := (last.at - marks[from].at).Seconds(); span > 0 {
		t.served = float64(gained.Replies) / span
		weak := slices.ContainsFunc(s.trials, func(before *trial) bool { return before.Outcome == Pass && t.served < 0.9*before.Throughput })
		t.refused = gained.Requests.Failed > gained.Replies/100
		t.collapsed = weak && gained.Latency.Percentile(90) > 3*s.unloaded[t.Target].Percentile(90)+time.Millisecond
		asked := float64(gained.Requests.Due)
		// A closed loop that is not refused asks only for what it is served.
		short := (t.refused || s.base.WantedRate() > 0) && float64(gained.Replies) < (1-precision)*asked-math.Sqrt(asked)/2
		t.overloaded = t.served > 0 && (weak || short)
	}
}

// tenths cuts a step's record into parts of equal length.
func tenths(marks []mark, target int) (parts [10]Figures) {
	var earlier Figures
	for i := range parts {
		end := slices.IndexFunc(marks, func(m mark) bool { return m.at*10 >= marks[len(marks)-1].at*time.Duration(i+1) })
		now := marks[end].figures[target]
		parts[i], earlier = now.Since(earlier), now
	}
	return parts
}

// waited reports whether even the quickest requests of some operation waited in a queue
// during a part of a step, as they did not in all of it.
func (s *searcher) waited(part, whole Figures) bool {
	part.Journeys = nil // one may have the name of a request
	slower := func(row engine.Row) bool {
		latency := part.of(row.Name).Latency
		return latency.Count() >= 20 && latency.Min() > row.Stats.Latency.Percentile(1)*5/4+max(time.Millisecond, s.patience()/100)
	}
	return slower(engine.Row{Stats: whole.Stats}) || slices.ContainsFunc(whole.Operations, slower)
}

// hasRoom reports whether a step would likely pass ten times its length. That goes by how
// its parts differ, since neighbouring requests share their luck: misses that come in
// clusters and a latency that wanders both leave less room than the whole suggests.
func (s *searcher) hasRoom(step engine.Step, parts [10]Figures) bool {
	const n = float64(len(parts))
	for _, t := range s.result.Objective.withoutFloor() {
		whole := figuresOf(step).of(t.Operation)
		missed, samples, allowed, counted := t.misses(figuresOf(step))
		var squares float64
		lowest, highest := math.Inf(1), 0.0
		for _, part := range parts {
			inPart, _, _, _ := t.misses(part)
			squares += (inPart - missed/n) * (inPart - missed/n)
			if latency := part.of(t.Operation).Latency; latency.Count() > 0 {
				lowest, highest = min(lowest, latency.Percentile(75).Seconds()), max(highest, latency.Percentile(75).Seconds())
			}
		}
		if counted && allowed > 0 && missed+2.5*math.Sqrt(squares*n/(n-1)) > allowed*samples {
			return false
		}
		// Refusals that began only at the end are a limiter's allowance running out.
		if last, of, _, _ := t.misses(parts[len(parts)-1]); t.Metric == errorShare && last > max(allowed*of, missed/2) {
			return false
		}
		drift := (n - 1) * whole.Growth(step.Duration) * step.Duration.Seconds()
		if value, _, ok := t.measure(whole); ok && t.Metric.isLatency() && value+max(3*(highest-lowest), drift) > t.Limit {
			return false
		}
	}
	return true
}

func (s *searcher) isOpen(t *trial) bool {
	return slices.ContainsFunc(s.latest.Targets, func(target engine.TargetSnapshot) bool {
		step, _ := stepOf(target, t.Step)
		return step.Stats.Requests.Open()+step.Stats.Deliveries.Open() > 0
	})
}

func (s *searcher) openTrials() bool { return slices.ContainsFunc(s.trials, s.isOpen) }

// patience is the longest latency that the objective names.
func (s *searcher) patience() (longest time.Duration) {
	for _, t := range s.result.Objective {
		if t.Metric.isLatency() {
			longest = max(longest, seconds(t.Limit))
		}
	}
	return longest
}
