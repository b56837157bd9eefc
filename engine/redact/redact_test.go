package redact

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestLine(t *testing.T) {
	for _, c := range []struct{ text, secret, want string }{
		{"\x1b[31mred\x1b[0m \x1b]0;title\a!", "", "red !"},
		{"two\nlines\u202e\x00\u009b", "", "two lines"},
		{"bad \xff byte, µs 日本", "", "bad \ufffd byte, µs 日本"},
		{"no p@ss word, nor p%40ss+word or p@ss%20word", "p@ss word", "no ***, nor *** or ***"},
		{"split hun\x00ter2", "hunter2", "split ***"},
		{"a password of a", "a", "*** password of ***"},
		{strings.Repeat("x", maxLine-4) + "hunter2", "hunter2", strings.Repeat("x", maxLine-4) + Mask},
		{strings.Repeat("é", 500), "", strings.Repeat("é", maxLine-1) + "…"},
	} {
		if got := Line(c.text, c.secret); got != c.want {
			t.Errorf("Line(%q, %q) = %q, want %q", c.text, c.secret, got, c.want)
		}
	}
}

func TestURL(t *testing.T) {
	for _, c := range []struct{ raw, want, secret string }{
		{"redis://:hunter2@cache:6380/0", "redis://:***@cache:6380/0", "hunter2"},
		{"redis://hunter2@cache", "redis://***@cache", "hunter2"},
		{"redis://:a/b#c?d=@cache", "redis://:***@cache", "a/b#c?d="},
		{"redis://:12/ab=@cache", "redis://:***@cache", "12/ab="},
		{"REDISS://ab/cd=@cache", "REDISS://***@cache", "ab/cd="},
		{"redis://:a@b/c@cache", "redis://:***@cache", "a@b/c"},
		{"redis://:hunter2", "redis://:***", "hunter2"},
		{"redis://cache:6380,password=a/b=,ssl=True", "redis://cache:6380,password=***,ssl=True", "a/b="},
		{"redis+unix:///run/a@b.sock", "redis+unix:///run/a@b.sock", ""},
		{"ws://me:p%40ss@[::1]:8000-8010/ws", "ws://me:***@[::1]:8000-8010/ws", "p@ss"},
		{"http://me:secret@host/", "http://me:***@host/", "bWU6c2VjcmV0"},
		{"me:secret@host", "me:***@host", "secret"},
		{"http://host/?a=1&access_token=abc%2Fd&sig=xyz", "http://host/?a=1&access_token=***&sig=***", "abc/d"},
		{"http://host:80/@me?mail=a@b&author=x&keyword=y", "http://host:80/@me?mail=a@b&author=x&keyword=y", ""},
	} {
		if got := URL(c.raw); got != c.want {
			t.Errorf("URL(%q) = %q, want %q", c.raw, got, c.want)
		}
		if got := URLSecrets(c.raw); slices.Contains(got, c.secret) != (c.secret != "") {
			t.Errorf("URLSecrets(%q) = %q, want %q among them", c.raw, got, c.secret)
		}
	}
}

func TestHeader(t *testing.T) {
	for line, want := range map[string][]string{
		"Authorization: Bearer abcd": {"Bearer abcd", "abcd"},
		"cookie: a=1; id=s3cret":     {"a=1; id=s3cret", "s3cret"},
		"X-Api-Key:abcd":             {"abcd"},
		"Idempotency-Key: abcd":      nil,
	} {
		if got := HeaderSecrets(line); !slices.Equal(got, want) {
			t.Errorf("HeaderSecrets(%q) = %q, want %q", line, got, want)
		}
		if got := Header(line); strings.HasSuffix(got, Mask) != (want != nil) {
			t.Errorf("Header(%q) = %q", line, got)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add("redis://u:p@h?token=\x1b[2J\xff", "p")
	f.Add("\xeb", "\xef") // a secret that is the first byte of U+FFFD
	f.Fuzz(func(t *testing.T, text, secret string) {
		for _, got := range []string{Line(text, secret), Cut(URL(text), maxLine)} {
			if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || utf8.RuneCountInString(got) > maxLine {
				t.Errorf("%q is not safe", got)
			}
		}
	})
}
