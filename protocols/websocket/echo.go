package websocket

import (
	"cmp"
	"hash/crc32"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/reply"
)

const (
	causeDiffers = "the reply is no echo of the message (if it should differ, see --reply)"

	orderAdvice = `Put {payload} in --message where the target sends it back, as in {"id":"{payload}"}; ` +
		"or give a --reply that every reply holds and nothing else does; or, if each message goes to everyone, use --scenario broadcast."
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// An echoCodec is the codec of the echo scenario. Once sent, a request's Aux is the
// digest of its message, so nothing of the message is kept.
type echoCodec struct {
	baseCodec
	order    *reply.FIFOMatcher // nil for exact echoes that have a mark
	lastSent uint64             // a digest

	// Of the message being read:
	scanner  reply.Scanner
	answers  uint64 // the request whose mark it holds
	sum      uint32
	progress int32

	answered, sawOthers bool
	pingedBehind        bool // a ping was sent after the last request
}

func digest(size int, sum uint32) uint64 { return uint64(size)<<32 | uint64(sum) }

func (e *echoCodec) byOrder() bool { return e.order != nil && !e.repliesAreMarked }

func (e *echoCodec) Opened(c protocol.Conn) {
	if e.baseCodec.Opened(c); e.Checker != nil {
		e.order = e.Checker.NewFIFOMatcher(func() bool { return e.caughtUp(c) })
	}
}

// caughtUp asks by a ping whether the target has read every request.
func (e *echoCodec) caughtUp(c protocol.Conn) bool {
	if !e.pingedBehind {
		e.pingedBehind, e.frames.Ponged = true, false
		c.Write(frame.New(ws.OpPing, nil))
	}
	return e.byOrder() && e.frames.Ponged
}

func (e *echoCodec) Send(buf []byte, r *protocol.Request) []byte {
	// A payload that is too small for a whole mark has the digits that vary most.
	mark := e.Marker.Append(e.mark[:0], e.slot, r)
	e.Values.Mark = mark[len(mark)-min(len(mark), len(e.Filler)):]
	message := e.write(e.slot, r)
	if e.reply == nil {
		e.lastSent = digest(len(message), crc32.Checksum(message, castagnoli))
		r.Aux = e.lastSent
	}
	if e.byOrder() {
		e.pingedBehind = false
		e.order.Sent()
	}
	return e.appendFrame(buf, message)
}

func (e *echoCodec) Receive(c protocol.Conn, data []byte) (int, error) {
	return e.read(c, data, func(piece frame.Piece, ruled bool) {
		if e.marked && e.answers == 0 {
			if r, _ := e.Marker.Find(&e.scanner, e.slot, piece.Data); r != nil {
				e.answers = r.ID
			}
		}
		if e.reply == nil {
			e.sum = crc32.Update(e.sum, castagnoli, piece.Data)
		}
		if holdsText := e.reply != nil && e.reply.Follow(&e.progress, piece); piece.Last {
			e.lastPiece = piece.Data
			e.finish(c, holdsText, ruled)
			e.lastPiece = nil
		}
	})
}

// finish handles a complete message.
func (e *echoCodec) finish(c protocol.Conn, holdsText, ruled bool) {
	var r *protocol.Request
	got := digest(e.frames.Size(), e.sum)
	switch {
	case e.reply != nil && !holdsText:
	case e.answers != 0:
		r, e.repliesAreMarked = e.Shard.Find(e.answers), true
	case ruled || e.scanner.Marked || !e.byOrder():
	case holdsText || e.isNextEcho(c, got):
		r = e.order.Claim(c)
	}
	if oldest := c.Oldest(); r == nil && oldest != nil && (e.answers != 0 || !e.scanner.Marked) {
		e.keepStray(cmp.Or(e.answers, oldest.ID))
	}
	e.scanner, e.answers, e.sum = reply.Scanner{}, 0, 0

	switch fanout.CountOutbound(e.Shard, r, e.frames.Size()); {
	case r == nil && ruled:
	case r == nil:
		e.sawOthers = e.sawOthers || c.Oldest() != nil
		e.Shard.Count(nil, reply.Unmatched, 1)
	case e.reply == nil && r.Aux != got:
		e.Shard.Fail(r, causeDiffers)
	default:
		e.answered = true
		e.Shard.Succeed(r)
	}
}

// isNextEcho distinguishes an unmarked echo from an unsolicited message.
func (e *echoCodec) isNextEcho(c protocol.Conn, got uint64) bool {
	if e.order.Late() { // that request's digest is gone, so only the size can be compared
		return got>>32 == e.lastSent>>32
	}
	if oldest := c.Oldest(); oldest != nil {
		return got == oldest.Aux
	}
	return got == e.lastSent
}

func (e *echoCodec) Expired(c protocol.Conn, r *protocol.Request) {
	if e.byOrder() {
		e.order.Expired(c)
	}
	if e.reply == nil && e.sawOthers && !e.answered {
		e.Shard.Fail(r, causeDiffers)
	}
}

func (e *echoCodec) Leave(c protocol.Conn) bool {
	return (!e.byOrder() || !e.order.InDoubt()) && e.baseCodec.Leave(c)
}

func (e *echoCodec) Closed(protocol.Conn, error) {
	if e.order != nil {
		e.order.Closed()
	}
}

func adviseNoReplies(totals protocol.Totals) []string {
	if len(totals.Counters) > reply.Unmatched && totals.Counters[reply.Unmatched] > 0 && totals.Stats.Requests.OK == 0 {
		return []string{"The target sends messages, but none is a reply: a reply is an exact echo, or holds the text of --reply."}
	}
	return nil
}
