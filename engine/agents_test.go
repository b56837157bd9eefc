package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// startAgent prepares the backend of one of a fleet's agents.
func startAgent(r *rig, config engine.Config, target protocol.Workload, share backend.Partition) backend.Backend {
	config.Workloads, config.Threads, config.Driver = []protocol.Workload{target}, r.shards, r.machine.Driver()
	agent := engine.NewLocalBackend(config, backend.Placement{Share: share, Epoch: time.Now()})
	same(r, "error", agent.Prepare(r.Context()), nil)
	r.Cleanup(agent.Halt)
	return agent
}

func specFor(users int, share backend.Partition, live ...int) backend.LoadSpec {
	return backend.LoadSpec{
		Share: share, Live: live, Step: 1, Pacing: backend.Closed, Until: backend.Forever,
		Users: users, Connections: users, WantedUsers: users, WantedConnections: users,
	}
}

func sum(sent map[int]int) (n int) {
	for _, requests := range sent {
		n += requests
	}
	return n
}

func TestAgentsWithEqualPartsOfARequestLimitHaveEqualPartsOfTheRate(t *testing.T) {
	onShards(t, func(r *rig) {
		for i := range 2 {
			target, share := newSenders(false), backend.Partition{Index: i, Of: 2}
			spec := specFor(3, share, 0, 1)
			spec.Pacing, spec.Schedule.Rate = backend.Even, 30
			startAgent(r, engine.Config{Requests: 3000}, target, share).Apply(spec)
			time.Sleep(20 * time.Second)
			near(r, "requests", sum(target.take(r)), 300)

			target, spec = newSenders(false), specFor(3, share, 0, 1)
			spec.MaxRate = 30
			startAgent(r, engine.Config{Requests: 3000}, target, share).Apply(spec)
			time.Sleep(20 * time.Second)
			near(r, "requests under a ceiling", sum(target.take(r)), 300)
		}
	})
}

func TestAgentsShareARequestLimitAsTheyShareItsUsers(t *testing.T) {
	onShards(t, func(r *rig) {
		for i, want := range []int{51, 26, 26} {
			target, share := newSenders(false), backend.Partition{Index: i, Of: 3}
			spec := specFor(4, share, 0, 1, 2)
			spec.LimitUsers = 4
			startAgent(r, engine.Config{Requests: 103}, target, share).Apply(spec)
			time.Sleep(20 * time.Second)
			same(r, "requests", sum(target.take(r)), want)
		}
	})
}

func TestTheCeilingHoldsWhenAnAgentIsLost(t *testing.T) {
	onShards(t, func(r *rig) {
		target, half := newSenders(false), backend.Partition{Of: 2}
		agent, spec := startAgent(r, engine.Config{}, target, half), specFor(500, half, 0, 1)
		spec.MaxRate = 100
		agent.Apply(spec)
		time.Sleep(time.Minute)
		target.take(r)
		spec.Share, spec.Live = backend.Whole, []int{0}
		agent.Apply(spec)
		time.Sleep(time.Second)
		atMost(r, "requests in the second after", sum(target.take(r)), 100+2*r.shards)
	})
}

// withLogin is a target whose connections each belong to the user who logged in on them.
type withLogin struct{ *senders }

func (w withLogin) Describe() protocol.Description {
	about := w.Server.Describe()
	about.Login = &protocol.Login{Run: func(context.Context, int32) (time.Duration, error) { return 0, nil }}
	return about
}

func TestALostAgentsUsersLogInOnConnectionsOfTheirOwn(t *testing.T) {
	onShards(t, func(r *rig) {
		target, half := newSenders(false), backend.Partition{Of: 2}
		agent := startAgent(r, engine.Config{}, withLogin{target}, half)
		agent.Apply(specFor(8, half, 0, 1))
		time.Sleep(time.Second)
		agent.Apply(specFor(8, backend.Whole, 0))
		time.Sleep(time.Second)
		target.take(r)
		time.Sleep(time.Second)
		exactlyUsers(r, target.take(r), 8, "after the loss")
	})
}

// losingAtTheEnd is a fleet that gives up a silent agent only as it halts.
type losingAtTheEnd struct {
	backend.Backend
	halted bool
}

func (l *losingAtTheEnd) Halt() { l.Backend.Halt(); l.halted = true }

func (l *losingAtTheEnd) Collect() backend.Collected {
	collected := l.Backend.Collect()
	collected.Agents = []stats.Agent{{Lost: l.halted, Silence: 4 * time.Second}}
	return collected
}

func TestAnAgentThatIsGivenUpAfterTheEndMarksItsSteps(t *testing.T) {
	onOneShard(t, func(r *rig) {
		config := engine.Config{Workloads: []protocol.Workload{newSenders(false)}, Load: engine.DefaultLoad(), Duration: 10 * time.Second, Driver: r.machine.Driver()}
		var err error
		r.Controller, err = engine.Coordinate(config, &losingAtTheEnd{Backend: engine.NewLocalBackend(config, backend.Placement{Share: backend.Whole, Epoch: time.Now()})})
		same(r, "error", err, nil)
		same(r, "disturbed", r.finish().Targets[0].LastStep().Disturbed, true)
	})
}
