package grpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// reflectionMethods are the two versions of the service. Their messages are the same.
var reflectionMethods = []string{
	"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
	"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
}

// reflectService asks the target to describe a service. If the target will not,
// the error is a status.
func reflectService(ctx context.Context, conn *grpc.ClientConn, service protoreflect.FullName) (s schema, err error) {
	for _, method := range reflectionMethods {
		r := &reflector{conn: conn, method: method, files: map[string]*descriptorpb.FileDescriptorProto{}}
		if s, err = r.describe(ctx, service); status.Code(err) != codes.Unimplemented {
			break
		}
	}
	return s, err
}

// A reflector gathers the files that describe a service.
type reflector struct {
	conn    *grpc.ClientConn
	method  string
	stream  grpc.ClientStream
	files   map[string]*descriptorpb.FileDescriptorProto
	imports []string
	size    int
}

func (r *reflector) describe(ctx context.Context, service protoreflect.FullName) (s schema, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.stream, err = r.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, r.method); err != nil {
		return s, err
	}
	if _, err := r.ask(&reflection.ServerReflectionRequest{
		MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: string(service)},
	}); err != nil {
		return s, err
	}
	if len(r.files) == 0 {
		return s, r.unknown(service)
	}
	for next := 0; next < len(r.imports) && err == nil; next++ {
		if name := r.imports[next]; r.files[name] == nil {
			_, err = r.ask(&reflection.ServerReflectionRequest{
				MessageRequest: &reflection.ServerReflectionRequest_FileByFilename{FileByFilename: name},
			})
		}
	}
	if err != nil {
		return s, err
	}
	s = newSchema()
	return s, s.link(slices.Collect(maps.Values(r.files)))
}

// ask keeps the files that the answer holds.
func (r *reflector) ask(question *reflection.ServerReflectionRequest) (*reflection.ServerReflectionResponse, error) {
	answer := new(reflection.ServerReflectionResponse)
	_ = r.stream.SendMsg(question) // the reason for a failure comes with RecvMsg
	if err := r.stream.RecvMsg(answer); errors.Is(err, io.EOF) {
		return nil, status.Error(codes.Unimplemented, "no answer")
	} else if err != nil {
		return nil, err
	}
	for _, encoded := range answer.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := new(descriptorpb.FileDescriptorProto)
		if r.size += len(encoded); r.size > maxMessage || proto.Unmarshal(encoded, file) != nil {
			return nil, fmt.Errorf("the target's reflection is garbled or endless: %s", describeByFile)
		}
		r.files[file.GetName()], r.imports = file, append(r.imports, file.Dependency...)
	}
	return answer, nil
}

const describeByFile = "describe the method with --proto or --protoset"

func (r *reflector) unknown(service protoreflect.FullName) error {
	answer, err := r.ask(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_ListServices{}})
	if err != nil {
		return err
	}
	var names []string
	for _, listed := range answer.GetListServicesResponse().GetService() {
		names = append(names, listed.GetName())
	}
	return unknownName("service", service, names)
}
