package redact

import (
	"strings"
	"testing"
)

func TestExchange(t *testing.T) {
	files := NewIndex(func() []string { return []string{"id,pin,name\n123456,4711,carol\n"} })
	for _, c := range []struct{ request, reply, want string }{
		{"GET /items/123456/x?page=2 HTTP/1.1\r\nCookie: sid=plainword\r\nX-Name: carol", "HTTP/1.1 500\nSet-Cookie: next=otherword; Path=/\n\nplainword to otherword",
			"GET /items/*** HTTP/1.1\nCookie: ***\nX-Name: *** | HTTP/1.1 500\nSet-Cookie: ***\n\n*** to ***"},
		{"POST /\n\nstep=2&who=carol&x=1", "HTTP/2 401\nX-Request-Id: 4bf92f3577b34da6\n\n{\"n\":4711,\"access_token\":\"cut short he",
			"POST /\n\nstep=2&who=***&x=1 | HTTP/2 401\nX-Request-Id: 4bf92f3577b34da6\n\n{\"n\":***,\"access_token\":\"***"},
		{"SET k\n\n{\"password\":\"tiger\"}", "\n\nno \x1b[2Jtiger, nor cap\x00tured\r\nhere", "SET k\n\n{\"password\":\"***\"} | no ***, nor ***\nhere"},
	} {
		message := func(text string) Message {
			head, body, _ := strings.Cut(text, "\n\n")
			return Message{Head: head, Body: body}
		}
		request, reply := Exchange(message(c.request), message(c.reply), files, []string{"captured"})
		if got := request.String() + " | " + reply.String(); got != c.want {
			t.Errorf("got  %q\nwant %q", got, c.want)
		}
	}
}

func TestGistOfAPage(t *testing.T) {
	page := Message{Body: "<!DOCTYPE html>\n<title>Error</title><style>a{}</style><pre>no &quot;cart&quot;<br>at pay</pre><a hre"}
	if got := page.Gist(); got != `Error no "cart" at pay` {
		t.Errorf("got %q", got)
	}
}

func BenchmarkExchange(b *testing.B) {
	m := Message{Head: "POST /a HTTP/1.1" + strings.Repeat("\nX-Header: a1b2c3d4e5 value", 20), Body: strings.Repeat(`{"name":"a word","token":"zQ7MARKER9xk"},`, 25)}
	for b.Loop() {
		Exchange(m, m, nil, []string{"hunter2"})
	}
}

func TestANestedValueIsMaskedWhole(t *testing.T) {
	for text, want := range map[string]string{
		`{"credentials":{"a":["b"],"c":{"d":"}\"]"},"e":"walnut"},"n":1}`: `{"credentials":***,"n":1}`,
		`{"tokens":[["a"],"apple"],"n":1}`:                                `{"tokens":***,"n":1}`,
		`"{\"auth\":{\"a\":\"}\",\"b\":\"pear\"},\"n\":1}"`:               `"{\"auth\":***,\"n\":1}"`,
		`{"tokens":[["a"],"app`:                                           `{"tokens":***`,
	} {
		if got := Masked(text, InText(text)); got != want {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}
