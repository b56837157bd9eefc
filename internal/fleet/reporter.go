package fleet

import (
	"context"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/stats"
)

// maxCells keeps a report below the size that a NATS server takes by default.
const maxCells = 32

// A reporter gets every gain to the controller exactly once. One batch of numbered
// reports is under way at a time, repeated until acknowledged, while later gains add up.
type reporter struct {
	*shift
	unsent []unsent // for each target
	number int
	// batch is under way until sending is closed. What is then left of it was cut short.
	batch   []report
	sending chan struct{}
}

type unsent struct {
	backend.Delta // without cells
	cells         map[backend.Key]*stats.Stats
}

func (u *unsent) add(gains backend.Delta) {
	if u.cells == nil {
		u.cells = map[backend.Key]*stats.Stats{}
	}
	for _, cell := range gains.Cells {
		if cell.Stats.Empty() {
			continue
		}
		if u.cells[cell.Key] == nil {
			u.cells[cell.Key] = new(stats.Stats)
		}
		u.cells[cell.Key].Add(*cell.Stats)
	}
	gains.Cells = nil
	u.Add(gains)
}

func (u *unsent) take() backend.Delta {
	gains := u.Delta
	u.Delta = backend.Delta{}
	for key, figures := range u.cells {
		if len(gains.Cells) == maxCells {
			break
		}
		gains.Cells = append(gains.Cells, backend.Cell{Key: key, Stats: figures})
		delete(u.cells, key)
	}
	return gains
}

// add takes in a tally, and sends what has added up unless a batch is under way.
func (r *reporter) add(ctx context.Context, tally backend.Collected, stage stage) {
	for i, target := range tally.Targets {
		r.unsent[i].add(target.Delta)
	}
	if r.sending != nil {
		select {
		case <-r.sending:
		default:
			return
		}
	}
	r.pack(tally, stage)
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

func (r *reporter) pack(tally backend.Collected, stage stage) {
	for more := true; more; {
		r.number++
		next := report{Agent: r.place.Share.Index, Number: r.number, Stage: stage, Tally: tally}
		next.ClockOffset, next.ClockError = r.clock.estimate()
		next.Tally.Targets, more = nil, false
		for i, target := range tally.Targets {
			next.Tally.Targets = append(next.Tally.Targets, backend.TargetUpdate{Delta: r.unsent[i].take(), State: target.State})
			more = more || len(r.unsent[i].cells) > 0
		}
		if more {
			next.Stage = min(stage, ready)
		}
		r.batch = append(r.batch, next)
	}
}

// finish sends the last tally, and all that has not yet been acknowledged.
func (r *reporter) finish(tally backend.Collected) {
	ctx, cancel := context.WithTimeout(context.Background(), haltTime)
	defer cancel()
	if r.sending != nil {
		select {
		case <-r.sending:
		case <-ctx.Done():
			return
		}
	}
	r.add(ctx, tally, finished)
	<-r.sending
}
