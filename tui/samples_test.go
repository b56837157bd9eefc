package tui

import (
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/backend"
)

func TestErrorsOpenTheirSamples(t *testing.T) {
	dress := func(now *engine.Snapshot) {
		// The second cause overtakes the first.
		now.Targets[0].Errors = []engine.Cause{{Text: "HTTP 500", Count: 18}, {Text: "unsent", Count: int64(now.Age / (200 * time.Millisecond))}}
		now.Targets[0].FailureSamples = []backend.FailureSample{{
			Cause: "HTTP 500", Operation: "order", User: 7, After: 12 * time.Millisecond, Line: "POST /orders → no cart",
			Request: "POST /orders HTTP/1.1" + strings.Repeat("\nAccept: */*", 20), Reply: "HTTP/1.1 500\n\nthe last line",
		}}
	}
	play(t, scene{rate: 100, dress: dress}, func(r rig) {
		r.expect("e errors")
		r.typed("e")
		r.wait(6)
		r.expect("18 × HTTP 500", "POST /orders → no cart", "order · user 7 · after 12 ms", "> POST /orders HTTP/1.1", "j more")
		r.expectNo("the last line")
		r.typed(strings.Repeat("j", 40))
		r.expect("< the last line", "k up")
		r.typed("e")
		r.expect("× unsent", "No sample")
		r.resize(120, 40)
		r.typed("E")
		r.expect("▸ 18 HTTP 500", "> POST /orders")
	})
}
