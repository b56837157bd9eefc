package http

import (
	"sync"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/cookie"
)

// jars hold each user's cookies. Shards share them, because a user can move to another.
type jars [64]struct {
	mu     sync.Mutex
	byUser map[int32]*cookie.Jar
}

func (w *worker) withJar(r *protocol.Request, use func(*cookie.Jar)) {
	part := &w.jars[int(r.User)%len(w.jars)]
	part.mu.Lock()
	defer part.mu.Unlock()
	if part.byUser == nil {
		part.byUser = map[int32]*cookie.Jar{}
	}
	if part.byUser[r.User] == nil {
		part.byUser[r.User] = new(cookie.Jar)
	}
	use(part.byUser[r.User])
}

// cookieHeader returns the value for r, which lasts until the next call.
func (w *worker) cookieHeader(q *request, r *protocol.Request) []byte {
	w.givenCookie = q.cookie.Append(w.givenCookie[:0], r)
	w.withJar(r, func(jar *cookie.Jar) { w.cookie = jar.Append(w.cookie[:0], w.givenCookie, w.cookieURL(q, r), w.date()) })
	return w.cookie
}

func (w *worker) keepCookie(q *request, r *protocol.Request, header []byte) {
	w.withJar(r, func(jar *cookie.Jar) { jar.Set(header, w.cookieURL(q, r), w.date()) })
}

// cookieURL marks a backend, since load is often sent past the proxy that browsers reach.
func (w *worker) cookieURL(q *request, r *protocol.Request) cookie.URL {
	return cookie.URL{Host: q.hostname, Path: w.pathOf(q, r), Secure: q.secure, Backend: true}
}

// pathOf returns the path and query, which last until the next call.
func (w *worker) pathOf(q *request, r *protocol.Request) []byte {
	w.path = q.resource.Append(w.path[:0], r)
	return w.path
}

func (w *worker) date() time.Time { return w.epoch.Add(w.shard.Now()) }
