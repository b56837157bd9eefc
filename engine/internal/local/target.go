package local

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/internal/shard"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

const defaultMaxUsers = 10_000

// A target is one workload with its shards. It is that workload's protocol.Run.
type target struct {
	crew     *Crew
	index    int
	workload protocol.Workload
	traits   protocol.Description
	dealer   dealer
	order    backend.Order
	files    int           // this target's part of what connections may take; 0 is no limit
	maxUsers int           // in this process
	budget   *atomic.Int64 // nil without a request limit

	mu        sync.Mutex
	shards    []*shard.Shard
	endpoints []protocol.Endpoint
	readings  []stats.Reading
}

func (t *target) prepare(ctx context.Context) error {
	if err := t.workload.Prepare(ctx, t); err != nil {
		return fmt.Errorf("%s: %s", t.traits.URL, redact.Hide(redact.Clean(protocol.Cause(err)), t.traits.Secrets...))
	}
	t.traits = t.workload.Describe()
	return nil
}

func (t *target) start(shards int) error {
	config := &t.crew.config
	if config.Requests > 0 {
		t.budget = new(atomic.Int64)
	}
	if t.crew.files != nil {
		t.files = max(int(t.crew.files.Load())/len(t.crew.targets), 1)
	}
	t.dealer.seats = make([][]int32, shards)
	for i := range shards {
		s, err := shard.Start(shard.Config{
			Workload: t.workload, Traits: t.traits, Driver: config.Driver,
			Epoch: config.Epoch, Timeout: config.Timeout, Index: i, Count: shards,
			Rand:   rand.New(rand.NewPCG(config.Seed, uint64(config.Share.Index)<<32|uint64(i))),
			Budget: t.budget, Files: t.crew.files,
		})
		if err != nil {
			return err
		}
		t.mu.Lock()
		t.shards = append(t.shards, s)
		if t.endpoints != nil {
			s.SetEndpoints(t.endpoints)
		}
		t.mu.Unlock()
	}
	return nil
}

func (t *target) follow(order backend.Order) {
	deal := shard.Deal{Order: order}
	t.maxUsers = 0
	if order.GrowFrom > 0 && !t.traits.Sessions {
		deal.Users, deal.Connections = order.GrowFrom, order.GrowFrom
		deal.WantedUsers, deal.WantedConnections = order.GrowFrom, order.GrowFrom
		deal.MaxUsers = max(t.growthLimit(order.Share), order.GrowFrom)
		t.maxUsers = int(order.Share.Part(int64(deal.MaxUsers)))
	}
	if t.traits.ListenOnly {
		deal.Pacing = backend.Idle
	}
	if t.budget != nil && t.order.Share.Of == 0 {
		t.budget.Store(budgetOf(deal.Order, t.crew.config.Requests))
	}
	t.order = deal.Order
	t.dealer.deal(order.Share, deal.Connections, t.shardsInUse())
	for i, s := range t.shards {
		deal.Seats = t.dealer.seats[i]
		s.Follow(deal)
	}
}

// budgetOf splits the request limit among the agents that have a user with a connection.
func budgetOf(order backend.Order, requests int64) int64 {
	senders := min(max(min(order.WantedUsers, order.WantedConnections), 1), order.Share.Of)
	if order.Share.Index >= senders {
		return 0
	}
	return backend.Share{Index: order.Share.Index, Of: senders}.Part(requests)
}

func (t *target) growthLimit(share backend.Share) int {
	if limit := t.crew.config.MaxUsers; limit > 0 || t.files == 0 {
		return cmp.Or(limit, defaultMaxUsers)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return min(defaultMaxUsers, t.files/max(t.traits.Sockets, 1)/max(len(t.endpoints), 1)) * share.Of
}

// shardsInUse says how many shards new connections are dealt to.
func (t *target) shardsInUse() int {
	share, inUse := t.order.Share, len(t.shards)
	if t.crew.config.Threads == 0 {
		// Few connections stay together: in pools of one or two, a request would
		// wait for a slow reply while another shard's connection stood idle.
		inUse = min(inUse, int(share.Part(int64(t.order.WantedConnections))+backend.Handful-1)/backend.Handful)
	}
	if t.order.WantedUsers > 0 && !t.traits.FanOut && !t.traits.ListenOnly {
		// A shard without a user would leave its connections out of the rotation.
		inUse = min(inUse, int(share.Part(int64(t.order.WantedUsers))))
	}
	return max(inUse, 1)
}

func (t *target) collect(tally *backend.Tally) {
	var answers []func() shard.Report
	for _, s := range t.shards {
		answers = append(answers, s.Collect())
	}
	sum, spentAt := &tally.Targets[t.index], backend.Forever
	for _, answer := range answers {
		report := answer()
		sum.Gains.Add(report.Gains)
		sum.State.Add(report.State)
		spentAt = min(spentAt, report.SpentAt)
		tally.Generator.Busy = append(tally.Generator.Busy, report.Busy)
		if report.Err != nil {
			tally.Failure = "waiting for the network: " + report.Err.Error()
		}
	}
	t.makeSafe(&sum.Gains.Warmup)
	t.makeSafe(&sum.Gains.Counted)
	if spentAt < backend.Forever && t.budget.Load() == 0 {
		sum.State.LastActive = max(sum.State.LastActive, spentAt)
	} else if t.order.Share.Index < max(min(t.order.WantedUsers, t.order.WantedConnections), 1) {
		sum.State.Unspent = 1
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	sum.State.MaxUsers, sum.State.Summary = t.maxUsers, t.traits.Summary
	sum.State.Endpoints, sum.State.Readings = t.endpoints, t.readings
}

// makeSafe rewrites causes, which may quote the target, before they go anywhere.
func (t *target) makeSafe(counts *backend.Counts) {
	raw := counts.Errors
	counts.Errors = nil
	for cause, n := range raw {
		counts.Blame(redact.Line(cause, t.traits.Secrets...), n)
	}
}

func (t *target) Now() time.Duration     { return t.crew.Now() }
func (t *target) Timeout() time.Duration { return t.crew.config.Timeout }
func (t *target) Seed() uint64           { return t.crew.config.Seed }

func (t *target) Agent() (index, count int) {
	return t.crew.config.Share.Index, t.crew.config.Share.Of
}

func (t *target) Peers() protocol.Peers {
	if t.crew.config.Peers == nil {
		return nil
	}
	return t.crew.config.Peers(t.index)
}

func (t *target) Progress(task string, done, total int64) {
	t.crew.mu.Lock()
	defer t.crew.mu.Unlock()
	t.crew.progress = stats.Progress{Task: task, Done: done, Total: total}
}

func (t *target) SetEndpoints(endpoints []protocol.Endpoint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endpoints = slices.Clone(endpoints)
	for _, s := range t.shards {
		s.SetEndpoints(t.endpoints)
	}
}

func (t *target) SetReadings(readings []stats.Reading) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.readings = slices.Clone(readings)
}
