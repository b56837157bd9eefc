package shard

import (
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
)

const (
	// Bounds on concurrent logins, over all of a target's shards in one process.
	fewestLogins, firstLogins, mostLogins = 2, 8, 512
	// A login that takes this much longer than twice the quickest has queued at the target.
	loginSlack = 50 * time.Millisecond
	// The wait after a failed login doubles from the first to the longest.
	firstLoginWait, loginWaitDoublings = time.Second, 4
)

// logins is an adaptive limit on concurrent logins. Password hashing is slow on purpose, so users who
// all logged in at once would time out. The window widens while logins get no slower.
type logins struct {
	running, window int
	quickest        time.Duration
	slow            bool // the last one queued at the target, or failed
}

func (s *Shard) canStartLogin() bool {
	return s.journeys.toLogIn.len() > 0 && s.logins.running < s.logins.window
}

func (all *journeys) queueLogin(user int32) {
	u, state := &all.users[user], loggingIn
	if u.failures > 0 {
		state = retrying
	}
	all.set(u, state)
	*all.toLogIn.push() = user
}

func (s *Shard) partOf(logins int) int { return max(logins/s.config.Count, 1) }

func (s *Shard) startLogins() {
	all := s.journeys
	for s.canStartLogin() {
		user := *all.toLogIn.pop()
		if !s.holdsRightUser(user) || s.ending.begun && all.waiting.len() == 0 {
			s.placeIdleUser(user)
			continue
		}
		s.logins.running++
		s.login(user, func(latency time.Duration, err error) { s.loggedIn(user, latency, err) })
	}
}

// login logs a user in on another goroutine, and then calls done on the shard.
func (s *Shard) login(user int32, done func(time.Duration, error)) {
	number := s.journeys.users[user].number
	s.goroutines.Go(func() {
		latency, err := s.config.Description.Login.Run(s.ctx, number)
		s.Post(func() {
			if !s.halted {
				s.readClock()
				if s.recordLogin(latency, err); err != nil {
					cause := s.safeCause(number, err.Error())
					s.recording.Logins.AddError(cause, 1)
					s.keepError(number, cause, err)
				}
				done(latency, err)
			}
		})
	})
}

// fitLoginWindow adjusts the window after a login has ended. more says that others are queued.
func (s *Shard) fitLoginWindow(latency time.Duration, err error, more bool) {
	l := &s.logins
	if err == nil && (l.quickest == 0 || latency < l.quickest) {
		l.quickest = latency
	}
	l.running, l.slow = l.running-1, err != nil || latency > 2*l.quickest+loginSlack
	if l.slow {
		l.window = max(l.window-1, s.partOf(fewestLogins))
	} else if more {
		l.window = min(l.window+1, s.partOf(mostLogins))
	}
}

func (s *Shard) loggedIn(user int32, latency time.Duration, err error) {
	all := s.journeys
	u := &all.users[user]
	if s.fitLoginWindow(latency, err, all.toLogIn.len() > 0); err == nil {
		u.failures = 0
		s.placeIdleUser(user)
		return
	}
	wait := firstLoginWait << min(u.failures, loginWaitDoublings)
	u.failures = min(u.failures, loginWaitDoublings) + 1
	all.needsMatch = true
	all.sleep(user, loggedOut, s.now, wait+time.Duration(s.config.Rand.Int64N(int64(wait/2))))
}

// recordLogin counts a login. Logins belong to no step: most precede the load.
func (s *Shard) recordLogin(latency time.Duration, err error) {
	figures := s.recording.bin(backend.Key{Kind: backend.Logins})
	if figures.Requests.Due++; err == nil {
		figures.Requests.OK++
		figures.Latency.Record(latency)
		return
	}
	figures.Requests.Failed++
}

// connLogin returns the login that precedes each dial, or nil.
func (s *Shard) connLogin() *protocol.Login {
	if s.journeys != nil {
		return nil
	}
	return s.config.Description.Login
}

// loginExpired reports whether a connection is to make way for one with a new login.
func (c *conn) loginExpired() bool {
	const goldenRatio = 0.6180339887 // its multiples spread users evenly
	s := c.pool.shard
	login := s.connLogin()
	_, chance := math.Modf(float64(c.user) * goldenRatio)
	if login == nil || login.Every == 0 {
		return false
	}
	nextLook := time.Second
	if login.Every < briefLogin {
		nextLook = tickEvery
	}
	return s.now-c.since >= max(protocol.Renewal(login.Every, chance)-nextLook, protocol.Renewal(login.Every, 0))
}

// briefLogin is the login lifetime below which a connection's once-a-second tick is too coarse.
const briefLogin = time.Minute

func (s *Shard) renewBriefLogins() {
	if login := s.connLogin(); login == nil || login.Every == 0 || login.Every >= briefLogin {
		return
	}
	for _, p := range s.pools {
		for i := 0; i < len(p.conns); i++ { //nolint:intrange // the pool shrinks
			if c := p.conns[i]; c.state == open && c.loginExpired() {
				c.Retire()
			}
		}
	}
}

// resendWithNewLogin replaces a connection whose login has expired at the target, and sends the
// request on another. It reports false for any other failure.
func (s *Shard) resendWithNewLogin(sent *sentRequest) bool {
	about, login := &s.config.Description, s.connLogin()
	if login == nil || !login.OnRefusal || sent.Status == 0 || sent.Status != about.Unauthenticated || !sent.conn.succeeded {
		return false
	}
	if i := slices.IndexFunc(about.Counters, func(c protocol.Counter) bool { return c.Name == "resent" }); i >= 0 {
		s.Count(&sent.Request, i, 1)
	}
	sent.conn.Retire()
	s.Resend(&sent.Request)
	return true
}

// LoginAndResend implements protocol.Shard.
func (s *Shard) LoginAndResend(r *protocol.Request, cause string) {
	sent := s.inFlight.find(r.ID)
	if sent == nil {
		return
	}
	refused, user, since := sent.requeued(), sent.owner, s.now
	sent.conn.answered(r.Sent, false)
	s.removeSent(sent)
	u := &s.journeys.users[user]
	u.refused = &refused
	s.journeys.set(u, loggingInAgain)
	s.login(user, func(_ time.Duration, err error) {
		u := &s.journeys.users[user]
		u.refused = nil
		s.journeys.set(u, requesting)
		// The login is no part of the request's latency.
		refused.Due, refused.Sent = refused.Due+s.now-since, refused.Sent+s.now-since
		switch {
		case err != nil:
			s.recording.counts(refused.Period).AddError(s.safeCause(refused.User, cause), 1)
			s.end(&refused.Request, user, protocol.Failed)
		case s.isRetired(u):
			s.end(&refused.Request, user, protocol.Cancelled)
		default:
			refused.Hops, refused.Status = max(refused.Hops+1, refused.Hops), 0
			*s.pool(refused.Endpoint).again.push() = refused
		}
	})
}
