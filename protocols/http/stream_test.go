package http

import (
	"encoding/json"
	"fmt"
	nethttp "net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

// An express is testdata/streams.js as one test sees it.
type express struct {
	*testing.T
	base, run string
}

type streamCounts struct{ Streams, Events, Open int64 }

func (e express) counts() streamCounts {
	return testrig.GetJSON[streamCounts](e.T, e.base+"/counts/"+e.run)
}

// script is a workload, with one switch set, whose replies follow a script in JSON.
func (e express) script(flag, script string, more ...string) protocol.Workload {
	query := "/script?run=" + e.run + "&events=" + url.QueryEscape(script) + strings.Join(more, "")
	return loadtest.Workload(e.T, Protocol, e.base+query, flag, "true")
}

func timer(target engine.TargetSnapshot, name string) stats.Histogram {
	return *target.Total.Timer(slices.Index(target.Timers, name))
}

func TestStreamsFromExpress(t *testing.T) {
	t.Parallel()
	address := testrig.StartPeer(t, testrig.Node, "testdata/streams.js")
	for name, test := range map[string]func(express){
		"timed": eventsAreTimed, "endless": endlessStreamsAreHeld, "heartbeats": heartbeatsAreNoEvents,
		"stalled": aStallBehindHeartbeatsIsSilence, "unflagged": anUnflaggedStreamSaysSo, "failures": badStreamsFail, "tokens": tokensAreCounted,
		"checked": endlessStreamsAreChecked,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(express{t, "http://" + address, name})
		})
	}
}

// The whole stream outlasts the time-out, and no silence does.
func eventsAreTimed(e express) {
	w := e.script("stream", `[300, "{}\n", 600, "{}\n", 600, "{}\n", 600, "{}"]`, "&type=application/x-ndjson")
	got := loadtest.Start(e.T, w, engine.Config{Requests: 3, Load: loadtest.Closed(3, 1), Timeout: 2 * time.Second}).Wait()
	first, gaps := timer(got, "first-event"), timer(got, "gap")
	if got.Total.Latency.Count() != 3 || first.Count() != 3 || gaps.Count() != 9 || first.Min() < 290*time.Millisecond ||
		got.Total.Latency.Min() < 2050*time.Millisecond || loadtest.Counter(got, "events") != e.counts().Events {
		e.Errorf("%+v, %v, with %d first events from %v and %d gaps", got.Total.Requests, got.Counters, first.Count(), first.Min(), gaps.Count())
	}
}

func endlessStreamsAreHeld(e express) {
	config := engine.Config{Load: loadtest.Closed(6, 1), Warmup: 300 * time.Millisecond}
	r := loadtest.Start(e.T, e.script("stream", `["data: 1\n\n", 50, null]`), config)
	r.Until("gaps", func(target engine.TargetSnapshot) bool {
		return target.Measured > 0 && timer(target, "gap").Count() > 30
	})
	testrig.Check(e, r.SetLoad(config.Load.With(engine.Connections, 2)))
	testrig.Wait(e.T, "four streams to be closed", func() bool { return e.counts().Open == 2 })
	got := r.End()
	// Some are opened again: after the warm-up, and when they were on a connection that goes.
	if n := e.counts().Streams; got.Total.Requests != (stats.Requests{Due: n, OK: n}) || n > 10 || timer(got, "first-event").Count() == 0 || got.Total.Latency.Count() > 0 || len(got.Errors) > 0 {
		e.Errorf("%+v, %v; the server counted %+v", got.Total.Requests, got.Errors, e.counts())
	}
}

func endlessStreamsAreChecked(e express) {
	url := e.base + "/script?events=" + url.QueryEscape(`["data: 1\n\n", 50, "data: two\n\n", null]`)
	for check, want := range map[[2]string]stats.Requests{
		{"expect-body", "two"}:             {Due: 1, OK: 1},
		{"expect-body", "never"}:           {Due: 1, Cancelled: 1},
		{"expect-json", "$.a"}:             {Due: 1, Cancelled: 1},
		{"fail-on-header", "X-Powered-By"}: {Due: 1, Failed: 1},
	} {
		w := loadtest.Workload(e.T, Protocol, url, "stream", "true", check[0], check[1])
		r := loadtest.Start(e.T, w, engine.Config{Load: loadtest.Closed(1, 1), Requests: 1, Timeout: 2 * time.Second})
		r.Until("events or a failure", func(target engine.TargetSnapshot) bool {
			return loadtest.Counter(target, "events")+loadtest.Counter(target, "events_after_end") > 2 || target.Total.Requests.Failed+target.Total.Requests.OK > 0
		})
		if got := r.End(); got.Total.Requests != want || (got.Invalid != "") != (want.Cancelled > 0) {
			e.Errorf("%q gave %+v, %q", check, got.Total.Requests, got.Invalid)
		}
	}
}

func heartbeatsAreNoEvents(e express) {
	r := loadtest.Start(e.T, e.script("stream", `[":\n\n", 50, null]`), engine.Config{Load: loadtest.Closed(2, 1), Timeout: 2 * time.Second})
	r.Until("held streams", func(target engine.TargetSnapshot) bool { return target.Total.Requests.Held == 2 })
	if got := r.End(); got.Total.Requests.OK != 2 || got.Total.Eventless != 2 || timer(got, "first-event").Count() > 0 {
		e.Errorf("%+v, with %d eventless", got.Total.Requests, got.Total.Eventless)
	}
}

func aStallBehindHeartbeatsIsSilence(e express) {
	w := e.script("stream", `["data: 1\n\n", 100, ":\n\n", 60000]`)
	r := loadtest.Start(e.T, w, engine.Config{Load: loadtest.Closed(1, 1)})
	r.Until("a second of silence", func(target engine.TargetSnapshot) bool { return timer(target, stats.Silence).Max() >= time.Second })
	if gaps := timer(r.End(), stats.Gap); gaps.Count() != 0 {
		e.Errorf("%d gaps", gaps.Count())
	}
}

func TestAChatEndpointKeepsItsBase(t *testing.T) {
	for given, want := range map[string]string{
		"": "/v1/chat/completions", "/api/v1/?a=b": "/api/v1/chat/completions?a=b", "/x/v1/completions": "/x/v1/completions",
	} {
		if got := loadtest.Workload(t, Protocol, "http://host"+given, "tokens", "true").Describe().URL; got != "http://host"+want {
			t.Errorf("%q gave %s", given, got)
		}
	}
}

func anUnflaggedStreamSaysSo(e express) {
	config := engine.Config{Load: loadtest.Closed(1, 1), Requests: 1, Timeout: 2 * time.Second}
	if got := loadtest.Start(e.T, e.script("http1.1", `["data: 1\n\n", 50, null]`), config).Wait(); !strings.Contains(got.Invalid, "Add --stream") {
		e.Errorf("got %q", got.Invalid)
	}
	if got := loadtest.Start(e.T, e.script("http1.1", `["data: 1\n\n"]`), config).Wait(); got.Invalid != "" || !strings.Contains(fmt.Sprint(got.Advice), "add --stream") {
		e.Errorf("got %q and %q", got.Invalid, got.Advice)
	}
}

// chatScript makes a script of events, whose ' stand for ".
func chatScript(events ...string) string {
	for i, event := range events {
		events[i] = "data: " + strings.ReplaceAll(event, "'", `"`) + "\n\n"
	}
	script, _ := json.Marshal(events)
	return string(script)
}

const token = `{'choices':[{'delta':{'content':'a'},'finish_reason':null}],'usage':null}`

func badStreamsFail(e express) {
	for cause, w := range map[string]protocol.Workload{
		protocol.CauseClosed:                     e.script("stream", `["data: 1\n\n", 100, "break"]`),
		causeCutEvent:                            e.script("stream", `["{}\n{\"a\":"]`, "&type=text/plain"),
		causeChatError:                           e.script("tokens", chatScript(token, `{'choices':[{'delta':{},'finish_reason':'error'}]}`, "[DONE]")),
		causeErrorEvent:                          e.script("stream", `["event: error\ndata: no\n\n", 50, null]`),
		causeNoStream:                            loadtest.Workload(e.T, Protocol, e.base+"/whole", "tokens", "true"),
		causeNoChat:                              e.script("tokens", chatScript(`{'other':1}`, "[DONE]")),
		causeUnfinished:                          e.script("tokens", chatScript(token)),
		"the stream sent an error: server_error": e.script("tokens", chatScript(token, `{'error':{'message':'m','type':'server_error'}}`, "[DONE]")),
	} {
		if got := loadtest.Requests(e.T, w, 1, loadtest.Closed(1, 1)); got.Total.Requests != (stats.Requests{Due: 1, Failed: 1}) || got.Errors[0].Text != cause {
			e.Errorf("got %+v, %v; want %q", got.Total.Requests, got.Errors, cause)
		}
	}
}

func tokensAreCounted(e express) {
	const role, finish = `{'choices':[{'delta':{'role':'assistant','content':'','tool_calls':[]}}]}`, `{'choices':[{'delta':{},'finish_reason':'stop'}]}`
	const usage = `{'choices':[],'usage':{'completion_tokens':19,'completion_tokens_details':{'reasoning_tokens':10}}}`
	for tokens, script := range map[int64]string{
		3:  chatScript(role, token, token, token, finish),
		9:  chatScript(role, token, token, token, finish, usage, "[DONE]"),
		19: chatScript(role, `{'choices':[{'delta':{'reasoning_content':'r'}}]}`, token, `{'choices':[{'text':'t'}]}`, usage, "[DONE]"),
	} {
		got := loadtest.Requests(e.T, e.script("tokens", script), 2, loadtest.Closed(1, 1))
		if got.Total.Requests.OK != 2 || loadtest.Counter(got, "tokens") != 2*tokens || timer(got, "token-gap").Count() != 4 || timer(got, "per-token").Count() != 2 {
			e.Errorf("got %+v, %v; want %d tokens in each", got.Total.Requests, got.Counters, tokens)
		}
	}
}

func TestStreamsOverHTTP2(t *testing.T) {
	t.Parallel()
	server := loadtest.BuiltIn(t)
	w := loadtest.Workload(t, Protocol, server.URLs["chat"], "http2", "true", "tokens", "true", "body", `{"stream":true,"max_tokens":3}`)
	got := loadtest.Requests(t, w, 8, loadtest.Closed(1, 4))
	if first := timer(got, "first-token"); first.Count() != 8 || first.Min() < 99*time.Millisecond || loadtest.Counter(got, "tokens") != 24 {
		t.Errorf("%d first tokens from %v, %v, %v", first.Count(), first.Min(), got.Counters, got.Errors)
	}

	r := loadtest.Start(t, loadtest.Workload(t, Protocol, server.URLs["events"], "http2", "true", "stream", "true"), engine.Config{Load: loadtest.Closed(1, 50)})
	r.Until("held streams", func(target engine.TargetSnapshot) bool { return target.Total.Requests.Held == 50 })
	if got := r.End(); got.Total.Requests != (stats.Requests{Due: 50, OK: 50}) || got.Connections.Opened != 1 {
		t.Errorf("%+v over %d connections", got.Total.Requests, got.Connections.Opened)
	}
}

func TestAnEndlessStreamFailsOnceOthersHaveLongPassed(t *testing.T) {
	t.Parallel()
	var streams atomic.Int64
	url := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for word := map[bool]string{true: "price", false: "busy"}[streams.Add(1) <= 2]; r.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			fmt.Fprintf(w, "data: %s\n\n", word)
			_ = nethttp.NewResponseController(w).Flush()
		}
	})
	w := loadtest.Workload(t, Protocol, url, "stream", "true", "expect-body", "price")
	r := loadtest.Start(t, w, engine.Config{Load: loadtest.Closed(4, 1), Timeout: 2 * time.Second})
	r.Until("a stream that never passes to fail", func(target engine.TargetSnapshot) bool {
		return target.Total.Requests.Failed > 0 && target.Total.Requests.Held == 2
	})
}

func TestADocumentIsNoStream(t *testing.T) {
	chunked := func(contentType, body string) string {
		return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", contentType, len(body), body)
	}
	const plain = "Content-Type: text/plain"
	for reply, want := range map[string]string{
		sized(200, "OK", plain):                                      causeNoStream,
		sized(200, "a\nb\n", plain):                                  causeNoStream,
		sized(200, "{}\n", plain):                                    causeNoStream,
		chunked("application/json", "{\n  \"a\": 1\n}\n"):            causeNoStream,
		chunked("application/json", `{"a":1}`):                       causeNoStream,
		chunked("application/xml", "<a>\n</a>\n"):                    causeNoStream,
		chunked("application/json", "{}\n{}\n"):                      "ok",
		chunked("text/plain", "{}\n{}"):                              "ok",
		chunked("application/x-ndjson", "{}\n"):                      "ok",
		sized(200, "{}\n{}\n", plain):                                "ok",
		sized(200, "data: a\n\n", plain):                             "ok",
		sized(200, "data: a\n\n", "Content-Type: text/event-stream"): "ok",
	} {
		if got := newBench(t, "http://h/", "stream", "true").Send(1).Receive(reply).Outcome(); !strings.HasPrefix(got, want) {
			t.Errorf("%q gave %q, want %q", reply, got, want)
		}
	}
}
