package websocket

import (
	"bytes"
	"fmt"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
)

// maxStrays limits the unmatched messages that a shard keeps for failure samples. A full map
// is cleared only when a sample finds none for its request.
const maxStrays = 16

func (m *fanOutCodec) Transcribe(r *protocol.Request) protocol.Transcript {
	return protocol.Transcript{Request: protocol.Message{Body: m.ForTranscript(&m.message, m.slot, r)}}
}

func (e *echoCodec) Transcribe(r *protocol.Request) (t protocol.Transcript) {
	// Aux is overwritten by the message's digest, so random values cannot be reproduced.
	if e.reply == nil && e.message.Varies() {
		t.Request.Head = fmt.Appendf(nil, "a message of %s", units.Bytes(r.Aux>>32))
	} else {
		t.Request.Body = e.ForTranscript(&e.message, e.slot, r)
	}
	if stray, ok := e.strays[r.ID]; e.lastPiece != nil {
		t.Reply = e.received()
	} else if ok {
		t.Reply = stray
		t.Reply.Head = append([]byte("not taken for the reply: "), stray.Head...)
	} else if len(e.strays) == maxStrays {
		clear(e.strays)
	}
	return t
}

// received returns the message that has just ended, or its size if it came in several pieces.
func (e *echoCodec) received() protocol.Message {
	if size := e.frames.Size(); len(e.lastPiece) < size {
		return protocol.Message{Head: fmt.Appendf(nil, "a message of %s", units.Bytes(size))}
	}
	return protocol.Message{Body: e.lastPiece, Size: int64(len(e.lastPiece))}
}

// keepStray notes a message that came while a request waited. If that request times
// out, this was probably an error in answer to it.
func (e *echoCodec) keepStray(waiting uint64) {
	if len(e.strays) == maxStrays {
		return
	}
	if e.strays == nil {
		e.strays = map[uint64]protocol.Message{}
	}
	if _, kept := e.strays[waiting]; !kept {
		stray := e.received()
		stray.Body = bytes.Clone(stray.Body[:min(len(stray.Body), protocol.MaxBody)])
		e.strays[waiting] = stray
	}
}
