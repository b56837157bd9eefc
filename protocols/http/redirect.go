package http

import (
	"cmp"
	"net"
	nethttp "net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/template"
)

// maxOrigins limits the ports that redirects may lead to, since each needs its own connections.
const maxOrigins = 8

func isRedirect(status int) bool {
	return nethttp.StatusMovedPermanently <= status && status <= nethttp.StatusSeeOther ||
		status == nethttp.StatusTemporaryRedirect || status == nethttp.StatusPermanentRedirect
}

// follow sends r on to the reply's location, or returns the cause for not doing so.
func (w *worker) follow(p *reply, r *protocol.Request) (cause string) {
	followed := w.followed(r)
	if followed >= w.maxRedirects || r.Hops >= maxHops {
		return "too many redirects (see --max-redirs)"
	}
	q := p.request
	from := url.URL{Scheme: q.scheme(), Host: string(q.host.Append(nil, r))}
	here, err := url.Parse(from.String() + string(q.resource.Append(nil, r)))
	if err != nil {
		here = &from
	}
	to, err := here.Parse(string(p.location))
	switch {
	case err != nil, to.Scheme != "http" && to.Scheme != "https":
		return "redirect to a location that is no HTTP URL"
	case !strings.EqualFold(to.Hostname(), from.Hostname()) && !strings.EqualFold(to.Hostname(), w.url.Hostname()):
		// Load and secrets go only to the host that the user named.
		return redact.Line("redirect to another host, "+to.Hostname()+": make that the target", w.secrets...)
	case q.secure && to.Scheme == "http":
		return "redirect from https to http, which is not followed"
	}
	fromEndpoint := r.Endpoint
	if to.Scheme != from.Scheme || portOf(to) != portOf(&from) {
		endpoint, ok := w.origins.add(origin{to.Scheme == "https", net.JoinHostPort(w.url.Hostname(), portOf(to))}, w.run)
		if !ok {
			return "redirects lead to too many ports"
		}
		r.Endpoint = uint16(endpoint)
	}
	*w.redirects.Take(r) = redirect{request: q.redirected(p.status, to), count: followed + 1, from: q, fromEndpoint: fromEndpoint}
	w.shard.Count(r, redirectCounter, 1)
	w.shard.Resend(r)
	return ""
}

// followed returns the redirects that r has had.
func (w *worker) followed(r *protocol.Request) int {
	if last := w.redirects.Find(r); last != nil {
		return last.count
	}
	return 0
}

// resends returns how often r has been sent again for another reason than a redirect.
func (w *worker) resends(r *protocol.Request) int { return int(r.Hops) - w.followed(r) }

func (q *request) scheme() string {
	if q.secure {
		return "https"
	}
	return "http"
}

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// redirected changes the method and drops the body where browsers do.
func (q *request) redirected(status int, to *url.URL) *request {
	next := *q
	next.secure, next.host = to.Scheme == "https", template.Literal(to.Host)
	next.resource = template.Literal(strings.ReplaceAll(to.RequestURI(), " ", "%20"))
	if status == nethttp.StatusSeeOther && q.method != nethttp.MethodHead ||
		status < nethttp.StatusSeeOther && q.method == nethttp.MethodPost {
		next.method, next.body, next.fixedBody, next.bodyVaries = nethttp.MethodGet, template.Template{}, nil, false
		next.fields = slices.DeleteFunc(slices.Clone(q.fields), func(f field) bool {
			return strings.HasPrefix(strings.ToLower(f.name), "content-")
		})
	}
	return next.finish()
}

// A redirect is a request's current hop, and the number of redirects followed.
type redirect struct {
	request *request
	count   int
	// The previous hop, for loginAgain.
	from         *request
	fromEndpoint uint16
}

// An origin is the target's host on some port.
type origin struct {
	secure  bool
	address string
}

// origins are the run's endpoints: the target, then those to which it has redirected.
type origins struct {
	mu   sync.Mutex
	list []origin
}

func (o *origins) at(endpoint int) origin {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.list[endpoint]
}

func (o *origins) add(to origin, run protocol.Run) (endpoint int, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.Index(o.list, to); i >= 0 || len(o.list) == maxOrigins {
		return i, i >= 0
	}
	o.list = append(o.list, to)
	endpoints := make([]protocol.Endpoint, len(o.list))
	for i, known := range o.list {
		endpoints[i] = protocol.Endpoint{Name: known.address, Role: protocol.RedirectOnly}
	}
	endpoints[0].Role = protocol.Primary
	run.SetEndpoints(endpoints)
	return len(o.list) - 1, true
}
