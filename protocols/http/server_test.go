package http

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net"
	nethttp "net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
	"github.com/knee/knee/protocols/internal/httphead"
)

// serveOn runs Go's own server for both versions, with small HTTP/2 limits.
func serveOn(t *testing.T, network, address string, handler nethttp.HandlerFunc) string {
	t.Helper()
	listener, err := net.Listen(network, address)
	testrig.Check(t, err)
	server := &nethttp.Server{Handler: handler, Protocols: new(nethttp.Protocols), HTTP2: &nethttp.HTTP2Config{
		MaxConcurrentStreams: 4, MaxReceiveBufferPerStream: 20_000, MaxReceiveBufferPerConnection: 70_000,
	}}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return "http://" + listener.Addr().String()
}

func serve(t *testing.T, handler nethttp.HandlerFunc) string {
	t.Helper()
	return serveOn(t, "tcp", "127.0.0.1:0", handler)
}

func eachVersion(t *testing.T, test func(t *testing.T, version []string)) {
	for _, flag := range []string{"http1.1", "http2"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			test(t, []string{flag, "true"})
		})
	}
}

// A counter counts what a handler has seen.
type counter struct {
	mu     sync.Mutex
	counts map[string]int
}

func (y *counter) add(parts ...any) int {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.counts == nil {
		y.counts = map[string]int{}
	}
	key := strings.TrimSpace(fmt.Sprintln(parts...))
	y.counts[key]++
	return y.counts[key]
}

func (y *counter) all() map[string]int {
	y.mu.Lock()
	defer y.mu.Unlock()
	return maps.Clone(y.counts)
}

func TestAServerCannotTellKneeFromTheLibrarysClient(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []string) {
		var seen counter
		url := serve(t, func(_ nethttp.ResponseWriter, r *nethttp.Request) {
			body, err := io.ReadAll(r.Body)
			seen.add(r.Proto, r.Method, r.Host, r.RequestURI, r.Header, r.ContentLength, string(body), err)
		}) + "/a%2Fb?q=1"
		long := strings.Repeat("~", 20_000)
		flags := append(version, "method", "PUT", "body", "[{user}]", "basic-auth", "me:pw", "header", "X-Long: "+long, "header", "Host: other")
		loadtest.AllOK(t, loadtest.Requests(t, loadtest.Workload(t, Protocol, url, flags...), 3, loadtest.Closed(1, 1)), 3)

		transport := &nethttp.Transport{DisableCompression: true, Protocols: new(nethttp.Protocols)}
		transport.Protocols.SetUnencryptedHTTP2(version[0] == "http2")
		transport.Protocols.SetHTTP1(version[0] != "http2")
		defer transport.CloseIdleConnections()
		request, _ := nethttp.NewRequestWithContext(t.Context(), nethttp.MethodPut, url, strings.NewReader("[1]"))
		request.Host = "other"
		request.Header = nethttp.Header{"User-Agent": {"knee"}, "Accept": {"*/*"}, "Content-Type": {"application/json"}, "X-Long": {long}}
		request.SetBasicAuth("me", "pw")
		response, err := transport.RoundTrip(request)
		testrig.Check(t, err)
		defer response.Body.Close()
		if all := seen.all(); len(all) != 1 {
			t.Errorf("the server saw %s", strings.ReplaceAll(fmt.Sprint(all), long, "~"))
		}
	})
}

func TestLargeVariedBodiesArriveWhole(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []string) {
		url := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
			body, _ := io.ReadAll(r.Body)
			if len(body) < 100_000 || !strings.HasSuffix(string(body), r.URL.Path) {
				w.WriteHeader(nethttp.StatusBadRequest)
			}
			_, _ = w.Write(body)
		})
		workload := loadtest.Workload(t, Protocol, url+"/{seq}", append(version, "body", "{string:100000..150000}/{seq}")...)
		target := loadtest.Requests(t, workload, 60, loadtest.Closed(2, 10))
		loadtest.AllOK(t, target, 60)
		if resent := loadtest.Counter(target, "resent"); resent > 0 {
			t.Errorf("%d requests went beyond the server's limit of streams", resent)
		}
	})
}

func TestGoingAwayEveryHundredRequestsIsNoError(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []string) {
		var paths counter
		var served atomic.Int64
		url := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
			paths.add(r.URL.Path)
			if served.Add(1)%100 == 0 {
				w.Header().Set("Connection", "close") // which is GOAWAY in HTTP/2
			}
		})
		target := loadtest.Requests(t, loadtest.Workload(t, Protocol, url+"/{seq}", version...), 1500, loadtest.Closed(2, 4))
		loadtest.AllOK(t, target, 1500)
		if served.Load() != 1500 || len(paths.all()) != 1500 || target.Connections.Opened < 5 {
			t.Errorf("%d served, %d of them distinct, on %d connections", served.Load(), len(paths.all()), target.Connections.Opened)
		}
	})
}

// Backing off after each of these replies would take minutes, and outlast the test's patience.
func TestAServerThatClosesAfterEveryReplyGetsTheWholeLoad(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []string) {
		url := serve(t, func(w nethttp.ResponseWriter, _ *nethttp.Request) {
			w.Header().Set("Connection", "close")
			_ = nethttp.NewResponseController(w).Flush()
			time.Sleep(time.Millisecond) // so that in HTTP/2 too the notice comes before the reply's end
		})
		loadtest.AllOK(t, loadtest.Requests(t, loadtest.Workload(t, Protocol, url, version...), 100, loadtest.Closed(1, 1)), 100)
	})
}

func TestALateReplyIsNotCreditedToTheNextRequest(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []string) {
		// The first request is answered once the second has come, and the second never.
		second := make(chan struct{})
		url := serve(t, func(_ nethttp.ResponseWriter, r *nethttp.Request) {
			answer := second
			if r.URL.Path == "/2" {
				close(second)
				answer = nil
			}
			select {
			case <-answer:
			case <-t.Context().Done():
			}
		})
		workload := loadtest.Workload(t, Protocol, url+"/{seq}", version...)
		target := loadtest.Start(t, workload, engine.Config{Requests: 2, Load: loadtest.Closed(1, 1), Timeout: 300 * time.Millisecond}).Wait()
		if got := target.Total.Requests; got.OK+got.Failed > 0 || got.TimedOut == 0 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestRefusalsAreKeptApartFromSuccesses(t *testing.T) {
	const work = 50 * time.Millisecond
	var served atomic.Int64
	url := serve(t, func(w nethttp.ResponseWriter, _ *nethttp.Request) {
		if served.Add(1)%4 > 0 {
			w.WriteHeader(nethttp.StatusTooManyRequests)
			return
		}
		time.Sleep(work)
	})
	target := loadtest.Requests(t, loadtest.Workload(t, Protocol, url), 80, loadtest.Closed(10, 1))
	fastest, _ := target.Total.Percentile(1)
	if target.Total.Requests.OK != 20 || fastest < work*99/100 || !slices.Equal(target.Errors, []engine.Cause{{Text: "HTTP 429", Count: 60}}) {
		t.Errorf("got %+v and %v; the fastest success took %v", target.Total.Requests, target.Errors, fastest)
	}
	if rows := target.Statuses; len(rows) != 2 || rows[0].Name != "200" || rows[1].Stats.Requests.Failed != 60 {
		t.Errorf("the statuses are %+v", rows)
	}
}

func TestUsersKeepTheirOwnCookiesOnSharedConnections(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []string) {
		var visits counter
		url := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
			want := fmt.Sprint(r.URL.Path, visits.add(r.URL.Path))
			if got := r.Header.Get("Cookie"); got != "next="+want && want != r.URL.Path+"1" {
				t.Errorf("visit %s came with %q", want, got)
			}
			w.Header().Set("Set-Cookie", fmt.Sprint("next=", r.URL.Path, visits.all()[r.URL.Path]+1))
		})
		workload := loadtest.Workload(t, Protocol, url+"/{user}-", append(version, "cookies", "true")...)
		run := loadtest.Start(t, workload, engine.Config{Load: engine.Load{Users: 6, Connections: 2}, Threads: 2})
		run.Until("every user's third visit", func(engine.TargetSnapshot) bool {
			counts := slices.Collect(maps.Values(visits.all()))
			return len(counts) == 6 && slices.Min(counts) >= 3
		})
		run.End()
	})
}

func TestAMixFollowsItsWeights(t *testing.T) {
	var seen counter
	url := serve(t, func(_ nethttp.ResponseWriter, r *nethttp.Request) { seen.add(r.Method, r.URL, r.Header["X-Role"]) })
	common := []string{"header", "X-Role: reader"}
	named := func(name string, weight float64, flags ...string) protocol.NamedRequest {
		s, _ := loadtest.Settings(Protocol, append(common, flags...)...)
		return protocol.NamedRequest{Name: name, Weight: weight, Settings: s}
	}
	mix := func(requests ...protocol.NamedRequest) (protocol.Workload, error) {
		return named("", 0).Settings.Workload(protocol.Target{URL: url + "/read", Inputs: option.System{}, Requests: requests})
	}
	workload, err := mix(named("off", 0, "path", "/off"), named("read", 3), named("write", 1, "path", "/write", "size", "10", "header", "x-role: writer"))
	testrig.Check(t, err)
	counts := map[string]int{}
	for _, row := range loadtest.Requests(t, workload, 2000, loadtest.Closed(4, 4)).Operations {
		counts[row.Name] = int(row.Stats.Requests.OK)
	}
	want := map[string]int{"GET /read [reader]": counts["read"], "POST /write [writer]": counts["write"]}
	if !maps.Equal(seen.all(), want) || counts["write"] < 380 || counts["write"] > 620 {
		t.Errorf("the server saw %v, and knee counted %v", seen.all(), counts)
	}
	if _, err := mix(named("odd", 1, "http2", "true")); err == nil || !strings.Contains(err.Error(), "move the rest to the target") {
		t.Errorf("got %v", err)
	}
}

func TestOtherWaysToTheTarget(t *testing.T) {
	echoHost := func(w nethttp.ResponseWriter, r *nethttp.Request) { _, _ = io.WriteString(w, "<"+r.Host+">") }
	reach := func(t *testing.T, url string, flags ...string) {
		flags = append(flags, "expect-body", "<"+strings.TrimPrefix(url, "http://")+">")
		loadtest.AllOK(t, loadtest.Requests(t, loadtest.Workload(t, Protocol, url, flags...), 8, loadtest.Closed(4, 1)), 8)
	}
	url := serve(t, echoHost)
	reach(t, strings.Replace(url, "127.0.0.1", "localhost", 1))
	reach(t, strings.Replace(url, "127.0.0.1", "service.test", 1), "resolve", "service.test:*:127.0.0.1")

	path := filepath.Join(testrig.ShortDir(t), "s")
	serveOn(t, "unix", path, echoHost)
	reach(t, "http://service.test", "unix-socket", path)

	testrig.NeedIPv6(t)
	reach(t, serveOn(t, "tcp", "[::1]:0", echoHost))
}

// serveRaw answers the first request of each connection with whatever reply writes.
func serveRaw(t *testing.T, reply func(net.Conn)) string {
	t.Helper()
	return "http://" + testrig.Serve(t, func(conn net.Conn) {
		if _, err := nethttp.ReadRequest(bufio.NewReader(conn)); err == nil {
			reply(conn)
		}
	})
}

func TestOddAndHostileServers(t *testing.T) {
	sends := func(head, forEver string) func(net.Conn) {
		return func(conn net.Conn) {
			_, err := io.WriteString(conn, head)
			for piece := []byte(strings.Repeat(forEver, 1000)); err == nil && forEver != ""; time.Sleep(time.Millisecond) {
				_, err = conn.Write(piece)
			}
		}
	}
	for name, c := range map[string]struct {
		reply      func(net.Conn)
		size, want string
	}{
		"body until close": {reply: sends("HTTP/1.0 200 OK\r\n\r\nbody", "")},
		"body cut short":   {reply: sends(statusOK+"Content-Length: 9\r\n\r\nbody", ""), want: protocol.CauseClosed},
		"endless headers":  {reply: sends(statusOK, "Another: header of some length\r\n"), want: httphead.ErrTooLong.Error()},
		"endless body":     {reply: sends(chunkedOK, "1\r\n.\r\n"), want: protocol.CauseTimedOut},
		"never reads":      {reply: func(net.Conn) { <-t.Context().Done() }, size: "16MB", want: protocol.CauseTimedOut},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, flags := engine.Config{Requests: 1, Load: loadtest.Closed(1, 1)}, []string{}
			if c.want == protocol.CauseTimedOut {
				config.Timeout = 300 * time.Millisecond
			}
			if c.size != "" {
				flags = append(flags, "size", c.size)
			}
			target := loadtest.Start(t, loadtest.Workload(t, Protocol, serveRaw(t, c.reply), flags...), config).Wait()
			if c.want == "" {
				loadtest.AllOK(t, target, 1)
			} else if !slices.Equal(target.Errors, []engine.Cause{{Text: c.want, Count: 1}}) || target.Total.Requests.OK > 0 {
				t.Errorf("got %+v and %v, want %q", target.Total.Requests, target.Errors, c.want)
			}
		})
	}
}

func TestUploadsMayOutrunATargetWithHugeWindows(t *testing.T) {
	config := testrig.NginxConfig{
		HTTP:   "client_max_body_size 0;",
		Server: fmt.Sprintf("location / { proxy_pass %s; }", serve(t, func(_ nethttp.ResponseWriter, r *nethttp.Request) { _, _ = io.Copy(io.Discard, r.Body) })),
	}
	workload := loadtest.Workload(t, Protocol, testrig.StartNginx(t, config).H2CURL, "http2", "true", "size", "5MB")
	loadtest.AllOK(t, loadtest.Requests(t, workload, 8, loadtest.Closed(1, 8)), 8) // twice maxUnconfirmed, and more
}

func TestTheFirstByteIsTimedApartFromTheLast(t *testing.T) {
	const pause = 20 * time.Millisecond
	eachVersion(t, func(t *testing.T, version []string) {
		url := serve(t, func(w nethttp.ResponseWriter, _ *nethttp.Request) {
			w.WriteHeader(nethttp.StatusEarlyHints)
			time.Sleep(pause)
			_ = nethttp.NewResponseController(w).Flush()
			time.Sleep(pause)
		})
		total := loadtest.Requests(t, loadtest.Workload(t, Protocol, url, version...), 10, loadtest.Closed(1, 1)).Total
		if first := total.Timers[firstByteTimer]; first.Count() != 10 || first.Min() < pause*99/100 || first.Min() >= total.Service.Min() {
			t.Errorf("%d first bytes, from %v; the last ones from %v", first.Count(), first.Min(), total.Service.Min())
		}
	})
}

func TestALargeConstantBodyIsSharedAndArrivesWhole(t *testing.T) {
	eachVersion(t, func(t *testing.T, version []string) {
		var bodies counter
		url := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
			body, _ := io.ReadAll(r.Body)
			if bodies.add(len(body), crc32.ChecksumIEEE(body)); r.URL.Path == "/" {
				nethttp.Redirect(w, r, "/again", nethttp.StatusTemporaryRedirect)
			}
		})
		w := loadtest.Workload(t, Protocol, url, append(version, "size", "1MB", "location", "true")...)
		loadtest.AllOK(t, loadtest.Requests(t, w, 12, loadtest.Closed(2, 3)), 12)
		q := w.(*workload).requests[0]
		if want := fmt.Sprint(len(q.fixedBody), crc32.ChecksumIEEE(q.fixedBody)); bodies.all()[want] != 24 || w.Describe().RequestBytes != protocol.SharedBytes {
			t.Errorf("the server saw %v, want %s", bodies.all(), want)
		}
	})
}
