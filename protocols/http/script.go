package http

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/cookie"
	"github.com/knee/knee/protocols/journey"
	"github.com/knee/knee/protocols/template"
)

// A script holds the requests of a setup, a login and journeys. The engine sends those of
// journeys; a [client] sends the others, unmeasured and one at a time.
type script struct {
	program    *journey.Program
	target     *settings
	main       *workload   // the target's
	sites      []*workload // one for each origin of the setup and the login
	calls      []call      // indexed by Op
	clients    clientPool
	hasLogin   bool
	loginPages map[string]bool // the paths that the login asks for
	again      journey.LoginAgain
}

// A call is a request of the setup or the login.
type call struct {
	site *workload
	op   uint16
}

// Journeys implements journey.Protocol.
func (s *settings) Journeys(target protocol.Target, written *journey.Script) (protocol.Workload, error) {
	sc, err := s.compileScript(target, written)
	if err != nil {
		return nil, err
	}
	return sc.main, sc.main.complete()
}

func (s *settings) compileScript(target protocol.Target, written *journey.Script) (*script, error) {
	w, err := s.newWorkload(target)
	if err != nil {
		return nil, err
	}
	sc := &script{target: s, main: w, hasLogin: written.Login != nil, again: written.LoginAgain, loginPages: map[string]bool{}}
	w.script, w.cookies = sc, true
	if sc.program, err = journey.Compile(written, w.placeholders, target.Inputs, sc); err != nil {
		return nil, err
	}
	w.names, w.secrets = sc.program.Operations, append(w.secrets, sc.program.Secrets...)
	for _, site := range sc.sites {
		w.secrets, site.landings = append(w.secrets, site.secrets...), make([]redirectStreak, len(site.requests))
	}
	return sc, nil
}

// Add implements journey.Requests.
func (sc *script) Add(entry *journey.Entry, scripted *journey.Request) (name string, err error) {
	s, w := entry.Request.(*settings), sc.main
	if s.urls.file != "" {
		return "", errors.New("urls cannot be used with journeys or a login: put the paths in a data file, and write path: \"{raw:COLUMN}\"")
	}
	place := w.url
	if scheme, ok := protocol.FindScheme(Protocol.Schemes, s.path); ok && strings.HasPrefix(strings.ToLower(s.path), scheme.Name+"://") {
		if place, err = dial.ParseURL(s.path, Protocol.Schemes); err != nil {
			return "", fmt.Errorf("path: %w", err)
		}
		s.path = cmp.Or(place.Resource, "/")
	}
	switch {
	case scripted.Stage != journey.InJourney:
		if w, err = sc.siteAt(place); err == nil {
			err = sc.inherit(s, scripted, sameOrigin(place, sc.main.url))
		}
	case !sameOrigin(place, w.url):
		err = fmt.Errorf("a journey's requests go to its target, and only setup and login to others such as %s: give a path, such as /cart", place.Host)
	case !reflect.DeepEqual(s.shared, sc.target.shared):
		err = errSharedSetting
	}
	if err != nil {
		return "", err
	}
	// A user follows redirects, as a browser does, unless the entry is about the redirect itself.
	if s.location == nil {
		s.location = new(!entry.CapturesHeader("Location") && !s.statuses.hasRedirect())
	}
	q, err := w.compile(s)
	if err != nil {
		return "", err
	}
	q.scripted, scripted.Op = scripted, uint16(len(w.requests))
	if path, constant := q.resource.Constant(); constant && scripted.Stage == journey.InLogin {
		sc.loginPages[string(pageOf([]byte(path)))] = true
	}
	if w != sc.main {
		sc.calls, scripted.Op = append(sc.calls, call{w, scripted.Op}), uint16(len(sc.calls))
	}
	w.secrets, w.requests = append(w.secrets, redact.URLSecrets(w.resource(s))...), append(w.requests, q)
	return w.defaultName(q, s), nil
}

func sameOrigin(a, b *dial.URL) bool { return a.TLS == b.TLS && a.Servers[0] == b.Servers[0] }

// siteAt returns the workload for the setup's and the login's requests to one origin.
func (sc *script) siteAt(place *dial.URL) (*workload, error) {
	if i := slices.IndexFunc(sc.sites, func(site *workload) bool { return sameOrigin(site.url, place) }); i >= 0 {
		return sc.sites[i], nil
	}
	main := sc.main
	site := &workload{url: place, inputs: main.inputs, placeholders: main.placeholders, jars: main.jars, script: sc}
	site.shared = shared{dial: main.dial, data: main.data, http1: main.http1, http2: main.http2, cookies: true, maxRedirects: main.maxRedirects}
	if sameOrigin(place, main.url) {
		site.url = main.url
	} else {
		site.http2, site.dial.SNI, site.dial.UnixSocket = false, "", ""
	}
	var err error
	site.dialer, err = site.dial.Dialer(site.url, main.inputs)
	sc.sites = append(sc.sites, site)
	return site, err
}

// inherit gives a setup or login request to the target that target's headers and credentials,
// except those that use a variable not yet captured.
func (sc *script) inherit(s *settings, scripted *journey.Request, toTarget bool) error {
	var defaults settings
	if _ = option.Apply(defaults.Options()); !reflect.DeepEqual(s.shared, defaults.shared) {
		return errSharedSetting
	}
	if s.location = cmp.Or(s.location, sc.target.location); !toTarget {
		return nil
	}
	own, err := s.headers.Read(sc.main.inputs)
	if err != nil {
		return err
	}
	given, err := sc.target.headers.Read(sc.main.inputs)
	for _, header := range given {
		// The target's Content-Type describes only the load's bodies.
		replaced := header.Is("Content-Type") || header.Is("Authorization") && s.bearer+s.basicAuth != "" ||
			slices.ContainsFunc(own, func(h dial.Header) bool { return h.Is(header.Name) })
		if !replaced && scripted.Has(header.Value) {
			s.headers = append(s.headers, option.Data(header.Line()))
		}
	}
	if s.bearer+s.basicAuth == "" && scripted.Has(sc.target.bearer+sc.target.basicAuth) {
		s.bearer, s.basicAuth = sc.target.bearer, sc.target.basicAuth
	}
	return err
}

func (sc *script) describe(d *protocol.Description) {
	d.UserSecrets = sc.main.secretsOf
	if sc.hasLogin {
		d.Login = &protocol.Login{Run: sc.login, Every: sc.again.Every}
	}
}

func (sc *script) trace(show func(protocol.Trace)) {
	sc.program.Trace(show)
	for _, site := range sc.sites {
		site.trace = show
	}
}

// prepare runs the setup, and returns the Run that the load must use.
func (sc *script) prepare(ctx context.Context, run protocol.Run) (protocol.Run, error) {
	for _, site := range sc.sites {
		site.attach(loginRun{run})
	}
	context.AfterFunc(ctx, sc.clients.close)
	c := sc.newClient()
	defer c.close()
	run, err := sc.program.Setup(ctx, run, c.random, c.send)
	sc.main.jars.Update(0, func(*cookie.Jar) *cookie.Jar { return nil }) // the setup ran as user 0, who must not keep its cookies
	return run, err
}

// loginRun ignores SetEndpoints, so that a login's redirects add no endpoints to the load.
type loginRun struct{ protocol.Run }

func (loginRun) SetEndpoints([]protocol.Endpoint) {}

// A journeyWorker is a worker whose requests belong to journeys.
type journeyWorker struct{ *worker }

func (w journeyWorker) DrawJourney() int { return w.script.program.DrawJourney(w.shard.Rand()) }

func (w journeyWorker) Begin(user int32, journey int) {
	w.script.program.Begin(user, journey, w.shard.Rand())
}

func (w journeyWorker) Next(user int32) protocol.Action {
	return w.script.program.Next(user, w.shard.Rand())
}

func (w journeyWorker) LoginDue(user int32) bool {
	return w.script.program.LoginDue(user, w.shard.Now())
}

// loginAgain logs the user in again and resends r's current hop, at most once for each request.
func (w *worker) loginAgain(r *protocol.Request, cause string) bool {
	if !w.script.program.MayResend(r.User) {
		return false
	}
	if w.trace != nil {
		w.trace(protocol.Trace{Note: protocol.Note{Text: "this status asks for a new login"}})
	}
	// Repeat only the refused hop, or the one before if that redirected to a login page.
	if hop := w.redirects.Find(r); hop != nil && w.script.loginPages[string(pageOf(hop.request.resource.Append(nil, r)))] {
		hop.request, r.Endpoint = hop.from, hop.fromEndpoint
		if hop.count--; hop.count == 0 {
			w.redirects.Free(r)
		}
	}
	w.shard.Count(r, resentCounter, 1)
	w.shard.LoginAndResend(r, cause)
	return true
}

func (w *worker) asksForLogin(p *reply) bool {
	q := p.request
	return q.scripted != nil && q.scripted.Stage == journey.InJourney && w.script.program.RenewsOn(p.status) &&
		(len(q.expect.statuses) == 0 || !p.expected)
}

// WithLogin implements journey.Protocol.
func (s *settings) WithLogin(target protocol.Target, written *journey.Script, build func(option.Inputs) (protocol.Workload, error)) (protocol.Workload, error) {
	sc, err := s.compileScript(target, written)
	if err != nil {
		return nil, err
	}
	behind, err := build(template.WithSet(target.Inputs, sc.main.placeholders))
	if err != nil {
		return nil, err
	}
	if statuses := sc.again.Statuses; statuses != nil && behind.Describe().Unauthenticated == 0 && !behind.Describe().Sessions {
		return nil, errors.New("this protocol has no status that asks for a login: give login-again only every")
	}
	return &loginWorkload{Workload: behind, script: sc}, nil
}
