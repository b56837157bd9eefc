package redact

import (
	"html"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
)

// A Message is a request or a reply, as text.
type Message struct {
	Head string // a first line, and then "Name: value" lines
	Body string
	Note string // on what is left out
}

func (m Message) String() string {
	text := strings.TrimSpace(m.Head + "\n\n" + m.Body)
	if m.Note != "" {
		text += "\n[" + m.Note + "]"
	}
	return strings.TrimSpace(text)
}

var (
	markup = lazyregexp.New(`(?is)<(?:style|script)\b.*?(?:</(?:style|script)>|$)|<[^>]*(?:>|$)`)
	isPage = lazyregexp.New(`(?i)<(!doctype html|html|body|h1)\b`)
	// lastWord is bounded, so that a body without separators keeps most of its start.
	lastWord = lazyregexp.New(`[^\s",;&<>]{0,64}$`)
	formBody = lazyregexp.New(`^[\w.%\[\]-]+=\S*$`)
)

// FirstLine returns the first line of the head.
func (m Message) FirstLine() string {
	first, _, _ := strings.Cut(m.Head, "\n")
	return first
}

// Gist returns the body on one line, and only the words of a web page.
func (m Message) Gist() string {
	text := m.Body
	if isPage.MatchString(text) {
		text = html.UnescapeString(markup.ReplaceAllString(text, " "))
	}
	return strings.Join(strings.Fields(Clean(text)), " ")
}

// WholeWords drops the last word of a text that was cut short. The first few
// characters of a secret would not be recognised.
func WholeWords(text string) string {
	return strings.ToValidUTF8(text[:lastWord.FindStringIndex(text)[0]], "\ufffd")
}

// Exchange masks a request and its reply, and cleans each of their lines. What is
// found to be a secret in one place, such as a cookie, is hidden in all.
func Exchange(request, reply Message, files *Index, secrets []string) (Message, Message) {
	found := slices.DeleteFunc(slices.Concat(request.secrets(), reply.secrets()), func(s string) bool { return len(s) < shortSecret || CommonWord(s) })
	secrets = slices.Concat(secrets, found)
	for _, secret := range secrets {
		secrets = append(secrets, Clean(secret))
	}
	slices.Sort(secrets)
	secrets = slices.Compact(secrets)
	return request.masked(files, secrets), reply.masked(files, secrets)
}

// lines returns the lines of the head.
func (m Message) lines() []string {
	return strings.Split(strings.TrimSpace(cleanLines(m.Head)), "\n")
}

func (m Message) secrets() []string {
	lines, body := m.lines(), cleanLines(m.Body)
	secrets := slices.Concat(Values(lines[0], inFirstLine(lines[0])), Values(body, InText(body)))
	for _, line := range lines[1:] {
		secrets = append(secrets, HeaderSecrets(line)...)
	}
	return secrets
}

// inFirstLine finds the secrets in a request or status line. A second word starting with / is a URL.
func inFirstLine(line string) []Span {
	if at := strings.Index(line, " ") + 1; strings.HasPrefix(line[at:], "/") {
		path, _, _ := strings.Cut(line[at:], " ")
		return shifted(InURL(path), at)
	}
	return InText(line)
}

func (m Message) masked(files *Index, secrets []string) Message {
	// Hide known secrets first: masking a span could split one, and leave part of it showing.
	hide := func(text string, find func(string) []Span) string {
		text = Hide(text, secrets...)
		return Masked(text, find(text))
	}
	lines := m.lines()
	lines[0] = files.hideValues(hide(lines[0], inFirstLine), true)
	for i, line := range lines[1:] {
		if name, value, found := strings.Cut(hide(line, InHeader), ":"); found {
			lines[i+1] = name + ":" + files.hideValues(value, false)
		} else {
			lines[i+1] = files.hideValues(name, false)
		}
	}
	body := strings.TrimSpace(cleanLines(m.Body))
	return Message{Head: strings.Join(lines, "\n"), Body: files.hideValues(hide(body, InText), formBody.MatchString(body)), Note: m.Note}
}

// cleanLines is Clean for each line of a text.
func cleanLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Clean(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n")
}
