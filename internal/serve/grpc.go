package serve

import (
	"context"
	"embed"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bufbuild/protocompile"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

//go:embed echo.proto
var protos embed.FS

// echoService is compiled when it is first needed, so that the build needs no protoc.
var echoService = sync.OnceValue(func() protoreflect.ServiceDescriptor {
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{
		Accessor: func(name string) (io.ReadCloser, error) { return protos.Open(name) },
	}}
	files, err := compiler.Compile(context.Background(), "echo.proto")
	if err == nil {
		err = protoregistry.GlobalFiles.RegisterFile(files[0]) // where reflection looks
	}
	if err != nil {
		panic(err)
	}
	return files[0].Services().Get(0)
})

// NewGRPC returns a server with health, reflection and knee.Echo. It adds each
// call but those of reflection to count.
func NewGRPC(count *atomic.Int64, options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options, grpc.InTapHandle(func(ctx context.Context, call *tap.Info) (context.Context, error) {
		if !strings.HasPrefix(call.FullMethodName, "/grpc.reflection.") {
			count.Add(1)
		}
		return ctx, nil
	}))...)
	service := echoService()
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: string(service.FullName()),
		Metadata:    service.ParentFile().Path(),
		Streams: []grpc.StreamDesc{
			{StreamName: "Say", Handler: echoChat},
			{StreamName: "Repeat", Handler: echoRepeat, ServerStreams: true},
			{StreamName: "Collect", Handler: echoCollect, ClientStreams: true},
			{StreamName: "Chat", Handler: echoChat, ServerStreams: true, ClientStreams: true},
		},
	}, nil)
	checks := health.NewServer()
	checks.SetServingStatus(string(service.FullName()), grpc_health_v1.HealthCheckResponse_SERVING)
	checks.SetServingStatus("down", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	grpc_health_v1.RegisterHealthServer(server, checks)
	reflection.Register(server)
	return server
}

type echoMessage struct{ *dynamicpb.Message }

func newEchoMessage() echoMessage {
	return echoMessage{dynamicpb.NewMessage(echoService().Methods().Get(0).Input())}
}

func (m echoMessage) field(name protoreflect.Name) protoreflect.FieldDescriptor {
	return m.Descriptor().Fields().ByName(name)
}

func (m echoMessage) number(name protoreflect.Name) uint64 { return m.Get(m.field(name)).Uint() }

func (m echoMessage) send(stream grpc.ServerStream) error {
	if !sleep(stream.Context(), time.Duration(m.number("delay_ms"))*time.Millisecond) {
		return status.FromContextError(stream.Context().Err()).Err()
	}
	if code := codes.Code(m.number("status")); code != codes.OK {
		return status.Error(code, "as the request asked")
	}
	return stream.SendMsg(m.Message)
}

func eachMessage(stream grpc.ServerStream, handle func(echoMessage) error) error {
	for {
		m := newEchoMessage()
		err := stream.RecvMsg(m.Message)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = handle(m)
		}
		if err != nil {
			return err
		}
	}
}

func echoChat(_ any, stream grpc.ServerStream) error {
	return eachMessage(stream, func(m echoMessage) error { return m.send(stream) })
}

func echoRepeat(_ any, stream grpc.ServerStream) error {
	return eachMessage(stream, func(m echoMessage) (err error) {
		for left := max(m.number("count"), 1); left > 0 && err == nil; left-- {
			err = m.send(stream)
		}
		return err
	})
}

func echoCollect(_ any, stream grpc.ServerStream) error {
	last, count := newEchoMessage(), uint32(0)
	if err := eachMessage(stream, func(m echoMessage) error { last, count = m, count+1; return nil }); err != nil {
		return err
	}
	last.Set(last.field("count"), protoreflect.ValueOfUint32(count))
	return last.send(stream)
}
