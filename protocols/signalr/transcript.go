package signalr

import (
	"errors"

	"github.com/knee/knee/engine/protocol"
)

// Transcribe shows the arguments as they were written, in JSON, whichever hub protocol sent them.
func (c *codec) Transcribe(r *protocol.Request) protocol.Transcript {
	if refused, ok := errors.AsType[*protocol.TranscribedError](c.restError); ok {
		return refused.Transcribe()
	}
	call := &c.hub.calls[r.Op]
	t := protocol.Transcript{Request: protocol.Message{Head: []byte(call.method)}, Reply: protocol.Message{Body: c.answer}}
	// In fan-out Aux is overwritten by the sequence number, so random values cannot be reproduced.
	if c.Tracker == nil || !call.arguments.Varies() {
		t.Request.Body = c.ForTranscript(&call.arguments, c.slot, r)
	}
	return t
}
