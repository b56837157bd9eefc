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
	// hiringTime bounds the wait for agents that knee did not start itself.
	hiringTime = 2 * time.Minute
	// refusalTime is how long others may make up for an agent that was refused.
	refusalTime = 3 * time.Second
	// haltTime bounds the wait for the agents' last reports.
	haltTime = 5 * time.Second
	poll     = 20 * time.Millisecond
)

// Hiring is the task in a run's progress until all its agents have come.
const Hiring = "waiting for agents"

// Config says where a run's agents come from: Hosts and Local, or else Bus.
type Config struct {
	Hosts []string // as ssh takes them
	SSH   []string // the ssh command
	Local int      // processes on this machine

	Bus    Bus
	Agents int // to wait for on Bus

	Version string
}

// A Backend is the controller's side of a fleet. It implements backend.Backend.
type Backend struct {
	config   Config
	job      Job
	size     int
	targets  int
	epoch    time.Time
	subject  subject
	conn     *nats.Conn
	launcher *launcher // nil on the user's own NATS
	closed   chan struct{}
	beating  sync.WaitGroup

	mu        sync.Mutex
	members   []*member
	command   command
	trouble   error // why the run cannot start
	troubleAt time.Time
	lead      time.Duration
	// hearingSince is when reports began to come without a gap.
	hearingSince, heard time.Time
}

// New returns a crew that finds its agents when it is prepared.
func New(config Config, job Job) *Backend {
	return &Backend{
		config: config, job: job, targets: len(job.Plan.Targets), epoch: time.Now(), closed: make(chan struct{}),
		size: cmp.Or(len(config.Hosts)+config.Local, config.Agents),
	}
}

// Now implements backend.Backend.
func (c *Backend) Now() time.Duration { return time.Since(c.epoch) }

// Lead implements backend.Backend.
func (c *Backend) Lead() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lead
}

// Prepare implements backend.Backend.
func (c *Backend) Prepare(ctx context.Context) error {
	if err := c.connect(); err != nil {
		return err
	}
	run := rand.Text()
	fleet := fleetSubject(cmp.Or(c.config.Bus.Fleet, defaultFleet))
	c.subject = fleet.run(run)
	if err := c.subscribe(); err != nil {
		return err
	}
	c.beating.Go(c.beat)
	if c.launcher != nil {
		c.launcher.launch(c.config, c.left)
	}
	for tick := 0; ; tick++ {
		hired, done, err := c.prepared()
		if done || err != nil {
			return err
		}
		if hired < c.size && tick%5 == 0 {
			publish(c.conn, fleet.call(), call{Run: run})
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
}

func (c *Backend) connect() (err error) {
	if c.config.Bus.URL != "" {
		c.conn, err = c.config.Bus.connect()
		return err
	}
	if c.launcher, err = newLauncher(c.config.Bus.Fleet); err != nil {
		return err
	}
	c.conn, err = connect(c.launcher.nats.ClientURL(), nats.Token(c.launcher.nats.token))
	return err
}

func (c *Backend) subscribe() error {
	job, err := json.Marshal(c.job)
	if err != nil {
		return err
	}
	_, join := listen(c.conn, c.subject.join(), func(a application, reply string) {
		answer := c.hire(a)
		answer.JobSize = len(job)
		publish(c.conn, reply, answer)
	})
	_, chunks := listen(c.conn, c.subject.job(), func(offset int, reply string) {
		if offset >= 0 && offset < len(job) {
			publish(c.conn, reply, job[offset:min(offset+jobChunk, len(job))])
		}
	})
	_, clock := listen(c.conn, c.subject.clock(), func(_ struct{}, reply string) {
		publish(c.conn, reply, clockReading{Run: c.Now(), Wall: time.Now()})
	})
	_, reports := listen(c.conn, c.subject.report(), func(r report, reply string) {
		c.receive(r)
		publish(c.conn, reply, struct{}{})
	})
	return errors.Join(join, chunks, clock, reports)
}

func (c *Backend) hire(a application) place {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := redact.Line(a.Name)
	if a.Protocol != messageVersion || a.Version != c.config.Version {
		refusal := fmt.Sprintf("agent %s is knee %s and the controller is knee %s: run the same version on both",
			name, redact.Line(a.Version), c.config.Version)
		c.note(errors.New(refusal), refusalTime)
		return place{Refusal: refusal}
	}
	index := slices.IndexFunc(c.members, func(m *member) bool { return m.id == a.ID })
	if index < 0 {
		if index = len(c.members); index == c.size {
			return place{}
		}
		c.members = append(c.members, newMember(a.ID, c.unusedName(name), c.targets))
		c.members[index].host = a.Host
		c.command.Live = append(c.command.Live, index)
	}
	return place{Share: backend.Share{Index: index, Of: c.size}}
}

// unusedName tells apart agents that share a host, and so its name.
func (c *Backend) unusedName(wanted string) string {
	name := wanted
	for n := 2; slices.ContainsFunc(c.members, func(m *member) bool { return m.name == name }); n++ {
		name = fmt.Sprintf("%s#%d", wanted, n)
	}
	return name
}

// note keeps the first reason why the run cannot start, to take effect after a wait.
func (c *Backend) note(trouble error, wait time.Duration) {
	if c.trouble == nil {
		c.trouble, c.troubleAt = trouble, time.Now().Add(wait)
	}
}

// left is told when the process of a launched agent has ended.
func (c *Backend) left(name string, why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		if m.name == name {
			m.ended = true
			return
		}
	}
	c.note(fmt.Errorf("agent %s: %w", name, why), 0)
}

func (c *Backend) prepared() (hired int, done bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.judgeSilence()
	hired, done = len(c.members), len(c.members) == c.size
	var farthest time.Duration
	for _, m := range c.members {
		switch {
		case m.failure != "":
			return hired, false, fmt.Errorf("agent %s: %s", m.name, m.failure)
		case m.lost:
			return hired, false, fmt.Errorf("agent %s was lost before the run began", m.name)
		}
		done, farthest = done && m.stage == ready, max(farthest, m.clockError)
	}
	switch {
	case done:
		c.lead = min(20*time.Millisecond+4*farthest+time.Duration(c.size)*500*time.Microsecond, 200*time.Millisecond)
	case hired == c.size:
	case c.trouble != nil && !time.Now().Before(c.troubleAt):
		err = c.trouble
	case c.launcher == nil && c.Now() > hiringTime:
		err = fmt.Errorf("only %d of %d agents came within %v: start knee agent --nats on more machines, or lower --agents",
			hired, c.size, hiringTime)
	}
	return hired, done, err
}

func (c *Backend) beat() {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-c.closed:
			return
		case <-ticker.C:
			c.mu.Lock()
			c.send()
			c.mu.Unlock()
		}
	}
}

func (c *Backend) send() { publish(c.conn, c.subject.command(), c.command) }

// Apply implements backend.Backend.
func (c *Backend) Apply(order backend.LoadSpec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.command.Number++
	c.command.Order = order
	c.send()
}

// Halt implements backend.Backend.
func (c *Backend) Halt() {
	if c.conn != nil {
		c.mu.Lock()
		c.command.Halt = true
		c.send()
		c.mu.Unlock()
		for deadline := time.Now().Add(haltTime); !c.allFinished() && time.Now().Before(deadline); {
			time.Sleep(poll)
		}
		close(c.closed)
		c.beating.Wait()
		_ = c.conn.FlushTimeout(time.Second) // the last acknowledgements
		c.conn.Close()
	}
	c.mu.Lock()
	for _, m := range c.members {
		if m.stage != finished {
			c.lose(m)
		}
	}
	c.mu.Unlock()
	if c.launcher != nil {
		c.launcher.close()
	}
}

func (c *Backend) allFinished() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(c.members, func(m *member) bool { return !m.lost && !m.ended && m.stage != finished })
}
