package realtime

import (
	"testing"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/template"
)

func render(text string, place template.Place) (string, error) {
	compiled, err := new(template.Set).Compile(text, place, fields...)
	if err != nil {
		return "", err
	}
	return string((&Values{
		Request: &protocol.Request{Key: 4, Stamp: protocol.Stamp{Sent: 5e6}},
		Slot:    12, Group: 1, Mark: []byte("M"), Filler: []byte("fff"), To: []byte("all"), Epoch: 1e18,
	}).Append(nil, &compiled)), nil
}

func TestFieldsStandAmongOtherPlaceholders(t *testing.T) {
	for text, want := range map[string]string{
		`@{to} {payload} {seq}`:                  `@all Mfff 5`,
		`{client} in {group}`:                    `cli12 in group1`,
		`\{payload} {payload}`:                   `{payload} Mfff`,
		`[{payload},{millis},{ticks}]`:           `["Mfff",1000000000005,631355968000050000]`,
		`{"a":"{to} {choice:x}","b":{choice:x}}`: `{"a":"all x","b":"x"}`,
		`{"a":"\"{to}{choice:x}"}`:               `{"a":"\"allx"}`,
	} {
		if got, err := render(text, PlaceOf(text)); got != want {
			t.Errorf("%s gave %s, %v; want %s", text, got, err, want)
		}
	}
	if got, _ := render(`/{group}/{choice:a b}?c={client}&d={choice:a b}`, template.URL); got != `/group1/a%20b?c=cli12&d=a+b` {
		t.Error(got)
	}
}
