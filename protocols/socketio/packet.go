package socketio

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/gobwas/ws"

	"github.com/knee/knee/protocols/internal/frame"
)

// The types of Engine.IO packet, each the first character of a WebSocket message.
const (
	engineOpen    = '0'
	engineClose   = '1'
	enginePing    = '2'
	enginePong    = '3'
	engineMessage = '4'
)

// The types of Socket.IO packet, which follow engineMessage.
const (
	connect      = '0'
	disconnect   = '1'
	event        = '2'
	ack          = '3'
	connectError = '4'
	binaryEvent  = '5'
	binaryAck    = '6'
)

const (
	// maxHead is how much of a message is gathered before it is parsed. The rest passes in pieces.
	maxHead        = 4 << 10
	maxDigits      = 16
	maxAttachments = 1 << 16
)

var (
	errBadPacket    = errors.New("the target sent a message that is not Socket.IO's (only the default parser is known)")
	errEngineClosed = errors.New("the server closed the Socket.IO session")
	errDisconnected = errors.New("the server disconnected the socket from its namespace")
)

// A packet is the head of a message.
type packet struct {
	engine, kind byte // a binary event or ack has the kind of a plain one
	attachments  int
	id           uint64
	hasID        bool
	foreign      bool // it is for another namespace
}

// parsePacket returns the data that follows the head. namespace ends in a comma, or is empty for /.
func parsePacket(message []byte, namespace string) (p packet, data []byte, err error) {
	if len(message) == 0 || message[0] < engineOpen || message[0] > '6' {
		return p, nil, errBadPacket
	}
	if p.engine, data = message[0], message[1:]; p.engine != engineMessage {
		return p, data, nil
	}
	if len(data) == 0 || data[0] < connect || data[0] > binaryAck {
		return p, nil, errBadPacket
	}
	if p.kind, data = data[0], data[1:]; p.kind >= binaryEvent {
		count, rest, ok := cutNumber(data)
		if data, _ = bytes.CutPrefix(rest, []byte("-")); !ok || count > maxAttachments || len(data) == len(rest) {
			return p, nil, errBadPacket
		}
		p.kind, p.attachments = p.kind-binaryEvent+event, int(count)
	}
	var name []byte
	if len(data) > 0 && data[0] == '/' {
		name, data, _ = bytes.Cut(data, []byte(","))
	}
	p.foreign = string(name) != namespace[:max(len(namespace)-1, 0)] && (namespace != "" || string(name) != "/")
	p.id, data, p.hasID = cutNumber(data)
	return p, data, nil
}

func cutNumber(data []byte) (n uint64, rest []byte, ok bool) {
	digits := 0
	for ; digits < min(len(data), maxDigits) && data[digits]-'0' <= 9; digits++ {
		n = n*10 + uint64(data[digits]-'0')
	}
	return n, data[digits:], digits > 0
}

// appendHead appends what comes before a packet's JSON.
func appendHead(buf []byte, kind byte, namespace string) []byte {
	return append(append(buf, engineMessage, kind), namespace...)
}

func appendID(buf []byte, id uint64) []byte { return strconv.AppendUint(buf, id, 10) }

// A part is a piece of a packet's data, or of its binary attachments.
type part struct {
	frame.Piece
	first bool // it holds the start of the data: at least maxHead bytes less the head, or all
}

// A packetReader turns a connection's bytes into packets. It answers pings, and events that
// ask for an acknowledgement.
type packetReader struct {
	frames    frame.Reader
	namespace string // as in parsePacket
	packet    packet // being read
	size      int    // of its messages
	head      []byte // gathered so far
	parsed    bool
}

func (in *packetReader) read(out frame.Writer, data []byte, take func(part) error) (int, error) {
	return in.frames.Read(out, data, func(piece frame.Piece) error {
		p := part{Piece: piece, first: !in.parsed}
		if p.first {
			if in.head != nil || !piece.Last && len(piece.Data) < maxHead {
				if in.head = append(in.head, piece.Data...); !piece.Last && len(in.head) < maxHead {
					return nil
				}
				p.Data, in.head = in.head, nil
			}
			var err error
			if p.Data, err = in.begin(out, p.Data); err != nil {
				return err
			}
		}
		if piece.Last {
			in.size += in.frames.Size()
			p.Last = in.packet.attachments == 0
			in.packet.attachments--
		}
		if in.parsed = !p.Last; in.packet.foreign {
			return nil
		}
		return take(p)
	})
}

func (in *packetReader) begin(out frame.Writer, message []byte) (data []byte, err error) {
	in.packet, data, err = parsePacket(message, in.namespace)
	in.size = 0
	switch p := &in.packet; {
	case err != nil || p.foreign:
	case p.engine == enginePing:
		err = in.frames.Answer(out, frame.New(ws.OpText, []byte{enginePong}))
	case p.engine == engineClose:
		err = errEngineClosed
	case p.kind == disconnect:
		err = errDisconnected
	case p.kind == event && p.hasID:
		err = in.frames.Answer(out, frame.New(ws.OpText, append(appendID(appendHead(nil, ack, in.namespace), p.id), "[]"...)))
	}
	return data, err
}
