package http

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/knee/knee/protocols/internal/httphead"
)

const (
	statusOK   = "HTTP/1.1 200 OK\r\n"
	chunkedOK  = statusOK + "Transfer-Encoding: chunked\r\n\r\n"
	nginxReply = statusOK + "Server: nginx/1.22.1\r\nDate: Fri, 25 Dec 2026 06:00:00 GMT\r\nContent-Type: text/plain\r\n" +
		"Content-Length: 3\r\nConnection: keep-alive\r\n\r\nok\n"
)

func sized(status int, body string, headers ...string) string {
	headers = append(headers, fmt.Sprint("Content-Length: ", len(body)))
	return fmt.Sprintf("HTTP/1.1 %d X\r\n%s\r\n\r\n%s", status, strings.Join(headers, "\r\n"), body)
}

func failed(err error) string { return "error: " + err.Error() }

var http1Cases = []replyCase{
	{name: "pipelined", data: nginxReply + sized(503, nginxReply) + sized(302, ""), want: "ok, HTTP 503, ok"},
	{name: "chunked", data: chunkedOK + "A;x=y\r\n0\r\n\r\n67890\r\n1\r\n.\r\n0\r\nTrailer: 1\r\n\r\n" + nginxReply, want: "ok, ok"},
	{name: "chunked beats a length", data: statusOK + "Content-Length: 99\r\ntransfer-encoding: gzip, Chunked\r\n\r\n0\r\n\r\n", want: "ok"},
	{name: "repeated headers", data: strings.Repeat(chunkedOK+"1\r\n.\r\n0\r\n\r\n", 2) + sized(200, "."), want: "ok, ok, ok"},
	{name: "repeated but for the status", data: sized(200, "a") + sized(500, "b") + "HTTP/1.1 204 X\r\nContent-Length: 1\r\n\r\n", want: "ok, HTTP 500, ok"},
	{name: "repeated but for the version", data: sized(200, "") + "HTTP/1.0 200 X\r\nContent-Length: 0\r\n\r\n", want: "ok, retire, ok, resend"},
	{name: "repeated, and then more", data: sized(200, "") + statusOK + "Content-Length: 0\r\nConnection: close\r\n\r\n", want: "ok, retire, ok, resend"},
	{name: "interim", data: "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + nginxReply, want: "ok"},
	{name: "no body", data: "HTTP/1.1 204\r\n\r\nHTTP/1.1 304 X\r\nContent-Length: 9\r\n\r\n" + nginxReply, want: "ok, ok, ok"},
	{name: "HEAD", flags: []string{"method", "head"}, data: chunkedOK + statusOK + "Content-Length: 9\r\n\r\n" + statusOK + "\r\n", want: "ok, ok, ok"},
	{name: "sloppy", data: "HTTP/1.1 200\nA: 1\n folded\nCONTENT-LENGTH:\t1, 1 \n\n.\r\n" + nginxReply, want: "ok, ok"},
	{name: "closing", data: sized(200, ".", "Connection: TE, Close") + "more", want: "retire, ok, resend, resend"},
	{name: "body until close", data: statusOK + "\r\nall of this", want: "retire, ok, resend, resend"},
	{name: "HTTP/1.0", data: "HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 0\r\n\r\nHTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", want: "ok, retire, ok, resend"},
	{name: "cut short", data: nginxReply + nginxReply[:len(nginxReply)-1], want: "ok"},
	{name: "idle time-out", data: strings.Repeat(nginxReply, 3) + sized(408, "bye"), want: "ok, ok, ok, " + failed(io.EOF)},

	{
		name: "expected status", flags: []string{"expect-status", "201,4xx"},
		data: sized(404, "") + sized(200, "") + sized(500, ""), want: "ok, HTTP 200, not the expected status, HTTP 500",
	},
	{
		name: "expected text", flags: []string{"expect-body", "needle"},
		data: chunkedOK + "5\r\nneene\r\n2\r\ned\r\n3\r\nle.\r\n0\r\n\r\n" + sized(200, "a need") + sized(200, "le"),
		want: "ok, HTTP 200 without the expected text, HTTP 200 without the expected text",
	},
	{
		name: "failure as 200", flags: []string{"fail-on-header", "X-Error"},
		data: sized(200, "", "x-error: 1") + nginxReply, want: "HTTP 200 with header X-Error, ok",
	},
	{
		name: "error code", flags: []string{"bearer", "hunter2"},
		data: sized(500, `{"errorCode" : "ERR_X","message":"7"}`) + sized(401, `{"errorCode":"bad hunter2`+"\x1b[2J"+`"}`) + sized(200, `{"errorCode":"A"}`),
		want: "HTTP 500 ERR_X, HTTP 401 bad ***, ok",
	},
	{
		name: "numeric error code", want: "HTTP 400 4012, HTTP 400, HTTP 400",
		data: sized(400, `{"errorCode": 4012}`) + sized(400, `{"errorCode":null,"a":"b"}`) + sized(400, `{"errorCode":40`),
	},

	{name: "garbage", data: "SSH-2.0-OpenSSH", want: failed(errNotHTTP)},
	{name: "bad status", data: "HTTP/1.1 2000 OK\r\n", want: failed(errNotHTTP)},
	{name: "TLS", data: "\x15\x03\x01\x00\x02", want: failed(errSpeaksTLS)},
	{name: "HTTP/2", data: "\x00\x00\x00\x04\x00", want: failed(errSpeaksHTTP2)},
	{name: "upgrade", data: "HTTP/1.1 101 Switching\r\n", want: failed(errSwitchedAway)},
	{name: "unasked", data: strings.Repeat(nginxReply, 4), want: "ok, ok, ok, " + failed(httphead.ErrUnasked)},
	{name: "endless line", data: statusOK + strings.Repeat("a", httphead.MaxField+1), want: failed(httphead.ErrTooLong)},
	{name: "endless headers", data: statusOK + strings.Repeat("A: 1\r\n", httphead.MaxSize/6), want: failed(httphead.ErrTooLong)},
	{name: "endless interim replies", data: strings.Repeat("HTTP/1.1 100\n\n", httphead.MaxSize/13), want: failed(httphead.ErrTooLong)},
	{name: "endless trailers", data: chunkedOK + "0\r\n" + strings.Repeat("A: 1\r\n", httphead.MaxSize/6), want: failed(httphead.ErrTooLong)},
	{name: "no colon", data: statusOK + "text\r\n", want: failed(errBadHeader)},
	{name: "huge length", data: statusOK + "Content-Length: 18446744073709551617\r\n", want: failed(errBadLength)},
	{name: "negative length", data: statusOK + "Content-Length: -1\r\n", want: failed(errBadLength)},
	{name: "two lengths", data: sized(200, "", "Content-Length: 1"), want: failed(errBadLength)},
	{name: "huge chunk", data: chunkedOK + "10000000000000000\r\n", want: failed(errBadChunk)},
	{name: "overlong chunk", data: chunkedOK + "1\r\nab\r\n", want: failed(errBadChunk)},
}

func TestHTTP1Replies(t *testing.T) {
	for _, c := range http1Cases {
		whole, bytewise := c.play(t), c.play(t, slices.Repeat([]int{1}, 1000)...)
		if whole != c.want || bytewise != c.want {
			t.Errorf("%s: got %q, and a byte at a time %q; want %q", c.name, whole, bytewise, c.want)
		}
	}
}

func TestHTTP1AnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkAnySplit(t, http1Cases) })
}

func FuzzHTTP1(f *testing.F) { fuzzReplies(f, http1Cases) }

// fuzzReplies holds that no input panics, and that its split makes no difference.
func fuzzReplies(f *testing.F, seeds []replyCase, flags ...string) {
	for _, c := range seeds {
		f.Add(c.data[:min(len(c.data), 500)], uint8(7))
	}
	reading := append(slices.Clip(flags), "cookies", "true", "location", "true", "expect-body", "ok")
	f.Fuzz(func(t *testing.T, data string, size uint8) {
		for _, c := range []replyCase{{data: data, flags: flags}, {data: data, flags: reading}} {
			if whole, split := c.play(t), c.play(t, slices.Repeat([]int{int(size) + 1}, 500)...); whole != split {
				t.Errorf("%v: got %q whole and %q split", c.flags, whole, split)
			}
		}
	})
}

func TestAChunkedReplyEndsWithItsLastByte(t *testing.T) {
	const reply = chunkedOK + "2\r\nok\r\n0\r\n\r\n"
	b := newBench(t, "http://h/").Send(1)
	for i := range len(reply) {
		if len(b.Events) > 0 {
			t.Fatalf("%v after %q", b.Events, reply[:i])
		}
		b.Receive(reply[i : i+1])
	}
	if got := b.Outcome(); got != "ok" {
		t.Errorf("got %q", got)
	}
}

func TestAnEndlessBodyIsNotKept(t *testing.T) {
	piece := strings.Repeat("x", 50_000)
	for _, head := range []string{statusOK + "Content-Length: 999999999999999\r\n\r\n", "HTTP/1.1 500 X\r\n\r\n", chunkedOK + "fffffffffff\r\n"} {
		b := newBench(t, "http://h/", "expect-body", "ok").Send(1).Receive(head)
		if n := testing.AllocsPerRun(100, func() { b.Receive(piece) }); n != 0 || len(b.Unread) > 0 || b.Err != nil {
			t.Errorf("%q: %v allocations, %d bytes kept, %v", head, n, len(b.Unread), b.Err)
		}
	}
}

func TestAMillionErrorCodesMakeFewCauses(t *testing.T) {
	b := newBench(t, "http://h/")
	for i := range 1000 {
		b.Send(1).Receive(sized(500, fmt.Sprintf(`{"errorCode":"E%d"}`, i)))
	}
	if causes := slices.Compact(b.Events); len(causes) != maxErrorCodes+1 || causes[maxErrorCodes] != "HTTP 500" {
		t.Errorf("got %q", causes)
	}
}

func TestARequestIsNotTurnedAwayForEver(t *testing.T) {
	b := newBench(t, "http://h/").Send(2)
	b.Find(2).Hops = maxHops
	if got := b.Receive(sized(200, "", "Connection: close")).Outcome(); !strings.HasSuffix(got, "keeps turning the request away") {
		t.Errorf("got %q", got)
	}
}

// varied are flags that take every path on which a request is put together.
var varied = []string{
	"path", "/items/{uuid}?n={seq}", "header", "X-User: {user}", "body", `{"n":{int:1..1M}}`,
	"cookies", "true", "expect-body", "ok", "fail-on-header", "X-Error",
}

func TestHTTP1AllocatesNothing(t *testing.T) {
	replies := nginxReply + chunkedOK + "2\r\nok\r\n0\r\n\r\n" + sized(500, `{"errorCode":"E"}`)
	for _, flags := range [][]string{nil, varied} {
		b := newBench(t, "http://h/", flags...).Send(1).Receive(sized(200, "ok", "Set-Cookie: a=1; Path=/"))
		n := testing.AllocsPerRun(1000, func() {
			b.Reset()
			b.Send(3).Receive(replies)
		})
		if got := b.Outcome(); n != 0 || got != "ok, ok, HTTP 500 E" {
			t.Errorf("%v: %v allocations for %q", flags, n, got)
		}
	}
}

func BenchmarkHTTP1(bm *testing.B) {
	for name, flags := range map[string][]string{"fixed": nil, "varied": varied[:6]} {
		bm.Run(name, func(bm *testing.B) {
			b := newBench(bm, "http://h/", flags...)
			for bm.Loop() {
				b.Reset()
				b.Send(1).Receive(nginxReply)
			}
		})
	}
}
