package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/presets/plan"
)

var (
	errOrphaned = fmt.Errorf("no controller was heard for %v, so the load has stopped", orphanTimeout)
	errReplaced = errors.New("the controller gave this agent's share to the others")
	errHalted   = errors.New("the run has ended")
)

// An agentRun is an agent's part in one run.
type agentRun struct {
	conn    *nats.Conn
	subject subject
	joined  joinReply

	clock    *clock
	reporter *reporter
	commands chan command // capacity 1: a newer command replaces one not yet applied
	files    atomic.Pointer[map[string][]byte]
}

func (a *agentRun) serve(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	orphaned := time.AfterFunc(orphanTimeout, func() { stop(errOrphaned) })
	defer orphaned.Stop()
	a.commands = make(chan command, 1)
	subscription, err := listen(a.conn, a.subject.command(), func(c command, _ string) {
		orphaned.Reset(orphanTimeout)
		a.files.Store(&c.Files)
		a.receive(c, stop)
	})
	if err != nil {
		return err
	}
	defer subscription.Unsubscribe() //nolint:errcheck // it fails only on a closed connection

	job, err := a.fetchJob(ctx)
	if err == nil {
		a.clock, err = newClock(ctx, a.conn, a.subject)
	}
	if err == nil {
		a.reporter = &reporter{agentRun: a, unsent: make([]unsent, len(job.Plan.Targets))}
		err = a.run(ctx, job)
	}
	if errors.Is(err, errHalted) {
		return nil
	}
	return err
}

func (a *agentRun) receive(c command, stop context.CancelCauseFunc) {
	index := slices.Index(c.Live, a.joined.Share.Index)
	switch {
	case c.Halt:
		stop(errHalted)
	case c.Number == 0:
	case index < 0:
		stop(errReplaced)
	default:
		c.Spec.Share = backend.Partition{Index: index, Of: len(c.Live)}
		c.Spec.Live = c.Live
		select {
		case <-a.commands:
		default:
		}
		a.commands <- c
	}
}

func (a *agentRun) fetchJob(ctx context.Context) (job Job, err error) {
	var data []byte
	for len(data) < a.joined.JobSize {
		chunk, err := ask[[]byte](ctx, a.conn, a.subject.job(), len(data))
		if err != nil {
			return job, err
		}
		data = append(data, chunk...)
	}
	return job, json.Unmarshal(data, &job)
}

func (a *agentRun) newBackend(ctx context.Context, job Job) (backend.Backend, error) {
	built, err := plan.Build(job.Plan, agentInputs{job.Inputs, &a.files})
	if err != nil {
		return nil, err
	}
	config := built.Engine
	config.Threads, config.Seed = job.Threads, job.Seed
	peersOf := func(target int) protocol.Peers {
		return &peers{ctx, a.conn, fmt.Sprint(a.subject.peers(), ".", target), a.joined.Share.Index}
	}
	shards := engine.NewLocalBackend(config, backend.Placement{Share: a.joined.Share, Epoch: a.clock.epoch, Peers: peersOf})
	if a.joined.Share.Index == 0 {
		return watchTCP(shards, built), nil
	}
	return shards, nil
}

func (a *agentRun) run(ctx context.Context, job Job) error {
	last := backend.Collected{Targets: make([]backend.TargetUpdate, len(job.Plan.Targets))}
	listening, stop := context.WithCancel(context.Background()) // receives peer messages until the shards have halted
	defer stop()
	shards, err := a.newBackend(listening, job)
	if err == nil {
		err = a.follow(ctx, shards)
		last = shards.Collect()
	}
	if errors.Is(err, errOrphaned) {
		return err
	}
	if !errors.Is(err, errHalted) {
		last.Failure = err.Error()
	}
	a.reporter.finish(last)
	return err
}

// follow carries out commands and reports, until the run ends for this agent.
func (a *agentRun) follow(ctx context.Context, shards backend.Backend) error {
	// The workloads' background work must outlast ctx, until the shards have halted.
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	prepared := make(chan error, 1)
	go func() { prepared <- shards.Prepare(background) }()
	go a.clock.watch(background)
	defer func() {
		if prepared != nil {
			cancel()
			<-prepared
		}
		shards.Halt()
	}()

	var commands chan command
	every, status, applied := reportEvery(a.joined.Share.Of), preparing, 0
	due := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-prepared:
			if prepared = nil; err != nil {
				return err
			}
			status, commands = ready, a.commands
		case c := <-commands:
			if c.Number > applied {
				applied = c.Number
				shards.Apply(c.Spec)
			}
		case <-due.C:
			collected := shards.Collect()
			a.reporter.add(ctx, collected, status)
			if collected.Failure != "" {
				return errors.New(collected.Failure)
			}
			// All agents report at the same moments, so that their counts can be added.
			due.Reset(every - shards.Now()%every)
		}
	}
}
