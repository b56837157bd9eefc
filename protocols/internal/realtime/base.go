// Package realtime holds what WebSocket, SignalR and Socket.IO share: their common options, the
// URL and headers with which they connect, and the placeholders of their messages.
package realtime

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/reply"
	"github.com/knee/knee/protocols/template"
)

const maxSize = 64 << 20

// Settings are those that the real-time protocols have in common.
type Settings struct {
	Plan fanout.Scenarios
	Size int

	headers  dial.Headers
	bearer   string
	dial     dial.Settings
	template template.Settings
}

// Options binds the common options, around a protocol's own.
func (s *Settings) Options(defaultSize string, own ...option.Option) []option.Option {
	size := option.Option{
		Name: "size", Arg: "SIZE", Default: defaultSize, Basic: true,
		Help: "size of a message's payload", Set: option.Size(&s.Size, 0, maxSize),
	}
	bearer := option.Option{Name: "bearer", Arg: "TOKEN", Secret: true, Help: "bearer authentication", Set: option.Text(&s.bearer)}
	return slices.Concat(s.Plan.Options(), []option.Option{size}, own,
		[]option.Option{s.headers.Option(), bearer}, s.template.Options(), s.dial.Options())
}

// A Base is the part of a workload that comes from the common settings.
type Base struct {
	Scenarios *fanout.Scenarios
	URL       *dial.URL
	Dialer    *dial.Dialer
	Templates *template.Set
	Secrets   []string
	Run       protocol.Run // set by Prepare

	// SetMessage sets these.
	Filler      []byte // a payload before its mark is written; nil if messages have none
	MessageSize int
	Shared      *frame.Shared // nil unless messages are large

	typed        string
	payloadSize  int
	resized      atomic.Pointer[resizedPayload] // nil until the size is changed
	requestBytes int
	resource     template.Template
	headers      []header
	epoch        int64
	trackers     *fanout.TrackerSet // nil without fan-out
}

type header struct {
	name  string
	value template.Template
	omit  bool
}

// Load checks the settings and reads their files.
func (s *Settings) Load(from protocol.Target, schemes []protocol.Scheme) (*Base, error) {
	b := &Base{Scenarios: &s.Plan, typed: from.URL, payloadSize: s.Size, Secrets: redact.URLSecrets(from.URL)}
	if len(from.Requests) > 0 {
		return nil, errors.New("this protocol takes no mix of requests: weigh scenarios instead, as in scenario: echo=9,group=1")
	}
	err := s.Plan.Check()
	if err != nil {
		return nil, err
	}
	if b.URL, err = dial.ParseURL(from.URL, schemes); err != nil {
		return nil, err
	}
	if b.Dialer, err = s.dial.Dialer(b.URL, from.Inputs); err != nil {
		return nil, err
	}
	if b.Templates, err = s.template.Load(from.Inputs); err != nil {
		return nil, err
	}
	if b.resource, err = b.CompilePerConn(b.URL.Resource, template.URL); err != nil {
		return nil, fmt.Errorf("the target: %w", err)
	}
	return b, b.readHeaders(s, from.Inputs)
}

func (b *Base) readHeaders(s *Settings, inputs option.Inputs) error {
	headers, err := s.headers.Read(inputs)
	if err != nil {
		return err
	}
	if s.bearer != "" {
		bearer := dial.Bearer(s.bearer)
		if !httpguts.ValidHeaderFieldValue(bearer.Value) {
			return errors.New("--bearer holds a line break or another control character")
		}
		headers = append(slices.DeleteFunc(headers, func(h dial.Header) bool { return h.Is(bearer.Name) }), bearer)
	}
	if user := b.URL.User; user != nil && !slices.ContainsFunc(headers, func(h dial.Header) bool { return h.Is("Authorization") }) {
		password, _ := user.Password()
		headers = append(headers, dial.Header{Name: "Authorization", Value: dial.Basic(user.Username() + ":" + password)})
	}
	for _, h := range headers {
		value, err := b.CompilePerConn(h.Value, template.Header)
		if err != nil {
			return fmt.Errorf("--header %s: %w", h.Name, err)
		}
		b.Secrets, b.headers = append(b.Secrets, h.Secrets()...), append(b.headers, header{h.Name, value, h.Omit})
	}
	return nil
}

// Compile compiles a message.
func (b *Base) Compile(text string, place template.Place) (template.Template, error) {
	return b.Templates.Compile(text, place, fields...)
}

// SetMessage sizes the messages, and finds the part of them that connections can share.
// verbatim says that their text is sent as it is written, and is not converted.
func (b *Base) SetMessage(message *template.Template, verbatim bool) {
	b.MessageSize = len((&Values{Request: new(protocol.Request)}).Append(nil, message)) + message.Count(Payload)*b.payloadSize
	if message.Has(Payload) {
		b.Filler = fanout.Filler(b.payloadSize)
	}
	shared := b.Filler[min(len(b.Filler), fanout.TagSize):]
	if text := message.LongestText(); verbatim && len(text) > len(shared) {
		shared = []byte(text)
	}
	b.Shared, b.requestBytes = frame.NewShared(shared), b.MessageSize-len(shared)+min(len(shared), protocol.SharedBytes)
}

// CompilePerConn compiles a text that belongs to a connection, such as its URL or login. It refuses {payload} and {to}.
func (b *Base) CompilePerConn(text string, place template.Place) (template.Template, error) {
	compiled, err := b.Compile(text, place)
	if compiled.Has(Payload) || compiled.Has(To) {
		return compiled, errors.New("{payload} and {to} belong in a message: a connection has {client} and {group}")
	}
	return compiled, err
}

// Describe fills in what follows from the common settings. orderAdvice says what to do
// when replies cannot be matched by their order.
func (b *Base) Describe(name, summary, orderAdvice string) protocol.Description {
	d := protocol.Description{
		Protocol: name, URL: redact.URL(b.typed), Summary: summary,
		Operations: b.Scenarios.Operations(), Counters: fanout.Counters(), Secrets: b.Secrets,
		Sessions: true, FanOut: b.Scenarios.FansOut(), ListenOnly: b.Scenarios.Silent(),
		Addresses: b.Dialer.Addresses(), Local: b.Dialer.Local(), Advise: b.Scenarios.Advise, RequestBytes: b.requestBytes,
	}
	if b.Echoes() {
		d.Counters, d.Invalid = reply.Counters(), reply.Invalid(orderAdvice)
	}
	// A size that leaves no room for a mark would change how replies are matched.
	if least := max(fanout.TagSize, reply.MarkSize); len(b.Filler) >= least && !b.Scenarios.Silent() {
		d.Live, d.Change = []protocol.LiveOption{protocol.LiveSize}, protocol.Resizing(least, max(len(b.Filler), protocol.SharedBytes), b.resize)
	}
	return d
}

// Echoes reports whether each message is a request with one reply.
func (b *Base) Echoes() bool { return !b.Scenarios.FansOut() && !b.Scenarios.Silent() }

// A resizedPayload replaces a Base's Filler. Fillers of all sizes begin alike.
type resizedPayload struct {
	filler   []byte
	shortest int // the smallest size so far
}

func (b *Base) resize(size int) {
	shortest := len(b.Filler)
	if last := b.resized.Load(); last != nil {
		shortest = last.shortest
	}
	b.resized.Store(&resizedPayload{fanout.Filler(size), min(shortest, size)})
}

// Prepare ties the workload to a run.
func (b *Base) Prepare(ctx context.Context, run protocol.Run) {
	b.Run, b.epoch = run, time.Now().UnixNano()-int64(run.Now())
	b.Templates.Prepare(run)
	if b.Scenarios.FansOut() {
		b.trackers = fanout.NewTrackerSet(ctx, run, b.Scenarios, redact.URL(b.typed))
	}
}

// SlotValues returns the values for a connection's opening. Its user has the number of its
// slot, and takes the same row of data at every reconnection.
func (b *Base) SlotValues(slot int) *Values {
	request := &protocol.Request{User: protocol.ConnSlot{Index: slot}.User(), Key: uint64(slot), Aux: rand.NewPCG(b.Run.Seed(), uint64(slot)).Uint64()}
	request.Sent = b.Run.Now()
	return &Values{Request: request, Slot: slot, Group: b.Scenarios.GroupOf(slot), Epoch: b.epoch}
}

// HandshakeRequest returns the address, with the scheme http or https, and the headers of a connection.
func (b *Base) HandshakeRequest(v *Values) (*url.URL, http.Header, error) {
	resource := string(v.Append(nil, &b.resource))
	if resource == "" || resource[0] != '/' {
		resource = "/" + resource
	}
	address, err := url.ParseRequestURI(resource)
	if err != nil {
		return nil, nil, errors.New("the target's path has a bad percent sign: write it as %25")
	}
	if address.Scheme, address.Host = "http", b.URL.Host; b.URL.TLS {
		address.Scheme = "https"
	}
	headers := make(http.Header, len(b.headers))
	for _, h := range b.headers {
		if h.omit {
			headers[http.CanonicalHeaderKey(h.name)] = nil // hides a default
		} else if value := v.Append(nil, &h.value); len(value) > 0 || !strings.EqualFold(h.name, "Cookie") {
			headers.Add(h.name, string(value))
		}
	}
	return address, headers, nil
}

// An Opener does the handshake and login on a new connection, before the engine gets it.
type Opener func(link *protocol.Link, address *url.URL, headers http.Header, values *Values) error

// Open dials a slot's connection and runs open on it, which ends with ctx.
func (b *Base) Open(ctx context.Context, slot int, open Opener) (protocol.Link, error) {
	values := b.SlotValues(slot)
	address, headers, err := b.HandshakeRequest(values)
	if err != nil {
		return protocol.Link{}, err
	}
	link, err := b.Dialer.Dial(ctx, dial.Options{Slot: slot})
	if err == nil {
		err = dial.During(ctx, link.Socket, func() error { return open(&link, address, headers, values) })
	}
	if err != nil {
		return protocol.Link{}, err
	}
	return link, nil
}

// UsesField reports whether a connection's URL or headers use a placeholder, such as Group.
func (b *Base) UsesField(field int) bool {
	return b.resource.Has(field) || slices.ContainsFunc(b.headers, func(h header) bool { return h.value.Has(field) })
}
