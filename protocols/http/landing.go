package http

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
)

const (
	// longStreak is how many successes in a row on one page are reported even if earlier ones differed.
	longStreak = 20
	// countedStreak is where counting stops, so that shards do not contend for the count.
	countedStreak = 10_000
)

// A redirectStreak detects that an operation's successes all end on a redirect to the same page, as
// they do when a login has expired. All shards share it.
type redirectStreak struct {
	page   atomic.Uint64 // a hash of the page on which the streak ends
	streak atomic.Int64
	name   atomic.Pointer[string]
	mixed  atomic.Bool // some success has ended elsewhere
}

var pageSeed = maphash.MakeSeed()

// pageOf drops the query, path parameters and final slash, which vary for one page and may hold secrets.
func pageOf(location []byte) []byte {
	if end := bytes.IndexAny(location, "?#;"); end >= 0 {
		location = location[:end]
	}
	if len(location) > 1 {
		return bytes.TrimSuffix(location, []byte("/"))
	}
	return location
}

// recordLanding updates the streak for a successful request whose last reply is p.
func (w *worker) recordLanding(p *reply, r *protocol.Request) {
	asked, l := w.requests[r.Op], &w.landings[r.Op]
	location := p.location
	if p.request != asked {
		w.location = p.request.resource.Append(w.location[:0], r)
		location = w.location
	} else if len(location) == 0 {
		l.endStreak()
		return
	}
	page := pageOf(location)
	// In a script, a redirect after a POST is normal, and a check would catch a wrong page.
	if asked.scripted != nil && !w.script.loginPages[string(page)] && (asked.method != "GET" || asked.isInspected() || len(asked.expect.body) > 0) {
		page = nil
	}
	// A redirect that --expect-status allows is intended, and so not reported.
	if len(page) == 0 || len(p.location) > 0 && len(asked.expect.statuses) > 0 || p.request != asked && bytes.Equal(page, pageOf(w.pathOf(asked, r))) {
		l.endStreak()
		return
	}
	w.shard.Count(r, redirectedCounter, 1)
	if hash := maphash.Bytes(pageSeed, page); l.page.Load() != hash {
		if old := l.page.Swap(hash); old != 0 && old != hash {
			l.endStreak()
		}
	}
	if l.streak.Load() < countedStreak && l.streak.Add(1) == 2 {
		l.name.Store(new(w.pageName(redact.Hide(string(page), w.secretsOf(r.User)...))))
	}
}

// endStreak writes only what changes, so that shards do not contend on the usual path.
func (l *redirectStreak) endStreak() {
	if !l.mixed.Load() || l.streak.Load() > 0 {
		l.mixed.Store(true)
		l.streak.Store(0)
	}
}

func (w *workload) pageName(page string) string {
	if u, err := url.Parse(page); err == nil {
		u.User = nil
		page = u.String()
	}
	return redact.Cut(redact.Line(redact.URL(page), w.secrets...), 80)
}

func (w *workload) adviseLandings(totals protocol.Totals) (remarks []string) {
	advice := "so the figures are that page's. If it asks for a login, renew the cookie or token."
	if !slices.ContainsFunc(w.requests, func(q *request) bool { return q.follows }) {
		advice = "which was not followed and counts as a success. -L follows it, and --expect-status 2xx fails it."
	}
	seen := false
	for op := range w.landings {
		l := &w.landings[op]
		streak, name, mixed := l.streak.Load(), l.name.Load(), l.mixed.Load()
		seen = seen || streak > 0 || mixed
		which := "Every successful request"
		if mixed {
			which = "Each of the last " + units.Count(streak) + " successful requests"
		}
		if name != nil && (streak >= longStreak || streak > 1 && !mixed) {
			remarks = append(remarks, fmt.Sprintf("%s for %s ended on a redirect to %s, %s", which, w.names[op], *name, advice))
		}
	}
	// The controller of a fleet has only the counters.
	if n := totals.Counters[redirectedCounter]; !seen && n > 1 && n >= totals.Stats.Requests.OK {
		remarks = append(remarks, "Every successful request ended on a redirect to another page, "+advice)
	}
	return remarks
}
