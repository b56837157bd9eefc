package cookie

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2026, 6, 9, 12, 0, 0, 0, time.UTC)

func at(text string) URL {
	u, _ := url.Parse(text)
	return URL{Host: u.Hostname(), Path: []byte(u.RequestURI()), Secure: u.Scheme == "https", Backend: u.Fragment == "backend"}
}

func TestWhatIsSentBack(t *testing.T) {
	const shop = "http://www.shop.com/app/page?next=/a/b"
	for _, c := range []struct{ set, from, given, to, want string }{
		{set: `app:sess=1|cart[id]=2|prefs={"a":1}|list="a\054b"|city=Zürich`, want: `app:sess=1; cart[id]=2; prefs={"a":1}; list="a\054b"; city=Zürich`},
		{set: " a b = c, d=e ;HttpOnly|empty=", want: "a b=c, d=e; empty="},
		{set: "bare|=nameless|a=\r1|big=" + strings.Repeat("x", maxSize)},
		{set: "a=1|b=1|a=2|A=3", want: "a=2; b=1; A=3"},
		{set: "a=1; Path=/|a=2|b=3; path=/app/page|c=4; Path=/ap|d=5; Path=/x; Path=x", want: "b=3; a=2; d=5; a=1"},
		{set: "a=1", to: "http://www.shop.com/apple"},
		{set: "a=1|a=; Max-Age=0|b=1; max-age=-1|c=1; Max-Age=1|d=1; Max-Age=1x|e=1; Max-Age=99999999999999999999", want: "d=1; e=1"},
		{set: "a=1; Max-Age=9; Expires=1 Jan 1970 0:0:0|b=1; Expires=1 Jan 1970 0:0:0|c=1; Expires=never", want: "a=1; c=1"},
		{set: "a=1|b=1; Domain=.SHOP.com|c=1; Domain=com|d=1; Domain=hop.com", to: "http://api.shop.com/app", want: "b=1"},
		{set: "a=1; Domain=other.com|b=1; Domain=com|c=1; Domain=hop.com|d=1; Secure"},
		{set: "a=1; Domain=co.uk", from: "http://shop.co.uk/", to: "http://other.co.uk/"},
		{set: "a=1; Domain=0.0.1|b=1; Domain=10.0.0.1", from: "http://10.0.0.1/", to: "http://10.0.0.1/", want: "b=1"},
		{set: "a=1; Secure", to: "https://www.shop.com/app", want: "a=1"},
		{set: "a=1; Secure", from: "http://127.0.0.1/", to: "http://127.0.0.1/", want: "a=1"},
		{set: "a=1; Domain=other.com; Secure", from: shop + "#backend", want: "a=1"},
		{set: "a=1; Domain=other.com", from: shop + "#backend", to: "http://other.com/app"},
		{set: "a=1; Secure", from: "https://www.shop.com/#backend", to: shop + "#backend"},
		{set: "a=new|b=; Max-Age=0|c=new; Path=/other", given: "a=old;b=old; c=old;", want: "a=new; c=old"},
	} {
		if c.from == "" {
			c.from = shop
		}
		if c.to == "" {
			c.to = shop
		}
		var jar Jar
		for header := range strings.SplitSeq(c.set, "|") {
			jar.Set([]byte(header), at(c.from), noon)
		}
		if got := string(jar.Append([]byte(">"), []byte(c.given), at(c.to), noon.Add(time.Second))); got != ">"+c.want {
			t.Errorf("after %.90q: got %q, want %q", c.set, got[1:], c.want)
		}
	}
}

func TestDates(t *testing.T) {
	for text, valid := range map[string]bool{
		"Tue, 09 Jun 2026 12:00:00 GMT": true, "Tuesday, 09-Jun-26 12:00:00 GMT": true, "Tue Jun  9 12:00:00 2026": true,
		"12:0:0 2026 9th JUNE": true, "31 Jun 2026 12:00:00": false, "9 Jun 2026 12:60:00": false, "9 Jun 2026": false,
		"9 Jun 1600 12:00:00": false, "Jun 2026 12:00:00": false, "": false,
	} {
		if got, ok := parseDate([]byte(text)); ok != valid || ok && !got.Equal(noon) {
			t.Errorf("%q: got %v, %v", text, got, ok)
		}
	}
}

func TestFullJarKeepsTheSessionAndTheNewest(t *testing.T) {
	var jar Jar
	u := at("http://h/app/")
	jar.Set([]byte("session=1; Path=/"), u, noon)
	for i := range 200 {
		jar.Set(fmt.Appendf(nil, "nonce%d=1", i), u, noon)
		jar.Set(fmt.Appendf(nil, "gone%d=; Max-Age=0", i), u, noon)
	}
	if got := string(jar.Append(nil, nil, u, noon)); !strings.HasSuffix(got, "nonce199=1; session=1") || strings.Count(got, "=") != maxCookies {
		t.Error(got)
	}
}

func TestRenewingAndSendingAllocateNothing(t *testing.T) {
	var jar Jar
	u, buf, given := at("https://www.shop.com/"), make([]byte, 0, 99), []byte("a=0; b=1")
	header := []byte("a=1; Domain=shop.com; Path=/; Secure; Expires=Tue, 09 Jun 2099 12:00:00 GMT")
	if n := testing.AllocsPerRun(10, func() { jar.Set(header, u, noon); buf = jar.Append(buf[:0], given, u, noon) }); n > 0 || string(buf) != "a=1; b=1" {
		t.Errorf("%v allocations for %q", n, buf)
	}
}

func TestASlidingCookieLivesOnAndTheOldJarStaysAsItWas(t *testing.T) {
	u, header := at("http://h/"), []byte("a=1; Max-Age=100")
	first := (*Jar)(nil).With(header, u, noon)
	jar, copies := first, 0
	for d := time.Duration(0); d < 300*time.Second; d += 10 * time.Millisecond {
		if next := jar.With(header, u, noon.Add(d)); next != jar {
			jar, copies = next, copies+1
		}
	}
	late := noon.Add(398 * time.Second)
	if got, old := jar.Append(nil, nil, u, late), first.Append(nil, nil, u, late); string(got) != "a=1" || len(old) > 0 || copies > 310 {
		t.Errorf("got %q, and from the first jar %q, after %d copies", got, old, copies)
	}
}
