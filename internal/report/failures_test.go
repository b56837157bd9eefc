package report

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/backend"
)

func TestFilesHoldFailureSamplesOnlyWhenAsked(t *testing.T) {
	state := ended(answered(10, time.Millisecond))
	state.Targets[0].Errors = []engine.Cause{{Text: "HTTP 500", Count: 18}}
	state.Targets[0].FailureSamples = []backend.FailureSample{
		{Cause: "HTTP 500", User: 1, Request: "GET /orders HTTP/1.1", Reply: "HTTP/1.1 500\n\n<b>Carol</b>", Line: "GET /orders → <b>Carol</b>"},
		{Cause: "HTTP 503", Line: "only in the warm-up"},
	}
	for _, asked := range []bool{false, true} {
		r := New(state, About{FailureSamples: asked})
		mustSay(t, summaryOf(t, r), "GET /orders", "<b>Carol</b>")
		for _, write := range []func(io.Writer) error{r.WriteJSON, r.writeHTML} {
			if file := written(t, write); strings.Contains(file, "Carol") != asked || strings.Contains(file, "only in the warm-up") {
				t.Errorf("asked %t:\n%.2000s", asked, file)
			}
		}
		saved, err := parse([]byte(written(t, r.WriteJSON)))
		if err != nil || strings.Contains(summaryOf(t, saved), "Carol") != asked {
			t.Errorf("asked %t: the saved run's summary is wrong (%v)", asked, err)
		}
		if page := written(t, r.writeHTML); strings.Contains(page, "<b>Carol") || strings.Contains(page, "&lt; &lt;b&gt;Carol") != asked {
			t.Errorf("asked %t: the page does not have the reply as text", asked)
		}
	}
}
