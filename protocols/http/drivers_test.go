package http

import (
	"bufio"
	"bytes"
	"io"
	"net"
	nethttp "net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func onEachDriver(t *testing.T, test func(*testing.T, engine.Config)) {
	for _, kind := range driver.Kinds() {
		t.Run(kind.Name, func(t *testing.T) { test(t, engine.Config{Driver: kind, Load: loadtest.Closed(7, 1)}) })
	}
}

func TestEachDriverCountsAConnectionForEachRequest(t *testing.T) {
	onEachDriver(t, func(t *testing.T, config engine.Config) {
		var served atomic.Int64
		url := serve(t, func(nethttp.ResponseWriter, *nethttp.Request) { served.Add(1) })
		config.Requests = 300
		url = strings.Replace(url, "127.0.0.1", "localhost", 1)
		target := loadtest.Start(t, loadtest.Workload(t, Protocol, url, "no-keepalive", "true"), config).Wait()
		opened := target.Connections
		if target.Total.Requests.OK != 300 || served.Load() != 300 || len(target.Errors) > 0 ||
			opened.Opened != 300 || opened.Connect.Count() != opened.Opened {
			t.Errorf("%+v, %d served, %d opened, %d timed, %v", target.Total.Requests, served.Load(), opened.Opened, opened.Connect.Count(), target.Errors)
		}
	})
}

func TestAConnectionForOneRequestIsOpenedOnlyWhenThatIsDue(t *testing.T) {
	const wait = 20 * time.Millisecond
	onEachDriver(t, func(t *testing.T, config engine.Config) {
		listener := testrig.Listen(t)
		go func() { // one connection at a time, each of which takes a while to be read
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				time.Sleep(wait)
				_, _ = nethttp.ReadRequest(bufio.NewReader(conn))
				_, _ = conn.Write([]byte("HTTP/1.1 204 OK\r\nConnection: close\r\n\r\n"))
				_ = conn.Close()
			}
		}()
		config.Requests, config.Load.Rate = 4, 20
		target := loadtest.Start(t, loadtest.Workload(t, Protocol, "http://"+listener.Addr().String(), "no-keepalive", "true"), config).Wait()
		if total := target.Total; total.Requests.OK != 4 || target.Connections.Opened != 4 || total.Latency.Min() < wait {
			t.Errorf("%+v on %d connections, the quickest in %v", total.Requests, target.Connections.Opened, total.Latency.Min())
		}
	})
}

func TestARequestThatWasReadAndDroppedIsNotSentAgain(t *testing.T) {
	onEachDriver(t, func(t *testing.T, config engine.Config) {
		if config.Driver.Name == "portable" {
			t.Skip("only Linux tells what the target has read")
		}
		var read atomic.Int64
		url := "http://" + testrig.Serve(t, func(conn net.Conn) {
			for requests := bufio.NewReader(conn); ; _, _ = io.WriteString(conn, nginxReply) {
				if _, err := nethttp.ReadRequest(requests); err != nil || read.Add(1)%3 == 0 {
					return
				}
			}
		})
		config.Requests, config.Load = 6, loadtest.Closed(1, 1)
		config.Load.ThinkMin, config.Load.ThinkMax = 30*time.Millisecond, 30*time.Millisecond
		target := loadtest.Start(t, loadtest.Workload(t, Protocol, url), config).Wait()
		if target.Total.Requests.Failed != 2 || read.Load() != 6 {
			t.Errorf("%+v, and the target read %d", target.Total.Requests, read.Load())
		}
	})
}

func TestEachDriverNamesARefusedConnection(t *testing.T) {
	onEachDriver(t, func(t *testing.T, config engine.Config) {
		for _, flags := range [][]string{nil, {"no-keepalive", "true"}} {
			run := loadtest.Start(t, loadtest.Workload(t, Protocol, "http://"+testrig.Addr(testrig.Port(t)), flags...), config)
			if run.Fails("refused"); run.Snapshot().Targets[0].Connections.Opened > 0 {
				t.Errorf("%v: a refused connection counts as opened", flags)
			}
		}
	})
}

func TestLargeBodiesAreCountedWhenSkippedAndReadWhenChecked(t *testing.T) {
	body := append(bytes.Repeat([]byte("x"), 600<<10), "the end"...)
	url := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
		if r.URL.Path != "/chunked" {
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		}
		_, _ = w.Write(body)
	})
	onEachDriver(t, func(t *testing.T, config engine.Config) {
		config.Requests, config.Load = 30, loadtest.Closed(2, 3)
		for _, c := range []struct {
			path  string
			flags []string
			ok    int64
		}{{"/", nil, 30}, {"/chunked", nil, 30}, {"/", []string{"expect-body", "the end"}, 30}, {"/", []string{"expect-body", "absent"}, 0}} {
			target := loadtest.Start(t, loadtest.Workload(t, Protocol, url+c.path, c.flags...), config).Wait()
			if heads := target.BytesReceived - 30*int64(len(body)); target.Total.Requests.OK != c.ok || heads < 30*50 || heads > 30*200 {
				t.Errorf("%+v: %+v, %d bytes beside the bodies, %v", c, target.Total.Requests, heads, target.Errors)
			}
		}
	})
}
