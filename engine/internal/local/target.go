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

// A targetRun is one workload with its shards. It is that workload's protocol.Run.
type targetRun struct {
	backend     *Backend
	index       int
	workload    protocol.Workload
	description protocol.Description
	assigner    slotAssigner
	balancer    balancer
	spec        shard.Spec    // the latest, without any shard's part
	files       int           // file descriptors for this target's connections; 0 is no limit
	maxUsers    int           // in this process
	memoryBound bool          // memory is what sets maxUsers
	budget      *atomic.Int64 // nil without a request limit
	sums        backend.Delta // the last collection's, kept to reuse its histograms
	sampled     backend.SampleQuota
	unmasked    []shard.Failure
	safeLines   map[string]string
	crowd       redact.SecretSet // made when a collection needs it
	mostUsers   int              // so far, over all agents
	halted      bool
	changed     chan struct{} // closed once the latest change of options is made

	mu        sync.Mutex
	shards    []*shard.Shard
	endpoints []protocol.Endpoint
	readings  []stats.Reading
}

func (t *targetRun) prepare(ctx context.Context) error {
	if err := t.workload.Prepare(ctx, t); err != nil {
		return fmt.Errorf("%s: %s", t.description.URL, t.description.Files.Hide(redact.Hide(redact.Clean(protocol.Cause(err)), t.description.Secrets...)))
	}
	t.description = t.workload.Describe()
	return nil
}

func (t *targetRun) start(shards int) error {
	config := &t.backend.config
	if config.Requests > 0 {
		t.budget = new(atomic.Int64)
	}
	if t.backend.files != nil {
		t.files = max(int(t.backend.files.Load())/len(t.backend.targets), 1)
	}
	t.assigner.slots = make([][]int32, shards)
	var claims *protocol.PerUser[atomic.Bool]
	if t.description.Journeys != nil {
		claims = new(protocol.PerUser[atomic.Bool])
	}
	repliesEnd := make([]atomic.Bool, max(len(t.description.Operations), 1)+len(t.description.LaterOperations))
	returned := new(shard.Returned)
	for i := range shards {
		s, err := t.backend.startShard(shard.Config{
			Workload: t.workload, Description: t.description, Limits: config.Limits,
			Epoch: config.Epoch, Index: i, Count: shards,
			Rand:   rand.New(rand.NewPCG(config.Seed, uint64(config.Share.Index)<<32|uint64(i))),
			Budget: t.budget, Returned: returned, Files: t.backend.files, RepliesEnd: repliesEnd, Claims: claims,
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

func (t *targetRun) apply(load backend.LoadSpec) {
	spec := shard.Spec{LoadSpec: load, EqualAgents: t.budget != nil && load.LimitUsers == 0 && len(load.Live) == t.backend.config.Share.Of}
	t.maxUsers, t.memoryBound = 0, false
	if spec.GrowFrom > 0 && !t.description.Sessions {
		spec.MaxUsers, t.memoryBound = t.growthLimit(load)
		from := spec.GrowFrom
		if t.description.Journeys != nil { // usersFor may ask for more than files and memory allow
			from = max(min(from, spec.MaxUsers), 1)
		}
		spec.Users, spec.Connections, spec.WantedUsers, spec.WantedConnections = from, from, from, from
		spec.MaxUsers = max(spec.MaxUsers, from)
		t.maxUsers = int(spec.Share.Part(int64(spec.MaxUsers)))
	}
	if t.description.ListenOnly {
		spec.Pacing = backend.Idle
	}
	if t.budget != nil && t.spec.Share.Of == 0 {
		t.budget.Store(budgetOf(spec.LoadSpec, t.backend.config.Requests))
	}
	t.changeOptions(load)
	spec.At = max(spec.At, t.spec.At) // rebalance may have issued a later one
	t.spec, t.mostUsers = spec, max(t.mostUsers, spec.Users, spec.Connections, spec.MaxUsers)
	home := spec.Share
	if spec.Live != nil {
		home = t.backend.config.Share
	}
	t.assigner.assign(home, spec.Live, spec.Connections, t.shardsInUse())
	t.distribute()
}

// distribute gives each shard its part of the latest spec.
func (t *targetRun) distribute() {
	userSlots := t.balancer.share(t.assigner.slots, min(t.spec.Users, t.spec.Connections))
	for i, s := range t.shards {
		spec := t.spec
		spec.Slots, spec.UserSlots, spec.Rebalanced = t.assigner.slots[i], userSlots[i], t.balancer.usable != nil
		if heir, ok := t.balancer.heir(i); ok {
			spec.HandOverTo = t.shards[heir]
		}
		s.Apply(spec)
	}
}

// rebalance issues the latest spec again, if users are to move between the shards.
func (t *targetRun) rebalance(reports []shard.Report) {
	at := max(t.Now()+t.backend.Lead(), t.spec.At+1)
	if !t.halted && at < t.spec.Until && t.balancer.review(reports, at, t.spec.Pacing != backend.Idle) {
		t.spec.At = at
		t.distribute()
	}
}

// budgetOf splits the request limit among the agents that have a user with a connection.
func budgetOf(spec backend.LoadSpec, requests int64) int64 {
	if users, slots := int64(spec.LimitUsers), int64(spec.WantedConnections); min(users, slots) > 0 {
		return requests/users*spec.Share.UsersBelow(users, slots) + spec.Share.UsersBelow(requests%users, slots)
	}
	senders := min(max(min(spec.WantedUsers, spec.WantedConnections), 1), spec.Share.Of)
	if spec.Share.Index >= senders {
		return 0
	}
	return backend.Partition{Index: spec.Share.Index, Of: senders}.Part(requests)
}

// growthLimit returns the most users, over all agents, that growth may reach. It keeps
// to half of the memory, which leaves room for garbage and for a backlog.
func (t *targetRun) growthLimit(load backend.LoadSpec) (limit int, byMemory bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	config, endpoints := &t.backend.config, max(len(t.endpoints), 1)
	limit = cmp.Or(config.MaxUsers, backend.DefaultMaxUsers*load.Share.Of)
	if config.MaxUsers == 0 && t.files > 0 {
		limit = min(limit, t.files/max(t.description.Sockets, 1)/endpoints*load.Share.Of)
	}
	each := backend.MemoryFor(t.description, 1, 1, load.Pipeline) * int64(endpoints*len(t.backend.targets))
	if fit := config.Memory / 2 / each * int64(load.Share.Of); config.Memory > 0 && fit < int64(limit) {
		return int(fit), true
	}
	return limit, false
}

// shardsInUse says how many shards new connections are assigned to.
func (t *targetRun) shardsInUse() int {
	share, inUse := t.spec.Share, len(t.shards)
	if t.backend.config.Threads == 0 {
		// Few connections stay together: in pools of one or two, a request would
		// wait for a slow reply while another shard's connection stood idle.
		inUse = min(inUse, int(share.Part(int64(t.spec.WantedConnections))+backend.ConnsPerShard-1)/backend.ConnsPerShard)
	}
	if t.spec.WantedUsers > 0 && !t.description.FanOut && !t.description.Sessions && !t.description.ListenOnly {
		// A shard without a user would leave its connections out of the rotation.
		inUse = min(inUse, int(share.Part(int64(t.spec.WantedUsers))))
	}
	return max(inUse, 1)
}

func (t *targetRun) collect(collected *backend.Collected) {
	sum, spentAt := &collected.Targets[t.index], backend.Forever
	t.sums.Connections.Reset()
	t.sums.Lateness.Reset()
	sum.Delta.Connections, sum.Delta.Lateness = t.sums.Connections, t.sums.Lateness
	reports := shard.Collect(t.shards)
	t.rebalance(reports)
	for _, report := range reports {
		t.keep(report.Failures)
		sum.Delta.Add(report.Delta)
		sum.State.Add(report.State)
		spentAt = min(spentAt, report.SpentAt)
		collected.Generator.Busy = append(collected.Generator.Busy, report.Busy)
		if report.Err != nil {
			collected.Failure = "waiting for the network: " + report.Err.Error()
		}
	}
	t.makeSafe(&sum.Delta.Warmup)
	t.makeSafe(&sum.Delta.Counted)
	t.makeSafe(&sum.Delta.Logins)
	sum.Delta.FailureSamples = t.nextSamples()
	t.crowd, t.sums = nil, sum.Delta
	if spentAt < backend.Forever && t.budget.Load() == 0 {
		sum.State.LastActive = max(sum.State.LastActive, spentAt)
	} else if t.backend.config.Share.Index < max(min(t.spec.WantedUsers, t.spec.WantedConnections), 1) {
		sum.State.Unspent = 1
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	sum.State.MaxUsers, sum.State.Summary = t.maxUsers, t.description.Summary
	sum.State.MemoryBound = t.memoryBound
	sum.State.Endpoints, sum.State.Readings = t.endpoints, t.readings
}

func (t *targetRun) Now() time.Duration     { return t.backend.Now() }
func (t *targetRun) Timeout() time.Duration { return t.backend.config.Timeout }
func (t *targetRun) Seed() uint64           { return t.backend.config.Seed }

func (t *targetRun) Agent() (index, count int) {
	return t.backend.config.Share.Index, t.backend.config.Share.Of
}

func (t *targetRun) Peers() protocol.Peers {
	if t.backend.config.Peers == nil {
		return nil
	}
	return t.backend.config.Peers(t.index)
}

func (t *targetRun) Progress(task string, done, total int64) {
	t.backend.mu.Lock()
	defer t.backend.mu.Unlock()
	t.backend.progress = stats.Progress{Task: task, Done: done, Total: total}
}

func (t *targetRun) SetEndpoints(endpoints []protocol.Endpoint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endpoints = slices.Clone(endpoints)
	for _, s := range t.shards {
		s.SetEndpoints(t.endpoints)
	}
}

func (t *targetRun) SetReadings(readings []stats.Reading) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.readings = slices.Clone(readings)
}
