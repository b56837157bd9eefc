package grpc

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	_ "google.golang.org/protobuf/types/known/emptypb" // these register the rest of wellKnownFiles
	_ "google.golang.org/protobuf/types/known/fieldmaskpb"
	_ "google.golang.org/protobuf/types/known/structpb"
	_ "google.golang.org/protobuf/types/known/timestamppb"
	_ "google.golang.org/protobuf/types/known/wrapperspb"
)

var wellKnownFiles = []string{"any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers"}

// repair makes valid what Node's reflection serves. protobuf.js writes one file for each
// package with no imports, its own copy of the well-known types, map entries under other
// names than protoc's, and reserved ranges that include their end.
func repair(files []*descriptorpb.FileDescriptorProto) []*descriptorpb.FileDescriptorProto {
	generated := func(file *descriptorpb.FileDescriptorProto) bool {
		return file.GetName() == strings.ReplaceAll(file.GetPackage(), ".", "_")+".proto" && len(file.Dependency) == 0
	}
	files = slices.DeleteFunc(files, func(file *descriptorpb.FileDescriptorProto) bool {
		return generated(file) && file.GetPackage() == "google.protobuf"
	})
	var packages []*descriptorpb.FileDescriptorProto
	for _, file := range files {
		if generated(file) {
			packages = append(packages, proto.CloneOf(file))
		}
	}
	layers := layered(packages)
	files = append(slices.DeleteFunc(files, generated), layers...)
	for i, file := range layers {
		types := repairMessages(file.MessageType)
		for _, service := range file.Service {
			types = append(types, methodTypes(service)...)
		}
		for _, name := range wellKnownFiles {
			file.Dependency = append(file.Dependency, "google/protobuf/"+name+".proto")
		}
		for _, other := range files {
			below := other.GetPackage() == file.GetPackage() && slices.Contains(layers[:i], other)
			if below || other != file && slices.ContainsFunc(types, func(name string) bool { return defines(other, name) }) {
				file.Dependency = append(file.Dependency, other.GetName())
			}
		}
	}
	return files
}

// A declaration is a top-level message, enum or service.
type declaration struct {
	file   *descriptorpb.FileDescriptorProto
	types  []string // those that it names
	layer  int
	moveTo func(*descriptorpb.FileDescriptorProto)
}

// maxLayers ends the search where types of different packages form a cycle, which protoc does not allow.
const maxLayers = 32

// layered splits the packages' files, lowest layer first. Packages may refer to each other and files
// may not, so each declaration goes a layer above the types of other packages that it uses.
func layered(packages []*descriptorpb.FileDescriptorProto) []*descriptorpb.FileDescriptorProto {
	var all []*declaration
	byName := map[string][]*declaration{}
	for _, file := range packages {
		for i, m := range file.MessageType {
			d := &declaration{file: file, types: repairMessages(file.MessageType[i : i+1])}
			d.moveTo = func(to *descriptorpb.FileDescriptorProto) { to.MessageType = append(to.MessageType, m) }
			all, byName[m.GetName()] = append(all, d), append(byName[m.GetName()], d)
		}
		for _, s := range file.Service {
			all = append(all, &declaration{file: file, types: methodTypes(s), moveTo: func(to *descriptorpb.FileDescriptorProto) { to.Service = append(to.Service, s) }})
		}
		for _, e := range file.EnumType { // these stay in the lowest layer
			byName[e.GetName()] = append(byName[e.GetName()], &declaration{file: file})
		}
		file.MessageType, file.Service = nil, nil
	}
	for risen := true; risen; {
		risen = false
		for _, d := range all {
			if layer := min(d.lowestLayer(byName), maxLayers); layer > d.layer {
				d.layer, risen = layer, true
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *declaration) int { return a.layer - b.layer })
	upper := map[string]*descriptorpb.FileDescriptorProto{}
	for _, d := range all {
		to := d.file
		if d.layer > 0 {
			name := fmt.Sprint(to.GetName(), "#", d.layer)
			if upper[name] == nil {
				upper[name] = &descriptorpb.FileDescriptorProto{Name: &name, Package: to.Package, Syntax: to.Syntax, Edition: to.Edition, Options: to.Options}
				packages = append(packages, upper[name])
			}
			to = upper[name]
		}
		d.moveTo(to)
	}
	return packages
}

func (d *declaration) lowestLayer(byName map[string][]*declaration) (layer int) {
	for _, name := range d.types {
		for i, top := range strings.Split(name, ".") {
			for _, used := range byName[top] {
				if through := leadsTo(name, used.file, top); used.file == d.file && (i == 0 || through) {
					layer = max(layer, used.layer)
				} else if through {
					layer = max(layer, used.layer+1)
				}
			}
		}
	}
	return layer
}

func methodTypes(service *descriptorpb.ServiceDescriptorProto) (types []string) {
	for _, method := range service.Method {
		types = append(types, method.GetInputType(), method.GetOutputType())
	}
	return types
}

// leadsTo reports whether a type's name goes through a file's package to top.
// The name may leave out the start of the package.
func leadsTo(name string, file *descriptorpb.FileDescriptorProto, top string) bool {
	at := strings.Index(name+".", "."+top+".")
	return at > 0 && strings.HasSuffix("."+file.GetPackage(), "."+strings.TrimPrefix(name[:at], "."))
}

// defines reports whether a type's name leads to one of a file's types.
func defines(file *descriptorpb.FileDescriptorProto, name string) bool {
	has := func(top string) bool { return leadsTo(name, file, top) }
	return slices.ContainsFunc(file.MessageType, func(m *descriptorpb.DescriptorProto) bool { return has(m.GetName()) }) ||
		slices.ContainsFunc(file.EnumType, func(e *descriptorpb.EnumDescriptorProto) bool { return has(e.GetName()) })
}

// repairMessages returns the types that the messages' fields name.
func repairMessages(messages []*descriptorpb.DescriptorProto) (types []string) {
	for _, message := range messages {
		message.ReservedRange = nil
		for _, field := range message.Field {
			for _, entry := range message.NestedType {
				if entry.GetOptions().GetMapEntry() && entry.GetName() == field.GetTypeName() {
					entry.Name = new(entryName(field.GetName()))
					field.TypeName = entry.Name
				}
			}
			types = append(types, field.GetTypeName())
		}
		types = append(types, repairMessages(message.NestedType)...)
	}
	return types
}

// entryName is what protoc calls the entries of a map field.
func entryName(field string) string {
	var name strings.Builder
	for word := range strings.SplitSeq(field, "_") {
		if word != "" {
			name.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return name.String() + "Entry"
}
