package dial

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
)

var schemes = []protocol.Scheme{
	{Name: "http", Port: 80}, {Name: "https", Port: 443, TLS: true}, {Name: "ws", Port: 80}, {Name: "wss", Port: 443, TLS: true},
	{Name: "signalr+https", Port: 443, TLS: true}, {Name: "redis", Port: 6379}, {Name: "rediss", Port: 6379, TLS: true},
}

func TestParseURL(t *testing.T) {
	for text, want := range map[string]string{
		"http://Example.com":                   "example.com [{example.com 80 80}]  false",
		"HTTPS://h?a=1#top":                    "h [{h 443 443}] ?a=1 true",
		"signalr+https://h/hub":                "h [{h 443 443}] /hub true",
		"redis://u:p@ss@h/2":                   "h [{h 6379 6379}] /2 false",
		"ws://[::1]:5084-5307/echo":            "[::1]:5084 [{::1 5084 5307}] /echo false",
		"ws://[fe80::1%25eth0]/":               "[fe80::1%eth0] [{fe80::1%eth0 80 80}] / false",
		"wss://a,b:1-2,c:3/{uuid}%":            "a:1 [{a 1 2} {b 1 2} {c 3 3}] /{uuid}% true",
		"http://bücher.example:8/a@b?mail=c@d": "xn--bcher-kva.example:8 [{xn--bcher-kva.example 8 8}] /a@b?mail=c@d false",
	} {
		u, err := ParseURL(text, schemes)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := fmt.Sprintf("%s %v %s %v", u.Host, u.Servers, u.Resource, u.TLS); got != want {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}

func TestBadURLs(t *testing.T) {
	for text, want := range map[string]string{
		"host:80":                   "needs a scheme",
		"http:///path":              "no host",
		"http://h:0":                "bad port",
		"http://h:70000":            "bad port",
		"http://h:9-8":              "rising range",
		"http://fe80::1/":           "in brackets",
		"http://[::1/":              "bad IPv6",
		"http://a b/":               "bad host",
		"http://h/\r\nX: 1":         "control character",
		"redis://me:hunter2/x@h":    "%2F",
		"redis://me:hunter2#x@h":    "%23",
		"redis://a@b:hunter2/x@h:1": "%2F",
	} {
		if _, err := ParseURL(text, schemes); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("wss://u:p@a,[::1]:1-2/x?y#z")
	f.Fuzz(func(t *testing.T, text string) {
		u, err := ParseURL(text, schemes)
		if err != nil {
			return
		}
		if strings.ContainsAny(u.Host, " \r\n") {
			t.Errorf("the host %q would break a request", u.Host)
		}
		for _, server := range u.Servers {
			if server.Host == "" || server.First == 0 || server.Last < server.First {
				t.Errorf("got %v", server)
			}
		}
	})
}

func TestHeaders(t *testing.T) {
	files := option.Recorded{Files: map[string][]byte{"h": []byte("\ufeffB: 2\r\n\r\nC:a:b\r\n")}}
	headers, err := Headers{"A:  1 ", "@h", "Gone:", "Empty;"}.Read(files)
	if got, want := fmt.Sprint(headers, err), "[{A 1 false} {B 2 false} {C a:b false} {Gone  true} {Empty  false}] <nil>"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, bad := range []option.Data{"Bearer hunter2", "A B: hunter2", "A: hunter2\r\nB: 1", "@missing"} {
		if _, err := (Headers{bad}).Read(files); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}

func TestALocalTargetIsKnownByAnyFormOfItsURL(t *testing.T) {
	for text, want := range map[string]bool{
		"http://localhost/": true, "ws://127.0.0.1:5084-5307/echo": true, "redis://:pw@[::1]:6379": true,
		"http://127.0.0.1/100%": true, "http://example.com/": false,
	} {
		u, err := ParseURL(text, schemes)
		if err != nil || (&Dialer{url: u}).Local() != want {
			t.Errorf("%s: local should be %v (%v)", text, want, err)
		}
	}
}

func TestALocalTargetIsKnownByWhereItIsReached(t *testing.T) {
	named, _ := ParseURL("http://localhost/", schemes)
	other, _ := ParseURL("http://example.com/", schemes)
	to := func(u *URL, address string) *Dialer {
		return &Dialer{url: u, names: resolver{overrides: []hostOverride{{host: "*", addresses: []netip.Addr{netip.MustParseAddr(address)}}}}}
	}
	if !(&Dialer{url: other, unixSocket: "app.sock"}).Local() || !to(other, "127.0.0.1").Local() || to(named, "203.0.113.7").Local() {
		t.Error("--unix-socket or --resolve was not heeded")
	}
}
