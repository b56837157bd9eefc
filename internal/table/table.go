// Package table makes the runs of a table one after the other. To the dashboard and to
// other processes they are one run, whose state is that of the cell that is going.
package table

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/report"
)

const (
	// maxFailedStarts is how many runs may finish, with none giving figures, before the table is abandoned.
	maxFailedStarts = 3
	// rest is the pause after a run with timed-out or cancelled requests, so that the target
	// can drain its backlog.
	rest = 5 * time.Second
)

// Config describes a table that has yet to start.
type Config struct {
	Report *report.Report // from report.NewTable; the table adds its runs to it
	Schedule
	// Start begins a run of a cell. finish is given its last state.
	Start func(ctx context.Context, cell int) (run *session.Session, finish func(session.State) *report.Report, err error)
	// Save is called between runs, where it cannot disturb one.
	Save func(*report.Report)
}

// A Runner is a table under way. It implements session.Run.
type Runner struct {
	config Config
	cancel context.CancelFunc
	done   chan struct{}

	mu          sync.Mutex
	current     *session.Session // nil between runs
	last        session.State    // of the run before
	earlierSeq  uint64
	table       session.Table
	began       time.Time       // start of the current run
	took        []time.Duration // by each run, from its start to the next one's
	paused      bool
	pausedAt    time.Time
	interrupted bool
}

// Start begins the first run.
func Start(config Config) *Runner {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Runner{config: config, cancel: cancel, done: make(chan struct{}), table: config.Report.Table(), began: time.Now()}
	r.last.Snapshot.Phase, r.table.Current = engine.Preparing, config.Order[0]
	go r.run(ctx)
	return r
}

func (r *Runner) run(ctx context.Context) {
	defer close(r.done)
	result, wait := r.config.Report, time.Duration(0)
	r.config.Save(result)
	for i, cell := range r.config.Order {
		if !r.await(ctx, wait) {
			break
		}
		made := r.runCell(ctx, cell)
		if made == nil {
			break
		}
		result.AddRun(cell, made)
		r.config.Save(result)
		table := result.Table()
		table.Current = r.config.Order[min(i+1, len(r.config.Order)-1)]
		r.mu.Lock()
		r.table, r.took, r.began = table, append(r.took, r.sinceBegan()), time.Now()
		r.pausedAt = r.began
		r.mu.Unlock()
		if table.Done >= maxFailedStarts && !slices.ContainsFunc(table.Cells, session.Cell.Scored) {
			break
		}
		if wait = 0; slices.ContainsFunc(made.Targets, func(t report.TargetReport) bool { return t.Requests.TimedOut+t.Requests.Cancelled > 0 }) {
			wait = rest
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last.Snapshot.Phase, r.last.Interrupted, r.last.Seq = engine.Done, r.interrupted, r.last.Seq+1
	result.Partial, result.Interrupted = false, r.interrupted
}

// await waits for the given time, and then for the end of a pause. It reports whether the table goes on.
func (r *Runner) await(ctx context.Context, wait time.Duration) bool {
	for ; ; wait = 100 * time.Millisecond {
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
		if ctx.Err() != nil || !r.State().Snapshot.Load.Paused {
			return ctx.Err() == nil
		}
	}
}

// runCell returns nil for a run that was cut short.
func (r *Runner) runCell(ctx context.Context, cell int) *report.Report {
	run, finish, err := r.config.Start(ctx, cell)
	if err != nil && ctx.Err() != nil {
		return nil
	} else if err != nil {
		failed := session.State{Started: time.Now(), Snapshot: engine.RunSnapshot{Phase: engine.Done, Failure: err.Error()}}
		return report.New(failed, report.About{Version: r.config.Report.Version})
	}
	r.mu.Lock()
	r.current, r.earlierSeq = run, r.last.Seq+1
	_ = run.Pause(r.paused) // only one that has ended refuses
	r.mu.Unlock()

	select {
	case <-run.Done():
	case <-ctx.Done():
	}
	// A run that is cut short is not kept, so nothing is gained by waiting for its requests.
	state := run.Interrupt(ctx)
	made := finish(state)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.current, r.last = nil, state
	r.last.Seq, r.last.Snapshot.Phase = r.earlierSeq+state.Seq+1, engine.Preparing
	r.last.Snapshot.Age = 0 // last is shown as the next run's state until that run starts
	if state.Interrupted {
		return nil
	}
	return made
}

// sinceBegan leaves pauses out.
func (r *Runner) sinceBegan() time.Duration {
	if r.paused {
		return r.pausedAt.Sub(r.began)
	}
	return time.Since(r.began)
}

// State implements session.Run.
func (r *Runner) State() session.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.last
	if r.current != nil {
		state = r.current.State()
		if state.Seq += r.earlierSeq; state.Snapshot.Phase == engine.Done {
			state.Snapshot.Phase = engine.Draining
		}
	}
	state.Snapshot.Load.Paused, state.Table = r.paused, new(r.table)
	state.Table.Left = r.config.left(r.took, r.sinceBegan())
	return state
}

// Pause implements session.Run.
func (r *Runner) Pause(paused bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last.Snapshot.Phase == engine.Done {
		return engine.ErrEnded
	}
	if r.current != nil {
		if err := r.current.Pause(paused); err != nil && !errors.Is(err, engine.ErrEnded) {
			return err
		}
	}
	r.began, r.pausedAt, r.paused = time.Now().Add(-r.sinceBegan()), time.Now(), paused
	return nil
}

var errFixed = errors.New("the runs of a table cannot be changed, or they would not compare: pause it, or stop it and keep the finished cells")

// Set implements session.Run.
func (r *Runner) Set(...session.Setting) error { return errFixed }

// Find implements session.Run.
func (r *Runner) Find(engine.Knob) error { return errFixed }

// CancelFind implements session.Run.
func (r *Runner) CancelFind() error { return errFixed }

// Watch implements session.Run.
func (r *Runner) Watch(int, string) error { return errFixed }

// Stop implements session.Run. The report is complete once it returns.
func (r *Runner) Stop(context.Context) session.State {
	r.cancel()
	<-r.done
	return r.State()
}

// Interrupt is Stop, but marks the report as interrupted.
func (r *Runner) Interrupt(ctx context.Context) session.State {
	r.mu.Lock()
	r.interrupted = true
	r.mu.Unlock()
	return r.Stop(ctx)
}

// Done implements session.Run.
func (r *Runner) Done() <-chan struct{} { return r.done }
