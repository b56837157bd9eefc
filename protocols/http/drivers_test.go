package http

import (
	"bytes"
	nethttp "net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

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
			opened.Opened < 300 || opened.Opened > 307 || opened.Connect.Count() != opened.Opened {
			t.Errorf("%+v, %d served, %d opened, %d timed, %v", target.Total.Requests, served.Load(), opened.Opened, opened.Connect.Count(), target.Errors)
		}
	})
}

func TestEachDriverNamesARefusedConnection(t *testing.T) {
	onEachDriver(t, func(t *testing.T, config engine.Config) {
		run := loadtest.Start(t, loadtest.Workload(t, Protocol, "http://"+testrig.Addr(testrig.Port(t))), config)
		testrig.Wait(t, "the end", func() bool { return run.Snapshot().Phase == engine.Done })
		if end := run.Snapshot(); !strings.Contains(end.Failure, "refused") || end.Targets[0].Connections.Opened > 0 {
			t.Errorf("%q, with %d connections opened", end.Failure, end.Targets[0].Connections.Opened)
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
