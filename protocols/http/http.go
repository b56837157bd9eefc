// Package http sends HTTP/1.1 and HTTP/2 requests.
package http

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/template"
)

// Protocol is HTTP.
var Protocol = protocol.Protocol{
	Name: "HTTP",
	Schemes: []protocol.Scheme{
		{Name: "http", Port: 80, UsualPorts: []uint16{80, 3000, 5000, 8000, 8080}},
		{Name: "https", Port: 443, TLS: true, UsualPorts: []uint16{443, 8443}},
	},
	New: func() protocol.Settings { return new(settings) },
}

// settings holds what each request of a mix may set for itself.
type settings struct {
	shared
	method       string
	path         string
	urls         urlSettings
	headers      dial.Headers
	body         option.Data
	size         int
	forms        forms
	basicAuth    string
	bearer       string
	statuses     statusSet
	expectBody   string
	expectJSON   []string
	failOnHeader []string
	stream       streamSettings
	location     *bool // nil unless it was given
}

// shared holds what all requests to a target have in common.
type shared struct {
	dial                  dial.Settings
	data                  template.Settings
	http1, http2          bool
	noKeepAlive           bool
	requestsPerConnection int
	cookies               bool
	maxRedirects          int
}

func (s *settings) Options() []option.Option {
	header := s.headers.Option()
	header.Basic = true
	options := []option.Option{
		{Name: "method", Short: "X", Arg: "METHOD", Basic: true, Help: "request method; GET, or POST with a body", Set: option.Parsed(&s.method, parseMethod)},
		{Name: "path", Arg: "PATH", Help: "path and query, instead of the target's", Set: option.Text(&s.path)},
		header,
		{Name: "body", Arg: "TEXT", Basic: true, Help: "request body, or @FILE", Set: option.Text(&s.body)},
		{Name: "size", Arg: "BYTES", Help: "send a generated body of this size", Set: option.Size(&s.size, 0, option.MaxFile)},
		{Name: "basic-auth", Arg: "USER:PASSWORD", Secret: true, Help: "basic authentication", Set: option.Text(&s.basicAuth)},
		{Name: "bearer", Arg: "TOKEN", Secret: true, Help: "bearer authentication", Set: option.Text(&s.bearer)},
		{Name: "cookies", Help: "each user keeps the cookies that it is sent", Set: option.Switch(&s.cookies)},
		{Name: "location", Short: "L", Help: "follow redirects on the target's host", Set: s.setLocation},
		{Name: "max-redirs", Arg: "N", Default: "10", Help: "most redirects that one request follows", Set: option.Count(&s.maxRedirects, 0, 100)},
		{Name: "expect-status", Arg: "LIST", Help: "statuses that are a success, such as 200,3xx,400-404; otherwise all below 400", Set: option.Parsed(&s.statuses, parseStatuses)},
		{Name: "expect-body", Arg: "TEXT", Help: "fail a reply whose body lacks this text", Set: option.Text(&s.expectBody)},
		{Name: "expect-json", Arg: "PATH=VALUE", Repeats: true, Help: "fail a reply whose JSON lacks this value, as in '$.state=placed'", Set: option.List(&s.expectJSON)},
		{Name: "fail-on-header", Arg: "NAME", Repeats: true, Help: "fail a reply that has this header, whatever its status", Set: option.List(&s.failOnHeader)},
		{Name: "http1.1", Help: "use HTTP/1.1 even if the target offers HTTP/2", Set: option.Switch(&s.http1)},
		{Name: "http2", Help: "insist on HTTP/2, also without TLS", Set: option.Switch(&s.http2)},
		{Name: "no-keepalive", Help: "open a new connection for each request", Set: option.Switch(&s.noKeepAlive)},
		{Name: "requests-per-connection", Arg: "N", Help: "replace each connection after this many requests", Set: option.Count(&s.requestsPerConnection, 0, 1e9)},
	}
	return slices.Concat(options, s.stream.options(), s.forms.options(), s.urls.options(), s.data.Options(), s.dial.Options())
}

func (s *settings) setLocation(text string) error {
	s.location = new(bool)
	return option.Switch(s.location)(text)
}

func parseMethod(text string) (string, error) {
	method := strings.ToUpper(strings.TrimSpace(text))
	switch {
	case !httpguts.ValidHeaderFieldName(method):
		return "", errors.New("give one word, such as GET or POST")
	case method == "CONNECT":
		return "", errors.New("CONNECT opens a tunnel, which has no reply to time: give another method")
	}
	return method, nil
}

func (s *shared) check() error {
	switch {
	case s.http1 && s.http2:
		return errors.New("give either --http1.1 or --http2")
	case s.noKeepAlive && s.requestsPerConnection > 1:
		return errors.New("give either --no-keepalive or --requests-per-connection")
	}
	return nil
}
