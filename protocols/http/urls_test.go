package http

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestURLsAreSentAsWrittenAndInOrder(t *testing.T) {
	writeFiles(t, "list", "\ufeffURL\r\n# note\r\n/a/../{seq}?x=%2f|\r\n\r\n\"https://www.shop/é#top\"\r\n[orders]\r\npost http://shop:81?q HTTP/1.1\r\nGET\t/b  # why\r\n")
	b := newBench(t, "http://h/old", "urls", "list").Send(5)
	const want = "GET /a/../{seq}?x=%2f||Host: h||GET /%C3%A9|Host: h||POST /?q|Host: h|Content-Length: 0||GET /b|Host: h||GET /a/../{seq}?x=%2f||Host: h||"
	if got := oneLine(string(b.Written)); got != want {
		t.Errorf("got %s", got)
	}
	if got := fmt.Sprintf("%q", b.Worker.(*worker).names); got != `["GET list" "POST orders" "GET orders"]` {
		t.Errorf("the rows are %s", got)
	}
}

func TestEachURLReachesTheServer(t *testing.T) {
	server := testrig.StartNginx(t, testrig.NginxConfig{LogFormat: "$request_method $request_uri $content_length"})
	var lines, want []string
	for i := range 300 {
		lines = append(lines, fmt.Sprint([]string{"GET ", "", "PUT "}[i%3], "/", i))
		want = append(want, fmt.Sprintf([]string{"GET /%d ", "POST /%d 2", "PUT /%d 2"}[i%3], i))
	}
	list := testrig.WriteFile(t, "list", strings.Join(lines, "\n"))
	loadtest.Requests(t, loadtest.Workload(t, Protocol, server.H2CURL, "http2", "true", "urls", list, "body", "hi"), 300, loadtest.Closed(4, 2))
	got := server.Log()
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("in order, the server got %q", got)
	}
	loadtest.Requests(t, loadtest.Workload(t, Protocol, server.URL, "urls", list, "body", "hi", "urls-order", "random"), 300, loadtest.Closed(4, 2))
	drawn := slices.Compact(slices.Sorted(slices.Values(server.Log()[300:])))
	if len(drawn) < 100 || len(drawn) > 280 || slices.ContainsFunc(drawn, func(line string) bool { return !slices.Contains(want, line) }) {
		t.Errorf("at random, the server got %q", drawn)
	}
}

func TestBadURLFiles(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n":                    "has no URL",
		"/a\nshop.example/hunter2":       "line 2: begin a path with /",
		"/a\n\n/hunter2 POST a=1":        "line 3: expected a URL",
		"http://a/\nhttp://b/hunter2":    "line 2: it names b, and line 1 names a",
		"http://me:hunter2@a/":           "--basic-auth",
		"CONNECT /":                      "tunnel",
		"/\n/\xff":                       "line 2 is not UTF-8",
		"/" + strings.Repeat("a", 1<<16): "64 KB",
	} {
		writeFiles(t, "list", text)
		if _, err := loadtest.Build(Protocol, "http://h", "urls", "list"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q gave %v, want %q", text, err, want)
		}
	}
}
