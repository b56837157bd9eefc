package serve

import (
	"context"
	"encoding/binary"
	"net"
	"net/http"
	"sync"

	"github.com/gobwas/ws"
)

// upgrade makes a WebSocket of a request, or answers it with the error. The
// connection is closed when the server is.
func (s *countedTarget) upgrade(w http.ResponseWriter, r *http.Request) (net.Conn, error) {
	conn, _, _, err := ws.UpgradeHTTP(r, w)
	if err != nil {
		if conn != nil {
			_ = conn.Close()
		}
		return nil, err
	}
	s.gauges.webSockets.Add(1)
	return &socket{conn, s.Server, context.AfterFunc(s.ctx, func() { _ = conn.Close() })}, nil
}

type socket struct {
	net.Conn
	server *Server
	forget func() bool
}

func (s *socket) Close() error {
	if s.forget() {
		s.server.gauges.webSockets.Add(-1)
	}
	return s.Conn.Close()
}

func newWebSocketEcho(s *countedTarget) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := s.upgrade(w, r); err == nil {
			// Returning from the handler frees net/http's buffers and its large stack.
			go s.echoFrames(conn)
		}
	})
}

var largeBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// echoFrames keeps a small buffer per connection, and borrows a large one only during a long frame.
func (s *countedTarget) echoFrames(conn net.Conn) {
	defer conn.Close()
	var m frameEchoer
	small := make([]byte, 256)
	for !m.ended {
		if s.echoRead(conn, &m, small) == len(small) && m.left > 0 {
			large := largeBuffers.Get().(*[32 << 10]byte)
			for !m.ended && m.left > 0 {
				s.echoRead(conn, &m, large[:])
			}
			largeBuffers.Put(large)
		}
	}
}

// echoRead echoes what one read brings, and returns how much of buf that filled.
func (s *countedTarget) echoRead(conn net.Conn, m *frameEchoer, buf []byte) int {
	kept := copy(buf, m.header[:m.kept])
	n, err := conn.Read(buf[kept:])
	out, messages := m.reflect(buf[:kept+n])
	s.count.Add(messages)
	if len(out) > 0 && err == nil {
		_, err = conn.Write(out)
	}
	m.ended = m.ended || err != nil
	return kept + n
}

// A frameEchoer turns a client's frames into their echoes in place, as they pass, so
// that a message of any size needs no memory.
type frameEchoer struct {
	header [ws.MaxHeaderSize]byte // a partly received frame header
	kept   int

	op     ws.OpCode // of the frame that is passing
	mask   [4]byte
	offset int
	left   uint64
	ended  bool
}

const (
	finBit  = 0x80
	maskBit = 0x80
	opBits  = 0x0f
)

// reflect returns the bytes to send back, and how many messages they begin.
// data must start with the part of a header that the last call kept.
func (m *frameEchoer) reflect(data []byte) (out []byte, messages int64) {
	out, m.kept = data[:0], 0
	for len(data) > 0 && !m.ended {
		if m.left == 0 {
			size := m.begin(data)
			if size == 0 {
				break
			}
			if m.op == ws.OpText || m.op == ws.OpBinary {
				messages++
			}
			out, data = m.pass(out, data[:size-len(m.mask)]), data[size:]
		}
		payload := data[:min(m.left, uint64(len(data)))]
		ws.Cipher(payload, m.mask, m.offset)
		m.offset = (m.offset + len(payload)) % len(m.mask)
		m.left -= uint64(len(payload))
		out, data = m.pass(out, payload), data[len(payload):]
		m.ended = m.left == 0 && m.op == ws.OpClose
	}
	return out, messages
}

func (m *frameEchoer) pass(out, part []byte) []byte {
	if m.op == ws.OpPong {
		return out
	}
	return append(out, part...)
}

// begin reads a header and rewrites it as the echo's. It returns the header's
// size, or 0 if that is incomplete or breaks the protocol.
func (m *frameEchoer) begin(data []byte) int {
	if len(data) < 2 {
		m.kept = copy(m.header[:], data)
		return 0
	}
	length, extended := uint64(data[1]&^maskBit), 0
	m.op = ws.OpCode(data[0] & opBits)
	if data[1]&maskBit == 0 || m.op.IsReserved() || m.op.IsControl() && (length > 125 || data[0]&finBit == 0) {
		m.ended = true
		return 0
	}
	switch length {
	case 126:
		extended = 2
	case 127:
		extended = 8
	}
	size := 2 + extended + len(m.mask)
	if len(data) < size {
		m.kept = copy(m.header[:], data)
		return 0
	}
	if extended > 0 {
		var wide [8]byte
		copy(wide[8-extended:], data[2:])
		length = binary.BigEndian.Uint64(wide[:])
	}
	m.left, m.offset, m.mask = length, 0, [4]byte(data[2+extended:])
	data[1] &^= maskBit
	if m.op == ws.OpPing {
		data[0] = finBit | byte(ws.OpPong)
	}
	return size
}
