package signalr

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/knee/knee/internal/testrig/loadtest"
	"github.com/knee/knee/protocols/internal/codectest"
)

func TestClassicIsRecognised(t *testing.T) {
	for _, transport := range transports {
		for scenario, audience := range audiences {
			t.Run(transport+"/"+scenario, func(t *testing.T) {
				server := startBuiltIn(t, false)
				w := loadtest.Workload(t, Protocol, server.URLs["classic-hub"], scenarioFlags(scenario, "transport", transport, "size", "40KB")...)
				if allOK(t, loadtest.Start(t, w, twelve).Wait(), 30*audience); server.Count("classic-hub") != 30+1 {
					t.Errorf("the hub counted %d", server.Count("classic-hub"))
				}
			})
		}
	}
}

func TestClassicFollowsAzuresRedirectAndAborts(t *testing.T) {
	var aborts atomic.Int64
	front := startFront(t, func(w http.ResponseWriter, r *http.Request, hub http.Handler) {
		switch query := r.URL.Query(); {
		case r.URL.Path == "/app/negotiate":
			fmt.Fprintf(w, `{"ProtocolVersion":"2.0","RedirectUrl":"http://%s/signalr?asrs=1","AccessToken":"from-the-app"}`, r.Host)
		case r.Header.Get("Authorization") != "Bearer from-the-app" || query.Get("asrs") != "1" || len(query["connectionData"]) != 1:
			w.WriteHeader(http.StatusUnauthorized)
		default:
			if r.URL.Path == "/signalr/abort" {
				aborts.Add(1)
			}
			hub.ServeHTTP(w, r)
		}
	})
	if allOK(t, loadtest.Start(t, loadtest.Workload(t, Protocol, front+"/app"), twelve).Wait(), 0); aborts.Load() != 12+1 {
		t.Errorf("%d connections were aborted, want 13", aborts.Load())
	}
	loadtest.CannotStart(t, loadtest.Workload(t, Protocol, front+"/app", "hub", "other"), "no hub named other")
}

func readClassic(w *workload, parts ...[]byte) (got []string, err error) {
	in, buffers := messageReader{framed: true, classic: new(classicSession)}, w.newSplitBuffers(new(atomic.Int64))
	in.records.handshaken = true
	var pending []byte
	for _, part := range parts {
		pending = append(pending, part...)
		used, err := in.read(w, &buffers, new(codectest.Shard), pending, func(m message, _ int) {
			got = append(got, fmt.Sprintf("%d|%s|%s|%s|%s", m.kind, m.id, m.target, m.arguments, m.problem))
		})
		if pending = pending[used:]; err != nil {
			return got, err
		}
	}
	return got, nil
}

func TestClassicMessagesHoweverTheyAreSplit(t *testing.T) {
	var stream []byte
	for _, message := range []string{
		`{}`, `{"C":"c","S":1,"M":[]}`, `{"I":"P|1","P":{"I":"1","D":5}}`, `{"S":{"a":1},"I":"1","R":"x"}`, `{"I":"2","E":"no","H":true,"T":"trace"}`,
		`{"C":"c","G":"g","M":[{"H":"h","M":"One","A":[{"I":"x"}]},{"A":[],"M":"Two"}]}`, `{"E":"fatal"}`,
	} {
		stream = append(stream, codectest.Frame(ws.OpText, true, []byte(message))...)
	}
	w := newBench(t).codec.workload
	rapid.Check(t, func(rt *rapid.T) {
		got, err := readClassic(w, codectest.Split(rt, stream)...)
		if !slices.Equal(got, []string{"3|1|||", "3|2|||no", `1||One|[{"I":"x"}]|`, "1||Two|[]|"}) || err == nil || !strings.Contains(err.Error(), "fatal") {
			rt.Fatalf("%q, %v", got, err)
		}
	})
}

func FuzzClassic(f *testing.F) {
	f.Add([]byte(`{"C":"c","M":[{"H":"h","M":"One","A":[1]}],"T":1}`))
	w := newBench(f).codec.workload
	f.Fuzz(func(t *testing.T, message []byte) {
		if got, _ := readClassic(w, codectest.Frame(ws.OpBinary, true, message)); len(got) > len(message)/2 {
			t.Errorf("%q gave %q", message, got)
		}
	})
}

func TestASendBeyondKneesLimitFailsAndDoesNotWait(t *testing.T) {
	full := &classicStream{sending: make(chan struct{})}
	full.records, full.deliver = io.Pipe()
	_, written := full.Write([]byte("{}\x1e"))
	if _, read := full.Read(nil); !errors.Is(written, errTooManyCalls) || !errors.Is(read, errTooManyCalls) {
		t.Errorf("classic: %v and %v", written, read)
	}
	var w workload
	w.restSends.Store(maxRESTConnections)
	if err := w.sendNow(t.Context(), restCall{}); !errors.Is(err, errTooManySends) || w.restSends.Load() != maxRESTConnections {
		t.Errorf("REST: %v, with %d in progress", err, w.restSends.Load())
	}
}
