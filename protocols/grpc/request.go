package grpc

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/h2"
	"github.com/knee/knee/protocols/template"
)

const healthCheck = grpc_health_v1.Health_Check_FullMethodName

// A request is one kind of call.
type request struct {
	name         protoreflect.FullName
	path         string // /package.Service/Method
	checksHealth bool

	// The codec sends head; grpc-go sends the two kinds of metadata.
	head           *h2.Head
	fixedMetadata  metadata.MD
	variedMetadata []variedValue

	body template.Template
	size int
	// schemas are those that need no reflection. If there are any, the first describes the method.
	schemas []schema

	// The rest is known once the method is described.
	bound     []schema
	shape     *grpc.StreamDesc
	encoder   *encoder // nil if the messages are fixed
	fixedBody []byte
}

type variedValue struct {
	key   string
	value template.Template
}

func (w *workload) newRequest(s *settings, inputs option.Inputs) (*request, error) {
	method := strings.Trim(cmp.Or(s.method, strings.Trim(w.url.Path, "/"), healthCheck), "/ ")
	q := &request{name: protoreflect.FullName(strings.Replace(method, "/", ".", 1)), size: s.size, fixedMetadata: metadata.MD{}}
	if !q.name.IsValid() || q.name.Parent() == "" {
		return nil, fmt.Errorf("%.60q is not a method: write it as package.Service/Method", method)
	}
	q.path = "/" + string(q.name.Parent()) + "/" + string(q.name.Name())
	q.checksHealth, q.head = q.path == healthCheck, w.newHead(q.path)

	body, err := s.body.ReadText(inputs)
	if err == nil {
		q.body, err = w.placeholders.Compile(body, template.JSON)
	}
	if err != nil {
		return nil, fmt.Errorf("--body: %w", err)
	}
	if _, err := splitJSON(q.sample()); err != nil {
		return nil, err
	}

	headers, err := s.headers.Read(inputs)
	if err != nil {
		return nil, err
	}
	if s.bearer != "" {
		bearer := dial.Bearer(s.bearer)
		headers = append(slices.DeleteFunc(headers, func(h dial.Header) bool { return h.Is(bearer.Name) }), bearer)
	}
	for _, header := range headers {
		w.secrets = append(w.secrets, header.Secrets()...)
		if err := q.addMetadata(header, w.placeholders); err != nil {
			return nil, fmt.Errorf("--header %s: %w", header.Name, err)
		}
	}
	return q, nil
}

func (w *workload) newHead(path string) *h2.Head {
	scheme := "http"
	if w.url.TLS {
		scheme = "https"
	}
	head := h2.NewHead("POST", scheme, template.Literal(w.authority), template.Literal(path))
	head.Add("content-type", template.Literal(contentType))
	head.Add("user-agent", template.Literal("knee"))
	head.Add("te", template.Literal("trailers"))
	return head
}

func (q *request) addMetadata(header dial.Header, placeholders *template.Set) error {
	key := strings.ToLower(header.Name)
	switch {
	case header.Omit:
		return nil
	case strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "":
		return errors.New("a metadata key has only letters, digits, hyphens, underscores and dots")
	case key == "host":
		return errors.New("give it with --authority")
	case key == "content-type", key == "te", key == "user-agent", key == "grpc-timeout", key == "grpc-encoding":
		return errors.New("gRPC sets this itself: leave it out")
	case h2.Forbidden(key):
		return errors.New("HTTP/2 forbids this header: leave it out")
	case strings.HasSuffix(key, "-bin"):
		value, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(header.Value, "="))
		if err != nil {
			return errors.New("give the value of a -bin key in base64")
		}
		q.fixedMetadata.Append(key, string(value))
		q.head.Add(key, template.Literal(base64.RawStdEncoding.EncodeToString(value)))
		return nil
	case strings.ContainsFunc(header.Value, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("a value must be printable ASCII; any other goes in base64 under a key that ends in -bin")
	}
	value, err := placeholders.Compile(header.Value, template.Header)
	q.head.Add(key, value)
	if text, fixed := value.Constant(); fixed {
		q.fixedMetadata.Append(key, text)
	} else {
		q.variedMetadata = append(q.variedMetadata, variedValue{key, value})
	}
	return err
}

// sample is the body of the run's first request.
func (q *request) sample() []byte { return q.body.Append(nil, &protocol.Request{}) }

// bind checks the body against the method, and encodes it now if it never varies. The
// first schema describes the method, and the others only add types for an Any.
func (q *request) bind(schemas ...schema) error {
	method, err := schemas[0].find(q.name)
	if err != nil {
		return err
	}
	encoder := &encoder{method, newTypeResolver(schemas...), bytes.Repeat([]byte("x"), q.size)}
	if q.fixedBody, err = encoder.encode(q.sample()); err != nil {
		return err
	}
	if _, fixed := q.body.Constant(); !fixed {
		q.encoder = encoder
	}
	q.bound = schemas
	q.shape = &grpc.StreamDesc{ClientStreams: method.IsStreamingClient(), ServerStreams: method.IsStreamingServer()}
	return nil
}

// bindUndescribed sets up a method that has no schema: it sends an empty message and accepts
// any number of replies. It returns false if the settings ask for a body.
func (q *request) bindUndescribed() bool {
	q.fixedBody, q.shape = make([]byte, prefixSize), &grpc.StreamDesc{ServerStreams: true}
	body := strings.TrimSpace(string(q.sample()))
	return q.size == 0 && (body == "" || body == "{}")
}

func (q *request) bodyFor(r *protocol.Request) ([]byte, error) {
	if q.encoder == nil {
		return q.fixedBody, nil
	}
	return q.encoder.encode(q.body.Append(nil, r))
}

func (q *request) metadata(r *protocol.Request) metadata.MD {
	if len(q.variedMetadata) == 0 {
		return q.fixedMetadata
	}
	all := q.fixedMetadata.Copy()
	for _, varied := range q.variedMetadata {
		all.Append(varied.key, string(varied.value.Append(nil, r)))
	}
	return all
}
