package http

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/internal/cookie"
)

// login runs one user's login, on any goroutine.
func (sc *script) login(ctx context.Context, user int32) (time.Duration, error) {
	c, main := sc.clients.take(sc), sc.main
	defer sc.clients.give(c)
	began := main.run.Now()
	latency, err := sc.program.Login(ctx, user, c.random, c.send)
	if sc.program.Journeys != nil {
		sc.program.LoggedIn(user, began, err == nil)
	}
	if err != nil { // the next attempt starts without cookies
		main.jars.Update(user, func(*cookie.Jar) *cookie.Jar { return nil })
	}
	return latency, err
}

// loginWorkload is a workload of any protocol, with a setup and a login in front of it.
type loginWorkload struct {
	protocol.Workload
	script *script
	// first is the latency of the first user's login, until its connection has taken it.
	first atomic.Pointer[time.Duration]
}

func (b *loginWorkload) Describe() protocol.Description {
	d, sc := b.Workload.Describe(), b.script
	d.Secrets = slices.Concat(d.Secrets, sc.main.secrets)
	if sc.describe(&d); d.Login != nil {
		d.Login.Run, d.Login.OnRefusal = b.login, sc.again.Statuses != nil
	}
	own := d.Trace
	d.Trace = func(show func(protocol.Trace)) {
		if sc.trace(show); own != nil {
			own(show)
		}
	}
	return d
}

// Prepare logs the first user in, since a protocol may ask the target something as that user.
func (b *loginWorkload) Prepare(ctx context.Context, run protocol.Run) error {
	sc := b.script
	sc.main.attach(loginRun{run})
	run, err := sc.prepare(ctx, run)
	if err != nil {
		return err
	}
	if sc.hasLogin {
		latency, err := b.login(ctx, 0)
		if err != nil {
			return err
		}
		b.first.Store(&latency)
	}
	if err := b.Workload.Prepare(ctx, run); err != nil {
		return errors.New(redact.HideCaptured(protocol.Cause(err), sc.main.secretsOf(0)))
	}
	return nil
}

func (b *loginWorkload) login(ctx context.Context, user int32) (time.Duration, error) {
	if user == 0 {
		if latency := b.first.Swap(nil); latency != nil {
			return *latency, nil
		}
	}
	latency, err := b.script.login(ctx, user)
	w := b.script.main
	to := cookie.URL{Host: hostnameOf(w.url.Host), Path: []byte(w.url.Resource), Secure: w.url.TLS, Backend: true}
	b.script.program.SetCookies(user, string(w.jars.Load(user).Append(nil, nil, to, time.Now())))
	return latency, err
}

// maxIdle is how long a client keeps its connections for the next login. It is below any server's idle time-out.
const maxIdle = 500 * time.Millisecond

// A clientPool lets many users log in over a few connections.
type clientPool struct {
	mu     sync.Mutex
	idle   []*client
	closed bool
}

func (p *clientPool) take(sc *script) *client {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return sc.newClient()
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	c.expiry.Stop()
	return c
}

func (p *clientPool) give(c *client) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.close()
		return
	}
	p.idle = append(p.idle, c)
	c.expiry = time.AfterFunc(maxIdle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, c); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			c.close()
		}
	})
}

func (p *clientPool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.expiry.Stop()
		c.close()
	}
	p.idle, p.closed = nil, true
}
