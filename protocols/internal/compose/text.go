// Package compose writes what a real-time client sends: its messages, and the URL
// and headers with which it connects.
package compose

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/template"
)

// A Field is a placeholder that real-time protocols add to those of package template.
type Field string

// The fields. None needs escaping.
const (
	Payload Field = "{payload}"
	To      Field = "{to}"
	Client  Field = "{client}"
	Group   Field = "{group}"
	Millis  Field = "{millis}"
	Ticks   Field = "{ticks}"
)

// unixEpochTicks is 1970 in the ticks of .NET, 100 ns each from the year 1.
const unixEpochTicks = 621355968000000000

var (
	fields  = regexp.MustCompile(`\\*\{(payload|to|client|group|millis|ticks)\}`)
	escapes = regexp.MustCompile(`\\.`)
)

// Values fill a Text.
type Values struct {
	Request     *protocol.Request
	Seat, Group int
	// The payload is Mark, which lets the reply be matched, and then Filler.
	Mark, Filler []byte
	To           []byte
	Epoch        int64 // the Unix time, in nanoseconds, at which the run's clock read 0
}

// A Text is a compiled message.
type Text []piece

// A piece is a template and the field behind it, if any.
type piece struct {
	template template.Template
	primed   bool // its first byte only told the template where it stands
	field    Field
	quoted   bool
}

// Compile reads the placeholders in text.
func Compile(set *template.Set, text string, place template.Place) (Text, error) {
	var compiled Text
	done := 0
	add := func(end int, field Field) error {
		primer := primerAfter(text[:done], place)
		t, err := set.Compile(primer+text[done:end], place)
		quoted := place == template.JSON && primerAfter(text[:end], place) == "" && field != Millis && field != Ticks
		compiled = append(compiled, piece{t, primer != "", field, quoted && field != ""})
		done = end + len(field)
		return err
	}
	for _, match := range fields.FindAllStringIndex(text, -1) {
		start := match[0] + strings.IndexByte(text[match[0]:], '{')
		if (start-match[0])%2 == 1 {
			continue
		}
		if err := add(start, Field(text[start:match[1]])); err != nil {
			return nil, err
		}
	}
	err := add(len(text), "")
	return compiled, err
}

// primerAfter returns what puts a template into the state in which before ends.
func primerAfter(before string, place template.Place) string {
	switch {
	case place == template.URL && strings.Contains(before, "?"):
		return "?"
	case place == template.JSON && strings.Count(escapes.ReplaceAllString(before, ""), `"`)%2 == 1:
		return `"`
	}
	return ""
}

// PlaceOf guesses from its first character whether a message is JSON.
func PlaceOf(message string) template.Place {
	rest := strings.TrimSpace(message)
	if strings.HasPrefix(rest, "[") || strings.HasPrefix(rest, "{") && strings.HasPrefix(strings.TrimSpace(rest[1:]), `"`) {
		return template.JSON
	}
	return template.Raw
}

// Has reports whether the text holds a field.
func (t Text) Has(field Field) bool {
	return slices.ContainsFunc(t, func(p piece) bool { return p.field == field })
}

// Append writes the text without allocating.
func (t Text) Append(buf []byte, v *Values) []byte {
	for i := range t {
		p, start := &t[i], len(buf)
		if buf = p.template.Append(buf, v.Request); p.primed {
			buf = append(buf[:start], buf[start+1:]...)
		}
		if p.quoted {
			buf = append(v.append(append(buf, '"'), p.field), '"')
		} else if p.field != "" {
			buf = v.append(buf, p.field)
		}
	}
	return buf
}

func (v *Values) append(buf []byte, field Field) []byte {
	switch field {
	case Payload:
		return append(append(buf, v.Mark...), v.Filler...)
	case To:
		return append(buf, v.To...)
	case Client:
		return fanout.AppendClientName(buf, v.Seat)
	case Group:
		return fanout.AppendGroupName(buf, v.Group)
	case Millis:
		return strconv.AppendInt(buf, (v.Epoch+int64(v.Request.Sent))/int64(time.Millisecond), 10)
	}
	return strconv.AppendInt(buf, (v.Epoch+int64(v.Request.Sent))/100+unixEpochTicks, 10)
}
