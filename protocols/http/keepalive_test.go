package http

import (
	nethttp "net/http"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestARequestThatCrossesAnIdleClose(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		flags        []string
		pause, wait  time.Duration
		before, want string
	}{
		"GET":               {pause: 5000 * ms, wait: 80 * ms, want: "ok, resend"},
		"POST":              {flags: []string{"body", "x"}, pause: 5000 * ms, want: "ok"},
		"POST with a key":   {flags: []string{"body", "x", "header", "Idempotency-Key: {uuid}"}, pause: 5000 * ms, want: "ok, resend"},
		"408":               {flags: []string{"body", "x"}, pause: 5000 * ms, before: sized(408, "", "Connection: close"), want: "ok, retire, resend"},
		"408 as an answer":  {pause: 5000 * ms, before: sized(408, ""), want: "ok, HTTP 408"},
		"never idle":        {want: "ok"},
		"closed after work": {pause: 5000 * ms, wait: 2000 * ms, want: "ok"},
		"closed in a reply": {pause: 5000 * ms, before: "HT", want: "ok"},
	} {
		b := newBench(t, "http://h/", c.flags...).Send(1).Receive(nginxReply)
		b.Run.At += c.pause
		b.Send(1).Run.At += c.wait
		if got := b.Receive(c.before).Outcome(); got != c.want || b.Counters[resentCounter] != int64(len(b.Resent)) {
			t.Errorf("%s: got %q and %v, want %q", name, got, b.Counters, c.want)
		}
	}
}

func TestKeepAliveTimeoutIsHeeded(t *testing.T) {
	reply := sized(200, "", "Keep-Alive: max=9, Timeout=5")
	b := newBench(t, "http://h/", "body", "x").Send(1).Receive(reply)
	for _, want := range []string{"ok", "ok", "ok, retire"} {
		b.Run.At += time.Second
		if _ = b.Codec.Tick(b); strings.Join(b.Events, ", ") != want {
			t.Errorf("after %v: %q, want %q", b.Run.At, b.Events, want)
		}
	}

	b = newBench(t, "http://h/", "body", "x").Send(1).Receive(reply)
	b.Reset()
	b.Run.At = 4500 * time.Millisecond
	b.Send(1).RunPosted()
	if got := b.Outcome(); got != "retire, resend" || len(b.Written) > 0 || b.Counters[resentCounter] > 0 {
		t.Errorf("got %q, and wrote %q", got, b.Written)
	}
}

func TestConnectionCloseIsObeyed(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []string) {
		url := serve(t, func(nethttp.ResponseWriter, *nethttp.Request) {})
		workload := loadtest.Workload(t, Protocol, url, append(version, "header", "connection: TE, Close")...)
		target := loadtest.Requests(t, workload, 10, loadtest.Closed(1, 4))
		if loadtest.AllOK(t, target, 10); target.Connections.Opened < 10 || loadtest.Counter(target, "resent") > 0 {
			t.Errorf("%d connections, %+v", target.Connections.Opened, target.Counters)
		}

		// In a mix, only the request that says so ends its connection.
		b := newBench(t, "http://h/", version...).Send(1)
		b.Worker.(*worker).requests[0].closes = true
		if got := strings.Join(b.Send(1).Events, ", "); got != "retire" {
			t.Errorf("got %q", got)
		}
	})
}

func TestRedirectsDoNotUseUpTheResendsAfterAnIdleClose(t *testing.T) {
	b := newBench(t, "http://h/", "location", "true").Send(1)
	for i := range maxRaceRetries + 1 {
		if b.Receive(sized(302, "", "Location: /next")); i == maxRaceRetries {
			b.Run.At += 5 * time.Second
		}
		b.Reset()
		b.SendAs(b.Resent[i])
	}
	if got := b.Outcome(); got != "resend" {
		t.Errorf("got %q", got)
	}
}
