package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

const (
	// reportWait is how long Collect waits for a late agent's report.
	reportWait = time.Second
	// lostTimeout is how long an agent may be silent, while others report, before its share is redistributed.
	lostTimeout = 5 * time.Second
)

// A member is an agent as its controller knows it.
type member struct {
	id, name    string
	host        string
	status      status
	number      int // of its last report
	heard       time.Time
	lost, ended bool
	failure     string

	clockOffset, clockError time.Duration

	// queue holds reports until the other agents' have come for the same moment.
	queue   []backend.Collected
	reached time.Duration     // the run time that its newest report covers
	latest  backend.Collected // the newest that was collected
	total   stats.Stats
	// open counts, for each target, the outstanding requests and deliveries, to write off if the agent is lost.
	open []map[backend.Key]openCounts
}

type openCounts struct{ requests, deliveries int64 }

func newMember(id, name string, targets int) *member {
	m := &member{id: id, name: name, heard: time.Now(), latest: backend.Collected{Targets: make([]backend.TargetUpdate, targets)}}
	for range targets {
		m.open = append(m.open, map[backend.Key]openCounts{})
	}
	return m
}

func (b *Backend) receive(r report) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.Agent < 0 || r.Agent >= len(b.members) || len(r.Collected.Targets) != b.targets {
		return
	}
	now, m := time.Now(), b.members[r.Agent]
	if m.lost {
		return
	}
	if now.Sub(b.heard) > b.reportWait() {
		b.hearingSince = now
	}
	b.heard, m.heard = now, now
	if r.Number <= m.number {
		return
	}
	m.number, m.status, m.clockOffset, m.clockError = r.Number, r.Status, r.ClockOffset, r.ClockError
	m.failure = cmp.Or(m.failure, redact.Clean(r.Collected.Failure))
	m.queue, m.reached = append(m.queue, r.Collected), r.Collected.Targets[0].State.Reached
}

func (b *Backend) reportWait() time.Duration { return reportWait + 2*reportEvery(b.size) }

// gone reports whether to give up on an agent. When all are silent, NATS is probably
// restarting, so they are kept until they would have stopped by themselves.
func (b *Backend) gone(m *member) bool {
	silentAlone := min(b.heard.Sub(m.heard), b.heard.Sub(b.hearingSince))
	return m.ended || m.status == finished || time.Since(m.heard) >= orphanTimeout+lostTimeout ||
		m.status != preparing && silentAlone > lostTimeout+reportEvery(b.size)
}

// lose marks an agent as lost. If knee started it, it is also killed, since it may still hold connections.
func (b *Backend) lose(m *member) {
	if m.lost = true; b.supervisor != nil {
		b.supervisor.kill(m.name)
	}
}

// dropLostAgents moves the share of agents that are gone to the others.
func (b *Backend) dropLostAgents() {
	if b.command.Halt {
		return
	}
	for i, m := range b.members {
		if m.lost || !b.gone(m) {
			continue
		}
		b.lose(m)
		b.command.Live = slices.DeleteFunc(b.command.Live, func(live int) bool { return live == i })
		if b.command.Number > 0 {
			b.command.Number++
		}
		b.send()
	}
}

// horizon returns the run time up to which all responsive agents have reported. Collect
// stops there, so that counts and measured time cover the same span.
func (b *Backend) horizon() time.Duration {
	horizon := backend.Forever
	for _, m := range b.members {
		if !m.lost && time.Since(m.heard) < b.reportWait() {
			horizon = min(horizon, m.reached)
		}
	}
	return horizon
}

// Collect implements backend.Backend.
func (b *Backend) Collect() backend.Collected {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropLostAgents()
	collected := backend.Collected{Targets: make([]backend.TargetUpdate, b.targets)}
	until, reached := b.horizon()+reportEvery(b.size)/2, time.Duration(0)
	if b.command.Number == 0 || b.command.Halt {
		until = backend.Forever
	}
	for _, m := range b.members {
		m.drainQueue(&collected, until)
		m.addState(&collected)
		reached = max(reached, m.latest.Targets[0].State.Reached)
	}
	// Shorter names go first, so that vm2 comes before vm10.
	slices.SortStableFunc(collected.Agents, func(a, b stats.Agent) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	for i := range collected.Targets {
		collected.Targets[i].State.Reached = reached
		// Without any shard the coordinator would take the figures to be up to date.
		collected.Targets[i].State.Shards = max(collected.Targets[i].State.Shards, 1)
	}
	collected.Generator.Cores = b.cores()
	switch joined := len(b.members); {
	case joined < b.size:
		collected.Progress = stats.Progress{Task: WaitingForAgents, Done: int64(joined), Total: int64(b.size)}
	case len(b.command.Live) == 0 && b.command.Number > 0:
		last := b.members[joined-1]
		collected.Failure = fmt.Sprintf("every agent was lost (%s: %s)", last.name, cmp.Or(last.failure, "not heard from"))
	}
	return collected
}

// cores counts each host's cores once, however many agents run on it.
func (b *Backend) cores() (total int) {
	counted := map[string]int{}
	for _, m := range b.members {
		if more := m.latest.Generator.Cores - counted[m.host]; more > 0 {
			counted[m.host] += more
			total += more
		}
	}
	return total
}

// drainQueue moves the member's reports, as far as until, into collected.
func (m *member) drainQueue(collected *backend.Collected, until time.Duration) {
	for len(m.queue) > 0 && (m.lost || m.queue[0].Targets[0].State.Reached <= until) {
		m.latest, m.queue = m.queue[0], m.queue[1:]
		m.total = m.total.Clone() // snapshots share the old one
		for i, target := range m.latest.Targets {
			m.addDelta(collected, i, target.Delta)
		}
	}
	if !m.lost {
		return
	}
	// A lost agent's outstanding requests count as cancelled, and its deliveries are no longer expected.
	for i, open := range m.open {
		var delta backend.Delta
		for key, counts := range open {
			delta.Bins = append(delta.Bins, backend.Bin{Key: key, Stats: &stats.Stats{
				Requests: stats.Requests{Cancelled: counts.requests}, Deliveries: stats.Deliveries{Expected: -counts.deliveries},
			}})
		}
		m.addDelta(collected, i, delta)
	}
}

func (m *member) addDelta(collected *backend.Collected, target int, delta backend.Delta) {
	delta.Bins = slices.DeleteFunc(delta.Bins, func(bin backend.Bin) bool { return bin.Stats == nil })
	for i := range delta.FailureSamples {
		delta.FailureSamples[i].Agent = m.name
	}
	collected.Targets[target].Delta.Add(delta)
	for _, bin := range delta.Bins {
		if bin.Key.Period != backend.Warmup && bin.Key.Kind == backend.Requests {
			m.total.Add(*bin.Stats)
		}
		key, deliveries := backend.Key{Period: bin.Key.Period, Op: bin.Key.Op, Kind: bin.Key.Kind}, bin.Stats.Deliveries
		open := m.open[target][key]
		open.requests += bin.Stats.Requests.Open()
		open.deliveries += deliveries.Expected - deliveries.Received - deliveries.Lost
		if m.open[target][key] = open; open == (openCounts{}) {
			delete(m.open[target], key)
		}
	}
}

func (m *member) addState(collected *backend.Collected) {
	generator := m.latest.Generator
	if m.lost { // keep its CPU time, but zero its gauges
		generator.Memory, generator.Goroutines, generator.Threads, generator.Files, generator.FileLimit = 0, 0, 0, 0, 0
	}
	collected.Generator.Add(generator)
	collected.Agents = append(collected.Agents, stats.Agent{
		Name: m.name, Total: m.total, Generator: generator, Silence: time.Since(m.heard), Lost: m.lost,
		ClockOffset: m.clockOffset, ClockError: m.clockError,
	})
	if m.lost {
		return
	}
	for i, target := range m.latest.Targets {
		collected.Targets[i].State.Add(target.State)
	}
	if progress := m.latest.Progress; progress.Task != "" {
		collected.Progress.Task = redact.Line(progress.Task)
		collected.Progress.Done += progress.Done
		collected.Progress.Total += progress.Total
	}
}
