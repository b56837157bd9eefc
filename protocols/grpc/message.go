package grpc

import (
	"bytes"
	"encoding/binary"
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

// prefixSize is that of the flag and the length before each message.
const prefixSize = 5

// splitMessages takes the prefixes off a body that an encoder made.
func splitMessages(body []byte) (messages [][]byte) {
	for len(body) > 0 {
		end := prefixSize + binary.BigEndian.Uint32(body[1:])
		messages, body = append(messages, body[prefixSize:end]), body[end:]
	}
	return messages
}

// An encoder turns JSON into the messages of one method.
type encoder struct {
	method  protoreflect.MethodDescriptor
	types   *typeResolver
	padding []byte
}

// encode returns the body of a call: each message behind its prefix.
func (e *encoder) encode(source []byte) (body []byte, err error) {
	if !e.method.IsStreamingClient() && bytes.HasPrefix(source, []byte("{")) {
		// Fast path: splitJSON is a third of the work, and for one message only improves the error.
		if body, err := e.appendMessage(nil, source); err == nil {
			return body, nil
		}
	}
	texts, err := splitJSON(source)
	if err != nil {
		return nil, err
	}
	if len(texts) != 1 && !e.method.IsStreamingClient() {
		return nil, fmt.Errorf("%s takes one message, and --body has %d", e.method.Name(), len(texts))
	}
	for _, text := range texts {
		if body, err = e.appendMessage(body, text); err != nil {
			return nil, err
		}
	}
	return body, nil
}

func (e *encoder) appendMessage(body []byte, text json.RawMessage) ([]byte, error) {
	m, err := e.message(text)
	if err != nil {
		return nil, err
	}
	start := len(body) + prefixSize
	body = append(body, make([]byte, prefixSize)...)
	if body, err = (proto.MarshalOptions{Deterministic: true}).MarshalAppend(body, m); err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(body[start-4:], uint32(len(body)-start))
	return body, nil
}

func (e *encoder) message(text json.RawMessage) (proto.Message, error) {
	input := e.method.Input()
	m := dynamicpb.NewMessage(input)
	if text != nil {
		if err := (protojson.UnmarshalOptions{Resolver: e.types}).Unmarshal(text, m); err != nil {
			// protobuf-go deliberately randomizes the space after its "proto:" prefix.
			cause := strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:"))
			return nil, fmt.Errorf("--body is no %s, which has %s: %s", input.FullName(), fieldNames(input), cause)
		}
	}
	if len(e.padding) > 0 &&
		!fill(m, protoreflect.BytesKind, protoreflect.ValueOfBytes(e.padding), fillDepth) &&
		!fill(m, protoreflect.StringKind, protoreflect.ValueOfString(string(e.padding)), fillDepth) {
		return nil, fmt.Errorf("--size finds no empty bytes or string field in %s: leave it out", input.FullName())
	}
	return m, nil
}

// splitJSON reads values that follow one another, or an array of them. An empty
// body is one nil value.
func splitJSON(body []byte) (texts []json.RawMessage, err error) {
	body = bytes.TrimSpace(body)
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
