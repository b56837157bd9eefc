package http

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/template"
)

const (
	maxURLGroups = 1000
	maxURL       = 64 << 10
)

var (
	methodWord = regexp.MustCompile(`^(?:[A-Z][A-Z-]{2,19}|(?i:get|head|post|put|patch|delete|options))$`)
	columnName = regexp.MustCompile(`(?i)^"?(url|uri|path|address|link|loc)s?"?$`)
)

// A urlFile is a list of requests, one to a line.
type urlFile struct {
	groups []*urlGroup
	// Each line's path and the index of its group, in file order.
	paths   template.List
	groupOf []uint16

	host     string // that its URLs name
	hostLine int
}

// A urlGroup is the lines that have one heading and one method, and so one row of figures.
type urlGroup struct {
	urlGroupKey
	paths template.List
}

type urlGroupKey struct{ heading, method string }

// parseURLFile's errors quote no line, which may hold a secret.
func parseURLFile(text, usualMethod string) (*urlFile, error) {
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	f, indexes := new(urlFile), map[urlGroupKey]int{}
	var key urlGroupKey
	number := 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\x1a' })
		switch {
		case line == "" || line[0] == '#' || strings.HasPrefix(line, "```") || f.groups == nil && columnName.MatchString(line):
			continue
		case line[0] == '[' && strings.HasSuffix(line, "]") && !strings.Contains(line, "://"):
			key.heading = strings.TrimSpace(line[1 : len(line)-1])
			continue
		}
		method, path, err := f.parseLine(line, number)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		key.method = cmp.Or(method, usualMethod)
		index, known := indexes[key]
		if !known {
			if index = len(f.groups); index == maxURLGroups {
				return nil, fmt.Errorf("line %d: a file may have %d headings and methods", number, maxURLGroups)
			}
			indexes[key], f.groups = index, append(f.groups, &urlGroup{urlGroupKey: key})
		}
		f.groups[index].paths.Add(path)
		f.paths.Add(path)
		f.groupOf = append(f.groupOf, uint16(index))
	}
	if f.groups == nil {
		return nil, errors.New("has no URL: write a URL or a path on each line")
	}
	return f, nil
}

// parseLine reads [METHOD] URL, which may be quoted or end as a request line does.
func (f *urlFile) parseLine(line string, number int) (method, path string, err error) {
	if len(line) > maxURL {
		return "", "", errors.New("a line may have 64 KB")
	}
	if inner, quoted := strings.CutPrefix(line, `"`); quoted && strings.HasSuffix(inner, `"`) {
		line = strings.ReplaceAll(inner[:len(inner)-1], `""`, `"`)
	}
	words := strings.Fields(line)
	if len(words) > 1 && (words[0] == "GET" || methodWord.MatchString(words[0])) {
		if method, err = parseMethod(words[0]); err != nil {
			return "", "", err
		}
		words = words[1:]
	}
	if len(words) > 1 && (words[1][0] == '#' || len(words) == 2 && strings.HasPrefix(words[1], "HTTP/")) {
		words = words[:1]
	}
	if len(words) != 1 {
		return "", "", errors.New("expected a URL or a path, with a method before it at most: write a space in a URL as %20, and # before a title")
	}
	path, _, _ = strings.Cut(words[0], "#")
	if !strings.HasPrefix(path, "/") {
		if path, err = f.withoutHost(path, number); err != nil {
			return "", "", err
		}
	}
	return method, escapeBeyondASCII(path), nil
}

// withoutHost refuses a second site, whose paths would mean nothing to the target.
func (f *urlFile) withoutHost(url string, number int) (path string, err error) {
	scheme, rest, _ := strings.Cut(url, "://")
	if !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") || rest == "" {
		return "", errors.New("begin a path with /, a URL with http:// or https://, and a title with #")
	}
	host := rest
	if end := strings.IndexAny(rest, "/?"); end >= 0 {
		host, path = rest[:end], rest[end:]
	}
	if strings.Contains(host, "@") {
		return "", errors.New("the URL has a login: take it out, and give it with --basic-auth")
	}
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	if host = strings.TrimPrefix(strings.ToLower(host), "www."); f.host == "" {
		f.host, f.hostLine = host, number
	} else if host != f.host {
		return "", fmt.Errorf("it names %.60s, and line %d names %.60s, but all requests go to the target: keep one host, or only the paths",
			redact.Clean(host), f.hostLine, redact.Clean(f.host))
	}
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	return path, nil
}

// escapeBeyondASCII encodes only the bytes that no request line may have.
func escapeBeyondASCII(path string) string {
	if !strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return path
	}
	var escaped []byte
	for _, c := range []byte(path) {
		if c <= ' ' || c > '~' {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

// under returns the groups under a heading. A file without headings has all of its lines under any.
func (f *urlFile) under(heading string) []*urlGroup {
	if f.groups[len(f.groups)-1].heading == "" {
		return f.groups
	}
	return slices.DeleteFunc(slices.Clone(f.groups), func(g *urlGroup) bool { return g.heading != heading })
}
