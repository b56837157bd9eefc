package serve

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"

	"github.com/gobwas/ws"
	"github.com/tinylib/msgp/msgp"
)

// The hub's codec shares nothing with knee's client, so that each checks the other.

const (
	hubInvocation = 1
	hubStreamItem = 2
	hubCompletion = 3
	hubStream     = 4
	hubCancel     = 5
	hubPing       = 6
	hubClose      = 7

	recordSeparator = "\x1e"
)

var errBadHubMessage = errors.New("not a SignalR message")

// A hubMessage has values of any type, since a hub passes on what it is given.
type hubMessage struct {
	Type      int    `json:"type"`
	ID        string `json:"invocationId,omitempty"`
	Target    string `json:"target,omitempty"`
	Arguments []any  `json:"arguments,omitzero"`
	Item      any    `json:"item,omitempty"`
	Result    any    `json:"result,omitempty"`
	Error     string `json:"error,omitempty"`
}

// An encoding is a hub protocol within the framing of a transport.
type encoding struct {
	packed, classic bool
	framing         framing
}

type framing uint8

const (
	socketFrames framing = iota
	events
	bare
)

func (e encoding) encode(m hubMessage) []byte {
	if e.classic {
		return e.frame(e.classicRecord(m))
	}
	if !e.packed {
		record, _ := json.Marshal(m) // a value that JSON lacks, such as NaN, leaves a record that the client refuses
		return e.frame(append(record, recordSeparator...))
	}
	record, _ := msgp.AppendIntf(nil, m.elements())
	return e.frame(append(binary.AppendUvarint(nil, uint64(len(record))), record...))
}

func (e encoding) frame(record []byte) []byte {
	switch {
	case e.framing == bare:
		return record
	case e.framing == events:
		return append(append([]byte("data: "), record...), "\r\n\r\n"...)
	case e.packed:
		return serverFrame(ws.OpBinary, record)
	}
	return serverFrame(ws.OpText, record)
}

func (m hubMessage) elements() []any {
	headers := map[string]any{}
	switch {
	case m.Type == hubInvocation:
		return []any{m.Type, headers, nil, m.Target, m.Arguments, []any{}}
	case m.Type == hubStreamItem:
		return []any{m.Type, headers, m.ID, m.Item}
	case m.Type == hubClose:
		return []any{m.Type, m.Error, false}
	case m.Type == hubPing:
		return []any{m.Type}
	case m.Error != "":
		return []any{m.Type, headers, m.ID, 1, m.Error}
	case m.Result == nil:
		return []any{m.Type, headers, m.ID, 2}
	}
	return []any{m.Type, headers, m.ID, 3, m.Result}
}

// decode returns the first message in data and what follows it. ok is false if it is unfinished.
func (e encoding) decode(data []byte) (m hubMessage, rest []byte, ok bool, err error) {
	if !e.packed {
		record, rest, ok := bytes.Cut(data, []byte(recordSeparator))
		if !ok {
			return m, data, false, nil
		}
		err = decodeJSON(record, &m)
		return m, rest, true, err
	}
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return m, data, false, nil
	}
	record, rest := data[n:n+int(length)], data[n+int(length):]
	// Skip checks the declared sizes against the data before decoding allocates for them.
	if _, err := msgp.Skip(record); err != nil {
		return m, rest, true, errBadHubMessage
	}
	value, _, _ := msgp.ReadIntfBytes(record)
	elements, _ := value.([]any)
	if len(elements) == 0 {
		return m, rest, true, errBadHubMessage
	}
	kind, _ := elements[0].(int64)
	if m.Type = int(kind); len(elements) >= 3 {
		m.ID, _ = elements[2].(string)
	}
	if len(elements) >= 5 {
		m.Target, _ = elements[3].(string)
		m.Arguments, _ = elements[4].([]any)
	}
	return m, rest, true, nil
}

// decodeJSON keeps numbers as they are: a time in ticks does not fit a float.
func decodeJSON(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
