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
	// laggardTime is how long the figures wait for an agent's report.
	laggardTime = time.Second
	// lostTime is the silence, while others are heard, after which an agent's share moves.
	lostTime = 5 * time.Second
)

// A member is an agent as its controller knows it.
type member struct {
	id, name    string
	host        string
	stage       stage
	number      int // of its last report
	heard       time.Time
	lost, ended bool
	failure     string

	clockOffset, clockError time.Duration

	// queue holds reports until the other agents' have come for the same moment.
	queue   []backend.Collected
	reached time.Duration     // by the newest report
	latest  backend.Collected // the newest that was booked
	total   stats.Stats
	// open is, for each target, what was due or expected and has not ended.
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

func (c *Backend) receive(r report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Agent < 0 || r.Agent >= len(c.members) || len(r.Tally.Targets) != c.targets {
		return
	}
	now, m := time.Now(), c.members[r.Agent]
	if m.lost {
		return
	}
	if now.Sub(c.heard) > c.laggardTime() {
		c.hearingSince = now
	}
	c.heard, m.heard = now, now
	if r.Number <= m.number {
		return
	}
	m.number, m.stage, m.clockOffset, m.clockError = r.Number, r.Stage, r.ClockOffset, r.ClockError
	m.failure = cmp.Or(m.failure, redact.Clean(r.Tally.Failure))
	m.queue, m.reached = append(m.queue, r.Tally), r.Tally.Targets[0].State.Reached
}

func (c *Backend) laggardTime() time.Duration { return laggardTime + 2*reportEvery(c.size) }

// gone reports whether to give up on an agent. Silence from all of them is more
// likely NATS restarting, so it is borne until they have stopped by themselves.
func (c *Backend) gone(m *member) bool {
	silentAlone := min(c.heard.Sub(m.heard), c.heard.Sub(c.hearingSince))
	return m.ended || m.stage == finished || time.Since(m.heard) >= orphanTime+lostTime ||
		m.stage != preparing && silentAlone > lostTime+reportEvery(c.size)
}

// lose ends a silent agent if knee started it, since it may still hold its connections.
func (c *Backend) lose(m *member) {
	if m.lost = true; c.launcher != nil {
		c.launcher.kill(m.name)
	}
}

// judgeSilence deals the share of agents that are gone to the others.
func (c *Backend) judgeSilence() {
	if c.command.Halt {
		return
	}
	for i, m := range c.members {
		if m.lost || !c.gone(m) {
			continue
		}
		c.lose(m)
		c.command.Live = slices.DeleteFunc(c.command.Live, func(live int) bool { return live == i })
		if c.command.Number > 0 {
			c.command.Number++
		}
		c.send()
	}
}

// horizon returns the time up to which all the agents that keep up have reported.
// Booking no further keeps counts and measured time in step.
func (c *Backend) horizon() time.Duration {
	horizon := backend.Forever
	for _, m := range c.members {
		if !m.lost && time.Since(m.heard) < c.laggardTime() {
			horizon = min(horizon, m.reached)
		}
	}
	return horizon
}

// Collect implements backend.Backend.
func (c *Backend) Collect() backend.Collected {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.judgeSilence()
	tally := backend.Collected{Targets: make([]backend.TargetUpdate, c.targets)}
	until, reached := c.horizon()+reportEvery(c.size)/2, time.Duration(0)
	if c.command.Number == 0 || c.command.Halt {
		until = backend.Forever
	}
	for _, m := range c.members {
		m.book(&tally, until)
		m.describe(&tally)
		reached = max(reached, m.latest.Targets[0].State.Reached)
	}
	// Shorter names go first, so that vm2 comes before vm10.
	slices.SortStableFunc(tally.Agents, func(a, b stats.Agent) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	for i := range tally.Targets {
		tally.Targets[i].State.Reached = reached
		// Without any shard the conductor would take the figures to be up to date.
		tally.Targets[i].State.Shards = max(tally.Targets[i].State.Shards, 1)
	}
	tally.Generator.Cores = c.cores()
	switch hired := len(c.members); {
	case hired < c.size:
		tally.Progress = stats.Progress{Task: Hiring, Done: int64(hired), Total: int64(c.size)}
	case len(c.command.Live) == 0 && c.command.Number > 0:
		last := c.members[hired-1]
		tally.Failure = fmt.Sprintf("every agent was lost (%s: %s)", last.name, cmp.Or(last.failure, "not heard from"))
	}
	return tally
}

// cores counts each host's cores once, however many agents run on it.
func (c *Backend) cores() (total int) {
	counted := map[string]int{}
	for _, m := range c.members {
		if more := m.latest.Generator.Cores - counted[m.host]; more > 0 {
			counted[m.host] += more
			total += more
		}
	}
	return total
}

// book moves the member's reports, as far as until, into the tally.
func (m *member) book(tally *backend.Collected, until time.Duration) {
	for len(m.queue) > 0 && (m.lost || m.queue[0].Targets[0].State.Reached <= until) {
		m.latest, m.queue = m.queue[0], m.queue[1:]
		m.total = m.total.Clone() // snapshots share the old one
		for i, target := range m.latest.Targets {
			m.gain(tally, i, target.Delta)
		}
	}
	if !m.lost {
		return
	}
	// Nobody will learn how its open requests ended, or whether its deliveries came.
	for i, open := range m.open {
		var gains backend.Delta
		for key, counts := range open {
			gains.Cells = append(gains.Cells, backend.Cell{Key: key, Stats: &stats.Stats{
				Requests: stats.Requests{Cancelled: counts.requests}, Deliveries: stats.Deliveries{Expected: -counts.deliveries},
			}})
		}
		m.gain(tally, i, gains)
	}
}

func (m *member) gain(tally *backend.Collected, target int, gains backend.Delta) {
	gains.Cells = slices.DeleteFunc(gains.Cells, func(cell backend.Cell) bool { return cell.Stats == nil })
	tally.Targets[target].Delta.Add(gains)
	for _, cell := range gains.Cells {
		if cell.Key.Period != backend.Warmup {
			m.total.Add(*cell.Stats)
		}
		key, deliveries := backend.Key{Period: cell.Key.Period, Op: cell.Key.Op}, cell.Stats.Deliveries
		open := m.open[target][key]
		open.requests += cell.Stats.Requests.Open()
		open.deliveries += deliveries.Expected - deliveries.Received - deliveries.Lost
		if m.open[target][key] = open; open == (openCounts{}) {
			delete(m.open[target], key)
		}
	}
}

func (m *member) describe(tally *backend.Collected) {
	generator := m.latest.Generator
	if m.lost { // what it has used still counts, but it holds nothing
		generator.Memory, generator.Goroutines, generator.Threads, generator.Files, generator.FileLimit = 0, 0, 0, 0, 0
	}
	tally.Generator.Add(generator)
	tally.Agents = append(tally.Agents, stats.Agent{
		Name: m.name, Total: m.total, Generator: generator, Silence: time.Since(m.heard), Lost: m.lost,
		ClockOffset: m.clockOffset, ClockError: m.clockError,
	})
	if m.lost {
		return
	}
	for i, target := range m.latest.Targets {
		tally.Targets[i].State.Add(target.State)
	}
	if progress := m.latest.Progress; progress.Task != "" {
		tally.Progress.Task = redact.Line(progress.Task)
		tally.Progress.Done += progress.Done
		tally.Progress.Total += progress.Total
	}
}
