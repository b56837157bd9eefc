package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/redact"
)

const (
	// joinTimeout bounds the wait for agents that knee did not start itself.
	joinTimeout = 2 * time.Minute
	// refusalGrace is how long to wait for another agent after one was refused.
	refusalGrace = 3 * time.Second
	// haltTimeout bounds the wait for the agents' last reports.
	haltTimeout = 5 * time.Second
	poll        = 20 * time.Millisecond
)

// WaitingForAgents is the task in a run's progress until all its agents have joined.
const WaitingForAgents = "waiting for agents"

// Config says where a run's agents come from: Hosts and Local, or else NATS.
type Config struct {
	Hosts []string // as ssh takes them
	SSH   []string // the ssh command
	Local int      // processes on this machine

	NATS   NATSConfig
	Agents int // to wait for on NATS

	Version string
}

// A Backend is the controller's side of a fleet. It implements backend.Backend.
type Backend struct {
	config     Config
	job        Job
	size       int
	targets    int
	epoch      time.Time
	subject    subject
	conn       *nats.Conn
	supervisor *supervisor // nil on the user's own NATS
	closed     chan struct{}
	heartbeats sync.WaitGroup

	mu         sync.Mutex
	members    []*member
	command    command
	startErr   error // why the run cannot start
	startErrAt time.Time
	lead       time.Duration
	// heard is when the last report came from any agent, and hearingSince when reports resumed
	// after the last silence of all agents.
	hearingSince, heard time.Time
}

// New returns a backend that finds its agents when it is prepared.
func New(config Config, job Job) *Backend {
	return &Backend{
		config: config, job: job, targets: len(job.Plan.Targets), epoch: time.Now(), closed: make(chan struct{}),
		size: cmp.Or(len(config.Hosts)+config.Local, config.Agents),
	}
}

// Now implements backend.Backend.
func (b *Backend) Now() time.Duration { return time.Since(b.epoch) }

// Lead implements backend.Backend.
func (b *Backend) Lead() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lead
}

// Prepare implements backend.Backend.
func (b *Backend) Prepare(ctx context.Context) error {
	if err := b.connect(); err != nil {
		return err
	}
	run := rand.Text()
	fleet := fleetSubject(cmp.Or(b.config.NATS.Fleet, defaultFleet))
	b.subject = fleet.run(run)
	if err := b.subscribe(); err != nil {
		return err
	}
	b.heartbeats.Go(b.sendHeartbeats)
	if b.supervisor != nil {
		b.supervisor.launch(b.config, b.exited)
	}
	for tick := 0; ; tick++ {
		joined, done, err := b.prepared()
		if done || err != nil {
			return err
		}
		if joined < b.size && tick%5 == 0 {
			publish(b.conn, fleet.invitation(), invitation{Run: run})
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
}

func (b *Backend) connect() (err error) {
	if b.config.NATS.URL != "" {
		b.conn, err = b.config.NATS.connect()
		return err
	}
	if b.supervisor, err = newSupervisor(b.config.NATS.Fleet); err != nil {
		return err
	}
	b.conn, err = connect(b.supervisor.nats.ClientURL(), nats.Token(b.supervisor.nats.token))
	return err
}

func (b *Backend) subscribe() error {
	job, err := json.Marshal(b.job)
	if err != nil {
		return err
	}
	_, join := listen(b.conn, b.subject.join(), func(a joinRequest, reply string) {
		answer := b.admit(a)
		answer.JobSize = len(job)
		publish(b.conn, reply, answer)
	})
	_, chunks := listen(b.conn, b.subject.job(), func(offset int, reply string) {
		if offset >= 0 && offset < len(job) {
			publish(b.conn, reply, job[offset:min(offset+jobChunk, len(job))])
		}
	})
	_, clock := listen(b.conn, b.subject.clock(), func(_ struct{}, reply string) {
		publish(b.conn, reply, clockReading{Run: b.Now(), Wall: time.Now()})
	})
	_, reports := listen(b.conn, b.subject.report(), func(r report, reply string) {
		b.receive(r)
		publish(b.conn, reply, struct{}{})
	})
	return errors.Join(join, chunks, clock, reports)
}

func (b *Backend) admit(a joinRequest) joinReply {
	b.mu.Lock()
	defer b.mu.Unlock()
	name := redact.Line(a.Name)
	if a.Protocol != messageVersion || a.Version != b.config.Version {
		refusal := fmt.Sprintf("agent %s is knee %s and the controller is knee %s: run the same version on both",
			name, redact.Line(a.Version), b.config.Version)
		b.failStart(errors.New(refusal), refusalGrace)
		return joinReply{Refusal: refusal}
	}
	index := slices.IndexFunc(b.members, func(m *member) bool { return m.id == a.ID })
	if index < 0 {
		if index = len(b.members); index == b.size {
			return joinReply{}
		}
		b.members = append(b.members, newMember(a.ID, b.unusedName(name), b.targets))
		b.members[index].host = a.Host
		b.command.Live = append(b.command.Live, index)
	}
	return joinReply{Share: backend.Partition{Index: index, Of: b.size}}
}

// unusedName appends #2, #3 and so on to the names of agents on the same host.
func (b *Backend) unusedName(wanted string) string {
	name := wanted
	for n := 2; slices.ContainsFunc(b.members, func(m *member) bool { return m.name == name }); n++ {
		name = fmt.Sprintf("%s#%d", wanted, n)
	}
	return name
}

// failStart keeps the first reason why the run cannot start, to take effect after a wait.
func (b *Backend) failStart(startErr error, wait time.Duration) {
	if b.startErr == nil {
		b.startErr, b.startErrAt = startErr, time.Now().Add(wait)
	}
}

// exited is called when the process of a launched agent has ended.
func (b *Backend) exited(name string, why error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range b.members {
		if m.name == name {
			m.ended = true
			return
		}
	}
	b.failStart(fmt.Errorf("agent %s: %w", name, why), 0)
}

func (b *Backend) prepared() (joined int, done bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropLostAgents()
	joined, done = len(b.members), len(b.members) == b.size
	var worstClockError time.Duration
	for _, m := range b.members {
		switch {
		case m.failure != "":
			return joined, false, fmt.Errorf("agent %s: %s", m.name, m.failure)
		case m.lost:
			return joined, false, fmt.Errorf("agent %s was lost before the run began", m.name)
		}
		done, worstClockError = done && m.status == ready, max(worstClockError, m.clockError)
	}
	switch {
	case done:
		b.lead = min(20*time.Millisecond+4*worstClockError+time.Duration(b.size)*500*time.Microsecond, 200*time.Millisecond)
	case joined == b.size:
	case b.startErr != nil && !time.Now().Before(b.startErrAt):
		err = b.startErr
	case b.supervisor == nil && b.Now() > joinTimeout:
		err = fmt.Errorf("only %d of %d agents came within %v: start knee agent --nats on more machines, or lower --agents",
			joined, b.size, joinTimeout)
	}
	return joined, done, err
}

func (b *Backend) sendHeartbeats() {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-b.closed:
			return
		case <-ticker.C:
			files := b.job.followedFiles()
			b.mu.Lock()
			b.command.Files = files
			b.send()
			b.mu.Unlock()
		}
	}
}

func (b *Backend) send() { publish(b.conn, b.subject.command(), b.command) }

// Apply implements backend.Backend.
func (b *Backend) Apply(spec backend.LoadSpec) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.command.Number++
	b.command.Spec = spec
	b.send()
}

// Halt implements backend.Backend.
func (b *Backend) Halt() {
	if b.conn != nil {
		b.mu.Lock()
		b.command.Halt = true
		b.send()
		b.mu.Unlock()
		for deadline := time.Now().Add(haltTimeout); !b.allFinished() && time.Now().Before(deadline); {
			time.Sleep(poll)
		}
		close(b.closed)
		b.heartbeats.Wait()
		_ = b.conn.FlushTimeout(time.Second) // the last acknowledgements
		b.conn.Close()
	}
	b.mu.Lock()
	for _, m := range b.members {
		if m.status != finished {
			b.lose(m)
		}
	}
	b.mu.Unlock()
	if b.supervisor != nil {
		b.supervisor.close()
	}
}

func (b *Backend) allFinished() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !slices.ContainsFunc(b.members, func(m *member) bool { return !m.lost && !m.ended && m.status != finished })
}
