package shard

import (
	"context"
	"time"

	"github.com/knee/knee/engine/protocol"
)

// A sentRequest is a request that has been sent. It is on two lists: the shard's, by
// deadline, which with one time-out for all needs no sorting, and its connection's, by age.
//
// It is kept within 128 bytes, or two cache lines, since it is cold again when its reply comes.
type sentRequest struct {
	protocol.Request
	owner    int32 // as in queuedRequest
	held     bool  // its reply may never end
	deadline time.Duration
	conn     *conn
	cancel   context.CancelFunc // cancels a Caller's Call

	older, newer  *sentRequest
	ahead, behind *sentRequest
}

// requeued returns the request as it waits to be sent again.
func (r *sentRequest) requeued() queuedRequest {
	return queuedRequest{Request: r.Request, owner: r.owner}
}

// A sentList holds the requests in flight and reuses their memory. An ID is a serial
// number in the high half and an index into all in the low half.
type sentList struct {
	all            []*sentRequest
	free           *sentRequest // linked by newer
	oldest, newest *sentRequest
	count          int
	serial         uint32
}

func (l *sentList) add(queued *queuedRequest, c *conn, deadline time.Duration) *sentRequest {
	sent := l.free
	if sent == nil {
		sent = &sentRequest{Request: protocol.Request{ID: uint64(len(l.all))}}
		l.all = append(l.all, sent)
	}
	l.free = sent.newer
	l.serial = max(l.serial+1, 1)
	l.count++
	id := uint64(l.serial)<<32 | uint64(uint32(sent.ID))
	sent.Request = queued.Request
	sent.ID, sent.owner, sent.conn, sent.deadline = id, queued.owner, c, deadline

	l.link(sent)

	sent.ahead, sent.behind = c.last, nil
	if c.last == nil {
		c.first = sent
	} else {
		c.last.behind = sent
	}
	c.last = sent
	return sent
}

// find returns nil for a request that has ended, or an ID that a target made up.
func (l *sentList) find(id uint64) *sentRequest {
	if index := int(uint32(id)); index < len(l.all) && l.all[index].ID == id && l.all[index].conn != nil {
		return l.all[index]
	}
	return nil
}

func (l *sentList) link(sent *sentRequest) {
	sent.older, sent.newer = l.newest, nil
	if l.newest == nil {
		l.oldest = sent
	} else {
		l.newest.newer = sent
	}
	l.newest = sent
}

func (l *sentList) unlink(sent *sentRequest) {
	if sent.older == nil {
		l.oldest = sent.newer
	} else {
		sent.older.newer = sent.newer
	}
	if sent.newer == nil {
		l.newest = sent.older
	} else {
		sent.newer.older = sent.older
	}
}

// renew sets a new deadline, which must be the latest in the list.
func (l *sentList) renew(sent *sentRequest, deadline time.Duration) {
	sent.deadline = deadline
	l.unlink(sent)
	l.link(sent)
}

func (l *sentList) remove(sent *sentRequest) {
	l.unlink(sent)
	if sent.ahead == nil {
		sent.conn.first = sent.behind
	} else {
		sent.ahead.behind = sent.behind
	}
	if sent.behind == nil {
		sent.conn.last = sent.ahead
	} else {
		sent.behind.ahead = sent.ahead
	}

	sent.conn, sent.newer, l.free = nil, l.free, sent
	l.count--
}
