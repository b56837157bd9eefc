package engine_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
)

// senders is a target that notes who sent on which connection.
type senders struct {
	*sim.Server
	mu   sync.Mutex
	sent map[[2]int]int // by user and slot
}

func newSenders(sessions bool) *senders {
	s := &senders{sent: map[[2]int]int{}}
	s.Server = &sim.Server{Sessions: sessions, DialTime: 5 * ms, Serve: func(q sim.Request) sim.Reply {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sent[[2]int{q.User, q.Slot}]++
		return sim.Reply{After: 20 * ms}
	}}
	return s
}

// take returns the requests of each user since the last call.
func (s *senders) take(r *rig) map[int]int {
	r.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	users := map[int]int{}
	for pair, n := range s.sent {
		if users[pair[0]] += n; s.Sessions && pair[0] != pair[1] {
			r.Errorf("user %d sent on the session of user %d", pair[0], pair[1])
		}
	}
	clear(s.sent)
	return users
}

func exactlyUsers(r *rig, seen map[int]int, n int, when any) {
	r.Helper()
	if users := slices.Sorted(maps.Keys(seen)); len(users) != n || users[n-1] != n-1 {
		r.Errorf("%+v: want users 0 to %d, got %v", when, n-1, users)
	}
}

func TestEveryUserTakesPartAsItselfWhateverTheKnobs(t *testing.T) {
	for seed := range uint64(8) {
		onShards(t, func(r *rig) {
			chance, target := rand.New(rand.NewPCG(seed, 0)), newSenders(seed%2 == 0)
			r.start(engine.Config{Load: engine.DefaultLoad()}, target.Server)
			for range 10 {
				l := engine.Load{Users: 1 + chance.IntN(30), Connections: 1 + chance.IntN(30), Pipeline: chance.IntN(3)}
				switch chance.IntN(5) {
				case 0:
					l.Rate = 40
				case 1:
					l.Rate, l.Poisson = 40*float64(min(l.Users, l.Connections)), true
				case 2:
					l.Interval = time.Second
				case 3:
					l.ThinkMax = 200 * ms
				}
				same(r, "error", r.SetLoad(l), nil)
				time.Sleep(3 * time.Second)
				target.take(r)
				time.Sleep(3 * time.Second)
				users := l.Users
				if target.Sessions {
					users = min(users, l.Connections)
				}
				seen := target.take(r)
				exactlyUsers(r, seen, users, l)
				for user, n := range seen {
					if l.Interval > 0 && l.Users == users && n != 3 {
						r.Errorf("%+v: user %d sent %d times in 3 s", l, user, n)
					}
				}
			}
		})
	}
}

func TestALostAgentsUsersMoveAndTheOthersStay(t *testing.T) {
	onShards(t, func(r *rig) {
		const agents, users = 4, 48
		epoch, opened := time.Now(), new(atomic.Int64)
		var targets []*senders
		var backends []backend.Backend
		for i := range agents {
			target := newSenders(true)
			target.Accept = func(time.Duration, protocol.ConnSlot) error { opened.Add(1); return nil }
			agent := engine.NewLocalBackend(engine.Config{Workloads: []protocol.Workload{target}, Threads: r.shards, Driver: r.machine.Driver()},
				backend.Placement{Share: backend.Partition{Index: i, Of: agents}, Epoch: epoch})
			same(r, "error", agent.Prepare(r.Context()), nil)
			defer agent.Halt()
			targets, backends = append(targets, target), append(backends, agent)
		}
		home, moved := map[int]int{}, 0
		for _, live := range [][]int{{0, 1, 2, 3}, {0, 2, 3}, {2, 3}} {
			for i, agent := range backends {
				if !slices.Contains(live, i) {
					agent.Halt()
					continue
				}
				agent.Apply(backend.LoadSpec{
					At: agent.Now(), Share: backend.Partition{Index: slices.Index(live, i), Of: len(live)}, Live: live, Step: 1,
					Users: users, Connections: users, WantedUsers: users, WantedConnections: users, Pacing: backend.Closed, Until: backend.Forever,
				})
			}
			time.Sleep(time.Second)
			all := map[int]int{}
			for _, i := range live {
				seen := targets[i].take(r)
				atMost(r, "an agent's users", len(seen), users/len(live)*11/10)
				for user := range seen {
					if was, ok := home[user]; ok && was != i {
						moved++
						same(r, "a user left a live agent", slices.Contains(live, was), false)
					}
					all[user], home[user] = 1, i
				}
			}
			exactlyUsers(r, all, users, live)
			same(r, "connections opened", int(opened.Load()), users+moved)
		}
	})
}

// followed is a workload that counts how its requests end, and times each.
type followed struct {
	*sim.Server
	drawn atomic.Int64
	ends  [protocol.Withdrawn + 1]atomic.Int64
}

type follower struct {
	protocol.Worker
	workload *followed
	shard    protocol.Shard
}

func (f *followed) NewWorker(shard protocol.Shard) protocol.Worker {
	return follower{f.Server.NewWorker(shard), f, shard}
}

func (f follower) Draw(r *protocol.Request) {
	f.workload.drawn.Add(1)
	f.shard.Time(r, 1, time.Second)
}

func (f follower) Ended(_ *protocol.Request, how protocol.End) { f.workload.ends[how].Add(1) }

func TestAWorkerHearsOnceOfEveryEnd(t *testing.T) {
	onShards(t, func(r *rig) {
		served := 0
		workload := &followed{Server: &sim.Server{Serve: func(sim.Request) sim.Reply {
			served++
			return sim.Reply{After: 100 * ms, Hang: served%11 == 0, Cause: map[int]string{0: "refused"}[served%7]}
		}}}
		r.start(engine.Config{Workloads: []protocol.Workload{workload}, Load: engine.Load{Users: 100, Connections: 4}, Timeout: time.Second})
		time.Sleep(10 * time.Second)
		ctx, cancel := context.WithCancel(r.Context())
		cancel()
		target := r.Stop(ctx).Targets[0]
		q, drawn := target.Total.Requests, workload.drawn.Load()
		for how, want := range [...]int64{q.OK, q.Failed, q.TimedOut, q.Unsent, q.Cancelled, drawn - q.Due} {
			same(r, "ends of one kind", workload.ends[how].Load(), want)
		}
		same(r, "each kind occurred", min(q.OK, q.Failed, q.TimedOut, q.Unsent, q.Cancelled) > 0, true)
		same(r, "samples in the total", target.Total.Timer(1).Count(), drawn)
		same(r, "samples in the operation", target.Operations[0].Stats.Timer(1).Count(), drawn)
		same(r, "samples in the step", target.Steps[0].Stats.Timer(1).Count(), drawn)
	})
}
