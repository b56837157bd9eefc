package search

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

const (
	// connectPatience is how long the count of connections may stand still.
	connectPatience = 5 * time.Second
	// absorbPatience is how long the latency that followed them may fail to fall.
	absorbPatience = time.Second
)

// reach begins a trial's step once its users and connections are there. It returns a
// failure if they stop coming.
func (r *searcher) reach(ctx context.Context, load engine.Load) (failed *result, err error) {
	switch {
	case r.By != engine.Rate && load.Get(engine.Connections) > r.latest.Load.Get(engine.Connections):
		if failed, err = r.connect(ctx, lightened(load)); failed == nil && err == nil {
			err = r.absorb(ctx)
		}
	case r.By != engine.Rate || load.SpawnRate > 0:
		failed, err = r.connect(ctx, load)
	}
	if failed != nil || err != nil {
		return failed, err
	}
	return nil, r.set(ctx, load)
}

// lightened keeps a load's connections and a quarter of its traffic, so that the target
// has room to take them in. A spawn rate leaves that room itself.
func lightened(load engine.Load) engine.Load {
	load.Settle = neverSettles
	if load.SpawnRate > 0 {
		return load
	}
	load.Rate /= 4
	return load.With(engine.Connections, load.Get(engine.Connections)).With(engine.Users, math.Ceil(load.Get(engine.Users)/4))
}

// absorb waits while the target works off what opening the connections cost it, which
// would fail a load that it can hold. Latency that has stopped falling is the load's own.
func (r *searcher) absorb(ctx context.Context) error {
	pass, _ := r.bracket()
	lowest, start := stats.Never, r.latest.Measured
	for fell := start; r.latest.Measured-fell < absorbPatience && r.latest.Measured-start < longestRecovery; {
		before := r.latest
		if err := r.gather(ctx, 1); err != nil {
			return err
		}
		healthy, slowest := true, time.Duration(0)
		for i := range r.latest.Targets {
			w := between(before, r.latest, i)
			healthy, slowest = healthy && r.healthy(w, pass, 0), max(slowest, w.gained.Latency.Mean())
		}
		if healthy {
			break
		}
		if slowest < lowest-lowest/20 {
			lowest, fell = slowest, r.latest.Measured
		}
	}
	return nil
}

// connect sets a load, and waits until its users and connections are there.
func (r *searcher) connect(ctx context.Context, load engine.Load) (*result, error) {
	if err := r.set(ctx, load); err != nil {
		return nil, err
	}
	before, patience := r.latest, connectPatience
	if load.SpawnRate > 0 {
		patience += seconds(1 / load.SpawnRate)
	}
	fewest, since := math.MaxInt, r.latest.Measured
	for {
		if _, err := r.poll(ctx); err != nil {
			return nil, err
		}
		missing, worst := 0, 0
		for i, t := range r.latest.Targets {
			wanted := int(load.Get(engine.Connections)) * max(t.Actual.Primaries, 1)
			if n := max(wanted-t.Actual.Connections, 0) + max(int(load.Get(engine.Users))-t.Actual.Users, 0); n > 0 && !t.Actual.Growing {
				missing, worst = missing+n, i
			}
		}
		switch {
		case missing == 0:
			return nil, nil
		case missing < fewest:
			fewest, since = missing, r.latest.Measured
		case r.latest.Measured-since >= patience:
			return unconnected(between(before, r.latest, worst)), nil
		}
	}
}

func unconnected(w stretch) *result {
	text := "only " + units.Count(w.now.Actual.Connections) + " connections opened" + w.commonestCause()
	limit := cmp.Or(w.outOfSockets(), w.outOfCPU(), targetLimit(text))
	return &result{
		step: currentStep(w.now).ID, rate: w.rate(), text: text, target: w.index,
		blame: func(engine.Snapshot) Limit { return limit },
	}
}
