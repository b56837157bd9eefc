package signalr

import (
	"bytes"
	"encoding/json"
	"errors"
)

const recordSeparator = 0x1e

var errBadJSON = errors.New("the hub sent a message that is not SignalR's JSON")

// jsonEncoding reads only the top level of a message: encoding/json would spend
// more on a payload than all the rest of a delivery costs.
type jsonEncoding struct{}

func (jsonEncoding) cut(data []byte, seen int) (record []byte, size int, err error) {
	end := bytes.IndexByte(data[seen:], recordSeparator)
	if end < 0 {
		return nil, 0, nil
	}
	return data[:seen+end], seen + end + 1, nil
}

func (jsonEncoding) parse(record []byte) (message, error) {
	m, err := parseObject(record)
	if err == nil && m.kind == 0 {
		err = errBadJSON
	}
	return m, err
}

func parseObject(record []byte) (m message, err error) {
	record = bytes.TrimSpace(record)
	if len(record) < 2 || record[0] != '{' || record[len(record)-1] != '}' {
		return m, errBadJSON
	}
	err = eachMember(record, func(key, value []byte) {
		switch string(key) {
		case "type":
			m.kind = smallNumber(value)
		case "invocationId":
			m.id = rawString(value)
		case "target":
			m.target = plainString(value)
		case "arguments":
			m.arguments = value
		case "result":
			m.result = rawString(value)
		case "error":
			if string(value) != "null" {
				m.fail(unquote(value))
			}
		}
	})
	return m, err
}

// eachMember shows take the names, without their quotes, and the values of an object.
func eachMember(object []byte, take func(key, value []byte)) error {
	for rest := skipSpace(inside(object)); len(rest) > 0; {
		var key, value []byte
		key, rest = cutValue(rest)
		if value, rest = cutValue(rest); len(value) == 0 || len(key) == 0 || key[0] != '"' {
			return errBadJSON
		}
		take(inside(key), value)
	}
	return nil
}

// cutValue returns the first value of a list or an object's inside, and what follows
// its comma or colon. It finds where a value ends, and does not check it. The value
// is empty if there is none.
func cutValue(data []byte) (value, rest []byte) {
	data = skipSpace(data)
	for i, depth := 0, 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			if i = stringEnd(data, i); i < 0 {
				return nil, nil
			}
		case '[', '{':
			depth++
		case ']', '}':
			if depth--; depth < 0 {
				return nil, nil
			}
		case ',', ':':
			if depth == 0 {
				return bytes.TrimSpace(data[:i]), skipSpace(data[i+1:])
			}
		}
		if depth == 0 && i == len(data)-1 {
			return bytes.TrimSpace(data), nil
		}
	}
	return nil, nil
}

// stringEnd returns the index of the quote that closes the one at start, or -1.
func stringEnd(data []byte, start int) int {
	for end := start; ; {
		next := bytes.IndexByte(data[end+1:], '"')
		if next < 0 {
			return -1
		}
		end += 1 + next
		backslashes := 0
		for data[end-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
	}
}

func skipSpace(data []byte) []byte {
	for len(data) > 0 && data[0] <= ' ' {
		data = data[1:]
	}
	return data
}

// inside takes the quotes or brackets off a value.
func inside(value []byte) []byte { return value[1 : len(value)-1] }

// rawString returns a string with its escapes, or nil for another type.
func rawString(value []byte) []byte {
	if value[0] != '"' {
		return nil
	}
	return inside(value)
}

// plainString is rawString without the escapes. It allocates only if there are some.
func plainString(value []byte) []byte {
	if raw := rawString(value); bytes.IndexByte(raw, '\\') < 0 {
		return raw
	}
	return []byte(unquote(value))
}

func unquote(value []byte) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

func smallNumber(value []byte) (n int64) {
	for i, c := range value {
		if c < '0' || c > '9' || i > 8 {
			return 0
		}
		n = n*10 + int64(c-'0')
	}
	return n
}

func (jsonEncoding) appendCall(buf []byte, kind int, id []byte, method string, arguments []byte) []byte {
	buf = append(append(buf, `{"type":`...), '0'+byte(kind), ',')
	if id != nil {
		buf = append(append(append(buf, `"invocationId":"`...), id...), `",`...)
	}
	buf = append(append(append(buf, `"target":"`...), method...), `","arguments":`...)
	return append(append(buf, arguments...), '}', recordSeparator)
}

func (jsonEncoding) appendFailure(buf, id []byte, problem string) []byte {
	buf = append(append(append(buf, `{"type":3,"invocationId":"`...), id...), `","error":"`...)
	return append(append(buf, problem...), '"', '}', recordSeparator)
}

func (jsonEncoding) appendCancel(buf, id []byte) []byte {
	return append(append(append(buf, `{"type":5,"invocationId":"`...), id...), '"', '}', recordSeparator)
}

func (jsonEncoding) appendPing(buf []byte) []byte { return append(buf, "{\"type\":6}\x1e"...) }
