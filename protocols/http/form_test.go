package http

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	nethttp "net/http"
	"slices"
	"testing"

	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

// writeFiles moves to a new directory, which has each name with the text that follows it.
func writeFiles(t *testing.T, pairs ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for pair := range slices.Chunk(pairs, 2) {
		testrig.WriteIn(t, ".", pair[0], pair[1])
	}
}

func TestURLEncodedForms(t *testing.T) {
	got := newBench(t, "http://h", "header", "Content-Type: application/json",
		"form", "a b=c&d=é {choice:x+y}", "form", "n={seq}", "form", "n=", "form", "to=@me").Send(1).Written
	const want = "POST /|Host: h|Content-Type: application/x-www-form-urlencoded|Content-Length: 40||a+b=c%26d%3D%C3%A9+x%2By&n=1&n=&to=%40me"
	if oneLine(string(got)) != want {
		t.Errorf("got %s", oneLine(string(got)))
	}
}

func TestMultipartForms(t *testing.T) {
	writeFiles(t, "a.png", "\x89{seq}\r\n", "note", "{seq}")
	for field, want := range map[string]string{
		"n={seq}; x":                  `n "" "" "1; x"`,
		"f=@a.png":                    `f "a.png" "image/png" "\x89{seq}\r\n"`,
		"f=<note":                     `f "" "" "{seq}"`,
		`f=@note;filename={seq}".bin`: `f "1%22.bin" "application/octet-stream" "{seq}"`,
		`f=@"note";type=text/csv; charset=utf-8;filename="a;b"`: `f "a;b" "text/csv; charset=utf-8" "{seq}"`,
		`j={"a":{choice:x}};type=application/json`:              `j "" "application/json" "{\"a\":\"x\"}"`,
		`q="@a \"b\";type=c"`:                                   `q "" "" "@a \"b\";type=c"`,
	} {
		request, err := nethttp.ReadRequest(bufio.NewReader(bytes.NewReader(newBench(t, "http://h", "multipart", field).Send(1).Written)))
		testrig.Check(t, err)
		parts, err := request.MultipartReader()
		testrig.Check(t, err)
		p, err := parts.NextPart()
		testrig.Check(t, err)
		content, err := io.ReadAll(p)
		if got := fmt.Sprintf("%s %q %q %q", p.FormName(), p.FileName(), p.Header.Get("Content-Type"), content); got != want || err != nil {
			t.Errorf("%s\n got %s, %v\nwant %s", field, got, err, want)
		}
	}
}

func TestBadForms(t *testing.T) {
	writeFiles(t, "file", "--"+defaultBoundary)
	loadtest.Refuses(t, Protocol, "http://h", map[string][]string{
		"NAME=VALUE":          {"form", "a"},
		"only one of":         {"form", "a=1", "body", "b"},
		"use -F":              {"form", "a=@file"},
		"cannot read missing": {"multipart", "a=@missing"},
		"no file is named":    {"multipart", "a=@"},
		"holds the boundary":  {"multipart", "a=@file"},
		"line break":          {"multipart", "a=b;type=c\r\nd: e"},
	})
}

func TestRawPlaceholdersMakePaths(t *testing.T) {
	writeFiles(t, "links.csv", "link\n/a/b?c=%2F&d\na b\nhttps://other/c#top\nhttp://other?q\n")
	got := oneLine(string(newBench(t, "http://h", "data", "links.csv", "path", "{raw:link}").Send(4).Written))
	if want := "GET /a/b?c=%2F&d|Host: h||GET /a%20b|Host: h||GET /c|Host: h||GET /?q|Host: h||"; got != want {
		t.Errorf("got %s", got)
	}
}
