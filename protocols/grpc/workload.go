package grpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"google.golang.org/grpc/codes"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/template"
)

const (
	messagesCounter = iota
	resentCounter
)

var counters = []protocol.Counter{
	messagesCounter: {Name: "messages", Unit: stats.Count},
	resentCounter:   {Name: "resent", Unit: stats.Count},
}

type workload struct {
	url          *dial.URL
	shownURL     string
	authority    string
	useLibrary   bool
	timeout      time.Duration
	dialer       *dial.Dialer
	placeholders *template.Set
	secrets      []string
	causes       causes
	reflectFrom  *workload                // reaches another server for reflection; may be nil
	unlisted     atomic.Pointer[[]string] // remarks on services that reflection did not know

	// These are indexed by Request.Op.
	names    []string
	requests []*request
	weights  protocol.Weights
	resized  atomic.Pointer[request] // replaces the only request once its size has been changed
}

func (s *settings) Workload(target protocol.Target) (protocol.Workload, error) {
	url, err := dial.ParseURL(target.URL, Protocol.Schemes)
	if err != nil {
		return nil, err
	}
	if url.User != nil || url.RawQuery != "" {
		return nil, errors.New("a gRPC target takes no login or query: give metadata with -H or --bearer")
	}
	if !httpguts.ValidHostHeader(s.authority) {
		return nil, errors.New("--authority: give a host and perhaps a port, such as shop.example.com:443")
	}
	w := &workload{url: url, shownURL: redact.URL(target.URL), authority: cmp.Or(s.authority, url.Host), useLibrary: s.client == libraryClient}
	if w.dialer, err = s.dial.Dialer(url, target.Inputs); err != nil {
		return nil, err
	}
	if s.reflectFrom != "" {
		if w.reflectFrom, err = s.reflectionServer(target.Inputs); err != nil {
			return nil, fmt.Errorf("--reflect-from: %w", err)
		}
	}
	if w.placeholders, err = s.data.Load(target.Inputs); err != nil {
		return nil, err
	}
	return w, w.addAll(s, target)
}

func (w *workload) addAll(s *settings, target protocol.Target) error {
	files, err := s.schema(target.Inputs)
	if err != nil {
		return err
	}
	mix := target.Requests
	if len(mix) == 0 {
		mix = []protocol.NamedRequest{{Weight: 1, Settings: s}}
	}
	for _, part := range mix {
		own := part.Settings.(*settings)
		err := errors.New("it can set only its method, body, size and metadata: move the rest to the target")
		if reflect.DeepEqual(own.common, s.common) {
			err = w.add(part.Name, own, files, target.Inputs)
		}
		if err != nil && part.Name != "" {
			err = fmt.Errorf("request %q: %w", part.Name, err)
		}
		if err != nil {
			return errors.New(redact.Line(err.Error(), w.secrets...))
		}
		w.weights.Add(part.Weight)
	}
	if w.weights.Total() <= 0 {
		return errors.New("give at least one request of the mix a weight above 0")
	}
	return w.placeholders.Check()
}

// add compiles a request. If its method or a type needs reflection, Prepare binds it later.
func (w *workload) add(name string, s *settings, files schema, inputs option.Inputs) error {
	q, err := w.newRequest(s, inputs)
	if err != nil {
		return err
	}
	short := string(q.name.Parent().Name()) + "/" + string(q.name.Name())
	w.names, w.requests = append(w.names, cmp.Or(name, short)), append(w.requests, q)
	_, notInFiles := files.find(q.name)
	_, notBuiltIn := builtIn().find(q.name)
	switch {
	case notInFiles == nil:
		q.schemas = []schema{files}
	case notBuiltIn == nil:
		q.schemas = []schema{builtIn(), files}
	case files.NumFiles() > 0:
		return notInFiles
	}
	if len(q.schemas) == 0 || len(q.missingTypes(q.schemas...)) > 0 {
		return nil
	}
	return q.bind(q.schemas...)
}

func (w *workload) Describe() protocol.Description {
	summary := w.names[0]
	if size := w.requests[0].size; len(w.requests) > 1 {
		summary = fmt.Sprintf("mix of %d calls", len(w.requests))
	} else if size > 0 {
		summary += " " + units.Bytes(size)
	}
	if w.useLibrary {
		summary += ", through " + libraryClient
	}
	d := protocol.Description{
		Protocol:        Protocol.Name,
		URL:             w.shownURL,
		Summary:         summary,
		Operations:      w.names,
		Counters:        counters,
		Secrets:         w.secrets,
		Addresses:       w.dialer.Addresses(),
		Local:           w.dialer.Local(),
		StatusName:      statusName,
		Advise:          w.advise,
		Unauthenticated: statusNumber(codes.Unauthenticated),

		RequestBytes: w.requestBytes(),
	}
	if len(w.requests) == 1 && w.requests[0].size > 0 {
		d.Live, d.Change = []protocol.LiveOption{protocol.LiveSize}, protocol.Resizing(1, maxMessage, w.resize)
	}
	return d
}

func (w *workload) resize(size int) {
	q := *w.requests[0]
	if q.size = size; q.bind(q.bound...) == nil { // cannot fail, since the first size was bound
		w.resized.Store(&q)
	}
}

func (w *workload) requestFor(r *protocol.Request) *request {
	if q := w.resized.Load(); q != nil {
		return q
	}
	return w.requests[r.Op]
}

func (w *workload) requestBytes() (most int) {
	for _, q := range w.requests {
		size := max(q.size, len(q.fixedBody))
		if _, constant := q.body.Constant(); constant {
			size = min(size, protocol.SharedBytes)
		}
		most = max(most, size)
	}
	return most
}

func (w *workload) advise(totals protocol.Totals) []string {
	if remarks := w.unlisted.Load(); remarks != nil && totals.Stats.Requests.Failed > 0 {
		return *remarks
	}
	return nil
}

func (w *workload) Prepare(ctx context.Context, run protocol.Run) error {
	w.timeout = run.Timeout()
	w.placeholders.Prepare(run)
	for _, q := range w.requests {
		if q.shape != nil {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, w.timeout)
		err := w.bindByReflection(ctx, q)
		cancel()
		if err != nil {
			return errors.New(redact.Line(protocol.Cause(err), w.secrets...))
		}
	}
	return nil
}
