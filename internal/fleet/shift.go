package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/presets/plan"
)

var (
	errOrphaned  = fmt.Errorf("no controller was heard for %v, so the load has stopped", orphanTime)
	errDismissed = errors.New("the controller gave this agent's share to the others")
	errHalted    = errors.New("the run has ended")
)

// A shift is an agent's part in one run.
type shift struct {
	conn    *nats.Conn
	subject subject
	place   place

	clock    *clock
	reporter *reporter
	commands chan command // holds the newest
	peers    []*peers
}

func (s *shift) work(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	orphaned := time.AfterFunc(orphanTime, func() { stop(errOrphaned) })
	defer orphaned.Stop()
	s.commands = make(chan command, 1)
	subscription, err := listen(s.conn, s.subject.command(), func(c command, _ string) {
		orphaned.Reset(orphanTime)
		s.receive(c, stop)
	})
	if err != nil {
		return err
	}
	defer subscription.Unsubscribe() //nolint:errcheck // it fails only on a closed connection

	job, err := s.fetchJob(ctx)
	if err == nil {
		s.clock, err = newClock(ctx, s.conn, s.subject)
	}
	if err == nil {
		s.reporter = &reporter{shift: s, unsent: make([]unsent, len(job.Plan.Targets))}
		err = s.run(ctx, job)
	}
	if errors.Is(err, errHalted) {
		return nil
	}
	return err
}

func (s *shift) receive(c command, stop context.CancelCauseFunc) {
	index := slices.Index(c.Live, s.place.Share.Index)
	switch {
	case c.Halt:
		stop(errHalted)
	case c.Number == 0:
	case index < 0:
		stop(errDismissed)
	default:
		c.Order.Share = backend.Share{Index: index, Of: len(c.Live)}
		c.Order.Live = c.Live
		select {
		case <-s.commands:
		default:
		}
		s.commands <- c
	}
}

func (s *shift) fetchJob(ctx context.Context) (job Job, err error) {
	var data []byte
	for len(data) < s.place.JobSize {
		chunk, err := ask[[]byte](ctx, s.conn, s.subject.job(), len(data))
		if err != nil {
			return job, err
		}
		data = append(data, chunk...)
	}
	return job, json.Unmarshal(data, &job)
}

// hire builds the job's workloads, and the shards for them.
func (s *shift) hire(job Job) (backend.Backend, error) {
	built, err := plan.Build(job.Plan, job.Inputs)
	if err != nil {
		return nil, err
	}
	config := engine.Config{
		Workloads: built.Engine.Workloads, Timeout: job.Timeout, Requests: job.Requests,
		MaxUsers: job.MaxUsers, Threads: job.Threads, Seed: job.Seed,
	}
	if job.Driver != "" {
		if config.Driver, err = driver.Named(job.Driver); err != nil {
			return nil, err
		}
	}
	for target := range config.Workloads {
		s.peers = append(s.peers, &peers{conn: s.conn, subject: fmt.Sprint(s.subject.peers(), ".", target), self: s.place.Share.Index})
	}
	return engine.NewLocalBackend(config, backend.Placement{
		Share: s.place.Share, Epoch: s.clock.epoch, Peers: func(target int) protocol.Peers { return s.peers[target] },
	}), nil
}

func (s *shift) run(ctx context.Context, job Job) error {
	last := backend.Collected{Targets: make([]backend.TargetUpdate, len(job.Plan.Targets))}
	workers, err := s.hire(job)
	if err == nil {
		err = s.follow(ctx, workers)
		last = workers.Collect()
	}
	for _, p := range s.peers {
		p.close()
	}
	if errors.Is(err, errOrphaned) {
		return err
	}
	if !errors.Is(err, errHalted) {
		last.Failure = err.Error()
	}
	s.reporter.finish(last)
	return err
}

// follow carries out commands and reports, until the run ends for this agent.
func (s *shift) follow(ctx context.Context, workers backend.Backend) error {
	// The workloads' background work must outlast ctx, until the shards have halted.
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	prepared := make(chan error, 1)
	go func() { prepared <- workers.Prepare(background) }()
	go s.clock.watch(background)
	defer func() {
		if prepared != nil {
			cancel()
			<-prepared
		}
		workers.Halt()
	}()

	var commands chan command
	every, stage, followed := reportEvery(s.place.Share.Of), preparing, 0
	due := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-prepared:
			if prepared = nil; err != nil {
				return err
			}
			stage, commands = ready, s.commands
		case c := <-commands:
			if c.Number > followed {
				followed = c.Number
				workers.Apply(c.Order)
			}
		case <-due.C:
			tally := workers.Collect()
			s.reporter.add(ctx, tally, stage)
			if tally.Failure != "" {
				return errors.New(tally.Failure)
			}
			// All agents report at the same moments, so that their counts can be added.
			due.Reset(every - workers.Now()%every)
		}
	}
}
