// Package grpc calls any method of a gRPC server. The load uses knee's own codec, or grpc-go
// with --client grpc-go. Reflection always uses grpc-go.
package grpc

import (
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/template"
)

// Protocol is gRPC.
var Protocol = protocol.Protocol{
	Name: "gRPC",
	Schemes: []protocol.Scheme{
		{Name: "grpc", Port: 80, UsualPorts: []uint16{50051}},
		{Name: "grpcs", Port: 443, TLS: true, ALPN: []string{"h2"}},
	},
	New:    func() protocol.Settings { return new(settings) },
	Fortio: protocol.FortioLabels{RunType: "GRPC Health", Success: "SERVING", Failure: "ERROR"},
}

const (
	libraryClient = "grpc-go"
	contentType   = "application/grpc"
)

// maxReplay is the largest request that grpc-go buffers for a retry by default.
const maxReplay = 256 << 10

// Limits on what a target may send.
const (
	maxMessage     = 64 << 20
	maxHealthReply = 4 << 10
)

// settings holds what each request of a mix may set for itself.
type settings struct {
	common
	method  string
	headers dial.Headers
	bearer  string
	body    option.Data
	size    int
}

// common holds what only the target may set.
type common struct {
	dial        dial.Settings
	data        template.Settings
	protos      []string
	importPaths []string
	protosets   []option.File
	reflectFrom string
	authority   string
	client      string
}

func (s *settings) Options() []option.Option {
	metadata := s.headers.Option()
	metadata.Help = "add metadata, or the lines of @FILE"
	options := []option.Option{
		{Name: "method", Short: "X", Arg: "METHOD", Basic: true, Help: "package.Service/Method, instead of the target's path; otherwise the health check", Set: option.Text(&s.method)},
		{Name: "body", Arg: "TEXT", Basic: true, Help: "the request as JSON, or @FILE; several objects for a stream", Set: option.Text(&s.body)},
		{Name: "size", Arg: "BYTES", Help: "fill the request's first empty bytes field, or else string field, with this much", Set: option.Size(&s.size, 0, maxMessage)},
		metadata,
		{Name: "bearer", Arg: "TOKEN", Secret: true, Help: "bearer authentication", Set: option.Text(&s.bearer)},
		{Name: "proto", Arg: "FILE", Repeats: true, Help: "a .proto file that describes the method, instead of reflection", Set: option.List(&s.protos)},
		{Name: "import-path", Arg: "DIR", Repeats: true, Help: "where .proto files and their imports are found", Set: option.List(&s.importPaths)},
		{Name: "protoset", Arg: "FILE", Repeats: true, Help: "a descriptor set that describes the method", Set: option.List(&s.protosets)},
		{Name: "reflect-from", Arg: "URL", Routes: true, Help: "ask this server for reflection, when the target is a proxy in front of it", Set: option.Text(&s.reflectFrom)},
		{Name: "authority", Arg: "HOST", Help: "the :authority of calls, instead of the target's host", Set: option.Text(&s.authority)},
		{Name: "client", Arg: "NAME", Help: "what sends the load: knee's own codec, or the library that a Go application would use", Default: "knee", Choices: []string{"knee", libraryClient}, Set: option.Text(&s.client)},
	}
	return append(append(options, s.data.Options()...), s.dial.Options()...)
}
