package grpc

import (
	"regexp"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/knee/knee/engine/protocol"
)

// A typeResolver finds the message in a google.protobuf.Any: in each schema in turn, and
// then among the well-known types. Extensions come from the first schema.
type typeResolver struct {
	protoregistry.ExtensionTypeResolver
	messages []protoregistry.MessageTypeResolver
}

func newTypeResolver(schemas ...schema) *typeResolver {
	t := &typeResolver{ExtensionTypeResolver: dynamicpb.NewTypes(schemas[0].Files)}
	for _, s := range schemas {
		t.messages = append(t.messages, dynamicpb.NewTypes(s.Files))
	}
	t.messages = append(t.messages, protoregistry.GlobalTypes)
	return t
}

func (t *typeResolver) FindMessageByName(name protoreflect.FullName) (protoreflect.MessageType, error) {
	return t.FindMessageByURL(string(name))
}

func (t *typeResolver) FindMessageByURL(url string) (found protoreflect.MessageType, err error) {
	for _, types := range t.messages {
		if found, err = types.FindMessageByURL(url); err == nil {
			break
		}
	}
	return found, err
}

var anyType = regexp.MustCompile(`"@type"\s*:\s*"(?:[^"]*/)?([\w.]+)"`)

// missingTypes lists the types that the body names for an Any and that no schema has.
// A placeholder may choose the type, so a small body that varies is rendered 1,000 times.
func (q *request) missingTypes(schemas ...schema) (names []protoreflect.FullName) {
	types := newTypeResolver(schemas...)
	_, constant := q.body.Constant()
	for i := range uint64(1000) {
		body := q.body.Append(nil, &protocol.Request{User: int32(i), Key: i, Aux: i})
		matches := anyType.FindAllSubmatch(body, -1)
		for _, match := range matches {
			name := protoreflect.FullName(match[1])
			if _, err := types.FindMessageByName(name); err != nil && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		if constant || len(matches) == 0 || len(body) > 16<<10 {
			break
		}
	}
	return names
}
