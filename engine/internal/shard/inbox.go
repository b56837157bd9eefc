package shard

import "sync"

// An inbox holds what other goroutines want done on the shard.
type inbox struct {
	mu     sync.Mutex
	queued []func()
	spare  []func()
	closed bool
}

// Post runs f on the shard, unless that has ended.
func (s *Shard) Post(f func()) { s.post(f) }

// post reports whether f will run.
func (s *Shard) post(f func()) bool {
	s.inbox.mu.Lock()
	defer s.inbox.mu.Unlock()
	if s.inbox.closed {
		return false
	}
	// Wake under the lock, so that it cannot race with the driver's Close.
	if s.inbox.queued = append(s.inbox.queued, f); len(s.inbox.queued) == 1 {
		s.driver.Wake()
	}
	return true
}

func (s *Shard) runPosted() {
	s.inbox.mu.Lock()
	posted := s.inbox.queued
	s.inbox.queued = s.inbox.spare
	s.inbox.mu.Unlock()
	for _, f := range posted {
		s.readClock()
		f()
	}
	clear(posted)
	s.inbox.spare = posted[:0]
}

// closeInbox runs what was posted in time, and refuses the rest.
func (s *Shard) closeInbox() {
	s.inbox.mu.Lock()
	s.inbox.closed = true
	s.inbox.mu.Unlock()
	s.runPosted()
}
