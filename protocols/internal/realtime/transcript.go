package realtime

import (
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/template"
)

// Shown writes a message again for a transcript. {payload} and {to} stand for
// themselves, since they are not kept once the message is sent.
func (b *Base) Shown(message *template.Template, slot int32, r *protocol.Request) []byte {
	values := Values{
		Request: r, Slot: int(slot), Group: b.Plan.GroupOf(int(slot)), Epoch: b.epoch,
		Mark: []byte(fields[Payload].Name), To: []byte(fields[To].Name),
	}
	return values.Append(nil, message)
}
