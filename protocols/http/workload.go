package http

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/cookie"
	"github.com/knee/knee/protocols/template"
)

const (
	resentCounter = iota
	redirectCounter
	http2Counter
	redirectedCounter
	eventStreamCounter
)

var counters = []protocol.Counter{
	resentCounter:      {Name: "resent", Unit: stats.Count},
	redirectCounter:    {Name: "redirects", Unit: stats.Count},
	http2Counter:       {Name: "http2_connections", Unit: stats.Count},
	redirectedCounter:  {Name: "ended_on_redirect", Unit: stats.Count},
	eventStreamCounter: {Name: "unread_event_streams", Unit: stats.Count},
}

const firstByteTimer = 0

var timers = []string{firstByteTimer: "first-byte"}

var errSharedSetting = errors.New("a request can set only its method, path, headers, body, login, location and expected reply: move the rest to the target")

type workload struct {
	shared
	url           *dial.URL
	shownURL      string
	inputs        option.Inputs
	targetHeaders dial.Headers
	dialer        *dial.Dialer
	placeholders  *template.Set
	urls          urlLists
	secrets       []string

	// These are indexed by Request.Op.
	names    []string
	requests []*request
	weights  protocol.Weights
	landings []redirectStreak

	generated bool                    // there is one request, whose body --size made
	resized   atomic.Pointer[request] // replaces it once the size has been changed

	streams streamFigures

	run        protocol.Run
	epoch      time.Time // the date at which the run's clock was 0
	origins    origins
	jars       *protocol.PerUser[cookie.Jar]
	script     *script              // nil without one
	trace      func(protocol.Trace) // likewise
	proxyReuse proxyReuse
	// startsWanted is how many more failure samples need a body; see keepsStart.
	startsWanted atomic.Int32
}

func (s *settings) Workload(target protocol.Target) (protocol.Workload, error) {
	w, err := s.newWorkload(target)
	if err != nil {
		return nil, err
	}
	if err := w.addMix(s, target.Requests); err != nil {
		return nil, err
	}
	return w, w.complete()
}

// newWorkload returns one that has no requests yet.
func (s *settings) newWorkload(target protocol.Target) (*workload, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	w := &workload{shared: s.shared, inputs: target.Inputs, targetHeaders: s.headers, secrets: redact.URLSecrets(target.URL)}
	w.jars = new(protocol.PerUser[cookie.Jar])
	var err error
	if w.url, err = dial.ParseURL(target.URL, Protocol.Schemes); err != nil {
		return nil, err
	}
	w.shownURL = redact.URL(target.URL)
	if s.path != "" || s.stream.tokens {
		typed, _, _ := strings.Cut(strings.TrimSpace(target.URL), "#")
		w.shownURL = redact.URL(strings.TrimSuffix(typed, w.url.Resource) + w.resource(s))
	}
	if w.dialer, err = s.dial.Dialer(w.url, target.Inputs); err != nil {
		return nil, err
	}
	w.placeholders, err = s.data.Load(target.Inputs)
	return w, err
}

// complete derives what follows from all of the requests.
func (w *workload) complete() error {
	w.landings, w.streams = make([]redirectStreak, len(w.requests)), newStreamFigures(w.requests)
	if w.noKeepAlive || !slices.ContainsFunc(w.requests, func(q *request) bool { return !q.closes }) {
		w.requestsPerConnection = 1
	}
	return w.placeholders.Check()
}

func (w *workload) addMix(target *settings, mix []protocol.NamedRequest) error {
	if len(mix) == 0 && target.urls.file != "" {
		return w.addURLs(target)
	} else if len(mix) == 0 {
		w.generated = target.size > 0
		return w.add("", 1, target)
	}
	for _, named := range mix {
		if err := w.add(named.Name, named.Weight, named.Settings.(*settings)); err != nil {
			return fmt.Errorf("request %q: %w", named.Name, err)
		}
	}
	if w.weights.Total() <= 0 {
		return errors.New("give at least one request of the mix a weight above 0")
	}
	return nil
}

func (w *workload) add(name string, weight float64, s *settings) error {
	if !reflect.DeepEqual(s.shared, w.shared) {
		return errSharedSetting
	}
	compile := w.compile
	if s.urls.file != "" && s.path == "" {
		compile = func(s *settings) (*request, error) { return w.compileFromURLs(name, s) }
	}
	q, err := compile(s)
	if err != nil {
		return err
	}
	if name == "" {
		name = w.defaultName(q, s)
	}
	w.secrets = append(w.secrets, redact.URLSecrets(w.resource(s))...)
	w.names, w.requests = append(w.names, name), append(w.requests, q)
	w.weights.Add(weight)
	return nil
}

func (w *workload) defaultName(q *request, s *settings) string {
	return redact.Cut(q.method+" "+redact.URL(w.resource(s)), 60)
}

func (w *workload) Describe() protocol.Description {
	d := protocol.Description{
		Protocol:   Protocol.Name,
		URL:        w.shownURL,
		Summary:    w.summary(),
		Operations: w.names,
		Counters:   w.streams.counters,
		Timers:     w.streams.timers,
		Secrets:    slices.Compact(slices.Sorted(slices.Values(w.secrets))),
		Addresses:  w.dialer.Addresses(),
		Local:      w.dialer.Local(),
		StatusName: strconv.Itoa,
		Advise:     w.advise,
		Invalid: func(totals protocol.Totals) string {
			return cmp.Or(w.unreadStreams(totals), w.uncheckedStreams(totals))
		},

		Trace:          w.startTrace,
		TracesRequests: true,

		RequestBytes:         w.requestBytes(),
		ConnectionPerRequest: w.requestsPerConnection == 1,
	}
	if w.generated {
		d.Live, d.Change = []protocol.LiveOption{protocol.LiveSize}, protocol.Resizing(0, option.MaxFile, w.resize)
	}
	if w.script != nil {
		d.Journeys = w.script.program.Journeys
		w.script.describe(&d)
	} else if w.cookies {
		d.UserSecrets = w.secretsOf
	}
	return d
}

func (w *workload) resize(size int) {
	q := *w.requests[0]
	q.fixedBody = generatedBody(size)
	w.resized.Store(q.finish())
}

func (w *workload) startTrace(show func(protocol.Trace)) {
	if w.trace = show; w.script != nil {
		w.script.trace(show)
	}
}

func (w *workload) requestBytes() (most int) {
	for _, q := range w.requests {
		most = max(most, min(len(q.fixedBody), protocol.SharedBytes))
		if q.bodyVaries {
			most = max(most, len(q.body.Append(nil, new(protocol.Request))))
		}
	}
	return most
}

func (w *workload) summary() string {
	q := w.requests[0]
	summary := q.method
	switch {
	case w.urls.lines() > 1:
		summary = units.Count(w.urls.lines()) + " URLs"
	case w.script != nil && len(w.script.program.Journeys) > 1:
		summary = fmt.Sprintf("%d journeys", len(w.script.program.Journeys))
	case w.script != nil && len(w.requests) > 1:
		summary = fmt.Sprintf("journey of %d requests", len(w.requests))
	case len(w.requests) > 1:
		summary = fmt.Sprintf("mix of %d requests", len(w.requests))
	case q.bodyVaries:
		summary += ", varied body"
	case len(q.fixedBody) > 0:
		summary += " " + units.Bytes(len(q.fixedBody))
	}
	if w.streams.on() {
		summary += ", streamed"
	}
	if w.http2 {
		summary += ", HTTP/2"
	}
	if w.dial.Proxy.Given() {
		summary += ", through a proxy"
	}
	if limit := w.requestsPerConnection; limit > 0 {
		summary += ", " + units.Count(limit) + " per connection"
	}
	return summary
}

func (w *workload) advise(totals protocol.Totals) (remarks []string) {
	if len(totals.Counters) < len(counters) {
		return nil
	}
	if totals.Counters[http2Counter] > 0 && !w.http2 {
		remarks = append(remarks, "The target offered HTTP/2, so that was used; --http1.1 declines it.")
	}
	if w.proxyReuse.oneRequestEach() {
		remarks = append(remarks, "The proxy closes each connection after one reply, so each request waits for a new one; --proxytunnel avoids that.")
	}
	if resent := totals.Counters[resentCounter]; resent*10 > totals.Stats.Requests.Due && (w.script == nil || w.script.again.Statuses == nil) {
		remarks = append(remarks, fmt.Sprintf(
			"Requests were sent again %s times, because the target closed connections or refused streams before it took them.",
			units.Count(resent)))
	}
	if rows := w.placeholders.Rows(); w.script != nil && w.script.hasLogin && rows > 0 && totals.Connections > rows {
		remarks = append(remarks, fmt.Sprintf("The data file has only %s rows, so several users logged in with each.", units.Count(rows)))
	}
	return slices.Concat(remarks, w.adviseLandings(totals), w.adviseStreams(totals))
}

func (w *workload) Prepare(ctx context.Context, run protocol.Run) (err error) {
	if w.attach(run); w.script != nil {
		_, err = w.script.prepare(ctx, run)
	}
	return err
}

func (w *workload) attach(run protocol.Run) {
	w.run, w.epoch = run, time.Now().Add(-run.Now())
	w.placeholders.Prepare(run)
	w.origins.list = []origin{{secure: w.url.TLS, address: w.url.Servers[0].Address()}}
}

func (w *workload) NewWorker(shard protocol.Shard) protocol.Worker {
	if w.script != nil {
		return journeyWorker{w.newWorker(shard)}
	}
	return w.newWorker(shard)
}

func (w *workload) newWorker(shard protocol.Shard) *worker {
	own := &worker{workload: w, shard: shard, causes: map[failure]string{}, errorCodes: map[string]string{}, flowing: map[uint64]*stream{}}
	own.http2Client = newHTTP2Client(own)
	own.inspected.Cookie = func(user int32, name string) (string, bool) { return w.jars.Load(user).Get(name, own.date()) }
	return own
}
