package socketio

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
	"github.com/knee/knee/protocols/internal/codectest"
)

// A server is testdata/server.js as one test sees it.
type server struct {
	*testing.T
	addr, namespace string
}

type counts struct{ Messages, Deliveries, Pongs, Acks int64 }

func (s server) counts() counts {
	return testrig.GetJSON[counts](s.T, "http://"+s.addr+"/counts"+s.namespace)
}

func (s server) workload(flags ...string) protocol.Workload {
	return loadtest.Workload(s.T, Protocol, "socketio+http://"+s.addr+s.namespace, flags...)
}

// thirty makes 30 requests over 12 connections.
func (s server) thirty(flags ...string) engine.TargetSnapshot {
	return loadtest.Requests(s.T, s.workload(flags...), 30, engine.Load{Users: 5, Connections: 12})
}

func TestAgainstSocketIO(t *testing.T) {
	address, tests := testrig.StartPeer(t, testrig.Node, "testdata/server.js"), 0
	run := func(name string, test func(server)) {
		tests++
		namespace := fmt.Sprint("/t-", tests)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(server{t, address, namespace})
		})
	}
	for flags, audience := range map[string]int64{
		"scenario|echo|size|100KB": 0, "scenario|broadcast|callback|message": 12, "scenario|connection": 1,
		"scenario|group|groups|3": 4, "scenario|group|group-size|4|join-event|join later": 4,
		`scenario|user|auth|{"token":"right","name":"{client}"}`: 1, `scenario|user=1,echo=1|first-event|["join","{client}"]`: 1,
	} {
		run(flags, func(s server) {
			loadtest.AllDelivered(s.T, s.thirty(strings.Split(flags, "|")...), 30, 30*audience)
			if got := s.counts(); got.Messages != 30 || got.Deliveries != 30*max(audience, 1) {
				s.Errorf("the server counted %+v", got)
			}
		})
	}
	run("an echo of a mix is answered by any acknowledgement", func(s server) {
		loadtest.AllDelivered(s.T, s.thirty("scenario", "echo=3,connection=1", "event", "confirm", "arguments", `["{to}","{payload}"]`), 30, 30)
	})
	run("callbacks with attachments", func(s server) {
		loadtest.AllDelivered(s.T, s.thirty("event", "ask", "callback", "answer"), 30, 0)
		loadtest.AllDelivered(s.T, s.thirty("event", "ask", "callback", "answer", "arguments", "[]"), 30, 0)
	})
	run("an answer is timed and checked", func(s server) {
		got := loadtest.Requests(s.T, s.workload("event", "slow", "reply", `"ok":true`), 4, loadtest.Closed(1, 1))
		if r := got.Total.Requests; r.OK != 2 || r.Failed != 2 || got.Total.Latency.Min() < 195*time.Millisecond {
			s.Errorf("got %+v after %v", r, got.Total.Latency.Min())
		}
	})
	run("pings and acknowledgements are answered", func(s server) {
		r := loadtest.Start(s.T, s.workload("scenario", "hold"), engine.Config{Load: loadtest.Closed(2, 1)})
		testrig.Wait(s.T, "pongs", func() bool { got := s.counts(); return got.Pongs >= 6 && got.Acks == 2 })
		if got := r.End(); got.Connections.Opened != 2 || len(got.Errors) > 0 {
			s.Errorf("%d connections, %v", got.Connections.Opened, got.Errors)
		}
	})
	run("refusals say why", func(s server) {
		for cause, w := range map[string]protocol.Workload{
			"no entry for ***":   s.workload("auth", `{"token":"very-secret"}`),
			"answered at --path": s.workload("path", "/other"),
			"no such namespace":  server{s.T, s.addr, "/none"}.workload(),
		} {
			loadtest.CannotStart(s.T, w, cause)
		}
		if got := loadtest.Requests(s.T, s.workload("event", "kick"), 1, loadtest.Closed(1, 1)); len(got.Errors) != 1 || got.Errors[0].Text != errDisconnected.Error() {
			s.Errorf("got %v", got.Errors)
		}
	})
}

func newTestCodec(t testing.TB, flags ...string) (*codec, *codectest.Shard) {
	w := loadtest.Workload(t, Protocol, "socketio+http://host/chat", flags...).(*workload)
	testrig.Check(t, w.Prepare(t.Context(), new(codectest.Run)))
	return openTestCodec(w)
}

func openTestCodec(w *workload) (*codec, *codectest.Shard) {
	shard := &codectest.Shard{Run: new(codectest.Run)}
	c := w.newWorker(shard).newCodec(&client{packetReader: packetReader{namespace: "/chat,"}, silence: time.Minute}, 0)
	c.Opened(shard)
	return c, shard
}

func TestPacketsAreTheSameHoweverTheyAreSplit(t *testing.T) {
	var stream []byte
	for _, message := range []string{
		"2", `432["another namespace"]`, `43/chat,2["` + strings.Repeat("x", 5000) + `good"]`, `42/chat,7["asks"]`,
		`461-/chat,1[{"_placeholder":true,"num":0}]`, "2good", `43/chat,3["bad"]`, `43/chat,3["good"]`,
	} {
		stream = append(stream, codectest.Frame(ws.OpText, true, []byte(message))...)
	}
	rapid.Check(t, func(rt *rapid.T) {
		c, shard := newTestCodec(t, "reply", "good")
		for range 3 {
			c.Send(nil, shard.Begin(0))
		}
		err := shard.Feed(c, codectest.Split(rt, stream)...)
		answers := codectest.Unmask(t, shard.Written)
		if err != nil || shard.OK != 2 || len(shard.Causes) != 1 || len(c.acks) != 0 ||
			len(answers) != 2 || string(answers[0].Payload) != "3" || string(answers[1].Payload) != "43/chat,7[]" {
			rt.Fatalf("got %v, %+v, %v", err, shard.Figures, answers)
		}
	})
}

func TestAJoinThatIsAcknowledgedLateIsToldAndAwaitedFromThenOn(t *testing.T) {
	c, shard := newTestCodec(t, "scenario", "group", "groups", "2")
	c.joining.Store(joinsUnacknowledged)
	err := shard.Feed(c, codectest.Frame(ws.OpText, true, []byte("43/chat,0[]")))
	if err != nil || c.joining.Load() != joinsAcknowledged || !slices.Equal(shard.Causes, []string{causeLateJoin}) {
		t.Errorf("got %v, %q, in state %d", err, shard.Causes, c.joining.Load())
	}
}

func TestASilentServerIsLeft(t *testing.T) {
	c, shard := newTestCodec(t)
	if shard.Run.At = time.Minute; c.Tick(shard) != nil {
		t.Error("left too soon")
	}
	if shard.Run.At += time.Second; c.Tick(shard) == nil {
		t.Error("still there")
	}
}

func FuzzPackets(f *testing.F) {
	f.Add([]byte(`43/chat,1["x"]`), []byte(`452-/chat,9["e"]`))
	prepared, _ := newTestCodec(f)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		c, shard := openTestCodec(prepared.workload)
		c.Send(nil, shard.Begin(0))
		_ = shard.Feed(c, codectest.Frame(ws.OpBinary, len(first)%4 != 1, first), codectest.Frame(ws.OpCode(len(second)%3), true, second))
		if shard.OK > 1 || len(c.head) >= maxHead {
			t.Errorf("%d replies to one request, with %d bytes held", shard.OK, len(c.head))
		}
	})
}
