package websocket

import (
	"errors"
	"hash/crc32"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
)

const (
	causeDiffers = "the reply is no echo of the message (if it should differ, see --reply)"
	causeUnasked = "the target sent a message that answers nothing"
)

var (
	errOutOfStep = errors.New(causeDiffers)
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
)

// An echoer matches a reply to each message. Once sent, a request's Key is its
// seat and its Aux the digest of its message, so nothing of the message is kept.
type echoer struct {
	session
	// Of the message at hand:
	head     [fanout.IDSize]byte
	headSize uint8
	sum      uint32
	progress int

	spoke bool
	late  int32 // replies that may still come for requests that timed out
}

func digest(size int, sum uint32) uint64 { return uint64(size)<<32 | uint64(sum) }

func (e *echoer) Send(buf []byte, r *protocol.Request) []byte {
	// A payload that is too small for a whole id has the digits that vary most.
	id := fanout.AppendID(e.id[:0], r.ID)
	e.values.Mark = id[len(id)-min(len(id), len(e.filler)):]
	message := e.write(e.seat, r)
	r.Key, r.Aux = uint64(e.seat), digest(len(message), crc32.Checksum(message, castagnoli))
	e.spoke = true
	return e.masker.Append(buf, e.op, message)
}

func (e *echoer) Expired(protocol.Conn, *protocol.Request) { e.late++ }

func (e *echoer) Receive(c protocol.Conn, data []byte) (int, error) {
	return e.frames.Read(c, data, func(piece frame.Piece) error {
		if e.reply != nil {
			e.awaitText(c, piece)
			return nil
		}
		e.headSize += uint8(copy(e.head[e.headSize:], piece.Data))
		if e.sum = crc32.Update(e.sum, castagnoli, piece.Data); !piece.Last {
			return nil
		}
		id, got := fanout.ParseID(e.head[:e.headSize]), digest(e.frames.Size(), e.sum)
		e.headSize, e.sum = 0, 0
		return e.match(c, id, got)
	})
}

func (e *echoer) awaitText(c protocol.Conn, piece frame.Piece) {
	found := e.reply.follow(&e.progress, piece)
	if !piece.Last {
		return
	}
	r := c.Oldest()
	if fanout.CountOutbound(e.shard, r, e.frames.Size()); found && r != nil {
		e.shard.Succeed(r)
	}
}

func (e *echoer) match(c protocol.Conn, id, got uint64) error {
	var r *protocol.Request
	if !e.byID || id == 0 {
		r = c.Oldest()
	} else if r = e.shard.Find(id); r != nil && r.Key != uint64(e.seat) {
		r = nil
	}
	fanout.CountOutbound(e.shard, r, e.frames.Size())
	switch {
	case r == nil && e.late > 0:
		e.late--
	case r == nil && e.spoke: // what comes before is a greeting
		e.shard.RecordError(causeUnasked)
	case r == nil:
	case r.Aux == got:
		e.shard.Succeed(r)
	case !e.byID && r.Aux>>32 != got>>32:
		// It may be no reply at all, and then every later one would be credited wrongly.
		return errOutOfStep
	default:
		e.shard.Fail(r, causeDiffers)
	}
	return nil
}
