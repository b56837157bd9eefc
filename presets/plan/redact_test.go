package plan

import (
	"strings"
	"testing"

	"github.com/knee/knee/engine/redact"
)

func TestAListOfURLsHasOnlyItsSecretsHidden(t *testing.T) {
	var p Plan
	p.Add("urls", "list")
	files := p.indexOf(map[string][]byte{"list": []byte("/products/12345?colour=green\nPOST /feed/a1b2c3d4e5?token=sesame\n")})
	const line = "GET /products/12345?colour=green HTTP/1.1"
	request, reply := redact.Exchange(redact.Message{Head: line}, redact.Message{Head: "HTTP/1.1 404", Body: "not sesame or a1b2c3d4e5"}, files, nil)
	if request.Head != line || reply.Body != "not *** or ***" {
		t.Errorf("got %q and %q", request, reply)
	}
}

func TestAVariedPINIsHiddenButAnAmountIsNot(t *testing.T) {
	for list, hidden := range map[string]bool{"pin=4711,4712": true, "card_pin=4711,4712": true, "sessions=4711,4712": false} {
		var p Plan
		p.Add("vary", list)
		if got, _ := p.Redacted().Get("vary"); strings.Contains(got, "4711") == hidden {
			t.Errorf("%s is saved as %s", list, got)
		}
	}
}
