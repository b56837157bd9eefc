package shard

import (
	"context"
	"time"
)

// A sentRequest is a request that has been sent. It is on two lists: the shard's, by
// age, which with one time-out for all is also by deadline, and its connection's.
type sentRequest struct {
	queuedRequest
	deadline time.Duration
	conn     *conn
	cancel   context.CancelFunc // of a call

	older, newer  *sentRequest
	ahead, behind *sentRequest
	index         uint32
}

// sentList recycles them and finds them by ID: a serial number above an index.
type sentList struct {
	all            []*sentRequest
	free           *sentRequest // linked by newer
	oldest, newest *sentRequest
	count          int
	serial         uint32
}

func (fs *sentList) add(w *queuedRequest, c *conn, deadline time.Duration) *sentRequest {
	f := fs.free
	if f == nil {
		f = &sentRequest{index: uint32(len(fs.all))}
		fs.all = append(fs.all, f)
	}
	fs.free = f.newer
	fs.serial = max(fs.serial+1, 1)
	fs.count++
	f.queuedRequest, f.conn, f.deadline = *w, c, deadline
	f.ID = uint64(fs.serial)<<32 | uint64(f.index)

	f.older, f.newer = fs.newest, nil
	if fs.newest == nil {
		fs.oldest = f
	} else {
		fs.newest.newer = f
	}
	fs.newest = f

	f.ahead, f.behind = c.last, nil
	if c.last == nil {
		c.first = f
	} else {
		c.last.behind = f
	}
	c.last = f
	return f
}

// find returns nil for a request that has ended, or an ID that a target made up.
func (fs *sentList) find(id uint64) *sentRequest {
	if index := int(uint32(id)); index < len(fs.all) && fs.all[index].ID == id && fs.all[index].conn != nil {
		return fs.all[index]
	}
	return nil
}

func (fs *sentList) remove(f *sentRequest) {
	if f.older == nil {
		fs.oldest = f.newer
	} else {
		f.older.newer = f.newer
	}
	if f.newer == nil {
		fs.newest = f.older
	} else {
		f.newer.older = f.older
	}

	if f.ahead == nil {
		f.conn.first = f.behind
	} else {
		f.ahead.behind = f.behind
	}
	if f.behind == nil {
		f.conn.last = f.ahead
	} else {
		f.behind.ahead = f.ahead
	}

	f.conn, f.newer, fs.free = nil, fs.free, f
	fs.count--
}
