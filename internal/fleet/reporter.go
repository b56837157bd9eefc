package fleet

import (
	"context"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/stats"
)

// These keep a report below the size that a NATS server takes by default.
const maxBins, maxSamples = 32, 4

// A reporter delivers every figure to the controller exactly once. One batch of numbered reports is in
// flight at a time, resent until acknowledged. Meanwhile new figures accumulate in unsent.
type reporter struct {
	*agentRun
	unsent []unsent // for each target
	number int
	// The sending goroutine owns batch until it closes sending. Reports left in it then were not acknowledged.
	batch   []report
	sending chan struct{}
}

type unsent struct {
	backend.Delta // without bins
	bins          map[backend.Key]*stats.Stats
}

func (u *unsent) add(delta backend.Delta) {
	if u.bins == nil {
		u.bins = map[backend.Key]*stats.Stats{}
	}
	for _, bin := range delta.Bins {
		if bin.Stats.Empty() {
			continue
		}
		if u.bins[bin.Key] == nil {
			u.bins[bin.Key] = new(stats.Stats)
		}
		u.bins[bin.Key].Add(*bin.Stats)
	}
	delta.Bins = nil
	u.Add(delta)
}

func (u *unsent) take() backend.Delta {
	delta := u.Delta
	samples := min(len(delta.FailureSamples), maxSamples)
	u.Delta, delta.FailureSamples = backend.Delta{FailureSamples: delta.FailureSamples[samples:]}, delta.FailureSamples[:samples]
	for key, figures := range u.bins {
		if len(delta.Bins) == maxBins {
			break
		}
		delta.Bins = append(delta.Bins, backend.Bin{Key: key, Stats: figures})
		delete(u.bins, key)
	}
	return delta
}

// add adds collected to the unsent figures, and sends them unless a batch is under way.
func (r *reporter) add(ctx context.Context, collected backend.Collected, status status) {
	for i, target := range collected.Targets {
		r.unsent[i].add(target.Delta)
	}
	if r.sending != nil {
		select {
		case <-r.sending:
		default:
			return
		}
	}
	r.pack(collected, status)
	sending := make(chan struct{})
	r.sending = sending
	go func() {
		defer close(sending)
		for len(r.batch) > 0 {
			if _, err := ask[struct{}](ctx, r.conn, r.subject.report(), r.batch[0]); err != nil {
				return
			}
			r.batch = r.batch[1:]
		}
	}()
}

func (r *reporter) pack(collected backend.Collected, status status) {
	for more := true; more; {
		r.number++
		next := report{Agent: r.joined.Share.Index, Number: r.number, Status: status, Collected: collected}
		next.ClockOffset, next.ClockError = r.clock.estimate()
		next.Collected.Targets, more = nil, false
		for i, target := range collected.Targets {
			next.Collected.Targets = append(next.Collected.Targets, backend.TargetUpdate{Delta: r.unsent[i].take(), State: target.State})
			more = more || len(r.unsent[i].bins)+len(r.unsent[i].FailureSamples) > 0
		}
		if more {
			next.Status = min(status, ready)
		}
		r.batch = append(r.batch, next)
	}
}

// finish sends the last figures, and all that has not yet been acknowledged.
func (r *reporter) finish(collected backend.Collected) {
	ctx, cancel := context.WithTimeout(context.Background(), haltTimeout)
	defer cancel()
	if r.sending != nil {
		select {
		case <-r.sending:
		case <-ctx.Done():
			return
		}
	}
	r.add(ctx, collected, finished)
	<-r.sending
}
