package grpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// An encoder turns JSON into the messages of one method.
type encoder struct {
	method  protoreflect.MethodDescriptor
	types   *dynamicpb.Types // for fields of type Any
	padding []byte
}

func newEncoder(s schema, method protoreflect.MethodDescriptor, size int) *encoder {
	return &encoder{method, dynamicpb.NewTypes(s.Files), bytes.Repeat([]byte("x"), size)}
}

func (e *encoder) encode(body []byte) ([][]byte, error) {
	texts, err := splitJSON(body)
	if err != nil {
		return nil, err
	}
	if len(texts) != 1 && !e.method.IsStreamingClient() {
		return nil, fmt.Errorf("%s takes one message, and --body has %d", e.method.Name(), len(texts))
	}
	messages := make([][]byte, len(texts))
	for i, text := range texts {
		if messages[i], err = e.encodeOne(text); err != nil {
			return nil, err
		}
	}
	return messages, nil
}

func (e *encoder) encodeOne(text json.RawMessage) ([]byte, error) {
	input := e.method.Input()
	m := dynamicpb.NewMessage(input)
	if text != nil {
		if err := (protojson.UnmarshalOptions{Resolver: e.types}).Unmarshal(text, m); err != nil {
			// The library varies the space after its prefix on purpose.
			cause := strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:"))
			return nil, fmt.Errorf("--body is no %s, which has %s: %s", input.FullName(), fieldNames(input), cause)
		}
	}
	if len(e.padding) > 0 &&
		!fill(m, protoreflect.BytesKind, protoreflect.ValueOfBytes(e.padding), fillDepth) &&
		!fill(m, protoreflect.StringKind, protoreflect.ValueOfString(string(e.padding)), fillDepth) {
		return nil, fmt.Errorf("--size finds no empty bytes or string field in %s: leave it out", input.FullName())
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(m)
}

// splitJSON reads values that follow one another, or an array of them. An empty
// body is one nil value.
func splitJSON(body []byte) (texts []json.RawMessage, err error) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if len(body) == 0 {
		return []json.RawMessage{nil}, nil
	}
	if body[0] == '[' {
		err = json.Unmarshal(body, &texts)
	} else {
		for decoder := json.NewDecoder(bytes.NewReader(body)); err == nil; {
			var text json.RawMessage
			if err = decoder.Decode(&text); err == nil {
				texts = append(texts, text)
			}
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf(`--body must be JSON, such as {"name": "value"}: %w`, err)
	}
	return texts, nil
}

func fieldNames(message protoreflect.MessageDescriptor) string {
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = message.Fields().Get(i).TextName()
	}
	return "{" + strings.Join(names, ", ") + "}"
}

// fillDepth bounds the search for a field, since a message may contain its own type.
const fillDepth = 4

// fill sets the first empty field of a kind, looking into messages as it meets them.
func fill(m protoreflect.Message, kind protoreflect.Kind, value protoreflect.Value, depth int) bool {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		oneof := field.ContainingOneof()
		switch {
		case field.IsList(), field.IsMap(), oneof != nil && m.WhichOneof(oneof) != nil && !m.Has(field):
		case field.Kind() == kind && !m.Has(field):
			m.Set(field, value)
			return true
		case field.Message() != nil && depth > 0:
			had := m.Has(field)
			if fill(m.Mutable(field).Message(), kind, value, depth-1) {
				return true
			}
			if !had {
				m.Clear(field)
			}
		}
	}
	return false
}
