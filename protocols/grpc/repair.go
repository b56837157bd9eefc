package grpc

import (
	"slices"
	"strings"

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
	for _, file := range files {
		if !generated(file) {
			continue
		}
		types := repairMessages(file.MessageType)
		for _, service := range file.Service {
			for _, method := range service.Method {
				types = append(types, method.GetInputType(), method.GetOutputType())
			}
		}
		for _, name := range wellKnownFiles {
			file.Dependency = append(file.Dependency, "google/protobuf/"+name+".proto")
		}
		for _, other := range files {
			if other != file && slices.ContainsFunc(types, func(name string) bool { return defines(other, name) }) {
				file.Dependency = append(file.Dependency, other.GetName())
			}
		}
	}
	return files
}

// defines reports whether a type's name goes through a file's package to one of its types.
// The name may leave out the start of the package.
func defines(file *descriptorpb.FileDescriptorProto, name string) bool {
	has := func(top string) bool {
		at := strings.Index(name+".", "."+top+".")
		return at > 0 && strings.HasSuffix("."+file.GetPackage(), "."+strings.TrimPrefix(name[:at], "."))
	}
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
