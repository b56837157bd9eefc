package serve

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/testrig"
)

// startServer starts the targets on free ports, with flags as pairs of name and value.
func startServer(t *testing.T, flags ...string) *Server {
	t.Helper()
	var config Config
	testrig.Check(t, option.Apply(config.Options(), append([]string{"port", "0"}, flags...)...))
	s, err := Start(config)
	testrig.Check(t, err)
	t.Cleanup(s.Close)
	return s
}

type answer struct {
	status int
	proto  string
	header http.Header
	body   string
}

func ask(t *testing.T, transport *http.Transport, method, url, body string, header ...string) answer {
	t.Helper()
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	testrig.Check(t, err)
	for _, line := range header {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Set(name, value)
	}
	response, err := transport.RoundTrip(request)
	testrig.Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testrig.Check(t, err)
	return answer{response.StatusCode, response.Proto, response.Header, string(text)}
}

func TestEchoAnswersAsTheQueryAsks(t *testing.T) {
	s := startServer(t)
	cases := []struct {
		query  string
		status int
		body   string
	}{
		{"", 200, "hello"},
		{"any/path?other=%zz", 200, "hello"},
		{"?status=503", 503, "hello"},
		{"?status=500:0,429:100", 429, "hello"},
		{"?size=0", 200, ""},
		{"?size=100KB", 200, strings.Repeat("knee", 25<<10)},
		{"?status=99", 400, "status: \"99\" is not a status: give 200 to 599\n"},
	}
	for _, c := range cases {
		got := ask(t, &http.Transport{}, "POST", s.URLs["http"]+c.query, "hello")
		if got.status != c.status || got.body != c.body {
			t.Errorf("%q: %d %.60q", c.query, got.status, got.body)
		}
	}
	began := time.Now()
	testrig.Get(t, s.URLs["http"]+"?delay=50ms..60ms")
	if took := time.Since(began); took < 50*time.Millisecond {
		t.Errorf("a delayed reply came after %v", took)
	}

	if counts := testrig.GetJSON[map[string]int](t, s.URLs["counts"]); counts["http"] != len(cases)+1 {
		t.Errorf("counts %v", counts)
	}
	metrics := testrig.Get(t, s.URLs["metrics"])
	for _, want := range []string{"\ngo_goroutines ", "\nprocess_resident_memory_bytes ", "{target=\"http\"} 8\n"} {
		if !strings.Contains(metrics, want) {
			t.Errorf("no %q in\n%s", want, metrics)
		}
	}
}

func TestMetricsCanLeaveOutTheBlockingPool(t *testing.T) {
	s := startServer(t)
	s.gauges.poolThreads.Store(1e6)
	const floor = "\nprocess_threads 1\n"
	if strings.Contains(testrig.Get(t, s.URLs["metrics"]), floor) || !strings.Contains(testrig.Get(t, s.URLs["metrics"]+"?without=blocking"), floor) {
		t.Error("the pool's threads were not taken off, or always are")
	}
}

func FuzzQuery(f *testing.F) {
	f.Add("delay=1ms..2ms:50,1s&size=1KB:5&status=500:2,429:8")
	f.Fuzz(func(t *testing.T, query string) {
		r := reply{status: http.StatusOK}
		if r.parse(query) == nil && (r.status < 200 || r.status > 599 || r.delay < 0 || r.size < 0) {
			t.Fatalf("%+v", r)
		}
	})
}

func TestHTTP2InClearTextAndOverTLS(t *testing.T) {
	ca := testrig.NewCA(t)
	transport := &http.Transport{TLSClientConfig: ca.ClientConfig(), Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	for _, s := range []*Server{startServer(t), startServer(t, "cert", ca.Server.CertFile, "key", ca.Server.KeyFile)} {
		if got := ask(t, transport, "POST", s.URLs["http"], "hi"); got.proto != "HTTP/2.0" || got.body != "hi" {
			t.Errorf("%s: %+v", s.URLs["http"], got)
		}
	}
	transport.TLSClientConfig.InsecureSkipVerify = true
	if url := startServer(t, "tls", "true").URLs["http"]; !strings.HasPrefix(url, "https:") || ask(t, transport, "GET", url, "").status != 200 {
		t.Errorf("self-signed at %s", url)
	}
}

func TestEveryPortOfARangeServes(t *testing.T) {
	first := testrig.Ports(t, 3)
	ports := strconv.Itoa(first) + "-" + strconv.Itoa(first+2)
	s := startServer(t, "port", ports)
	for port := first; port <= first+2; port++ {
		testrig.Get(t, "http://"+testrig.Addr(port))
	}
	if s.Count("http") != 3 || s.URLs["ws"] != "ws://127.0.0.1:"+ports+"/ws" {
		t.Errorf("%d requests, %s", s.Count("http"), s.URLs["ws"])
	}

	config := DefaultConfig()
	config.Port = first + 1
	if _, err := Start(config); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a port in use: %v", err)
	}
}

func TestReferences(t *testing.T) {
	urls := URLs{"http": "http://h/", "grpc": "grpc://h"}
	for reference, want := range map[string]string{"http": "http://h/", "http/a": "http://h/a", "http?a=1": "http://h/?a=1", "grpc/s/m": "grpc://h/s/m"} {
		if got, err := urls.URL(reference); got != want {
			t.Errorf("%s: %s, %v", reference, got, err)
		}
	}
	if _, err := urls.URL("htp"); err == nil {
		t.Error("an unknown name was resolved")
	}
}

func TestRedisStandIn(t *testing.T) {
	s := startServer(t)
	client := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(s.URLs["redis"], "redis://")})
	defer client.Close()
	client.Set(t.Context(), "a", "b", 0)
	before := s.Count("redis")
	if got := client.Get(t.Context(), "a").Val(); got != "b" || s.Count("redis") != before+1 {
		t.Errorf("got %q, counted %d", got, s.Count("redis")-before)
	}
}
