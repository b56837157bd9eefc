// Package shard is the engine's hot path. A shard is one goroutine that owns its
// users, connections, timers and figures, so a request meets no lock, channel or
// allocation. Other goroutines reach it only through Post.
package shard

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

const (
	forever = backend.Forever
	// tickEvery is the interval of periodic work. Each tick visits a tenth of the connections, so that a
	// million of them cause no pause.
	tickEvery      = 100 * time.Millisecond
	ticksPerSecond = int(time.Second / tickEvery)
)

// Config is what a shard is started with.
type Config struct {
	backend.Limits
	Workload     protocol.Workload
	Description  protocol.Description
	Driver       driver.Kind
	Epoch        time.Time // the zero of the run's clock
	Rand         *rand.Rand
	Index, Count int
	// Budget is the number of requests left under the target's request limit, or nil.
	Budget *atomic.Int64
	// Returned is shared by a target's shards.
	Returned *Returned
	// Files is how many more file descriptors the process's connections may take, or nil.
	Files *atomic.Int64
	// RepliesEnd is shared by a target's shards. It marks the operations whose held replies are not endless.
	RepliesEnd []atomic.Bool
	// Claims is a lock for each journey user, so that only one shard runs it at a time.
	Claims *protocol.PerUser[atomic.Bool]
}

// A Shard makes part of one target's load.
type Shard struct {
	config   Config
	driver   driver.Driver
	worker   protocol.Worker
	router   protocol.Router          // nil unless the worker is one
	tracker  protocol.DeliveryTracker // likewise
	finisher protocol.Finisher        // likewise
	streamer protocol.Streamer        // nil without streams

	now      time.Duration
	reached  time.Duration // all that fell due before this has been queued
	spec     Spec
	upcoming []Spec // those whose time has not come
	window   int    // the most requests in flight on one connection
	users    users
	journeys *journeys // nil unless the workload has them
	logins   logins
	pacer    pacer
	drawn    []int64 // requests by operation, or else journeys
	ending   ending
	batches  batches

	wakeDelay wakeDelay

	pools          []*pool
	primaries      int
	inFlight       sentList
	held           heldReplies
	dialer         dialer
	parsing        *conn   // whose bytes a codec is reading
	controlPending []*conn // have control bytes to send
	leaving        []*conn // retired, with nothing in flight
	retired        map[*conn]struct{}
	open           int
	standingBy     int // of the open ones, those that have no socket yet
	peak           int // most open sockets since the last report

	// Scratch space for the connection at hand.
	out, piece, sealed, plain []byte
	splices                   []splice // at offsets in out
	splicedBytes              int
	// A connection may keep a buffer of unparsed bytes for long. Control buffers come back
	// within the round, and may be large: HTTP/2 sends the rest of an upload in them.
	unparsedBuffers, controlBuffers buffers
	spareControls                   freeList[controlBytes]

	recording, collected *deltaBuffer
	failures             failures
	busy, busyAtTick     time.Duration
	saturated            bool
	lastActive           time.Duration
	ticks                int
	nextTick             time.Duration
	spread, nextSpread   stats.RepliesPerConn

	ctx        context.Context // ends with the shard
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
	inbox      inbox
	halted     bool
	err        error
	done       chan struct{}
}

// Start starts a shard, which is idle until it follows a spec.
func Start(config Config) (*Shard, error) {
	s := &Shard{
		config:          config,
		drawn:           make([]int64, max(len(config.Description.Operations), 1)+len(config.Description.LaterOperations)),
		recording:       newDeltaBuffer(),
		collected:       newDeltaBuffer(),
		retired:         map[*conn]struct{}{},
		done:            make(chan struct{}),
		unparsedBuffers: buffers{largest: 256 << 10},
		controlBuffers:  buffers{largest: 32 << 20},
	}
	s.spec.Until, s.spec.CountFrom, s.pacer.due = forever, forever, forever
	s.ending = ending{sendBy: forever, spentAt: forever}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	started := make(chan error)
	go func() {
		defer close(s.done)
		var err error
		s.driver, err = config.Driver.New()
		if err == nil {
			s.newWorker()
		}
		started <- err
		if err == nil {
			s.run()
		}
	}()
	if err := <-started; err != nil {
		s.cancel()
		return nil, err
	}
	return s, nil
}

func (s *Shard) newWorker() {
	s.readClock()
	s.worker = s.config.Workload.NewWorker(s)
	s.router, _ = s.worker.(protocol.Router)
	s.finisher, _ = s.worker.(protocol.Finisher)
	if slices.Contains(s.config.Description.Timers, stats.Silence) {
		s.streamer, _ = s.worker.(protocol.Streamer)
	}
	s.tracker, _ = s.worker.(protocol.DeliveryTracker)
	if all := s.config.Description.Journeys; all != nil {
		s.journeys = &journeys{worker: s.worker.(protocol.JourneyWorker), thinking: protocol.MeanThinking(all), pausedAt: s.now}
		s.drawn = make([]int64, len(all))
	}
	if connector, ok := s.driver.(driver.Connector); ok && s.connLogin() == nil {
		s.dialer.driver = connector
		s.dialer.direct, _ = s.worker.(protocol.DirectDialer)
	}
	s.logins.window = s.partOf(firstLogins)
	s.setEndpoints([]protocol.Endpoint{{Role: protocol.Primary}})
}

func (s *Shard) readClock() { s.now = time.Since(s.config.Epoch) }

func (s *Shard) run() {
	defer s.finish()
	for woke := s.now; !s.halted; {
		readUpTo := s.now
		s.driver.Flush()
		s.readClock()
		s.busy += s.now - woke
		if s.err = s.sleep(); s.err != nil {
			return
		}
		woke = s.now
		// What is due goes out before replies are read, or it would wait for them.
		if s.pacer.due <= s.now || len(s.upcoming) > 0 {
			s.advance()
			s.send()
			s.driver.Flush()
		}
		s.driver.Dispatch()
		s.runPosted()
		s.readClock()
		s.advance()
		s.expire(readUpTo)
		s.tendConnections()
		s.send()
	}
}

func (s *Shard) sleep() error {
	began, timeout := s.now, s.wakeDelay.shorten(max(s.nextAlarm()-s.now, 0))
	err := s.driver.Wait(timeout)
	s.readClock()
	s.wakeDelay.learn(timeout, s.now-began)
	return err
}

func (s *Shard) nextAlarm() time.Duration {
	if len(s.controlPending) > 0 || len(s.leaving) > 0 || s.canSend() || s.canDial() {
		return s.now
	}
	next := min(s.nextTick, s.pacer.due, s.nextUserDue(), s.dialer.backingOff.next(), s.nextExpiry())
	if s.journeys != nil {
		next = min(next, s.nextJourneyAlarm())
	}
	if len(s.upcoming) > 0 {
		next = min(next, s.upcoming[0].At)
	}
	if !s.ending.begun {
		next = min(next, s.spec.Until)
	}
	return next
}

// advance queues what has fallen due, and adopts each spec at its time.
func (s *Shard) advance() {
	for len(s.upcoming) > 0 && s.upcoming[0].At <= s.now {
		spec := s.upcoming[0]
		s.upcoming = s.upcoming[1:]
		s.pace(spec.At, true)
		s.send() // before the new spec closes any connections
		s.adopt(spec)
	}
	s.pace(s.now+1, false)
	s.reached = s.now
}

func (s *Shard) adopt(spec Spec) {
	old := s.spec
	s.spec = spec
	if spec.Restarts != old.Restarts {
		s.dropBacklog()
	}
	if spec.Share != old.Share {
		for _, p := range s.pools {
			p.renumber(old.Slots)
		}
	}
	s.users.ceiling.follow(&s.spec, old.Pacing != backend.Closed)
	if s.users.firstNew = 0; old.Pacing == backend.Closed {
		s.users.firstNew = old.Users
	}
	s.fitPools()
	if (spec.Rebalanced || old.Rebalanced) && spec.Users == old.Users && spec.Pacing == old.Pacing && s.journeys == nil {
		s.disownMoved()
	}
	s.fitUsers(old.Pacing == backend.Closed)
	if spec.HandOverTo != nil {
		s.handOver(spec.HandOverTo)
	}
	if len(spec.Slots) == 0 {
		s.dropStranded()
	}
	if s.journeys != nil {
		s.followSpec(&old)
	}
	s.pacer.follow(&s.spec, s.spec.from, s.reached, s.config.Rand)
}

func (s *Shard) tendConnections() {
	if s.now >= s.nextTick {
		s.tick()
	}
	if len(s.leaving) > 0 {
		leaving := s.leaving
		s.leaving = nil
		for _, c := range leaving {
			c.tryLeave()
		}
	}
	s.dialMore()
}

func (s *Shard) tick() {
	s.saturated = s.busy-s.busyAtTick > (s.now-s.nextTick+tickEvery)*9/10
	s.busyAtTick, s.nextTick = s.busy, s.now+tickEvery
	s.ticks++
	s.sizeBatches()
	s.reclaim()
	s.expireOpenings()
	s.reviewHeld()
	s.sampleSilence()
	s.replaceHeld()
	s.renewBriefLogins()
	if s.tracker != nil {
		s.tracker.Tick()
	}
	if s.journeys != nil {
		s.tickJourneys()
	}
	for c := range s.retired {
		c.tryLeave()
	}
	turn := s.ticks % ticksPerSecond
	for _, p := range s.pools {
		for i := turn; i < len(p.conns); i += ticksPerSecond {
			p.conns[i].tick()
		}
		if p.limit.reached {
			p.holdAtLimit()
		}
		if s.ticks%shrinkTicks == 0 {
			p.shrink()
			p.tidy()
		}
	}
	if turn == 0 {
		s.spread, s.nextSpread = s.nextSpread, stats.RepliesPerConn{}
	}
}

// Apply gives the shard a spec to adopt at spec.At.
func (s *Shard) Apply(spec Spec) {
	// A spec that arrives this late starts its schedule now, or there would be a burst.
	const stale = 250 * time.Millisecond
	if spec.from = time.Since(s.config.Epoch); spec.from-spec.At < stale {
		spec.from = spec.At
	}
	s.Post(func() { s.upcoming = append(s.upcoming, spec) })
}

// SetEndpoints replaces the target's endpoints.
func (s *Shard) SetEndpoints(endpoints []protocol.Endpoint) {
	s.Post(func() { s.setEndpoints(endpoints) })
}

// Halt makes the shard cancel what is in flight, close everything and end.
func (s *Shard) Halt() { s.Post(func() { s.halted = true }) }

// Done is closed when the shard has ended.
func (s *Shard) Done() <-chan struct{} { return s.done }
