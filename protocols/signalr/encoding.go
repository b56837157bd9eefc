package signalr

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
)

// The types of hub message.
const (
	invocation       = 1
	streamItem       = 2
	completion       = 3
	streamInvocation = 4
	cancelInvocation = 5
	ping             = 6
	closing          = 7
)

const (
	// maxRecord is what a hub may send in one message beyond the size of the payload.
	maxRecord = 16 << 20
	// maxHeld bounds the unfinished messages of all connections of a shard, and
	// those of all connections that are still logging in.
	maxHeld = 512 << 20
	// maxErrorText bounds a hub's error text, which is kept as a cause.
	maxErrorText = 64 << 10
)

var (
	errTooLarge = errors.New("the hub sent a message of over 16 MB")
	errTooMuch  = errors.New("the hub has left over 512 MB of messages unfinished")
)

// A message is a hub message. Its slices point into the record that it was read from.
type message struct {
	kind      int64
	id        []byte // nil if it has none
	target    []byte
	arguments []byte // still encoded
	result    []byte // if it is a string
	failed    bool
	problem   string
}

// fail records an error. A long text is dropped, since truncating could leave part of a secret.
func (m *message) fail(problem string) {
	if m.failed, m.problem = true, problem; len(problem) > maxErrorText {
		m.problem = "an error text of over 64 KB"
	}
}

// An encoding is a hub protocol: JSON or MessagePack.
type encoding interface {
	// cut returns the first record in data and the bytes that it takes, or 0 for an
	// unfinished one. The first seen bytes are known not to finish it.
	cut(data []byte, seen int) (record []byte, size int, err error)
	parse(record []byte) (message, error)

	// appendCall appends an invocation whose arguments are given as a JSON array.
	appendCall(buf []byte, kind int, id []byte, method string, arguments []byte) []byte
	appendFailure(buf, id []byte, problem string) []byte
	appendCancel(buf, id []byte) []byte
	appendPing(buf []byte) []byte
}

// A splitter finds the records in a connection's stream. It copies only one that
// arrives in parts.
type splitter struct {
	partial    []byte
	charged    int // bytes counted in splitBuffers.held
	handshaken bool
}

// A splitBuffers holds what the splitters of one goroutine share.
type splitBuffers struct {
	encoding encoding
	limit    int // of a record
	spare    []byte
	held     *atomic.Int64 // one count for each shard, and one for all logins
}

// split gives take every record that data completes. The first is the answer to
// the handshake, which is JSON in either encoding.
func (s *splitter) split(bufs *splitBuffers, data []byte, take func(record []byte, handshake bool) error) error {
	seen := len(s.partial)
	if seen > 0 {
		s.partial = append(s.partial, data...)
		data = s.partial
	}
	for len(data) > 0 {
		d, handshake := bufs.encoding, !s.handshaken
		if handshake {
			d = jsonEncoding{}
		}
		record, size, err := d.cut(data, seen)
		if err != nil {
			return err
		}
		if size == 0 {
			break
		}
		if len(record) > bufs.limit {
			return errTooLarge
		}
		s.handshaken, data, seen = true, data[size:], 0
		if err := take(record, handshake); err != nil {
			return err
		}
	}
	return s.keep(bufs, data)
}

func (s *splitter) keep(bufs *splitBuffers, rest []byte) error {
	switch {
	case len(rest) == 0:
		s.release(bufs)
		return nil
	case len(rest) > bufs.limit+maxLengthSize:
		return errTooLarge
	case s.partial == nil:
		s.partial, bufs.spare = append(bufs.spare[:0], rest...), nil
	case len(rest) < len(s.partial):
		s.partial = append(s.partial[:0], rest...)
	}
	if s.charge(bufs, cap(s.partial)) > maxHeld {
		return errTooMuch
	}
	return nil
}

// charge sets the splitter's share of bufs.held, and returns the new total.
func (s *splitter) charge(bufs *splitBuffers, size int) int64 {
	change := size - s.charged
	s.charged = size
	return bufs.held.Add(int64(change))
}

func (s *splitter) release(bufs *splitBuffers) {
	if s.partial != nil {
		s.charge(bufs, 0)
		bufs.spare, s.partial = s.partial, nil
	}
}

// checkHandshake reads the answer to the handshake.
func checkHandshake(record []byte) error {
	m, err := parseObject(record)
	switch {
	case err != nil || m.kind != 0:
		return errors.New("the target did not answer the SignalR handshake: check that the URL is a hub's")
	case m.failed && strings.Contains(m.problem, "'messagepack'"):
		return fmt.Errorf("the hub refused the handshake: %s (try --hub-protocol json)", m.problem)
	case m.failed:
		return errors.New("the hub refused the handshake: " + m.problem)
	}
	return nil
}

// closeError words a hub's Close message.
func closeError(m message) error {
	switch problem := strings.ToLower(m.problem); {
	case !m.failed:
		return errors.New("the hub closed the connection")
	case strings.Contains(problem, "reaches limit"), strings.Contains(problem, "throttl"):
		return errors.New("throttled: the service closed the connection: " + m.problem)
	}
	return errors.New("the hub closed the connection: " + m.problem)
}

// calls reports whether m invokes a callback. Clients match names in any case.
func (m *message) calls(callback []byte) bool {
	return m.kind == invocation && bytes.EqualFold(m.target, callback)
}
