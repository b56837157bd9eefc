package http

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

// An endpoint is a version of HTTP, with or without TLS, to a running nginx.
type endpoint struct {
	*testrig.Nginx
	url, version string
	flags        []string
}

func eachEndpoint(t *testing.T, config testrig.NginxConfig, test func(*testing.T, endpoint)) {
	for name, choose := range map[string]func(*testrig.Nginx) endpoint{
		"HTTP1":     func(n *testrig.Nginx) endpoint { return endpoint{n, n.URL, "HTTP/1.1", nil} },
		"HTTP1 TLS": func(n *testrig.Nginx) endpoint { return endpoint{n, n.TLSURL, "HTTP/1.1", []string{"http1.1", "true"}} },
		"HTTP2":     func(n *testrig.Nginx) endpoint { return endpoint{n, n.H2CURL, "HTTP/2.0", overHTTP2} },
		"HTTP2 TLS": func(n *testrig.Nginx) endpoint { return endpoint{n, n.TLSURL, "HTTP/2.0", nil} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, choose(testrig.StartNginx(t, config)))
		})
	}
}

func (w endpoint) run(t *testing.T, config engine.Config, flags ...string) engine.TargetSnapshot {
	t.Helper()
	flags = slices.Concat(flags, w.flags, []string{"cacert", w.CA.CertFile})
	return loadtest.Start(t, loadtest.Workload(t, Protocol, w.url, flags...), config).Wait()
}

func TestNginxSeesEachRequestOnceThoughItClosesConnections(t *testing.T) {
	const n = 3000
	config := testrig.NginxConfig{HTTP: "keepalive_requests 100;", LogFormat: "$request"}
	for _, kind := range driver.Kinds() {
		eachEndpoint(t, config, func(t *testing.T, w endpoint) {
			target := w.run(t, engine.Config{Requests: n, Load: loadtest.Closed(4, 8), Threads: 2, Driver: kind}, "path", "/{seq}")
			loadtest.AllOK(t, target, n)
			log := slices.Sorted(slices.Values(w.Log()))
			if len(log) != n || len(slices.Compact(log)) != n || !strings.HasSuffix(log[0], w.version) {
				t.Errorf("nginx answered %d requests, the first %q", w.Requests(), log[0])
			}
			if resent := loadtest.Counter(target, "resent"); resent == 0 || target.Connections.Opened < n/100 || target.Connections.Dropped > 0 {
				t.Errorf("%d resent, %d connections opened, %d dropped", resent, target.Connections.Opened, target.Connections.Dropped)
			}
		})
	}
}

func TestNginxSeesANewConnectionForEachRequest(t *testing.T) {
	eachEndpoint(t, testrig.NginxConfig{LogFormat: "$connection_requests"}, func(t *testing.T, w endpoint) {
		target := w.run(t, engine.Config{Requests: 30, Load: loadtest.Closed(3, 2)}, "no-keepalive", "true")
		loadtest.AllOK(t, target, 30)
		if log := strings.Join(w.Log(), ""); log != strings.Repeat("1", 30) {
			t.Errorf("the requests' numbers on their connections are %s", log)
		}
		if timed := target.Connections; timed.Connect.Count() < 30 || (timed.TLS.Count() >= 30) != strings.HasPrefix(w.url, "https") {
			t.Errorf("%d connect times and %d TLS times", timed.Connect.Count(), timed.TLS.Count())
		}
	})
}

func TestNginxLargeAndChunkedBodies(t *testing.T) {
	config := testrig.NginxConfig{Server: "location /chunked { ssi on; ssi_types *; try_files /file =404; }"}
	eachEndpoint(t, config, func(t *testing.T, w endpoint) {
		testrig.WriteIn(t, w.Dir, "file", strings.Repeat("line\n", 200_000)+"the end")
		for _, flags := range [][]string{
			{"path", "/file", "expect-body", "the end"},
			{"path", "/chunked", "expect-body", "the end"},
			{"path", "/file", "method", "HEAD"},
			{"path", "/file", "size", "300KB", "expect-status", "405"}, // answered before the body is read
		} {
			loadtest.AllOK(t, w.run(t, engine.Config{Requests: 10, Load: loadtest.Closed(2, 2)}, flags...), 10)
		}
		if w.Requests() != 40 {
			t.Errorf("nginx answered %d requests", w.Requests())
		}
	})
}

func TestNginxRedirectsToTLS(t *testing.T) {
	secure := testrig.StartNginx(t, testrig.NginxConfig{
		Server: `location /old { absolute_redirect off; return 302 /new?$args; } location /new { return 200; }`,
	})
	plain := testrig.StartNginx(t, testrig.NginxConfig{Server: fmt.Sprintf("return 301 %s$request_uri;", secure.TLSURL)})
	w := endpoint{Nginx: secure, url: plain.URL + "/old?n={seq}"}
	config := engine.Config{Requests: 50, Load: loadtest.Closed(4, 2), Threads: 2}

	if target := w.run(t, config); target.Statuses[0].Name != "301" || secure.Requests() > 0 {
		t.Fatalf("without --location: %v, and %d requests followed", target.Statuses[0].Name, secure.Requests())
	}
	target := w.run(t, config, "location", "true")
	loadtest.AllOK(t, target, 50)
	if log := secure.Log(); len(log) != 100 || loadtest.Counter(target, "redirects") != 100 || !slices.Contains(log, "GET /new?n=50 HTTP/2.0 200") {
		t.Errorf("%d redirects counted; nginx answered %q", loadtest.Counter(target, "redirects"), log)
	}
}

func TestTheWrongVersionIsNamed(t *testing.T) {
	n := testrig.StartNginx(t, testrig.NginxConfig{})
	loadtest.CannotStart(t, loadtest.Workload(t, Protocol, n.URL, overHTTP2...), "does not speak HTTP/2: leave out --http2")
	target := loadtest.Requests(t, loadtest.Workload(t, Protocol, n.H2CURL), 1, loadtest.Closed(1, 1))
	if len(target.Errors) == 0 || target.Errors[0].Text != errSpeaksHTTP2.Error() {
		t.Errorf("got %v", target.Errors)
	}
}
