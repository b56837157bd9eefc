package http

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestThroughTinyproxy(t *testing.T) {
	port := testrig.Port(t)
	config := testrig.WriteFile(t, "tinyproxy.conf", fmt.Sprintf("Listen 127.0.0.1\nPort %d\nBasicAuth me secret\nLogLevel Critical\n", port))
	address := testrig.Addr(port)
	testrig.Start(t, exec.Command(testrig.Need(t, "tinyproxy", "the tinyproxy package"), "-d", "-c", config)).WaitListening(address)
	server := testrig.StartNginx(t, testrig.NginxConfig{LogFormat: "$host $request via=$http_via login=$http_proxy_authorization"})
	named := strings.Replace(server.URL, "127.0.0.1", "shop.invalid", 1)

	for i, c := range []struct {
		target string
		flags  []string
		want   string
	}{
		{server.URL, nil, "127.0.0.1 GET /a?b HTTP/1.1 via=1.1 "},
		{server.URL, []string{"body", "hi"}, "127.0.0.1 POST /a?b HTTP/1.1 via=1.1 "},
		{server.URL, []string{"proxytunnel", "true"}, "127.0.0.1 GET /a?b HTTP/1.1 via= "},
		{named, []string{"resolve", "127.0.0.1"}, "shop.invalid GET /a?b HTTP/1.1 via= "},
		{server.H2CURL, []string{"http2", "true"}, "127.0.0.1 GET /a?b HTTP/2.0 via= "},
		{server.TLSURL, []string{"cacert", server.CA.CertFile}, "127.0.0.1 GET /a?b HTTP/2.0 via= "},
	} {
		w := loadtest.Workload(t, Protocol, c.target+"/a?b", append(c.flags, "proxy", "me:secret@"+address)...)
		figures, log := loadtest.Requests(t, w, 5, loadtest.Closed(2, 1)), server.Log()
		if figures.Total.Requests.OK != 5 || len(log) != 5*(i+1) {
			t.Fatalf("%s %q: %d in the log, %v", c.target, c.flags, len(log), figures.Errors)
		}
		if last := log[len(log)-1]; !strings.HasPrefix(last, c.want) || !strings.HasSuffix(last, "login=") {
			t.Errorf("%s %q: the server saw %s", c.target, c.flags, last)
		}
	}
	for proxy, want := range map[string]string{address: "proxy: HTTP 407", testrig.Addr(testrig.Port(t)): "proxy: connection refused"} {
		loadtest.CannotStart(t, loadtest.Workload(t, Protocol, server.TLSURL, "proxy", proxy), want)
	}
}
