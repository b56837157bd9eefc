package serve

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"
)

const daprOnInvoke = "/dapr.proto.runtime.v1.AppCallback/OnInvoke"

// An opaque message keeps its fields as raw bytes. Reading them by field number tests the client's
// own definitions of Dapr's messages, which shared generated code would not.
type opaque = emptypb.Empty

func newOpaque(fields []byte) *opaque {
	m := new(opaque)
	m.ProtoReflect().SetUnknown(fields)
	return m
}

func receive(stream grpc.ServerStream) (fields []byte, err error) {
	m := new(opaque)
	err = stream.RecvMsg(m)
	return m.ProtoReflect().GetUnknown(), err
}

// field returns a string, bytes or message field, or nil.
func field(fields []byte, wanted protowire.Number) (value []byte) {
	for len(fields) > 0 {
		number, kind, size := protowire.ConsumeField(fields)
		if size < 0 {
			return nil
		}
		if number == wanted && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(fields)
			value, _ = protowire.ConsumeBytes(fields[tag:])
		}
		fields = fields[size:]
	}
	return value
}

func encodeField(number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}

func (e *daprError) grpc() error {
	if e.status == http.StatusForbidden {
		return status.Error(codes.PermissionDenied, e.Message)
	}
	return status.Error(codes.Internal, e.Message)
}

func incoming(ctx context.Context, key string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, key), ",")
}

func (d *sidecar) handleGRPC(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	if !strings.HasPrefix(method, "/grpc.reflection.") {
		d.sites[daprGRPCPort].count.Add(1)
	}
	if !d.admits(incoming(stream.Context(), "dapr-api-token")) {
		return status.Error(codes.Unauthenticated, "invalid api token")
	}
	switch method {
	case "/dapr.proto.runtime.v1.Dapr/InvokeService":
		return unary(stream, d.invokeService)
	case "/dapr.proto.runtime.v1.Dapr/InvokeActor":
		return unary(stream, d.invokeActorGRPC)
	case grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo":
		// daprd answers for its own services, whichever application the metadata names.
		own := reflection.NewServerV1(reflection.ServerOptions{Services: d, DescriptorResolver: new(protoregistry.Files)})
		return grpc_reflection_v1.ServerReflection_ServiceDesc.Streams[0].Handler(own, stream)
	}
	return d.proxy(stream, method)
}

// GetServiceInfo lists the sidecar's own service for reflection.
func (*sidecar) GetServiceInfo() map[string]grpc.ServiceInfo {
	return map[string]grpc.ServiceInfo{"dapr.proto.runtime.v1.Dapr": {}}
}

func unary(stream grpc.ServerStream, handle func(context.Context, []byte) ([]byte, error)) error {
	request, err := receive(stream)
	if err != nil {
		return err
	}
	reply, err := handle(stream.Context(), request)
	if err != nil {
		return err
	}
	return stream.SendMsg(newOpaque(reply))
}

func (d *sidecar) invokeService(ctx context.Context, request []byte) ([]byte, error) {
	id, message := field(request, 1), field(request, 3)
	if err := checkCallee(string(id), string(field(message, 1))); err != nil {
		return nil, err.grpc()
	}
	reply := new(opaque)
	err := d.appGRPC.Invoke(ctx, daprOnInvoke, newOpaque(message), reply)
	return reply.ProtoReflect().GetUnknown(), err
}

func (d *sidecar) invokeActorGRPC(ctx context.Context, request []byte) ([]byte, error) {
	kind, id, method := string(field(request, 1)), string(field(request, 2)), string(field(request, 3))
	result, _, err := d.invokeActor(ctx, kind, id, method, field(request, 4))
	if err != nil {
		return nil, err.grpc()
	}
	return encodeField(1, result), nil
}

// proxy passes a call of any kind on to the application that its metadata names.
func (d *sidecar) proxy(caller grpc.ServerStream, method string) error {
	ctx := caller.Context()
	id := cmp.Or(incoming(ctx, "dapr-callee-app-id"), incoming(ctx, "dapr-app-id"))
	if id == "" {
		return status.Error(codes.Unknown, "failed to proxy request: the metadata has no dapr-app-id")
	}
	if err := checkCallee(id, method); err != nil {
		return err.grpc()
	}
	forwarded, _ := metadata.FromIncomingContext(ctx)
	forwarded.Delete("dapr-api-token")
	app, err := d.appGRPC.NewStream(metadata.NewOutgoingContext(ctx, forwarded),
		&grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, method)
	if err != nil {
		return err
	}
	go func() {
		_ = relay(caller.RecvMsg, app.SendMsg)
		_ = app.CloseSend()
	}()
	return relay(app.RecvMsg, caller.SendMsg)
}

func relay(from, to func(any) error) (err error) {
	for err == nil {
		m := new(opaque)
		if err = from(m); err == nil {
			err = to(m)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// daprCallback is the application's side of InvokeService.
func daprCallback(_ any, stream grpc.ServerStream) error {
	if method, _ := grpc.MethodFromServerStream(stream); method != daprOnInvoke {
		return status.Error(codes.Unimplemented, "unknown method "+method)
	}
	return unary(stream, func(_ context.Context, request []byte) ([]byte, error) {
		if string(field(request, 1)) != "load" {
			return nil, status.Error(codes.Unimplemented, "the application's only method is load")
		}
		return encodeField(1, encodeField(2, []byte("response"))), nil
	})
}
