package signalr

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"

	"github.com/tinylib/msgp/msgp"
)

// maxLengthSize is the most bytes that the length before a record takes.
const maxLengthSize = 5

// The kinds of result in a completion.
const (
	errorResult = 1
	valueResult = 3
)

var errBadMessagePack = errors.New("the hub sent a message that is not SignalR's MessagePack")

type packEncoding struct{}

func (packEncoding) cut(data []byte, _ int) (record []byte, size int, err error) {
	length, n := binary.Uvarint(data[:min(len(data), maxLengthSize)])
	switch {
	case n <= 0 && len(data) >= maxLengthSize:
		return nil, 0, errBadMessagePack
	case n <= 0 || length > uint64(len(data)-n):
		return nil, 0, nil
	}
	return data[n : n+int(length)], n + int(length), nil
}

func (packEncoding) parse(record []byte) (m message, err error) {
	r := packReader{rest: record}
	_, r.rest, r.err = msgp.ReadArrayHeaderBytes(record)
	switch m.kind = r.number(); m.kind {
	case invocation:
		r.skipHeaders()
		m.id, m.target = r.text(), r.text()
		m.arguments = r.rest
	case streamItem:
		r.skipHeaders()
		m.id = r.text()
	case completion:
		r.skipHeaders()
		m.id = r.text()
		if kind := r.number(); kind == errorResult {
			m.fail(string(r.text()))
		} else if kind == valueResult && msgp.NextType(r.rest) == msgp.StrType {
			m.result = r.text()
		}
	case closing:
		if problem := r.text(); problem != nil {
			m.fail(string(problem))
		}
	}
	if r.err != nil {
		return message{}, errBadMessagePack
	}
	return m, nil
}

// A packReader keeps its first error.
type packReader struct {
	rest []byte
	err  error
}

func (r *packReader) number() (n int64) {
	if r.err == nil {
		n, r.rest, r.err = msgp.ReadInt64Bytes(r.rest)
	}
	return n
}

// text reads a string or a nil.
func (r *packReader) text() (text []byte) {
	switch {
	case r.err != nil:
	case msgp.IsNil(r.rest):
		r.rest = r.rest[1:]
	default:
		text, r.rest, r.err = msgp.ReadStringZC(r.rest)
	}
	return text
}

func (r *packReader) skipHeaders() {
	var pairs uint32
	if r.err == nil {
		pairs, r.rest, r.err = msgp.ReadMapHeaderBytes(r.rest)
	}
	for ; pairs > 0 && r.err == nil; pairs-- {
		r.text()
		r.text()
	}
}

func (packEncoding) appendCall(buf []byte, kind int, id []byte, method string, arguments []byte) []byte {
	start := len(buf)
	buf = appendHead(buf, 6, kind, id)
	buf = appendPacked(msgp.AppendString(buf, method), arguments)
	return prefixLength(msgp.AppendArrayHeader(buf, 0), start)
}

func (packEncoding) appendFailure(buf, id []byte, problem string) []byte {
	start := len(buf)
	buf = msgp.AppendInt(appendHead(buf, 5, completion, id), errorResult)
	return prefixLength(msgp.AppendString(buf, problem), start)
}

func (packEncoding) appendCancel(buf, id []byte) []byte {
	return prefixLength(appendHead(buf, 3, cancelInvocation, id), len(buf))
}

func (packEncoding) appendPing(buf []byte) []byte { return append(buf, 2, 0x91, ping) }

func appendHead(buf []byte, elements uint32, kind int, id []byte) []byte {
	buf = msgp.AppendMapHeader(msgp.AppendInt(msgp.AppendArrayHeader(buf, elements), kind), 0)
	if id == nil {
		return msgp.AppendNil(buf)
	}
	return msgp.AppendStringFromBytes(buf, id)
}

func prefixLength(buf []byte, start int) []byte {
	var length [binary.MaxVarintLen64]byte
	return slices.Insert(buf, start, binary.AppendUvarint(length[:0], uint64(len(buf)-start))...)
}

// appendPacked appends a JSON value as MessagePack, so that one template of
// arguments serves both encodings.
func appendPacked(buf, value []byte) []byte {
	if len(value) == 0 {
		return msgp.AppendNil(buf)
	}
	switch value[0] {
	case '[', '{':
		return appendPackedItems(buf, value)
	case '"':
		if bytes.IndexByte(value, '\\') >= 0 {
			return msgp.AppendString(buf, unquote(value))
		}
		return msgp.AppendStringFromBytes(buf, inside(value))
	case 't', 'f':
		return msgp.AppendBool(buf, value[0] == 't')
	case 'n':
		return msgp.AppendNil(buf)
	}
	if !bytes.ContainsAny(value, ".eE") {
		if whole, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			return msgp.AppendInt64(buf, whole)
		}
	}
	number, _ := strconv.ParseFloat(string(value), 64)
	return msgp.AppendFloat64(buf, number)
}

func appendPackedItems(buf, value []byte) []byte {
	var count uint32
	items := skipSpace(inside(value))
	for rest := items; len(rest) > 0; count++ {
		_, rest = cutValue(rest)
	}
	if value[0] == '[' {
		buf = msgp.AppendArrayHeader(buf, count)
	} else {
		buf = msgp.AppendMapHeader(buf, count/2)
	}
	for range count {
		value, items = cutValue(items)
		buf = appendPacked(buf, value)
	}
	return buf
}
