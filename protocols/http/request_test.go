package http

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

// oneLine shows a request with | for each line's end, and without the default headers.
var oneLine = strings.NewReplacer("User-Agent: knee\r\n", "", "Accept: */*\r\n", "", " HTTP/1.1", "", "\r\n", "|").Replace

func TestRequestsAsWritten(t *testing.T) {
	for _, c := range []struct {
		target string
		flags  []string
		want   string
	}{
		{"http://h", nil, "GET /|Host: h||"},
		{"http://[::1]:8-9?q=a b#top", []string{"method", "put"}, "PUT /?q=a%20b|Host: [::1]:8|Content-Length: 0||"},
		{"http://me:p%40ss@h/a", []string{"path", "b/{seq}"}, "GET /b/1|Host: h|Authorization: Basic bWU6cEBzcw==||"},
		{"http://h", []string{"bearer", "t", "no-keepalive", "true"}, "GET /|Host: h|Connection: close|Authorization: Bearer t||"},
		{"http://h", []string{"body", `{"n":{seq}}`}, `POST /|Host: h|Content-Type: application/json|Content-Length: 7||{"n":1}`},
		{"http://h", []string{"body", "a={choice:x&y}"}, "POST /|Host: h|Content-Type: application/x-www-form-urlencoded|Content-Length: 7||a=x%26y"},
		{"http://h", []string{"body", "hi", "header", "Content-Type:", "header", "Content-Length: 9"}, "POST /|Host: h|Content-Length: 2||hi"},
		{"http://h", []string{"header", "host: other", "header", "A: 1", "header", "A: 2", "header", "B;"}, "GET /|Host: other|A: 1|A: 2|B: ||"},
	} {
		if got := oneLine(string(newBench(t, c.target, c.flags...).Send(1).Written)); got != c.want {
			t.Errorf("%s %q\n got %s\nwant %s", c.target, c.flags, got, c.want)
		}
	}
}

func TestBadSettings(t *testing.T) {
	loadtest.Refuses(t, Protocol, "http://h", map[string][]string{
		"one word":                {"method", "GET /"},
		"opens a tunnel":          {"method", "connect"},
		"--body or --size":        {"body", "a", "size", "1KB"},
		"--basic-auth or":         {"basic-auth", "a:hunter2", "bearer", "hunter2"},
		"USER:PASSWORD":           {"basic-auth", "hunter2"},
		"line break":              {"bearer", "hunter2\r\nA: 1"},
		"a placeholder is wrong":  {"bearer", "{int:hunter2}"},
		"--http1.1 or --http2":    {"http1.1", "true", "http2", "true"},
		"--no-keepalive or":       {"no-keepalive", "true", "requests-per-connection", "5"},
		"not a final status":      {"expect-status", "20"},
		"HEAD has no body":        {"expect-body", "a", "method", "HEAD"},
		"name alone":              {"fail-on-header", "A: 1"},
		"Transfer-Encoding":       {"header", "Transfer-Encoding: chunked"},
		"needs a Host":            {"header", "Host:"},
		"in the URL, {id}: no su": {"path", "/{id}"},
		"--body: cannot read":     {"body", "@missing"},
	})
}

func TestSecretsAreDeclaredAndNotShown(t *testing.T) {
	w, err := loadtest.Build(Protocol, "http://me:secret1@h/?token=secret2", "path", "/a?api_key=secret3", "header", "X-Api-Key: secret4", "basic-auth", "me:secret5")
	testrig.Check(t, err)
	about := w.Describe()
	if shown := fmt.Sprint(about.URL, about.Summary, about.Operations); strings.Contains(shown, "secret") {
		t.Errorf("shows %s", shown)
	}
	for i := 1; i <= 5; i++ {
		if !strings.Contains(fmt.Sprint(about.Secrets), fmt.Sprint("secret", i)) {
			t.Errorf("secret%d is not among %q", i, about.Secrets)
		}
	}
}

func TestCookies(t *testing.T) {
	b := newBench(t, "http://h/shop/cart", "cookies", "true", "header", "Cookie: own=0; all=0", "header", "Cookie: gone=0")
	b.Send(1).Receive(sized(200, "",
		"Set-Cookie: all=1; Path=/", `Set-Cookie: here="2"; HttpOnly`, "Set-Cookie: brief=3; Path=/; Max-Age=5", "Set-Cookie: gone=4",
		"Set-Cookie: gone=; Expires=Thu, 01 Jan 1970 00:00:00 GMT", "Set-Cookie: other=5; Path=/sho", "Set-Cookie: all=6; Path=/", "Set-Cookie: nonsense"))
	for _, c := range []struct {
		user int32
		at   time.Duration
		want string
	}{
		{0, 0, `here="2"; all=6; brief=3; own=0`},
		{0, 5 * time.Second, `here="2"; all=6; own=0`},
		{64, 0, "own=0; all=0; gone=0"},
	} {
		b.Run.At = c.at
		if got := oneLine(b.SendAs(protocol.Request{User: c.user})); !strings.HasSuffix(got, "|Cookie: "+c.want+"||") {
			t.Errorf("user %d at %v sent %s, want %s", c.user, c.at, got, c.want)
		}
	}
}

func TestRedirects(t *testing.T) {
	const asPost = "|Content-Type: text/plain; charset=utf-8|Content-Length: 2||hi"
	for _, c := range []struct {
		target   string
		status   int
		location string
		want     string
	}{
		{"http://h/a/b", 302, "c?d=e f#g", "0 GET /a/c?d=e%20f|Host: h||"},
		{"http://h/a/b", 303, "http://H:80/{seq}", "0 GET /%7Bseq%7D|Host: H:80||"},
		{"http://h/a/b", 307, "/c", "0 POST /c|Host: h" + asPost},
		{"http://h/a/b", 308, "https://h", "1 POST /|Host: h" + asPost},
		{"http://h/a/b", 304, "/c", "ok"},
		{"http://h/a/b", 301, "//elsewhere/", "redirect to another host, elsewhere: make that the target"},
		{"https://h/a/b", 301, "http://h/", "redirect from https to http, which is not followed"},
		{"http://h/a/b", 301, "file:///etc", "redirect to a location that is no HTTP URL"},
	} {
		b := newBench(t, c.target, "location", "true", "body", "hi").Send(1)
		got := b.Receive(sized(c.status, "", "Location: "+c.location)).Outcome()
		for _, r := range b.Resent {
			got = fmt.Sprint(r.Endpoint, " ", oneLine(b.SendAs(r)))
		}
		if got != c.want {
			t.Errorf("%d to %s\n got %s\nwant %s", c.status, c.location, got, c.want)
		}
	}
}

func TestARedirectLoopEndsAndLeavesNothing(t *testing.T) {
	b := newBench(t, "http://h/", "location", "true", "max-redirs", "2").Send(1)
	loop := sized(302, "", "Location: /")
	for range 2 {
		b.Receive(loop)
		b.SendAs(b.Resent[len(b.Resent)-1])
	}
	b.Receive(loop).Send(1).Receive(loop)
	if got, want := b.Outcome(), "resend, resend, too many redirects (see --max-redirs), resend"; got != want || b.Resent[2].Handle != 1 {
		t.Errorf("got %q, and the next redirect has the handle %d", got, b.Resent[2].Handle)
	}
}

func TestTheURLShownHasThePathThatIsSent(t *testing.T) {
	if got := newBench(t, "http://h:1-2/old?a=1#top", "path", "new/{seq}").Worker.(*worker).Describe().URL; got != "http://h:1-2/new/{seq}" {
		t.Errorf("got %s", got)
	}
}
