package realtime

import (
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/template"
)

// The placeholders that real-time protocols add, as Template.Has knows them.
const (
	Payload = iota
	To
	Client
	Group
	millis
	ticks
)

var fields = []template.Field{
	Payload: {Name: "{payload}"}, To: {Name: "{to}"}, Client: {Name: "{client}"}, Group: {Name: "{group}"},
	millis: {Name: "{millis}", Number: true}, ticks: {Name: "{ticks}", Number: true},
}

// unixEpochTicks is 1970 in the ticks of .NET, 100 ns each from the year 1.
const unixEpochTicks = 621355968000000000

// Values fill the placeholders of a message, or of what opens a connection.
type Values struct {
	Request     *protocol.Request
	Slot, Group int
	// The payload is Mark, which lets the reply be matched, and then Filler.
	Mark, Filler []byte
	To           []byte
	Epoch        int64 // the Unix time, in nanoseconds, at which the run's clock read 0

	resized  *atomic.Pointer[resizedPayload] // may be nil
	markSize int
}

func (v *Values) filler() []byte {
	if v.resized != nil {
		if now := v.resized.Load(); now != nil {
			return now.filler[v.markSize:]
		}
	}
	return v.Filler
}

// CommonFiller returns the filler that every payload so far begins with, even if --size has changed.
func (v *Values) CommonFiller() []byte {
	if now := v.resized.Load(); now != nil {
		return now.filler[v.markSize:now.shortest]
	}
	return v.Filler
}

// PlaceOf guesses from its first character whether a message is JSON.
func PlaceOf(message string) template.Place {
	rest := strings.TrimSpace(message)
	if strings.HasPrefix(rest, "[") || strings.HasPrefix(rest, "{") && strings.HasPrefix(strings.TrimSpace(rest[1:]), `"`) {
		return template.JSON
	}
	return template.Raw
}

// Append writes a template without allocating.
func (v *Values) Append(buf []byte, t *template.Template) []byte {
	return t.AppendWith(buf, v.Request, v.appendField)
}

func (v *Values) appendField(buf []byte, field int) []byte {
	switch field {
	case Payload:
		return append(append(buf, v.Mark...), v.filler()...)
	case To:
		return append(buf, v.To...)
	case Client:
		return fanout.AppendClientName(buf, v.Slot)
	case Group:
		return fanout.AppendGroupName(buf, v.Group)
	case millis:
		return strconv.AppendInt(buf, (v.Epoch+int64(v.Request.Sent))/int64(time.Millisecond), 10)
	}
	return strconv.AppendInt(buf, (v.Epoch+int64(v.Request.Sent))/100+unixEpochTicks, 10)
}
