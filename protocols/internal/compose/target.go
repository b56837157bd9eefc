package compose

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/reply"
	"github.com/knee/knee/protocols/template"
)

const maxSize = 64 << 20

// Settings are those that the real-time protocols have in common.
type Settings struct {
	Plan fanout.Plan
	Size int

	headers  dial.Headers
	dial     dial.Settings
	template template.Settings
}

// Options binds the common options, around a protocol's own.
func (s *Settings) Options(defaultSize string, own ...option.Option) []option.Option {
	size := option.Option{
		Name: "size", Arg: "SIZE", Default: defaultSize, Basic: true,
		Help: "size of a message's payload", Set: option.Size(&s.Size, 0, maxSize),
	}
	return slices.Concat(s.Plan.Options(), []option.Option{size}, own,
		[]option.Option{s.headers.Option()}, s.template.Options(), s.dial.Options())
}

// A Common is what the common settings come to.
type Common struct {
	Plan      *fanout.Plan
	URL       *dial.URL
	Dialer    *dial.Dialer
	Templates *template.Set
	Secrets   []string

	typed    string
	size     int
	resource Text
	headers  []header
	run      protocol.Run
	epoch    int64
}

type header struct {
	name  string
	value Text
}

// Target checks the settings and reads their files.
func (s *Settings) Target(from protocol.Target) (*Common, error) {
	t := &Common{Plan: &s.Plan, typed: from.URL, size: s.Size, Secrets: redact.URLSecrets(from.URL)}
	if len(from.Requests) > 0 {
		return nil, errors.New("this protocol takes no mix of requests: weigh scenarios instead, as in scenario: echo=9,group=1")
	}
	err := s.Plan.Check()
	if err != nil {
		return nil, err
	}
	if t.URL, err = dial.ParseURL(from.URL); err != nil {
		return nil, err
	}
	if t.Dialer, err = s.dial.Dialer(t.URL, from.Inputs); err != nil {
		return nil, err
	}
	if t.Templates, err = s.template.Load(from.Inputs); err != nil {
		return nil, err
	}
	if t.resource, err = t.CompileOpening(t.URL.Resource, template.URL); err != nil {
		return nil, fmt.Errorf("the target: %w", err)
	}
	return t, t.readHeaders(s.headers, from.Inputs)
}

func (t *Common) readHeaders(uses dial.Headers, inputs option.Inputs) error {
	headers, err := uses.Read(inputs)
	if err != nil {
		return err
	}
	if user := t.URL.User; user != nil && !slices.ContainsFunc(headers, func(h dial.Header) bool { return h.Is("Authorization") }) {
		password, _ := user.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		headers = append(headers, dial.Header{Name: "Authorization", Value: "Basic " + basic})
	}
	for _, h := range headers {
		value, err := t.CompileOpening(h.Value, template.Header)
		if err != nil {
			return fmt.Errorf("--header %s: %w", h.Name, err)
		}
		if t.Secrets = append(t.Secrets, h.Secrets()...); !h.Omit {
			t.headers = append(t.headers, header{h.Name, value})
		}
	}
	return nil
}

// CompileOpening compiles a text that is written once for each connection.
func (t *Common) CompileOpening(text string, place template.Place) (Text, error) {
	compiled, err := Compile(t.Templates, text, place)
	if compiled.Has(Payload) || compiled.Has(To) {
		return nil, errors.New("{payload} and {to} belong in a message: a connection has {client} and {group}")
	}
	return compiled, err
}

// Describe fills in what follows from the common settings.
func (t *Common) Describe(name, summary string) protocol.Description {
	d := protocol.Description{
		Protocol: name, URL: redact.URL(t.typed), Summary: summary,
		Operations: t.Plan.Operations(), Counters: fanout.Counters(), Secrets: t.Secrets,
		Sessions: true, FanOut: t.Plan.FansOut(), ListenOnly: t.Plan.Silent(),
		Addresses: t.Dialer.Addresses(), Local: t.Dialer.Local(), Advise: t.Plan.Advise,
	}
	if !t.Plan.Silent() {
		d.RequestBytes = t.size
	}
	return d
}

// Prepare ties the target to a run.
func (t *Common) Prepare(run protocol.Run) {
	t.run, t.epoch = run, time.Now().UnixNano()-int64(run.Now())
	t.Templates.Prepare(run)
}

// MessageValues returns a shard's values for payloads of a size, whose marks take markSize of it.
func (t *Common) MessageValues(filler []byte, markSize int) Values {
	return Values{Filler: filler[min(markSize, len(filler)):], Epoch: t.epoch}
}

// SeatValues returns the values for a connection's opening. A seat is its own user
// and takes its own row of data, again at every reconnection.
func (t *Common) SeatValues(seat int) *Values {
	request := &protocol.Request{User: int32(seat), Key: uint64(seat), Aux: rand.NewPCG(t.run.Seed(), uint64(seat)).Uint64()}
	request.Sent = t.run.Now()
	return &Values{Request: request, Seat: seat, Group: t.Plan.GroupOf(seat), Epoch: t.epoch}
}

// Opening returns the address, with the scheme http or https, and the headers of a connection.
func (t *Common) Opening(v *Values) (*url.URL, http.Header, error) {
	resource := string(t.resource.Append(nil, v))
	if resource == "" || resource[0] != '/' {
		resource = "/" + resource
	}
	address, err := url.ParseRequestURI(resource)
	if err != nil {
		return nil, nil, errors.New("the target's path has a bad percent sign: write it as %25")
	}
	if address.Scheme, address.Host = "http", t.URL.Host; t.URL.TLS {
		address.Scheme = "https"
	}
	headers := make(http.Header, len(t.headers))
	for _, h := range t.headers {
		headers.Add(h.name, string(h.value.Append(nil, v)))
	}
	return address, headers, nil
}

// Names reports whether a connection's URL or headers hold a field.
func (t *Common) Names(field Field) bool {
	return t.resource.Has(field) || slices.ContainsFunc(t.headers, func(h header) bool { return h.value.Has(field) })
}

// Tracked lets the engine drive a worker's book or audit, if it has either.
func Tracked(worker protocol.Worker, book *fanout.Book, audit *reply.Audit) protocol.Worker {
	type tracked struct {
		protocol.Worker
		protocol.DeliveryTracker
	}
	switch {
	case book != nil:
		return tracked{worker, book}
	case audit != nil:
		return tracked{worker, audit}
	}
	return worker
}
