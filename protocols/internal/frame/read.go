package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// MaxMessage is the size of the largest message that a target may send.
const MaxMessage = 256 << 20

// maxUnread limits the pongs and other answers queued for a target that does not read.
const maxUnread = 1 << 20

// The values of the short length field that announce a longer one.
const (
	length16 = 126
	length64 = 127
)

var (
	errTooLarge = errors.New("the target sent a WebSocket message of over 256 MB")
	errUnread   = errors.New("the target has left over 1 MB of pongs and other answers unread")
	errNotUTF8  = errors.New("bad WebSocket frame: text that is not UTF-8")
	errMasked   = errors.New("bad WebSocket frame: the target masked it")
	errCutCode  = errors.New("bad WebSocket frame: half a close code")
)

// A Writer takes the frames with which a Reader answers. A protocol.Conn is one.
type Writer interface {
	Write([]byte)
	Backlog() int
}

// A Piece is the next part of a message. Data points into the input of Next.
type Piece struct {
	Data []byte
	Last bool
}

// A Reader parses the frames of one connection. It buffers no message, so its memory is
// constant. The zero value is ready.
type Reader struct {
	size       uint32 // of the message, as far as its frames have declared
	left       uint32 // of the frame's payload
	unread     uint32 // upper bound on the bytes of answers that are still queued
	inFrame    bool
	fragmented bool // more frames of the message will follow
	text       bool
	runes      runeChecker

	// Ponged is set by every pong.
	Ponged bool
}

// Next consumes one control frame, which it answers through w, or one piece of a message. used is 0
// if it needs more data. A close frame or a protocol violation is an error.
func (r *Reader) Next(w Writer, data []byte) (piece Piece, used int, err error) {
	if !r.inFrame {
		var header ws.Header
		if header, used = parseHeader(data); used == 0 {
			return Piece{}, 0, nil
		}
		if code, err := r.check(header); err != nil {
			w.Write(CloseFrame(code))
			return Piece{}, 0, err
		}
		if header.OpCode.IsControl() {
			end := used + int(header.Length)
			if end > len(data) {
				return Piece{}, 0, nil
			}
			return Piece{}, end, r.control(w, header.OpCode, data[used:end])
		}
		r.begin(header)
	}
	n := min(int(r.left), len(data)-used)
	r.left -= uint32(n)
	r.inFrame = r.left > 0
	piece = Piece{Data: data[used : used+n], Last: !r.inFrame && !r.fragmented}
	if r.text && !r.runes.accept(piece) {
		w.Write(CloseFrame(ws.StatusInvalidFramePayloadData))
		return Piece{}, 0, errNotUTF8
	}
	return piece, used + n, nil
}

// Read calls Next until data runs out, and passes each piece of a message to take.
func (r *Reader) Read(w Writer, data []byte, take func(Piece) error) (used int, err error) {
	for used < len(data) {
		piece, n, err := r.Next(w, data[used:])
		if used += n; err != nil || n == 0 {
			return used, err
		}
		if piece.Last || len(piece.Data) > 0 {
			if err := take(piece); err != nil {
				return used, err
			}
		}
	}
	return used, nil
}

// Answer writes a pong or a similar answer, and fails if over maxUnread bytes of them are queued.
func (r *Reader) Answer(w Writer, answer []byte) error {
	if r.unread = uint32(min(int(r.unread), w.Backlog()) + len(answer)); r.unread > maxUnread {
		return errUnread
	}
	w.Write(answer)
	return nil
}

// Size is the size of the message whose last piece has just been read.
func (r *Reader) Size() int { return int(r.size) }

// Text reports whether the message being read is text.
func (r *Reader) Text() bool { return r.text }

// parseHeader returns a size of 0 for an incomplete header. It stops before a
// masking key, which no server may send.
func parseHeader(data []byte) (header ws.Header, size int) {
	if len(data) < 2 {
		return header, 0
	}
	header = ws.Header{
		Fin:    data[0]&finalBit != 0,
		Rsv:    data[0] >> 4 & 7,
		OpCode: ws.OpCode(data[0] & 0x0f),
		Masked: data[1]&maskedBit != 0,
		Length: int64(data[1] &^ maskedBit),
	}
	switch {
	case header.Length < length16:
		return header, 2
	case header.Length == length16 && len(data) >= 4:
		header.Length = int64(binary.BigEndian.Uint16(data[2:]))
		return header, 4
	case header.Length == length64 && len(data) >= 10:
		header.Length = int64(min(binary.BigEndian.Uint64(data[2:]), MaxMessage+1))
		return header, 10
	}
	return header, 0
}

func (r *Reader) check(header ws.Header) (ws.StatusCode, error) {
	state, before := ws.StateClientSide, int64(0)
	if r.fragmented {
		state, before = state|ws.StateFragmented, int64(r.size)
	}
	if header.Masked {
		return ws.StatusProtocolError, errMasked
	}
	if err := ws.CheckHeader(header, state); err != nil {
		return ws.StatusProtocolError, fmt.Errorf("bad WebSocket frame: %w", err)
	}
	if header.OpCode.IsData() && before+header.Length > MaxMessage {
		return ws.StatusMessageTooBig, errTooLarge
	}
	return 0, nil
}

func (r *Reader) begin(header ws.Header) {
	if !r.fragmented {
		r.size, r.text = 0, header.OpCode == ws.OpText
	}
	r.left = uint32(header.Length)
	r.size += r.left
	r.fragmented = !header.Fin
}

func (r *Reader) control(w Writer, op ws.OpCode, payload []byte) error {
	switch op {
	case ws.OpPing:
		return r.Answer(w, New(ws.OpPong, payload))
	case ws.OpPong:
		r.Ponged = true
	default:
		return answerClose(w, payload)
	}
	return nil
}

func answerClose(w Writer, payload []byte) error {
	switch len(payload) {
	case 0:
		w.Write(New(ws.OpClose, nil))
		return errors.New("WebSocket closed by the target without a code")
	case 1:
		w.Write(CloseFrame(ws.StatusProtocolError))
		return errCutCode
	}
	code, reason := ws.ParseCloseFrameData(payload)
	name, registered := closeNames[code]
	if err := ws.CheckCloseFrameData(code, reason); err != nil && (!registered || !utf8.ValidString(reason)) {
		w.Write(CloseFrame(ws.StatusProtocolError))
		return fmt.Errorf("bad WebSocket frame: close code %d: %w", code, err)
	}
	w.Write(CloseFrame(code))
	cause := fmt.Sprintf("WebSocket closed by the target with %d", code)
	if registered {
		cause += " (" + name + ")"
	}
	// A reason that fills its frame may be cut within a secret, which redaction would miss: drop the last word.
	if len(payload) > ws.MaxControlFramePayloadSize-utf8.UTFMax {
		reason = reason[:strings.LastIndexByte(reason, ' ')+1] + "…"
	}
	if reason != "" {
		cause += ": " + reason
	}
	return errors.New(cause)
}

var closeNames = map[ws.StatusCode]string{
	1000: "normal", 1001: "going away", 1002: "protocol error", 1003: "unsupported data",
	1007: "invalid data", 1008: "policy violation", 1009: "message too big", 1010: "extension needed",
	1011: "internal error", 1012: "service restart", 1013: "try again later", 1014: "bad gateway",
}

// A runeChecker checks UTF-8 that arrives in pieces.
type runeChecker struct {
	cut [utf8.UTFMax]byte // the start of the rune in which the last piece ended
	n   uint8
}

func (c *runeChecker) accept(piece Piece) bool {
	data := piece.Data
	for c.n > 0 && len(data) > 0 {
		c.cut[c.n], data = data[0], data[1:]
		c.n++
		if utf8.FullRune(c.cut[:c.n]) {
			if !utf8.Valid(c.cut[:c.n]) {
				return false
			}
			c.n = 0
		}
	}
	for start := len(data) - 1; start >= 0 && start > len(data)-utf8.UTFMax; start-- {
		if utf8.RuneStart(data[start]) {
			if !utf8.FullRune(data[start:]) {
				c.n, data = uint8(copy(c.cut[:], data[start:])), data[:start]
			}
			break
		}
	}
	return utf8.Valid(data) && (c.n == 0 || !piece.Last)
}
