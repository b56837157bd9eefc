package http

import (
	"bytes"
	"errors"
	"io"
	nethttp "net/http"
	"slices"
	"syscall"
	"time"

	"github.com/knee/knee/engine/protocol"
)

const (
	tickPeriod = 1100 * time.Millisecond // the most between two calls of Codec.Tick
	// raceWindow is the longest that a request and a close are assumed to be in flight past each other.
	raceWindow = time.Second
	// minIdle is shorter than any server's idle time-out.
	minIdle = 10 * time.Millisecond
	// usualMinIdle is just under the shortest default idle time-out of common servers.
	usualMinIdle = 900 * time.Millisecond
	// maxRaceRetries limits the retries after a keep-alive connection has died, as in curl.
	maxRaceRetries = 5
)

// idleTimer tracks how long an HTTP/1.1 connection is idle, since servers close idle connections.
type idleTimer struct {
	since time.Duration // the last reply, or the opening
	// limit is the idle time after which the connection is not reused, or 0.
	limit time.Duration
	// busy is set from the first request after a pause until the next reply is complete.
	busy   bool
	sentAt time.Duration
}

// readKeepAlive takes a header such as "timeout=5, max=100".
func (i *idleTimer) readKeepAlive(value []byte) {
	for item := range bytes.SplitSeq(value, []byte(",")) {
		name, number, _ := bytes.Cut(item, []byte("="))
		if seconds, ok := parseLength(bytes.Trim(number, " \t\""), 10); ok && named(bytes.TrimSpace(name), "timeout") {
			timeout := time.Duration(min(seconds, 1e6)) * time.Second
			i.limit = timeout - min(timeout/4, raceWindow)
		}
	}
}

func (i *idleTimer) expiredAt(t time.Duration) bool {
	return !i.busy && i.limit > 0 && t-i.since >= i.limit
}

// closeRaced detects the keep-alive race: a close that arrives now was probably sent before the
// request arrived. Any other close is a failure of the request.
func (i *idleTimer) closeRaced(now time.Duration) bool {
	return i.busy && i.pause() >= minIdle && now-i.sentAt < min(i.pause(), raceWindow)
}

func (i *idleTimer) pause() time.Duration { return i.sentAt - i.since }

// lostRace detects the race from the kernel's error, or else by timing. A request that was read counts only
// after a pause as long as an idle time-out: a proxy may have read it as the server closed.
func (h *http1Codec) lostRace(err error) bool {
	dropped := errors.Is(err, protocol.ErrClosedAfterReading) && h.idle.pause() < max(usualMinIdle, h.worker.longestPause*9/10)
	return errors.Is(err, protocol.ErrClosedBeforeReading) || !dropped && h.idle.closeRaced(h.worker.shard.Now())
}

func (h *http1Codec) Opened(c protocol.Conn) { h.conn, h.idle.since = c, h.worker.shard.Now() }

// Tick replaces a connection ahead of its time-out, so that no request waits for the new one.
func (h *http1Codec) Tick(c protocol.Conn) error {
	if now := h.worker.shard.Now(); c.Oldest() == nil && now-h.idle.since >= tickPeriod && h.idle.expiredAt(now+tickPeriod) {
		c.Retire()
	}
	return nil
}

// canWrite reports whether r may be written. If the connection's time-out is near, r moves to another.
func (h *http1Codec) canWrite(r *protocol.Request) bool {
	shard := h.worker.shard
	if h.idle.busy || h.conn.Oldest() != r {
		return true
	}
	if !h.idle.expiredAt(shard.Now()) {
		h.idle.busy, h.idle.sentAt = true, shard.Now()
		return true
	}
	h.state = expired
	h.conn.Retire()
	shard.Post(h.moveUnwritten)
	return false
}

func (h *http1Codec) moveUnwritten() {
	if h.state != expired {
		return
	}
	h.state = afterLastReply
	if r := h.conn.Oldest(); r != nil {
		h.worker.shard.Resend(r)
	}
}

func (h *http1Codec) Closed(_ protocol.Conn, err error) {
	closedByTarget := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	switch w := h.worker; {
	case h.state == expired:
		h.moveUnwritten()
	case h.state == inBodyUntilClose && errors.Is(err, io.EOF):
		h.endReply()
	case closedByTarget && !h.statusBegun && h.headBytes == 0 && h.proxyHungUp():
		for r := h.conn.Oldest(); r != nil; r = h.conn.Oldest() {
			w.proxyReuse.closes.Store(true)
			w.resend(r)
		}
	case closedByTarget && !h.statusBegun && h.headBytes == 0 && h.lostRace(err):
		for r := h.conn.Oldest(); r != nil && w.resends(r) < maxRaceRetries && w.requestFor(r).idempotent(); r = h.conn.Oldest() {
			w.resend(r)
		}
	}
}

// timedOutIdle reports a 408 with which the target closed the connection before r arrived.
func (h *http1Codec) timedOutIdle(r *protocol.Request) bool {
	return h.closing && h.reply.status == nethttp.StatusRequestTimeout && !h.reply.expected &&
		h.worker.resends(r) < maxRaceRetries && h.idle.closeRaced(h.worker.shard.Now())
}

// idempotent reports a request that does no harm if the target gets it twice.
func (q *request) idempotent() bool {
	return slices.Contains([]string{"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE", "QUERY"}, q.method) ||
		slices.ContainsFunc(q.fields, func(f field) bool { return named([]byte(f.name), "idempotency-key") })
}
