package realtime

import (
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/template"
)

// ForTranscript renders a message again for a transcript. {payload} and {to} stay unfilled, since
// their values are not kept after the send.
func (b *Base) ForTranscript(message *template.Template, slot int32, r *protocol.Request) []byte {
	values := Values{
		Request: r, Slot: int(slot), Group: b.Scenarios.GroupOf(int(slot)), Epoch: b.epoch,
		Mark: []byte(fields[Payload].Name), To: []byte(fields[To].Name),
	}
	return values.Append(nil, message)
}
