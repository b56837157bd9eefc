package serve

import (
	"context"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	databaseTime   = time.Second // what /blocking and /async wait for, unless the query says
	maxPoolThreads = 1000
	threadIdle     = 20 * time.Second
)

func newAsync(s *countedTarget) http.Handler {
	return s.replying(databaseTime, func(r *http.Request, wait time.Duration) bool { return sleep(r.Context(), wait) })
}

func newBlocking(s *countedTarget) http.Handler {
	p := newPool(s.ctx, s.config, &s.gauges.poolThreads)
	return s.replying(databaseTime, func(r *http.Request, wait time.Duration) bool {
		return p.run(r.Context(), func() { sleep(r.Context(), wait) })
	})
}

// A pool runs work on threads of the operating system. Like .NET's, it starts a
// few on demand, and adds the rest one at a time while work is waiting.
type pool struct {
	ctx     context.Context
	work    chan func()
	threads *atomic.Int64
	// Starting a thread takes a token. prompt holds one for each of the first few threads, returned
	// when that thread exits. slow offers one at each growth interval.
	prompt, slow chan struct{}
}

func newPool(ctx context.Context, config Config, threads *atomic.Int64) *pool {
	p := &pool{ctx, make(chan func()), threads, make(chan struct{}, config.PoolThreads), make(chan struct{})}
	for range config.PoolThreads {
		p.prompt <- struct{}{}
	}
	go p.grow(max(config.PoolGrowth, time.Millisecond))
	return p
}

func (p *pool) grow(every time.Duration) {
	for sleep(p.ctx, every) {
		if p.threads.Load() < maxPoolThreads {
			select {
			case p.slow <- struct{}{}:
			default: // nothing is waiting
			}
		}
	}
}

// run waits for a thread and then for the work. It reports whether that was done.
func (p *pool) run(ctx context.Context, work func()) bool {
	done := make(chan struct{})
	job := func() {
		defer close(done)
		work()
	}
	select {
	case p.work <- job:
	case <-p.prompt:
		go func() {
			p.thread(job)
			p.prompt <- struct{}{}
		}()
	case <-p.slow:
		go p.thread(job)
	case <-ctx.Done():
		return false
	}
	<-done
	return true
}

func (p *pool) thread(job func()) {
	runtime.LockOSThread() // never unlocked, so that the thread exits with its goroutine
	p.threads.Add(1)
	defer p.threads.Add(-1)
	for {
		job()
		select {
		case job = <-p.work:
		case <-time.After(threadIdle):
			return
		case <-p.ctx.Done():
			return
		}
	}
}
