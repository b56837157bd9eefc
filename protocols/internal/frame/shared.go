package frame

import (
	"bytes"
	"crypto/rand"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
)

// A Shared is a large text that is in every message of a run. It is masked once, so that all
// connections send it without a copy. Such frames therefore reuse one masking key.
type Shared struct {
	plain, masked []byte
	key           [4]byte
}

// NewShared returns nil for a text that is too small to be worth sharing.
func NewShared(text []byte) *Shared {
	if len(text) <= protocol.SharedBytes {
		return nil
	}
	s := &Shared{plain: text}
	_, _ = rand.Read(s.key[:]) // never fails
	s.masked = appendCipher(nil, text, s.key, 0)
	return s
}

func (s *Shared) index(message []byte) int {
	if s == nil {
		return -1
	}
	return bytes.Index(message, s.plain)
}

// AppendFrame appends a message as one frame, in Codec.Send. If s is nil or not in the
// message, it is masker.Append.
func (s *Shared) AppendFrame(shard protocol.Shard, masker Masker, buf []byte, op ws.OpCode, message []byte) []byte {
	start := s.index(message)
	if start < 0 {
		return masker.Append(buf, op, message)
	}
	var key [4]byte // s.key, rotated so that its first byte falls on the shared text's
	for i, b := range s.key {
		key[(start+i)%len(key)] = b
	}
	end := start + len(s.plain)
	buf = appendCipher(appendHeader(buf, op, len(message), key), message[:start], key, 0)
	return appendCipher(shard.AppendShared(buf, s.masked), message[end:], key, end)
}

// AppendPlain is AppendFrame for a transport without frames.
func (s *Shared) AppendPlain(shard protocol.Shard, buf, message []byte) []byte {
	start := s.index(message)
	if start < 0 {
		return append(buf, message...)
	}
	return append(shard.AppendShared(append(buf, message[:start]...), s.plain), message[start+len(s.plain):]...)
}
