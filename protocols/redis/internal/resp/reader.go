// Package resp writes commands and reads replies in RESP2 and RESP3.
package resp

import (
	"bytes"
	"cmp"
	"errors"
)

// Limits on a reply, all above what a server sends with its default settings.
const (
	maxLine  = 64 << 10 // bytes in a status, an error or a number
	maxDepth = 128      // aggregates inside one another
	MaxSize  = 1 << 30  // the default for Reader.Limit

	elementSize = 16 // what an element of an aggregate counts towards the limit
)

// Errors after which a stream cannot be read any further.
var (
	errGarbage  = errors.New("bad reply: not the Redis protocol (check the scheme and port)")
	errLongLine = errors.New("bad reply: a line is longer than 64 KB")
	errTooDeep  = errors.New("bad reply: nested more than 128 deep")
	errTooLarge = errors.New("bad reply: it declares a length over the limit")
)

// A Reply is what a load test needs to know of one. The content is not kept.
type Reply struct {
	// Message is the text of an error. It points into the data that was read.
	Message []byte
	// Inner is the first error among the direct elements of an aggregate, such as EXEC returns.
	Inner []byte
	// Elements and Nulls count the direct elements of an aggregate.
	Elements, Nulls int32
	Failed          bool
	Null            bool
	Empty           bool // a string or an aggregate of length 0, or the number 0
}

// A Reader finds the replies in a stream, in constant memory. It steps over
// strings without looking at them. The zero value is ready to use.
type Reader struct {
	// Limit is the most bytes that one reply may declare; 0 is MaxSize.
	Limit int64
	// Pushes makes RESP3 pushes count as replies. Otherwise they are skipped.
	Pushes bool
	// Watch, if not nil, is shown each string in parts, with the number of aggregates around it.
	Watch func(depth int, part []byte, last bool)
	// Reply is valid when Next has reported one, until the next call.
	Reply Reply

	body     int64   // bytes left of a string, with its CRLF
	declared int64   // so far in this reply
	open     []level // the aggregates that are not complete
}

type level struct {
	left  int32
	aside bool // a push or an attribute, which is skipped
}

// Next reads up to the end of the next reply. It returns how much of data it
// used; the rest must be offered again.
func (r *Reader) Next(data []byte) (used int, complete bool, err error) {
	// Most replies are one string that has come whole.
	if len(data) > 0 && data[0] == '$' && r.body == 0 && len(r.open) == 0 && r.Watch == nil {
		n, header, _ := length(data)
		if end := int64(header) + n + 2; n > 0 && end <= int64(len(data)) && n <= cmp.Or(r.Limit, MaxSize) && string(data[end-2:end]) == "\r\n" {
			r.Reply = Reply{}
			return int(end), true, nil
		}
	}
	for used < len(data) {
		var n int
		var ended bool
		if r.body > 0 {
			n, ended, err = r.skipBody(data[used:])
		} else {
			n, ended, err = r.element(data[used:])
		}
		if n == 0 {
			break
		}
		used += n
		if ended && r.ascend() {
			return used, true, nil
		}
	}
	return used, false, err
}

// Skippable is the number of coming bytes that Next will not look at.
func (r *Reader) Skippable() int64 {
	if r.Watch != nil {
		return 0
	}
	return max(r.body-2, 0)
}

func (r *Reader) skipBody(data []byte) (used int, ended bool, err error) {
	if int64(len(data)) < r.body {
		n := min(int64(len(data)), r.body-2) // the CRLF is checked in one piece
		if r.body -= n; r.Watch != nil && n > 0 {
			r.Watch(len(r.open), data[:n], false)
		}
		return int(n), false, nil
	}
	n := int(r.body)
	if data[n-2] != '\r' || data[n-1] != '\n' {
		return 0, false, errGarbage
	}
	if r.body = 0; r.Watch != nil {
		r.Watch(len(r.open), data[:n-2], true)
	}
	return n, true, nil
}

// element reads the line that begins an element. used is 0 if it is not all there.
func (r *Reader) element(data []byte) (used int, ended bool, err error) {
	if len(r.open) == 0 {
		r.Reply, r.declared = Reply{}, 0
	}
	switch kind := data[0]; kind {
	case '$', '=', '!', '*', '~', '%', '>', '|':
		n, used, err := length(data)
		if used == 0 {
			return 0, false, err
		}
		switch {
		case n < 0:
			r.null()
			return used, true, nil
		case kind == '$', kind == '=', kind == '!' && len(r.open) > 0:
			return r.beginString(n, used)
		case kind == '!':
			return r.blobError(data, n, used)
		}
		return r.beginAggregate(kind, n, used)
	case '+', '-', ':', '_', ',', '#', '(':
		return r.line(data)
	}
	return 0, false, errGarbage
}

// length reads a line such as "$12\r\n" or "*-1\r\n".
func length(data []byte) (n int64, used int, err error) {
	const maxDigits = 12
	end := 1
	for ; end < len(data) && data[end]-'0' <= 9; end++ {
		if end > maxDigits {
			return 0, 0, errTooLarge
		}
		n = n*10 + int64(data[end]-'0')
	}
	if end > 1 && end+1 < len(data) && data[end] == '\r' && data[end+1] == '\n' {
		return n, end + 2, nil
	}
	rest, want := data[end:], "\r\n"
	if end == 1 {
		want = "-1\r\n"
	}
	have := min(len(rest), len(want))
	switch {
	case string(rest[:have]) != want[:have]:
		return 0, 0, errGarbage
	case have < len(want):
		return 0, 0, nil
	}
	return -1, end + have, nil
}

func (r *Reader) declare(size int64) bool {
	r.declared += size
	return r.declared <= cmp.Or(r.Limit, MaxSize)
}

func (r *Reader) beginString(n int64, header int) (used int, ended bool, err error) {
	if !r.declare(n) {
		return 0, false, errTooLarge
	}
	if n == 0 && len(r.open) == 0 {
		r.Reply.Empty = true
	}
	r.body = n + 2
	return header, false, nil
}

func (r *Reader) beginAggregate(kind byte, n int64, header int) (used int, ended bool, err error) {
	if kind == '%' || kind == '|' {
		n *= 2
	}
	if !r.declare(n * elementSize) {
		return 0, false, errTooLarge
	}
	if len(r.open) == maxDepth {
		return 0, false, errTooDeep
	}
	if len(r.open) == 0 {
		r.Reply.Elements, r.Reply.Empty = int32(n), n == 0
	}
	aside := kind == '>' && !r.Pushes || kind == '|'
	if n > 0 {
		r.open = append(r.open, level{left: int32(n), aside: aside})
	}
	return header, n == 0 && !aside, nil
}

func (r *Reader) blobError(data []byte, n int64, header int) (used int, ended bool, err error) {
	if n > maxLine {
		return 0, false, errLongLine
	}
	end := header + int(n)
	if len(data) < end+2 {
		return 0, false, nil
	}
	if string(data[end:end+2]) != "\r\n" {
		return 0, false, errGarbage
	}
	r.Reply.Failed, r.Reply.Message = true, data[header:end]
	return end + 2, true, nil
}

func (r *Reader) line(data []byte) (used int, ended bool, err error) {
	end := bytes.IndexByte(data[:min(len(data), maxLine)], '\n')
	switch {
	case end < 0 && len(data) >= maxLine:
		return 0, false, errLongLine
	case end < 0:
		return 0, false, nil
	case data[end-1] != '\r':
		return 0, false, errGarbage
	case len(r.open) > 0 && !r.declare(int64(end)):
		return 0, false, errTooLarge
	case data[0] == '_':
		r.null()
	case data[0] == '-' && len(r.open) == 0:
		r.Reply.Failed, r.Reply.Message = true, data[1:end-1]
	case data[0] == '-' && len(r.open) == 1 && r.Reply.Inner == nil:
		r.Reply.Inner = bytes.Clone(data[1 : end-1])
	case data[0] == ':' && len(r.open) == 0:
		r.Reply.Empty = string(data[:end]) == ":0\r"
	}
	return end + 1, true, nil
}

func (r *Reader) null() {
	switch len(r.open) {
	case 0:
		r.Reply.Null = true
	case 1:
		r.Reply.Nulls++
	}
}

// ascend closes the aggregates that an element completes, and reports whether
// that ends a reply.
func (r *Reader) ascend() bool {
	for len(r.open) > 0 {
		inner := &r.open[len(r.open)-1]
		if inner.left--; inner.left > 0 {
			return false
		}
		r.open = r.open[:len(r.open)-1]
		if inner.aside {
			return false
		}
	}
	return true
}
