package signalr

import (
	"bytes"
	"errors"
)

// Classic ASP.NET SignalR 2 is another protocol for the same scenarios. This file has its
// messages, and classic_connect.go its negotiation and transports.

var errReconnect = errors.New("the hub asked its client to reconnect")

// appendInvocation appends a call in the connection's protocol. A classic one must have an id.
func (in *messageReader) appendInvocation(w *workload, buf, id []byte, method string, arguments []byte) []byte {
	if in.classic == nil {
		kind := invocation
		if w.hub.streams && method == w.settings.method {
			kind = streamInvocation
		}
		return w.encoding.appendCall(buf, kind, id, method, arguments)
	}
	buf = append(append(append(buf, `{"H":"`...), in.classic.hub...), `","M":"`...)
	buf = append(append(append(append(buf, method...), `","A":`...), arguments...), `,"I":"`...)
	if buf = append(append(buf, id...), '"', '}'); !in.framed {
		buf = append(buf, recordSeparator) // the transport splits at it, and does not send it
	}
	return buf
}

// read gives take the result, or the invocations, that a message holds.
func (c *classicSession) read(record []byte, take func(m message, size int)) error {
	record = bytes.TrimSpace(record)
	if len(record) < 2 || record[0] != '{' || record[len(record)-1] != '}' {
		return errBadJSON
	}
	result := message{kind: completion}
	var invocations []byte
	var started, reconnect bool
	err := eachMember(record, func(key, value []byte) {
		switch string(key) {
		case "I":
			result.id = bytes.Trim(value, `"`)
		case "R":
			result.result = rawString(value)
		case "E":
			result.fail(unquote(value))
		case "M":
			invocations = value
		case "S":
			started = string(value) == "1"
		case "T":
			reconnect = string(value) == "1"
		}
	})
	// The one-letter keys mean different things in a result and in an envelope.
	switch {
	case err != nil, bytes.HasPrefix(result.id, []byte("P|")): // progress
		return err
	case result.id != nil:
		take(result, len(record))
		return nil
	case result.failed:
		return closeError(result)
	}
	if err := readInvocations(invocations, take); err != nil {
		return err
	}
	if c.started = c.started || started; reconnect {
		return errReconnect
	}
	return nil
}

func readInvocations(list []byte, take func(m message, size int)) error {
	if len(list) < 2 || list[0] != '[' {
		return nil
	}
	for rest := skipSpace(inside(list)); len(rest) > 0; {
		var item []byte
		if item, rest = cutValue(rest); len(item) < 2 || item[0] != '{' {
			return errBadJSON
		}
		m := message{kind: invocation}
		err := eachMember(item, func(key, value []byte) {
			switch string(key) {
			case "M":
				m.target = plainString(value)
			case "A":
				m.arguments = value
			}
		})
		if err != nil {
			return err
		}
		take(m, len(item))
	}
	return nil
}
