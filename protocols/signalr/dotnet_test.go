package signalr

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

var transports = []string{"websocket", "sse", "longpoll"}

// audiences are the deliveries of one message among 12 connections in 3 groups.
var audiences = map[string]int64{"echo": 0, "broadcast": 12, "group": 4, "connection": 1}

var twelve = engine.Config{Requests: 30, Load: engine.Load{Users: 5, Connections: 12}}

func scenarioFlags(scenario string, more ...string) []string {
	if scenario == "group" {
		more = append(more, "groups", "3")
	}
	return append(more, "scenario", scenario)
}

// allOK checks a run of twelve.
func allOK(t *testing.T, target engine.TargetSnapshot, deliveries int64) {
	t.Helper()
	loadtest.AllDelivered(t, target, twelve.Requests, deliveries)
}

// A dotnetHub is testdata/hub as one test sees it.
type dotnetHub struct {
	*testing.T
	addr string
}

func (h dotnetHub) run() string { return strings.ReplaceAll(h.Name(), "/", "-") }

func (h dotnetHub) workload(path string, flags ...string) protocol.Workload {
	return loadtest.Workload(h.T, Protocol, "signalr+http://"+h.addr+path+"?run="+url.QueryEscape(h.run()), flags...)
}

type hubCounts struct{ Messages, Deliveries, Open int64 }

func (h dotnetHub) waitFor(want hubCounts) {
	h.Helper()
	testrig.WaitJSON(h.T, "http://"+h.addr+"/counts/"+h.run(), want)
}

func TestAgainstASPNETCore(t *testing.T) {
	t.Parallel()
	address := testrig.StartPeer(t, testrig.Dotnet, "testdata/hub")
	run := func(name string, test func(dotnetHub)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(dotnetHub{t, address})
		})
	}
	run("idle", idleUsersExchangePings)
	run("custom", customHubs)
	run("mismatch", mismatchesEndTheRun)
	run("chat", aChatHubIsNotTimedByOtherPeoplesMessages)
	run("flaky", aMethodThatThrowsFailsOnlyItsOwnCall)
	run("rows", aMessageHasTheRowOfItsConnection)
	run("streams", streamsAreTimed)
	run("endless", endlessStreamsAreHeldAndCancelled)
	run("errors", failedCompletionsAndCloses)
	for _, transport := range transports {
		for scenario, audience := range audiences {
			for _, version := range []string{"v1", "v2"} {
				run(version+"/"+scenario+"/"+transport, func(h dotnetHub) {
					w := h.workload("/"+version, scenarioFlags(scenario, "transport", transport, "hub-version", version, "skip-probe", "true")...)
					target := loadtest.Start(h.T, w, twelve).Wait()
					allOK(h.T, target, 30*audience)
					h.waitFor(hubCounts{Messages: loadtest.Counter(target, "inbound"), Deliveries: loadtest.Counter(target, "outbound")})
				})
			}
		}
		for _, path := range []string{"/app", "/moved"} {
			run("redirect"+path+"/"+transport, func(h dotnetHub) {
				allOK(h.T, loadtest.Start(h.T, h.workload(path, "scenario", "connection", "transport", transport), twelve).Wait(), 30)
			})
		}
		run("mix/"+transport, func(h dotnetHub) {
			w := h.workload("/v1", "scenario", "echo=2,broadcast,group,connection", "group-size", "4", "transport", transport)
			target := loadtest.Start(h.T, w, twelve).Wait()
			var deliveries int64
			for _, row := range target.Operations {
				deliveries += row.Stats.Requests.OK * max(1, audiences[row.Name])
			}
			allOK(h.T, target, deliveries)
			h.waitFor(hubCounts{Messages: 30 + 4, Deliveries: deliveries + 4}) // with a probe for each scenario
		})
	}
	run("unnegotiated", func(h dotnetHub) {
		allOK(h.T, loadtest.Start(h.T, h.workload("/v1", "scenario", "connection", "skip-negotiation", "true"), twelve).Wait(), 30)
	})
}

func idleUsersExchangePings(h dotnetHub) {
	const twoPings = 2 * int64(len(`{"type":6}`))
	run := loadtest.Start(h.T, h.workload("/pinging", "scenario", "hold", "ping", "1ms"), engine.Config{Load: loadtest.Closed(1, 1)})
	run.Until("pings each way", func(target engine.TargetSnapshot) bool { return min(target.BytesSent, target.BytesReceived) > twoPings })
	if target := run.End(); target.Connections.Opened != 1 || len(target.Errors) > 0 {
		h.Errorf("%d opened, %v", target.Connections.Opened, target.Errors)
	}
}

func customHubs(h dotnetHub) {
	say := h.workload("/chat", "scenario", "broadcast", "method", "Say", "arguments", `["{client}", "{payload}"]`, "callback", "heard")
	allOK(h.T, loadtest.Start(h.T, say, twelve).Wait(), 360)
	toAll := h.workload("/v2", "scenario", "broadcast", "method", "GroupBroadcast", "arguments", `["{to}", {ticks}, "{payload}"]`, "callback", "Measure")
	allOK(h.T, loadtest.Start(h.T, toAll, twelve).Wait(), 360)
	allOK(h.T, loadtest.Start(h.T, h.workload("/chat", "method", "Knock", "arguments", "[]", "callback", "Answer"), twelve).Wait(), 0)
	allOK(h.T, loadtest.Start(h.T, h.workload("/chat", "method", "Whisper"), twelve).Wait(), 0)
}

func mismatchesEndTheRun(h dotnetHub) {
	for want, w := range map[string]protocol.Workload{
		"does not take Echo (see --hub-version": h.workload("/v2"),
		"Method does not exist":                 h.workload("/chat", "method", "Shout"),
		"with RecordLatency, not Measure":       h.workload("/v1", "callback", "Measure"),
		"refused JoinGroup":                     h.workload("/chat", "scenario", "group"),
		"try --hub-protocol json":               h.workload("/v1", "hub-protocol", "messagepack"),
		"no hub at this path":                   h.workload("/nowhere"),
		"leave out --skip-negotiation":          h.workload("/v2", "hub-version", "v2", "scenario", "connection", "skip-negotiation", "true"),
	} {
		loadtest.CannotStart(h.T, w, want)
	}
}

func failedCompletionsAndCloses(h dotnetHub) {
	target := loadtest.Start(h.T, h.workload("/chat", "method", "Add", "arguments", "[{int:1..9}, 2]"), twelve).Wait()
	if r := target.Total.Requests; r.OK != 15 || r.Failed != 15 || !strings.Contains(target.Errors[0].Text, "every other sum is too hard") {
		h.Errorf("%+v, %v", r, target.Errors)
	}
	if sample := target.FailureSamples[0]; !strings.HasPrefix(sample.Line, "Add [") || !strings.Contains(sample.Reply, "too hard") {
		h.Errorf("%+v", sample)
	}
	for _, transport := range transports {
		w := h.workload("/chat", "method", "Hang", "callback", "Never", "skip-probe", "true", "transport", transport)
		if target = loadtest.Requests(h.T, w, 2, loadtest.Closed(1, 1)); target.Total.Requests.Failed != 2 || target.Connections.Opened < 2 {
			h.Errorf("%s: %+v, %d opened, %v", transport, target.Total.Requests, target.Connections.Opened, target.Errors)
		}
	}
}

func aChatHubIsNotTimedByOtherPeoplesMessages(h dotnetHub) {
	chat := func(arguments string) protocol.Workload {
		return h.workload("/tutorial", "method", "SendMessage", "arguments", arguments, "callback", "ReceiveMessage")
	}
	config := twelve
	config.Threads = 3
	w := chat(`["bob","hi"]`)
	if why := loadtest.Start(h.T, w, config).Wait().Invalid; !strings.Contains(why, "more came than were asked for") {
		h.Errorf("callbacks that went to everyone: %q", why)
	}
	w = chat(`["bob","{payload}"]`)
	target := loadtest.Start(h.T, w, config).Wait()
	if allOK(h.T, target, 0); target.Total.Latency.Min() < 90*time.Millisecond || target.Invalid != "" {
		h.Errorf("100 ms of work took %v. %s", target.Total.Latency.Min(), target.Invalid)
	}
}

func aMethodThatThrowsFailsOnlyItsOwnCall(h dotnetHub) {
	for _, flags := range [][]string{{"arguments", `["hi"]`}, {}, {"scenario", "broadcast"}} {
		w := h.workload("/tutorial", append(flags, "method", "Flaky", "callback", "ReceiveMessage", "skip-probe", "true")...)
		target := loadtest.Requests(h.T, w, 30, loadtest.Closed(1, 4))
		if r := target.Total.Requests; r.OK != 27 || r.Failed != 3 || !strings.Contains(target.Errors[0].Text, "the tenth call is unlucky") ||
			target.Total.Deliveries.Lost > 0 || target.Invalid != "" {
			h.Errorf("%q: %+v, %v, %s", flags, r, target.Errors, target.Invalid)
		}
	}
}

func aMessageHasTheRowOfItsConnection(h dotnetHub) {
	names := testrig.WriteFile(h.T, "names.csv", "name\na\nb\nc\nd\ne\n")
	w := h.workload("/chat", "data", names, "data-order", "user", "header", "X-Name: {name}", "method", "Claim", "arguments", "[{name}]")
	config := engine.Config{Requests: twelve.Requests, Threads: 2, Load: engine.Load{Users: engine.Auto, Connections: 5, Rate: 300}}
	allOK(h.T, loadtest.Start(h.T, w, config).Wait(), 0)
}
