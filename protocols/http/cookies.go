package http

import (
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/cookie"
)

// cookieHeader returns r's Cookie header. It is valid until the next call.
func (w *worker) cookieHeader(q *request, r *protocol.Request) []byte {
	w.givenCookie = q.cookie.Append(w.givenCookie[:0], r)
	w.cookie = w.jars.Load(r.User).Append(w.cookie[:0], w.givenCookie, w.cookieURL(q, r), w.date())
	return w.cookie
}

func (w *worker) keepCookie(q *request, r *protocol.Request, header []byte) {
	w.jars.Update(r.User, func(jar *cookie.Jar) *cookie.Jar { return jar.With(header, w.cookieURL(q, r), w.date()) })
}

// cookieURL sets Backend, since load often bypasses the proxy that browsers go through.
func (w *worker) cookieURL(q *request, r *protocol.Request) cookie.URL {
	return cookie.URL{Host: q.hostname, Path: w.pathOf(q, r), Secure: q.secure, Backend: true}
}

// pathOf returns the path and query. They are valid until the next call.
func (w *worker) pathOf(q *request, r *protocol.Request) []byte {
	w.path = q.resource.Append(w.path[:0], r)
	return w.path
}

func (w *worker) date() time.Time { return w.epoch.Add(w.shard.Now()) }
