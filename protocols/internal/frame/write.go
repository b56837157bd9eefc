// Package frame is the client's side of RFC 6455: the upgrade, and frames to and
// from byte slices. It offers no extension.
package frame

import (
	crypto "crypto/rand"
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/gobwas/ws"
)

const (
	finalBit  = 0x80
	maskedBit = 0x80
)

// A Masker writes the frames of one shard, each with a fresh, unpredictable key.
type Masker struct{ keys *rand.ChaCha8 }

// NewMasker seeds a Masker from the system. The run's seed would make keys predictable.
func NewMasker() Masker {
	var seed [32]byte
	_, _ = crypto.Read(seed[:]) // never fails
	return Masker{rand.NewChaCha8(seed)}
}

// Append appends payload to buf as one frame.
func (m Masker) Append(buf []byte, op ws.OpCode, payload []byte) []byte {
	var key [4]byte
	binary.LittleEndian.PutUint32(key[:], uint32(m.keys.Uint64()))
	return appendMasked(buf, op, payload, key)
}

// New returns one frame. It allocates, so it is for rare frames, and is safe on any goroutine.
func New(op ws.OpCode, payload []byte) []byte {
	var key [4]byte
	_, _ = crypto.Read(key[:])
	return appendMasked(make([]byte, 0, ws.MaxHeaderSize+len(payload)), op, payload, key)
}

// CloseFrame returns a close frame with this code.
func CloseFrame(code ws.StatusCode) []byte {
	return New(ws.OpClose, ws.NewCloseFrameBody(code, ""))
}

func appendMasked(buf []byte, op ws.OpCode, payload []byte, key [4]byte) []byte {
	return appendCipher(appendHeader(buf, op, len(payload), key), payload, key, 0)
}

// appendCipher appends the part of a payload that begins at an offset, masked.
func appendCipher(buf, part []byte, key [4]byte, offset int) []byte {
	buf = append(buf, part...)
	ws.Cipher(buf[len(buf)-len(part):], key, offset)
	return buf
}

func appendHeader(buf []byte, op ws.OpCode, size int, key [4]byte) []byte {
	switch first := finalBit | byte(op); {
	case size < length16:
		buf = append(buf, first, maskedBit|byte(size))
	case size <= math.MaxUint16:
		buf = binary.BigEndian.AppendUint16(append(buf, first, maskedBit|length16), uint16(size))
	default:
		buf = binary.BigEndian.AppendUint64(append(buf, first, maskedBit|length64), uint64(size))
	}
	return append(buf, key[:]...)
}
