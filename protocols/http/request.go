package http

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	nethttp "net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/h2"
	"github.com/knee/knee/protocols/journey"
	"github.com/knee/knee/protocols/template"
)

// A request is one kind of request, compiled. All shards read it and none changes it.
type request struct {
	method   string
	host     template.Template
	resource template.Template // path and query
	fields   []field           // headers other than Host and Content-Length
	cookie   template.Template // the Cookie header that was given, to which a jar may add
	expect   expectation
	stream   streamSettings
	scripted *journey.Request // nil outside a script
	follows  bool             // it follows redirects
	secure   bool
	closes   bool // it says Connection: close

	bodyVaries bool
	body       template.Template // if it varies
	fixedBody  []byte            // otherwise; all connections and redirects share it

	// The rest is derived by finish.
	hostname string // for cookies; empty if it varies
	http1    http1Request
	http2    *h2.Head
}

type field struct {
	name  string
	value template.Template
}

// finish prepares what the codecs write.
func (q *request) finish() *request {
	host, _ := q.host.Constant()
	q.hostname = hostnameOf(host)
	q.http1, q.http2 = newHTTP1Request(q), newHTTP2Head(q)
	return q
}

func hostnameOf(host string) string { return strings.ToLower((&url.URL{Host: host}).Hostname()) }

// statesLength says whether the request has a Content-Length, which some methods need even when it is 0.
func (q *request) statesLength() bool {
	return q.bodyVaries || len(q.fixedBody) > 0 ||
		q.method == nethttp.MethodPost || q.method == nethttp.MethodPut || q.method == nethttp.MethodPatch
}

// compile makes a request from its settings. It adds the request's secrets to the workload's.
func (w *workload) compile(s *settings) (*request, error) {
	body, err := w.readBody(s)
	if err != nil {
		return nil, err
	}
	q := &request{method: s.usualMethod(), secure: w.url.TLS, stream: s.stream, follows: s.location != nil && *s.location}
	if q.expect, err = w.newExpectation(s); err != nil {
		return nil, err
	}
	if q.resource, err = w.placeholders.Compile(w.resource(s), template.URL); err != nil {
		return nil, fmt.Errorf("in the URL, %w", err)
	}
	headers, err := w.headers(s, body)
	if err != nil {
		return nil, err
	}
	if s.forms.given() {
		q.body, headers, err = w.compileForm(s, headers)
	} else {
		q.body, err = w.compileBody(body, headers)
	}
	if err != nil {
		return nil, err
	}
	for _, header := range headers {
		if err := w.addHeader(q, header); err != nil {
			return nil, err
		}
	}
	if err := w.varyBasicAuth(q, s); err != nil {
		return nil, err
	}
	if text, constant := q.cookie.Constant(); !w.cookies && (text != "" || !constant) {
		q.fields = append(q.fields, field{"Cookie", q.cookie})
	}
	if q.method == nethttp.MethodHead && (s.expectBody != "" || s.expectJSON != nil) {
		return nil, errors.New("the reply to HEAD has no body: leave out --expect-body and --expect-json")
	}
	if text, constant := q.body.Constant(); constant {
		q.body, q.fixedBody = template.Template{}, []byte(text)
	} else {
		q.bodyVaries = true
	}
	return q.finish(), nil
}

func (s *settings) usualMethod() string {
	if s.body != "" || s.size > 0 || s.forms.given() {
		return cmp.Or(s.method, nethttp.MethodPost)
	}
	return cmp.Or(s.method, nethttp.MethodGet)
}

// compileBody escapes placeholders as the Content-Type asks.
func (w *workload) compileBody(text string, headers []dial.Header) (template.Template, error) {
	place := template.Raw
	for _, header := range headers {
		if header.Is("Content-Type") {
			place = placeOf(header.Value)
		}
	}
	body, err := w.placeholders.Compile(text, place)
	if err != nil {
		return body, fmt.Errorf("in the body, %w", err)
	}
	return body, nil
}

func (w *workload) resource(s *settings) string {
	resource := cmp.Or(s.path, w.url.Resource)
	if !strings.HasPrefix(resource, "/") {
		resource = "/" + resource
	}
	if s.stream.tokens && s.path == "" {
		return chatResource(resource)
	}
	return resource
}

func (w *workload) readBody(s *settings) (string, error) {
	if s.size == 0 {
		body, err := s.body.Read(w.inputs)
		if err != nil {
			return "", fmt.Errorf("--body: %w", err)
		}
		return string(body), nil
	}
	if s.body != "" {
		return "", errors.New("give either --body or --size")
	}
	return string(generatedBody(s.size)), nil
}

// generatedBody returns random letters, so that compression on the way gains little.
func generatedBody(size int) []byte {
	body, random := make([]byte, size), rand.New(rand.NewPCG(1, 1))
	for i := range body {
		body[i] = 'a' + byte(random.UintN(26))
	}
	return body
}

// headers lists the defaults, then the target's headers, then those of a mix's
// request. Each of these replaces the same names before it.
func (w *workload) headers(s *settings, body string) ([]dial.Header, error) {
	headers := []dial.Header{{Name: "Host", Value: hostHeader(w.url.Host)}, {Name: "User-Agent", Value: "knee"}, {Name: "Accept", Value: "*/*"}}
	if body != "" {
		headers = append(headers, dial.Header{Name: "Content-Type", Value: guessType(body, s.size > 0)})
	}
	if s.stream.events { // some servers stream only to a client that names the type
		headers[2].Value = "text/event-stream, application/x-ndjson, */*"
	}
	if w.noKeepAlive {
		headers = append(headers, dial.Header{Name: "Connection", Value: "close"})
	}
	authorization, err := w.authorization(s)
	if err != nil {
		return nil, err
	}
	if authorization != "" {
		headers = append(headers, dial.Header{Name: "Authorization", Value: authorization})
	}
	inherited := 0
	if len(s.headers) >= len(w.targetHeaders) && slices.Equal(s.headers[:len(w.targetHeaders)], w.targetHeaders) {
		inherited = len(w.targetHeaders)
	}
	for _, uses := range []dial.Headers{s.headers[:inherited], s.headers[inherited:]} {
		layer, err := uses.Read(w.inputs)
		if err != nil {
			return nil, err
		}
		headers = overlay(headers, layer)
	}
	return headers, nil
}

// overlay replaces headers by those in layer. A layer may repeat a name, except one that HTTP allows only once.
func overlay(headers, layer []dial.Header) []dial.Header {
	for _, header := range layer {
		headers = slices.DeleteFunc(headers, func(h dial.Header) bool { return h.Is(header.Name) })
	}
	for _, header := range layer {
		if header.Omit || slices.ContainsFunc([]string{"Host", "Authorization", "Content-Type", "User-Agent"}, header.Is) {
			headers = slices.DeleteFunc(headers, func(h dial.Header) bool { return h.Is(header.Name) })
		}
		if !header.Omit || header.Is("Host") {
			headers = append(headers, header)
		}
	}
	return headers
}

// hostHeader drops the zone of an IPv6 address, which means nothing to the server.
func hostHeader(host string) string {
	if from, to := strings.Index(host, "%"), strings.Index(host, "]"); 0 < from && from < to {
		return host[:from] + host[to:]
	}
	return host
}

// originPlaceholder stands for the target in a header such as Origin, which servers check.
const originPlaceholder = "{target:origin}"

func (w *workload) origin() string {
	if w.script != nil {
		w = w.script.main // w may be a login's other host
	}
	scheme, _ := protocol.FindScheme(Protocol.Schemes, w.url.Scheme)
	return scheme.Name + "://" + strings.TrimSuffix(hostHeader(w.url.Host), fmt.Sprint(":", scheme.Port))
}

func (w *workload) authorization(s *settings) (string, error) {
	login := s.basicAuth
	switch {
	case login != "" && s.bearer != "":
		return "", errors.New("give either --basic-auth or --bearer")
	case s.bearer != "":
		value := dial.Bearer(s.bearer).Value
		if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			return "", errors.New("--bearer: the token holds a line break or another control character")
		}
		return value, nil
	case login != "" && !strings.Contains(login, ":"):
		return "", errors.New("--basic-auth: write it as USER:PASSWORD")
	case login == "" && w.url.User == nil:
		return "", nil
	case login == "":
		password, _ := w.url.User.Password()
		login = w.url.User.Username() + ":" + password
	}
	if _, password, _ := strings.Cut(login, ":"); password != "" {
		w.secrets = append(w.secrets, password)
	}
	return dial.Basic(login), nil
}

// varyBasicAuth fills the placeholders of --basic-auth, where there are values for them.
func (w *workload) varyBasicAuth(q *request, s *settings) error {
	if s.basicAuth == "" || !w.placeholders.HasValues() {
		return nil
	}
	login, err := w.placeholders.Compile(s.basicAuth, template.Raw)
	if err != nil {
		return fmt.Errorf("--basic-auth: %w", err)
	}
	typed := dial.Basic(s.basicAuth)
	for i := range q.fields {
		if text, _ := q.fields[i].value.Constant(); text == typed {
			q.fields[i].value = template.Join(template.Literal("Basic "), template.Base64(login))
		}
	}
	return nil
}

func (w *workload) addHeader(q *request, header dial.Header) error {
	w.secrets = append(w.secrets, header.Secrets()...)
	value, err := w.placeholders.Compile(strings.ReplaceAll(header.Value, originPlaceholder, w.origin()), template.Header)
	switch {
	case err != nil && redact.SecretName(header.Name) && !w.placeholders.HasValues():
		return fmt.Errorf(`in the header %s, a placeholder is wrong: write \{ for a plain brace`, header.Name)
	case err != nil:
		return fmt.Errorf("in the header %s, %w", header.Name, err)
	case header.Is("Transfer-Encoding"):
		return errors.New("--header: leave out Transfer-Encoding, since a body is always sent with its length")
	case header.Is("Host") && header.Value == "":
		return errors.New("--header: every request needs a Host")
	case header.Is("Host"):
		q.host = value
	case header.Is("Content-Length"): // a copied one would be wrong once the body varies
	case header.Is("Cookie"): // merged, since a request may have only one
		if text, constant := q.cookie.Constant(); text != "" || !constant {
			value = template.Join(q.cookie, template.Literal("; "), value)
		}
		q.cookie = value
	default:
		q.closes = q.closes || header.Is("Connection") && httpguts.HeaderValuesContainsToken([]string{header.Value}, "close")
		q.fields = append(q.fields, field{header.Name, value})
	}
	return nil
}

var (
	jsonStart = regexp.MustCompile(`^\s*(\{\s*["}]|\[)`)
	formStart = regexp.MustCompile(`^[\w.%\[\]-]+=\S*$`)
)

func guessType(body string, generated bool) string {
	switch {
	case generated || !utf8.ValidString(body):
		return "application/octet-stream"
	case jsonStart.MatchString(body) && (strings.Contains(body, "{") || json.Valid([]byte(body))):
		return "application/json"
	case formStart.MatchString(body):
		return formType
	case strings.HasPrefix(strings.TrimSpace(body), "<?xml"):
		return "application/xml"
	}
	return "text/plain; charset=utf-8"
}

func placeOf(contentType string) template.Place {
	media, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	switch {
	case strings.Contains(media, "json"):
		return template.JSON
	case strings.Contains(media, "x-www-form-urlencoded"):
		return template.Form
	case strings.Contains(media, "xml"), strings.Contains(media, "html"):
		return template.XML
	}
	return template.Raw
}
