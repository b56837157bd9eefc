package websocket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/realtime"
	"github.com/knee/knee/protocols/internal/reply"
	"github.com/knee/knee/protocols/template"
)

type workload struct {
	*realtime.Base
	subprotocols  []string
	firstMessages []firstMessage
	firstReply    *realtime.Pattern
	rules         []rule
	ping          time.Duration

	message template.Template
	op      ws.OpCode
	reply   *realtime.Pattern // nil for an exact echo
	marked  bool              // a message holds its request's mark

}

type firstMessage struct {
	text template.Template
	op   ws.OpCode
}

func (w *workload) Describe() protocol.Description {
	summary, kind := w.Scenarios.String(), "text"
	if w.op == ws.OpBinary {
		kind = "binary"
	}
	if !w.Scenarios.Silent() {
		summary = fmt.Sprintf("%s, %s %s", summary, units.Bytes(w.MessageSize), kind)
	}
	d := w.Base.Describe(Protocol.Name, summary, orderAdvice)
	if w.Echoes() {
		d.Advise = adviseNoReplies
	}
	if strings.Contains(w.URL.Resource, "EIO=") && len(w.rules) == 0 {
		d.Advise = func(protocol.Totals) []string {
			return []string{"This is a Socket.IO address, whose server drops a client that does not speak that protocol: use socketio+http://."}
		}
	}
	return d
}

func (w *workload) Prepare(ctx context.Context, run protocol.Run) error {
	w.Base.Prepare(ctx, run)
	return nil
}

func (w *workload) NewWorker(shard protocol.Shard) protocol.Worker {
	k := w.newWorker(shard)
	return k.Tracked(k)
}

func (w *workload) newWorker(shard protocol.Shard) *worker {
	markSize := reply.MarkSize
	if w.Scenarios.FansOut() {
		markSize = fanout.TagSize
	}
	return &worker{workload: w, Worker: w.WorkerOn(shard, markSize, !w.marked || w.reply != nil)}
}

// A worker holds all that the connections of a shard can share.
type worker struct {
	*workload
	realtime.Worker
	scratch []byte

	mark [reply.MarkSize]byte
	// repliesAreMarked is set once the target has sent a mark back. From then on a
	// message without one is no reply.
	repliesAreMarked bool

	lastPiece []byte                      // of the message being handled
	strays    map[uint64]protocol.Message // by the request that was waiting
}

// write renders a slot's message and counts it. It is valid until the next one.
func (k *worker) write(slot int32, r *protocol.Request) []byte {
	k.scratch = k.AppendMessage(k.scratch[:0], &k.message, slot, r)
	fanout.CountInbound(k.Shard, r, len(k.scratch))
	return k.scratch
}

func (k *worker) appendFrame(buf, message []byte) []byte {
	return k.Shared.AppendFrame(k.Shard, k.Masker, buf, k.op, message)
}

func (k *worker) Dial(ctx context.Context, slot protocol.ConnSlot) (protocol.Link, error) {
	s, upgraded := baseCodec{worker: k, slot: int32(slot.Index)}, false
	link, err := k.Open(ctx, slot.Index, func(link *protocol.Link, address *url.URL, headers http.Header, values *realtime.Values) (err error) {
		if link.Early, err = frame.Upgrade(link.Socket, address, headers, k.subprotocols); err != nil {
			return err
		}
		upgraded = true
		link.Early, err = s.logIn(link.Socket, link.Early, values)
		link.Codec = s.codec()
		return err
	})
	switch {
	case !upgraded || !errors.Is(err, context.DeadlineExceeded):
		return link, err
	case k.firstReply != nil:
		return link, errors.New("no message held the text of --first-reply in time")
	}
	return link, errNoPong
}

// DialDirect serves the connections that are ready once they have been upgraded.
func (k *worker) DialDirect(slot protocol.ConnSlot, _ bool) (protocol.Opening, error) {
	if len(k.firstMessages) > 0 || k.firstReply != nil || k.pingsFirst() {
		return protocol.Opening{}, errors.ErrUnsupported
	}
	address, headers, err := k.HandshakeRequest(k.SlotValues(slot.Index))
	if err != nil {
		return protocol.Opening{}, err
	}
	descriptor, err := k.Dialer.Begin(dial.Options{Slot: slot.Index}, true)
	if err != nil {
		return protocol.Opening{}, err
	}
	s := baseCodec{worker: k, slot: int32(slot.Index)}
	return protocol.Opening{Link: protocol.Link{Codec: s.codec()}, Descriptor: descriptor, Handshake: frame.NewHandshake(address, headers, k.subprotocols)}, nil
}

// pingsFirst reports whether a new connection waits for a pong before it is used. Without --first-reply that is
// needed for fan-out, since a server may register a connection after the upgrade, and for --reply '*', which would
// take a greeting for a reply.
func (k *worker) pingsFirst() bool {
	return k.firstReply == nil && (k.Tracker != nil || k.reply.MatchesAll())
}

// logIn sends the first messages and waits until the connection is ready.
func (s *baseCodec) logIn(socket net.Conn, early []byte, values *realtime.Values) ([]byte, error) {
	var out bytes.Buffer
	for _, first := range s.firstMessages {
		out.Write(frame.New(first.op, values.Append(nil, &first.text)))
	}
	pinging := s.pingsFirst()
	if pinging {
		out.Write(frame.New(ws.OpPing, nil))
	}
	if _, err := out.WriteTo(socket); err != nil || !pinging && s.firstReply == nil {
		return early, err
	}
	var progress int32
	return frame.Await(socket, early, func(data []byte) (used int, done bool, err error) {
		piece, used, err := s.frames.Next(frame.BlockingWriter{Socket: socket}, data)
		if err == nil && (piece.Last || len(piece.Data) > 0) {
			_, err = s.applyRules(frame.BlockingWriter{Socket: socket}, piece)
		}
		if pinging {
			return used, s.frames.Ponged, err
		}
		return used, s.firstReply.Follow(&progress, piece), err
	})
}
