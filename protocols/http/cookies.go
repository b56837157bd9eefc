package http

import (
	"bytes"
	"math"
	nethttp "net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/knee/knee/engine/protocol"
)

// These are what RFC 6265 asks a browser to hold at least.
const (
	maxCookies    = 50
	maxCookieSize = 4096
)

// jars hold each user's cookies, those with the longest path first. They know no
// domains, since a run reaches only one host. Shards share them, because a user
// can move to another when the load changes.
type jars [64]jarShelf

type jarShelf struct {
	mu     sync.Mutex
	byUser map[int32][]cookie
}

// lock returns the user's shelf, which the caller unlocks.
func (j *jars) lock(user int32) *jarShelf {
	shelf := &j[int(user)%len(j)]
	shelf.mu.Lock()
	return shelf
}

type cookie struct {
	name, pair, path string
	expires          time.Duration // on the run's clock
}

// cookieHeader returns the value for r, which lasts until the next call.
func (w *worker) cookieHeader(q *request, r *protocol.Request) []byte {
	w.cookie = q.cookie.Append(w.cookie[:0], r)
	path, now := w.pathOf(q, r), w.shard.Now()
	shelf := w.jars.lock(r.User)
	defer shelf.mu.Unlock()
	for _, c := range shelf.byUser[r.User] {
		if now < c.expires && c.covers(path) {
			if len(w.cookie) > 0 {
				w.cookie = append(w.cookie, "; "...)
			}
			w.cookie = append(w.cookie, c.pair...)
		}
	}
	return w.cookie
}

func (w *worker) pathOf(q *request, r *protocol.Request) []byte {
	w.path = q.resource.Append(w.path[:0], r)
	path, _, _ := bytes.Cut(w.path, []byte("?"))
	return path
}

func (c *cookie) covers(path []byte) bool {
	n := len(c.path)
	return len(path) >= n && string(path[:n]) == c.path && (len(path) == n || c.path[n-1] == '/' || path[n] == '/')
}

// keepCookie takes in a Set-Cookie header. Like a browser, it ignores a bad one.
func (w *worker) keepCookie(q *request, r *protocol.Request, line []byte) {
	if len(line) > maxCookieSize {
		return
	}
	text := string(line)
	set, err := nethttp.ParseSetCookie(text)
	if err != nil {
		return
	}
	pair, _, _ := strings.Cut(text, ";")
	c := cookie{name: set.Name, pair: strings.TrimSpace(pair), path: set.Path, expires: math.MaxInt64}
	if !strings.HasPrefix(c.path, "/") {
		path := w.pathOf(q, r)
		c.path = string(path[:max(1, bytes.LastIndexByte(path, '/'))])
	}
	switch now := w.shard.Now(); {
	case set.MaxAge != 0:
		c.expires = now + time.Duration(min(set.MaxAge, math.MaxInt32))*time.Second
	case !set.Expires.IsZero():
		c.expires = set.Expires.Sub(w.epoch)
	}
	w.jars.put(r.User, c, w.shard.Now())
}

func (j *jars) put(user int32, c cookie, now time.Duration) {
	shelf := j.lock(user)
	defer shelf.mu.Unlock()
	held := slices.DeleteFunc(shelf.byUser[user], func(old cookie) bool {
		return old.name == c.name && old.path == c.path || old.expires <= now
	})
	if now < c.expires && len(held) < maxCookies {
		held = append(held, c)
		slices.SortStableFunc(held, func(a, b cookie) int { return len(b.path) - len(a.path) })
	}
	if shelf.byUser == nil {
		shelf.byUser = map[int32][]cookie{}
	}
	shelf.byUser[user] = held
}
