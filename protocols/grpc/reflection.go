package grpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/dial"
)

// reflectionMethods are the two versions of the service. Their messages are the same.
var reflectionMethods = []string{
	"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
	"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
}

// reflectionServer returns just enough of a workload to reach the server of --reflect-from.
func (c *common) reflectionServer(inputs option.Inputs) (*workload, error) {
	if !strings.HasPrefix(c.reflectFrom, "grpc://") && !strings.HasPrefix(c.reflectFrom, "grpcs://") {
		return nil, errors.New("write it as grpc://HOST:PORT or grpcs://HOST:PORT")
	}
	url, err := dial.ParseURL(c.reflectFrom, Protocol.Schemes)
	if err != nil {
		return nil, err
	}
	settings := dial.Settings{Insecure: c.dial.Insecure, CACert: c.dial.CACert, Cert: c.dial.Cert, Key: c.dial.Key, Proxy: c.dial.Proxy}
	dialer, err := settings.Dialer(url, inputs)
	return &workload{url: url, authority: url.Host, dialer: dialer}, err
}

// bindByReflection asks for the request's method, unless that is known, and for the types
// of its Any fields.
func (w *workload) bindByReflection(ctx context.Context, q *request) error {
	r, err := w.reflect(ctx, q)
	if len(q.schemas) > 0 {
		if err != nil {
			return fmt.Errorf("cannot ask for the type %s, so give its file with --proto or --protoset: %s", q.missingTypes(q.schemas...)[0], protocol.Cause(err))
		}
		return q.bind(append(q.schemas, r.schema)...)
	}
	refusal, refused := status.FromError(err)
	switch {
	case err == nil && r.has(q.name.Parent()):
		return q.bind(r.schema)
	case err == nil:
		return w.bindUnlisted(q, r.services)
	case (refused || w.reflectFrom != nil) && q.bindUndescribed():
		return nil
	case w.reflectFrom != nil:
		return fmt.Errorf("--reflect-from gives no reflection, so correct it, or %s (%s)", describeByFile, protocol.Cause(err))
	case !refused:
		return err
	}
	why := strings.TrimSuffix(refusal.Code().String()+": "+redact.Line(refusal.Message(), w.secrets...), ": ")
	return fmt.Errorf("the target gives no reflection, so %s (%s)", describeByFile, why)
}

// bindUnlisted is for a service that reflection does not know. A proxy such as Dapr's
// sidecar answers for itself and still passes the call on, so only a likely typo is refused.
func (w *workload) bindUnlisted(q *request, services []string) error {
	service := q.name.Parent()
	unknown := unknownName("service", service, services)
	if option.Suggest(string(service), services) != "" || !q.bindUndescribed() {
		return fmt.Errorf("by the target's reflection (for a proxy, add --reflect-from or --proto), %w", unknown)
	}
	remarks := []string{redact.Line(fmt.Sprintf("By the target's reflection, %s.", unknown), w.secrets...)}
	if earlier := w.unlisted.Load(); earlier != nil {
		remarks = slices.Compact(slices.Concat(*earlier, remarks))
	}
	w.unlisted.Store(&remarks)
	return nil
}

// reflect returns a status as its error if the server will not answer.
func (w *workload) reflect(ctx context.Context, q *request) (r *reflector, err error) {
	link, err := cmp.Or(w.reflectFrom, w).dialLibrary(ctx, 0, nil)
	if err != nil {
		return nil, err
	}
	defer link.Caller.Close()
	md := q.metadata(new(protocol.Request)).Copy()
	if w.reflectFrom != nil {
		md.Delete("dapr-api-token") // Dapr's sidecar does not pass it to the application either
	}
	for _, method := range reflectionMethods {
		r = &reflector{conn: link.Caller.(*caller).conn, method: method, schema: newSchema(), files: map[string]*descriptorpb.FileDescriptorProto{}}
		if err = r.describe(metadata.NewOutgoingContext(ctx, md), q); status.Code(err) != codes.Unimplemented {
			break
		}
	}
	return r, err
}

// A reflector gathers the files that describe a request.
type reflector struct {
	schema
	services []string // listed only if the wanted one is unknown

	conn    *grpc.ClientConn
	method  string
	stream  grpc.ClientStream
	files   map[string]*descriptorpb.FileDescriptorProto
	imports []string
	size    int
}

func (r *reflector) describe(ctx context.Context, q *request) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.stream, err = r.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, r.method); err != nil {
		return err
	}
	if service := q.name.Parent(); len(q.schemas) == 0 {
		if err := r.fetch(service); err != nil {
			return err
		}
		if !r.has(service) {
			return r.listServices()
		}
	}
	for _, name := range q.missingTypes(append([]schema{r.schema}, q.schemas...)...) {
		if err := r.fetch(name); err != nil {
			return err
		}
	}
	return nil
}

// fetch adds to the schema the file that defines a symbol, if there is one, and its imports.
func (r *reflector) fetch(symbol protoreflect.FullName) error {
	_, err := r.ask(&reflection.ServerReflectionRequest{
		MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: string(symbol)},
	})
	for ; len(r.imports) > 0 && err == nil; r.imports = r.imports[1:] {
		if name := r.imports[0]; r.files[name] == nil {
			_, err = r.ask(&reflection.ServerReflectionRequest{
				MessageRequest: &reflection.ServerReflectionRequest_FileByFilename{FileByFilename: name},
			})
		}
	}
	if err != nil {
		return err
	}
	if err := r.link(repair(slices.Collect(maps.Values(r.files)))); err != nil {
		return status.Errorf(codes.DataLoss, "its description is not valid: %v", err)
	}
	return nil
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

func (r *reflector) listServices() error {
	answer, err := r.ask(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_ListServices{}})
	for _, listed := range answer.GetListServicesResponse().GetService() {
		if !strings.HasPrefix(listed.GetName(), "grpc.reflection.") {
			r.services = append(r.services, listed.GetName())
		}
	}
	return err
}
