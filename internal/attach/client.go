package attach

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/presets/plan"
)

// ErrNoRun says that nothing is running under an ID.
var ErrNoRun = errors.New("no such run")

// A Refusal is a run's reason for not doing what it was asked.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// IDs lists this user's runs on this machine, and removes the sockets of dead ones.
func IDs() ([]int, error) {
	dir, err := folder()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	var ids []int
	for _, entry := range entries {
		name, isSocket := strings.CutSuffix(entry.Name(), socketSuffix)
		id, notNumber := strconv.Atoi(name)
		if !isSocket || notNumber != nil {
			continue
		}
		if conn, err := dial(socketPath(dir, id)); err == nil {
			conn.Close()
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

func dial(path string) (net.Conn, error) {
	conn, err := net.DialTimeout("unix", path, exchangeTimeout)
	if errors.Is(err, errRefused) {
		_ = os.Remove(path)
		return nil, ErrNoRun
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil, ErrNoRun
	}
	return conn, err
}

// A Client is a session.Run in another process.
type Client struct {
	id     int
	path   string
	stream net.Conn
	done   chan struct{}

	mu     sync.Mutex
	latest update
	plan   plan.Plan
}

// Dial attaches to a run.
func Dial(id int) (*Client, error) {
	dir, err := folder()
	if err != nil {
		return nil, err
	}
	c := &Client{id: id, path: socketPath(dir, id), done: make(chan struct{})}
	var updates *gob.Decoder
	if c.stream, updates, err = c.send(request{Operation: watch}); err != nil {
		return nil, err
	}
	_ = c.stream.SetDeadline(time.Time{})
	c.plan = c.latest.Plan
	go func() {
		defer close(c.done)
		for c.receive(updates) == nil {
			continue
		}
	}()
	return c, nil
}

// send sends a request on a connection of its own, and takes in the first update.
func (c *Client) send(r request) (net.Conn, *gob.Decoder, error) {
	conn, err := dial(c.path)
	if err != nil {
		return nil, nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(exchangeTimeout))
	r.Version = version
	_ = gob.NewEncoder(conn).Encode(r) // a failure shows as the lack of an answer
	updates := gob.NewDecoder(conn)
	if err := c.receive(updates); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, updates, nil
}

func (c *Client) receive(updates *gob.Decoder) error {
	var u update
	if err := updates.Decode(&u); err != nil {
		return fmt.Errorf("run %d does not answer: is its process suspended?", c.id)
	}
	if u.Refusal != "" {
		return Refusal(u.Refusal)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if u.State.Seq >= c.latest.State.Seq && !c.latest.Over {
		c.latest = u
	}
	return nil
}

func (c *Client) do(r request) error {
	conn, _, err := c.send(r)
	if errors.Is(err, ErrNoRun) {
		return engine.ErrEnded
	}
	if err != nil {
		return err
	}
	return conn.Close()
}

func (c *Client) read() update {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest
}

// ID returns the run's ID, which is its PID.
func (c *Client) ID() int { return c.id }

// Detached reports whether the run has left its terminal.
func (c *Client) Detached() bool { return c.read().Detached }

// Expiry returns when a run that has lost its terminal and is paused will end. It is zero for any other.
func (c *Client) Expiry() time.Time { return c.read().Expiry }

// Plan returns the run's plan, without secrets.
func (c *Client) Plan() plan.Plan { return c.plan }

// RegisterDashboard tells the run that a dashboard is open, until leave is called or either process ends.
func (c *Client) RegisterDashboard() (leave func(), err error) {
	conn, _, err := c.send(request{Operation: registerDashboard})
	if err != nil {
		return nil, err
	}
	go func() { <-c.done; conn.Close() }()
	return func() { conn.Close() }, nil
}

// LeaveRunning tells a run that has lost its terminal that it is left going on purpose.
func (c *Client) LeaveRunning() error { return c.do(request{Operation: leaveRunning}) }

// Ending says how the run ended. After Done, ok is false if its process died.
func (c *Client) Ending() (ending SaveResult, ok bool) {
	u := c.read()
	return u.Ending, u.Over
}

// State implements session.Run.
func (c *Client) State() session.State { return c.read().State }

// Set implements session.Run.
func (c *Client) Set(settings ...session.Setting) error {
	return c.do(request{Operation: set, Settings: settings})
}

// Pause implements session.Run.
func (c *Client) Pause(paused bool) error { return c.do(request{Operation: pause, Paused: paused}) }

// Find implements session.Run.
func (c *Client) Find(by engine.Knob) error { return c.do(request{Operation: find, By: by}) }

// CancelFind implements session.Run.
func (c *Client) CancelFind() error { return c.do(request{Operation: cancelFind}) }

// Watch implements session.Run.
func (c *Client) Watch(target int, source string) error {
	return c.do(request{Operation: addWatch, Target: target, Source: source})
}

// Stop implements session.Run. It waits until the report is saved. Cancelling ctx ends
// only that wait: requests in flight still get their full timeout.
func (c *Client) Stop(ctx context.Context) session.State {
	if err := c.do(request{Operation: stop}); err == nil || errors.Is(err, engine.ErrEnded) {
		select {
		case <-c.done:
		case <-ctx.Done():
		}
	}
	return c.State()
}

// Done implements session.Run. It is also closed when the run's process dies.
func (c *Client) Done() <-chan struct{} { return c.done }

// Close disconnects without stopping the run.
func (c *Client) Close() {
	c.stream.Close()
	<-c.done
}
