package websocket

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

type counts struct{ Messages, Text, Deliveries, Pongs, CleanCloses int64 }

// A nodeServer is testdata/server.js.
type nodeServer struct {
	*testing.T
	addr string
}

func startNode(t *testing.T) nodeServer {
	t.Parallel()
	return nodeServer{t, testrig.StartPeer(t, testrig.Node, "testdata/server.js")}
}

func (s nodeServer) start(path string, config engine.Config, flags ...string) *loadtest.Run {
	return loadtest.Start(s.T, loadtest.Workload(s.T, Protocol, "ws://"+s.addr+path, flags...), config)
}

func (s nodeServer) waitFor(want counts) {
	s.Helper()
	testrig.WaitJSON(s.T, "http://"+s.addr, want)
}

func TestEchoAgainstNode(t *testing.T) {
	s := startNode(t)
	var want counts
	for _, kind := range driver.Kinds() {
		for _, flags := range [][]string{{"size", "64"}, {"size", "100KB", "frame", "text"}, {"message", "grüße {seq}", "subprotocol", "chat.v1,chat.v2"}} {
			loadtest.AllOK(t, s.start("/echo", engine.Config{Requests: 100, Load: loadtest.Closed(5, 3), Driver: kind}, flags...).Wait(), 100)
		}
		want = counts{Messages: want.Messages + 300, Text: want.Text + 200, CleanCloses: want.CleanCloses + 15}
	}
	s.waitFor(want)
}

func TestLargeMessagesAreSentFromOneCopy(t *testing.T) {
	s := startNode(t)
	file := "@" + testrig.WriteFile(t, "message", "{seq} "+strings.Repeat("grüße", 100_000))
	for _, flags := range [][]string{{"size", "1MB"}, {"size", "1MB", "message", "{seq} {payload} {seq}"}, {"message", file}} {
		w := loadtest.Workload(t, Protocol, "ws://"+s.addr+"/echo", flags...)
		if held := w.Describe().RequestBytes; held > protocol.SharedBytes+100 {
			t.Errorf("%q: a connection holds %d bytes", flags, held)
		}
		loadtest.AllOK(t, loadtest.Requests(t, w, 12, loadtest.Closed(2, 2)), 12)
	}
}

func TestAReplyInThreeFragmentsWithAPingBetween(t *testing.T) {
	s := startNode(t)
	loadtest.AllOK(t, s.start("/fragments", engine.Config{Requests: 1, Load: loadtest.Closed(1, 1)}).Wait(), 1)
	s.waitFor(counts{Messages: 1, Pongs: 1, CleanCloses: 1})
}

func TestListenersCountMessagesAndAnswerPings(t *testing.T) {
	s := startNode(t)
	run := s.start("/feed", engine.Config{Load: loadtest.Closed(4, 1)}, "scenario", "listen")
	s.waitFor(counts{Pongs: 4})
	target := run.End()
	measured := loadtest.Counter(target, "outbound")
	if target.Total.Requests.Due != 0 || measured+loadtest.Counter(target, "outside_the_clock") != 12 || loadtest.Counter(target, "outbound_bytes") != 2*measured {
		t.Errorf("%+v, %v", target.Total.Requests, target.Counters)
	}
}

func TestACloseFailsWhatIsPendingAndTheUserReconnects(t *testing.T) {
	s := startNode(t)
	for path, cause := range map[string]string{"/away": "1001 (going away): deploying", "/drop": "by the target"} {
		target := s.start(path, engine.Config{Requests: 2, Load: loadtest.Closed(1, 1)}).Wait()
		if target.Total.Requests.Failed != 2 || target.Connections.Opened < 2 || !strings.Contains(target.Errors[0].Text, cause) {
			t.Errorf("%s: %+v, %d opened, %v", path, target.Total.Requests, target.Connections.Opened, target.Errors)
		}
	}
}

func TestBroadcastAgainstNode(t *testing.T) {
	s := startNode(t)
	config := engine.Config{Requests: 10, Load: engine.Load{Users: 2, Connections: 20}}
	loadtest.AllDelivered(t, s.start("/everyone", config, "scenario", "broadcast").Wait(), 10, 200)
	s.waitFor(counts{Messages: 10, Text: 10, Deliveries: 200, CleanCloses: 20})
	loadtest.AllDelivered(t, s.start("/others", config, "scenario", "broadcast", "skip-sender", "true").Wait(), 10, 190)
	s.waitFor(counts{Messages: 20, Text: 20, Deliveries: 390, CleanCloses: 40})
	alone := engine.Config{Requests: 3, Load: engine.Load{Users: 1, Connections: 1}}
	if got := s.start("/others", alone, "scenario", "broadcast", "skip-sender", "true").Wait().Total.Requests; got.OK != 3 {
		t.Errorf("a sender with no audience: %+v", got)
	}
}

func TestRepliesThatOrderCannotMatchInvalidateTheRun(t *testing.T) {
	s := startNode(t)
	for _, c := range []struct {
		path, message, reply string
		connections          int
		want                 string
	}{
		{"/everyone", `{"say":"hi"}`, "hi", 5, "more came than were asked for"},
		{"/everyone", `{"say":"hi {payload}"}`, "hi", 5, ""},
		{"/flaky", `{"id":1}`, "result", 1, "some never came"},
		{"/flaky", `{"id":"{payload}"}`, "result", 1, ""},
		{"/extra", "hello", "result", 1, "more came than were asked for"},
		{"/greeting", "hello", "*", 5, ""},
	} {
		w := loadtest.Workload(t, Protocol, "ws://"+s.addr+c.path, "message", c.message, "reply", c.reply)
		target := loadtest.Start(t, w, engine.Config{Requests: 15, Timeout: 2 * time.Second, Load: loadtest.Closed(c.connections, 3)}).Wait()
		if why := target.Invalid; (why == "") != (c.want == "") || !strings.Contains(why, c.want) || target.Total.Requests.OK == 0 {
			t.Errorf("%+v: %q, %+v", c, why, target.Total.Requests)
		}
	}
}

func TestLoginByFirstMessage(t *testing.T) {
	s := startNode(t)
	login := func(token string) []string {
		return []string{
			"header", "X-Name: {client}", "first-message", `{"token":"` + token + `","name":"{client}"}`,
			"first-reply", "welcome", "message", `{"ask":{seq}}`, "reply", `"answer"`,
		}
	}
	loadtest.AllOK(t, s.start("/login", engine.Config{Requests: 20, Load: loadtest.Closed(3, 2)}, login("open-sesame")...).Wait(), 20)

	failure := loadtest.CannotStart(t, loadtest.Workload(t, Protocol, "ws://"+s.addr+"/login", login("hunter2")...), "1008 (policy violation): no such token")
	if strings.Contains(failure, "hunter2") {
		t.Error(failure)
	}
}

func TestAMessageHasTheRowOfItsConnection(t *testing.T) {
	s, names := startNode(t), testrig.WriteFile(t, "names.csv", "name\na\nb\nc\nd\ne\n")
	config := engine.Config{Requests: 50, Threads: 2, Load: engine.Load{Users: engine.Auto, Connections: 5, Rate: 300}}
	loadtest.AllOK(t, s.start("/claim", config, "data", names, "data-order", "user", "header", "X-Name: {name}", "message", "{name}").Wait(), 50)
}

func TestTLSOnARangeOfPorts(t *testing.T) {
	t.Parallel()
	first := testrig.Ports(t, 3)
	server := loadtest.BuiltIn(t, "port", fmt.Sprint(first, "-", first+2), "tls", "true")
	loadtest.AllOK(t, loadtest.Requests(t, loadtest.Workload(t, Protocol, server.URLs["ws"], "insecure", "true"), 300, loadtest.Closed(6, 2)), 300)
	if server.Count("ws") != 300 {
		t.Errorf("the server counted %d", server.Count("ws"))
	}
}

var addressed = []string{"message", ">{to} {payload}"}

const channels = "?join=all,{group},{client}"

func TestScenariosGiveTheSameFiguresOnAnyNumberOfShards(t *testing.T) {
	for _, shards := range []int{1, 3, 16} {
		for scenario, audience := range map[string]int64{"broadcast": 40, "group": 10, "connection": 1, "echo,user": 1} {
			t.Run(fmt.Sprint(scenario, shards), func(t *testing.T) {
				t.Parallel()
				server := loadtest.BuiltIn(t)
				w := loadtest.Workload(t, Protocol, server.URLs["broadcast"]+channels, append(addressed, "scenario", scenario)...)
				config := engine.Config{Requests: 100, Threads: shards, Load: engine.Load{Users: 7, Connections: 40}}
				if loadtest.AllDelivered(t, loadtest.Start(t, w, config).Wait(), 100, 100*audience); server.Count("broadcast") != 100 {
					t.Errorf("the server counted %d", server.Count("broadcast"))
				}
			})
		}
	}
}

func TestTurningKnobsLosesNoDelivery(t *testing.T) {
	t.Parallel()
	server := loadtest.BuiltIn(t)
	w := loadtest.Workload(t, Protocol, server.URLs["broadcast"]+channels, append(addressed, "scenario", "broadcast,group,connection")...)
	run := loadtest.Start(t, w, engine.Config{Threads: 3, Load: engine.Load{Users: 10, Connections: 60, Rate: 300}})
	var sent int64
	for _, load := range []engine.Load{{Users: 10, Connections: 60}, {Users: 3, Connections: 12}, {Users: 20, Connections: 45}, {Users: 1, Connections: 2}} {
		if load.Rate = 300; run.SetLoad(load) != nil {
			t.Fatal("the run has ended")
		}
		sent = run.Until("the new load", func(target engine.TargetSnapshot) bool {
			return target.Actual.Connections == load.Connections && target.Total.Requests.OK > sent+100
		}).Total.Requests.OK
	}
	total := run.End().Total
	if d := total.Deliveries; d.Received != d.Expected || d.Duplicated > 0 || total.Requests.Failed+total.Requests.TimedOut > 0 {
		t.Errorf("%+v, %+v", total.Requests, d)
	}
}

func TestOnlyASubprotocolThatMayBeATokenIsASecret(t *testing.T) {
	names := "graphql-transport-ws, mqttv3.1, v12.stomp, ocpp1.6, json.webpubsub.azure.v1, access_token"
	got := loadtest.Workload(t, Protocol, "ws://host", "subprotocol", names+", sesame").Describe().Secrets
	if len(got) != 1 || got[0] != "sesame" || !plainSubprotocols.MatchString(names) || plainSubprotocols.MatchString(names+", sesame") {
		t.Errorf("the secrets are %q", got)
	}
}

func TestAnUpgradeThatIsNeverAnsweredTimesOut(t *testing.T) {
	t.Parallel()
	listener := testrig.Listen(t) // whose queue takes connections that nobody accepts
	loadtest.Start(t, loadtest.Workload(t, Protocol, "ws://"+listener.Addr().String()), engine.Config{Timeout: time.Second}).Fails("connecting timed out")
}
