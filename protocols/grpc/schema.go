package grpc

import (
	"bytes"
	"context"
	_ "embed" // for dapr.proto
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile"
	_ "google.golang.org/genproto/googleapis/api/annotations" // these register files that many services import
	_ "google.golang.org/genproto/googleapis/api/httpbody"
	_ "google.golang.org/genproto/googleapis/api/visibility"
	_ "google.golang.org/genproto/googleapis/rpc/code"
	_ "google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/knee/knee/engine/protocol/option"
)

//go:embed dapr.proto
var daprProto []byte

// A schema holds descriptions of services and their messages.
type schema struct{ *protoregistry.Files }

func newSchema() schema { return schema{new(protoregistry.Files)} }

// builtIn describes the methods that need neither a file nor reflection.
var builtIn = sync.OnceValue(func() schema {
	s := newSchema()
	files := option.Recorded{Files: map[string][]byte{"dapr.proto": daprProto}}
	if err := errors.Join(s.compile([]string{"dapr.proto"}, nil, files), s.add(grpc_health_v1.File_grpc_health_v1_health_proto)); err != nil {
		panic(err)
	}
	return s
})

// schema reads the files that the settings name.
func (c *common) schema(inputs option.Inputs) (schema, error) {
	s := newSchema()
	if len(c.protos) == 0 && len(c.importPaths) > 0 {
		return s, errors.New("--import-path only says where to look: name the file with --proto")
	}
	if err := s.compile(c.protos, c.importPaths, inputs); err != nil {
		return s, fmt.Errorf("--proto: %w", err)
	}
	var files []*descriptorpb.FileDescriptorProto
	for _, name := range c.protosets {
		data, err := name.Read(inputs)
		if err != nil {
			return s, fmt.Errorf("--protoset: %w", err)
		}
		var set descriptorpb.FileDescriptorSet
		if proto.Unmarshal(data, &set) != nil || len(set.File) == 0 {
			return s, fmt.Errorf("--protoset: %s is no descriptor set: make one with protoc --include_imports -o FILE, or use --proto", name)
		}
		files = append(files, set.File...)
	}
	if err := s.link(files); err != nil {
		return s, fmt.Errorf("--protoset: %w (protoc needs --include_imports)", err)
	}
	return s, nil
}

// compile reads the named files. It finds imports, and a name that is no path on disk, under the
// import paths, the working directory, and the directories of the named files, in that order.
func (s schema) compile(paths, roots []string, inputs option.Inputs) error {
	roots = append(slices.Clone(roots), ".")
	var names []string
	named := map[string][]byte{} // so that a namesake under an earlier root cannot stand in
	for _, path := range paths {
		path = filepath.Clean(path)
		roots = append(roots, filepath.Dir(path))
		data, err := option.File(path).Read(inputs)
		if errors.Is(err, fs.ErrNotExist) && filepath.IsLocal(path) {
			names = append(names, filepath.ToSlash(path))
			continue
		} else if err != nil {
			return err
		}
		name := importName(path, roots)
		if other, taken := named[name]; taken && !bytes.Equal(other, data) {
			name = filepath.ToSlash(filepath.Dir(path)) + "/" + filepath.Base(path)
		}
		names, named[name] = append(names, name), data
	}
	var reading sync.Mutex // the compiler reads in parallel, and inputs is not safe for that
	resolver := protocompile.ResolverFunc(func(name string) (protocompile.SearchResult, error) {
		if data, ok := named[name]; ok {
			return protocompile.SearchResult{Source: bytes.NewReader(data)}, nil
		}
		reading.Lock()
		defer reading.Unlock()
		source, err := findFile(name, roots, inputs)
		if known, _ := protoregistry.GlobalFiles.FindFileByPath(name); source == nil && known != nil && !strings.HasPrefix(name, "google/protobuf/") {
			return protocompile.SearchResult{Proto: protodesc.ToFileDescriptorProto(known)}, nil
		}
		return protocompile.SearchResult{Source: source}, err
	})
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver)}
	files, err := compiler.Compile(context.Background(), names...)
	for _, file := range files {
		if err == nil {
			err = s.add(file)
		}
	}
	return err
}

// importName returns the name by which other .proto files import path.
func importName(path string, roots []string) string {
	for _, root := range roots {
		if name, err := filepath.Rel(root, path); err == nil && filepath.IsLocal(name) {
			return filepath.ToSlash(name)
		}
	}
	return path
}

func findFile(name string, roots []string, inputs option.Inputs) (io.Reader, error) {
	for _, root := range roots {
		data, err := option.File(filepath.Join(root, name)).Read(inputs)
		if !errors.Is(err, fs.ErrNotExist) {
			return bytes.NewReader(data), err
		}
	}
	return nil, fmt.Errorf("cannot find %s: check its name, or give its directory with --import-path", name)
}

// add registers a file after its imports.
func (s schema) add(file protoreflect.FileDescriptor) error {
	if _, err := s.FindFileByPath(file.Path()); err == nil {
		return nil
	}
	for i := range file.Imports().Len() {
		if err := s.add(file.Imports().Get(i).FileDescriptor); err != nil {
			return err
		}
	}
	return s.RegisterFile(file)
}

// link registers files that come in any order. A standard import may be left out.
func (s schema) link(files []*descriptorpb.FileDescriptorProto) error {
	unlinked := map[string]*descriptorpb.FileDescriptorProto{}
	for _, file := range files {
		unlinked[file.GetName()] = file
	}
	var link func(name string) error
	link = func(name string) error {
		if _, err := s.FindFileByPath(name); err == nil {
			return nil
		}
		file, found := unlinked[name]
		if !found {
			if standard, err := protoregistry.GlobalFiles.FindFileByPath(name); err == nil {
				return s.add(standard)
			}
			return nil
		}
		delete(unlinked, name) // which also ends a cycle
		for _, dependency := range file.Dependency {
			if err := link(dependency); err != nil {
				return err
			}
		}
		// Imports that only define options are often missing, and do not matter here.
		linked, err := protodesc.FileOptions{AllowUnresolvable: true}.New(file, s)
		if err != nil {
			return err
		}
		return s.add(linked)
	}
	for _, file := range files {
		if err := link(file.GetName()); err != nil {
			return err
		}
	}
	return nil
}

func (s schema) has(name protoreflect.FullName) bool {
	_, err := s.FindDescriptorByName(name)
	return err == nil
}

// find returns a method, or an error that lists the known names.
func (s schema) find(name protoreflect.FullName) (protoreflect.MethodDescriptor, error) {
	found, _ := s.FindDescriptorByName(name.Parent())
	service, ok := found.(protoreflect.ServiceDescriptor)
	if !ok {
		var services []string
		s.RangeFiles(func(file protoreflect.FileDescriptor) bool {
			for i := range file.Services().Len() {
				services = append(services, string(file.Services().Get(i).FullName()))
			}
			return true
		})
		return nil, unknownName("service", name.Parent(), services)
	}
	method := service.Methods().ByName(name.Name())
	if method == nil {
		var methods []string
		for i := range service.Methods().Len() {
			methods = append(methods, string(service.Methods().Get(i).Name()))
		}
		return nil, unknownName("method", name, methods)
	}
	if method.Input().IsPlaceholder() {
		return nil, fmt.Errorf("nothing describes %s: give the file that does, or make the descriptor set with --include_imports", method.Input().FullName())
	}
	return method, nil
}

func unknownName(kind string, name protoreflect.FullName, known []string) error {
	if len(known) == 0 {
		return fmt.Errorf("there is no %s %s, nor any other", kind, name)
	}
	slices.Sort(known)
	return fmt.Errorf("there is no %s %s: give one of %s", kind, name, strings.Join(known, ", "))
}
