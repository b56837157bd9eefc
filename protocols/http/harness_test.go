package http

import (
	"context"

	"pgregory.net/rapid"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/internal/testrig/loadtest"
	"github.com/knee/knee/protocols/internal/codectest"
)

// benchRun lets redirects add endpoints.
type benchRun struct{ *codectest.Run }

func (benchRun) SetEndpoints([]protocol.Endpoint) {}

// newBench has an HTTP/2 codec if the flags ask for it.
func newBench(t rapid.TB, target string, flags ...string) *codectest.Bench {
	t.Helper()
	b := codectest.NewBench()
	built, err := loadtest.Build(Protocol, target, flags...)
	if err == nil {
		err = built.Prepare(context.Background(), benchRun{b.Run})
	}
	if err != nil {
		t.Fatal(err)
	}
	w := built.NewWorker(b).(*worker)
	if b.Worker = w; w.http2 {
		return b.Open(w.http2Client.NewCodec())
	}
	return b.Open(&http1Codec{worker: w})
}

// A replyCase is what a target sends for three requests, and what must come of it.
type replyCase struct {
	name, data, want string
	flags            []string
}

func (c replyCase) play(t rapid.TB, sizes ...int) string {
	t.Helper()
	return newBench(t, "http://h/", c.flags...).Send(3).Receive(c.data, sizes...).Outcome()
}

func checkAnySplit(t *rapid.T, cases []replyCase) {
	c := cases[rapid.IntRange(0, len(cases)-1).Draw(t, "case")]
	if got := c.play(t, rapid.SliceOfN(rapid.IntRange(1, 20), 1, 200).Draw(t, "sizes")...); got != c.want {
		t.Fatalf("%s: got %q, want %q", c.name, got, c.want)
	}
}
