package search

import (
	"context"
	"time"

	"github.com/knee/knee/engine"
)

const (
	searchPoll = 100 * time.Millisecond
	// neverSettles is the Settle of a step that is no point of the curve.
	neverSettles = time.Hour
)

// poll takes the next snapshot of a run that is going, and says if it waited out a pause.
func (r *searcher) poll(ctx context.Context) (paused bool, err error) {
	for {
		select {
		case <-ctx.Done():
			return paused, ctx.Err()
		case <-time.After(searchPoll):
		}
		switch now := r.controller.Snapshot(); {
		case now.Phase == engine.Draining || now.Phase == engine.Done:
			return paused, engine.ErrEnded
		case now.Phase == engine.Running && !now.Load.Paused:
			r.latest = now
			return paused, nil
		}
		paused = true
	}
}

// set begins a step, and waits until the snapshots show it.
func (r *searcher) set(ctx context.Context, load engine.Load) error {
	now := r.controller.Snapshot()
	previous := currentStep(now.Targets[0]).ID
	if r.By != engine.Rate && load.SpawnRate > 0 && load.Get(r.By) < now.Load.Get(r.By) {
		// Users who lingered at the spawn rate would fail a step that has no part in them.
		if err := r.controller.SetLoad(load.With(engine.SpawnRate, 0)); err != nil {
			return err
		}
		previous = currentStep(r.controller.Snapshot().Targets[0]).ID
	}
	if err := r.controller.SetLoad(load); err != nil {
		return err
	}
	for r.latest = r.controller.Snapshot(); currentStep(r.latest.Targets[0]).ID == previous; {
		if _, err := r.poll(ctx); err != nil {
			return err
		}
	}
	return nil
}

// ease sets a light load, and waits until what earlier steps sent has ended, as the
// time-out sees to.
func (r *searcher) ease(ctx context.Context, load engine.Load) error {
	if err := r.set(ctx, load); err != nil {
		return err
	}
	return r.await(ctx, longestRecovery, func(_ int, t engine.TargetSnapshot) bool {
		return t.Total.Requests.Open() <= currentStep(t).Stats.Requests.Open()
	})
}

// await polls until all targets are ready, or the time has passed.
func (r *searcher) await(ctx context.Context, longest time.Duration, ready func(int, engine.TargetSnapshot) bool) error {
	for start := r.latest.Measured; r.latest.Measured-start < longest; {
		all := true
		for i, t := range r.latest.Targets {
			all = all && ready(i, t)
		}
		if all {
			break
		}
		if _, err := r.poll(ctx); err != nil {
			return err
		}
	}
	return nil
}

// gather waits until every target has ended some more requests.
func (r *searcher) gather(ctx context.Context, requests int64) error {
	start := r.latest
	return r.await(ctx, longestBaseline/2, func(i int, t engine.TargetSnapshot) bool {
		gained := between(start, r.latest, i).gained.Requests
		return gained.OK+gained.Errors() >= requests || t.ListenOnly || r.base.Get(engine.Users) == 0
	})
}

func (r *searcher) idle(ctx context.Context, d time.Duration) error {
	return r.await(ctx, d, func(int, engine.TargetSnapshot) bool { return false })
}

func currentStep(t engine.TargetSnapshot) engine.Step {
	if len(t.Steps) == 0 {
		return engine.Step{}
	}
	return t.Steps[len(t.Steps)-1]
}
