package visit

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/protocols/dial"
)

const (
	// MaxHAR is the size of the largest recording.
	MaxHAR = 2 << 30
	// maxReply is as much of a reply as a capture can look into.
	maxReply = 16 << 20
)

var (
	errNoEntries = errors.New("is not a HAR file: it has no list named log.entries")
	// ErrTooLarge follows the name of a file beyond MaxHAR.
	ErrTooLarge = errors.New("is larger than the limit of " + units.Bytes(int64(MaxHAR)) + ": record a shorter visit")
)

type harEntry struct {
	StartedDateTime string
	Time            json.Number
	ResourceType    string          `json:"_resourceType"`
	FromCache       json.RawMessage `json:"_fromCache"`
	FetchType       string          `json:"_fetchType"` // Safari's
	Request         struct {
		Method, URL string
		Headers     []harPair
		BodySize    json.Number
		PostData    struct {
			harContent
			Params []harPair
		}
	}
	Response struct {
		Status      json.Number
		Headers     []harPair
		RedirectURL string
		Content     harContent
	}
}

type harPair struct {
	Name, FileName, ContentType string
	Value                       harText
}

// A harText takes a number too, which some tools write for a header's value.
type harText string

func (t *harText) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = harText(data)
	return nil
}

type harContent struct{ MimeType, Text, Encoding string }

func (c harContent) text() string {
	if c.Encoding == "base64" {
		if data, err := base64.StdEncoding.DecodeString(c.Text); err == nil {
			return string(data)
		}
	}
	return c.Text
}

// ReadHAR holds one entry at a time, and keeps no static file's contents.
func ReadHAR(file traffic.File) ([]*Exchange, error) {
	text, err := file.Text()
	if err != nil {
		return nil, err
	}
	h := &harReader{source: text}
	h.Decoder = json.NewDecoder(h)
	if err := h.inside("log", '{', func() error { return h.inside("entries", '[', h.entries) }); err != nil {
		return nil, fmt.Errorf("%s %w", file.Name, h.explain(err))
	}
	return h.exchanges, nil
}

type harReader struct {
	*json.Decoder
	source    io.Reader
	size      int64
	lines     int // that the decoder has been given
	opened    bool
	exchanges []*Exchange
}

func (h *harReader) Read(p []byte) (int, error) {
	n, err := h.source.Read(p)
	h.lines += bytes.Count(p[:n], []byte("\n"))
	if h.size += int64(n); h.size > MaxHAR {
		return 0, ErrTooLarge
	}
	return n, err
}

// inside reads a JSON object to its end, and calls read inside the member called name,
// whose value must start with opening.
func (h *harReader) inside(name string, opening json.Delim, read func() error) error {
	expect := func(want json.Delim) error {
		token, err := h.Token()
		if err == nil && token != want {
			return errNoEntries
		}
		return err
	}
	if !h.opened {
		if h.opened = true; expect('{') != nil {
			return errNoEntries
		}
	}
	missing := errNoEntries
	for h.More() {
		key, err := h.Token()
		if err == nil && key != name {
			err = h.Decode(new(json.RawMessage))
		} else if err == nil {
			if missing, err = nil, expect(opening); err == nil {
				err = read()
			}
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(expect('}'), missing)
}

func (h *harReader) entries() error {
	for h.More() {
		var entry harEntry
		if err := h.Decode(&entry); err != nil {
			return err
		}
		if entry.Request.URL == "" {
			return fmt.Errorf("line %d: entry %d ends here without a request's URL", h.line(0), len(h.exchanges)+1)
		}
		h.exchanges = append(h.exchanges, entry.exchange())
	}
	_, err := h.Token()
	return err
}

// line returns the line number of the byte that is ahead bytes past the decoder's position.
func (h *harReader) line(ahead int) int {
	unread, _ := io.ReadAll(h.Buffered())
	return 1 + h.lines - bytes.Count(unread[min(ahead, len(unread)):], []byte("\n"))
}

func (h *harReader) explain(err error) error {
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		// The decoder has stopped before the value that holds the fault, and does not say where that is.
		unread, _ := io.ReadAll(h.Buffered())
		ahead := len(unread) - len(bytes.TrimLeft(unread, " \t\r\n"))
		if inner, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(unread, new(json.RawMessage))); ok && inner.Error() == bad.Error() {
			ahead = int(inner.Offset) - 1
		}
		return fmt.Errorf("line %d is not valid JSON: %w", h.line(ahead), bad)
	}
	if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(bad.Value, " ")
		return fmt.Errorf("line %d: in entry %d, which ends here, %s cannot be a JSON %s", h.line(0), len(h.exchanges)+1, cmp.Or(bad.Field, "the whole"), kind)
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("is cut short at line %d, after %s: export it again", h.lines+1, units.Plural(len(h.exchanges), "request"))
	case strings.Contains(err.Error(), "into Number"): // it would quote the text
		return fmt.Errorf("line %d: in entry %d, which ends here, a status, a time or a size is not a number", h.line(0), len(h.exchanges)+1)
	}
	return err
}

var nextCookie = lazyregexp.New(`, ([^\s=;,]+=)`)

func headersOf(pairs []harPair) (headers Headers) {
	for _, pair := range pairs {
		// Firefox joins the values of a repeated header with line breaks, and Safari with commas.
		values := string(pair.Value)
		if strings.EqualFold(pair.Name, "Set-Cookie") {
			values = nextCookie.ReplaceAllString(values, "\n$1")
		}
		for value := range strings.SplitSeq(values, "\n") {
			headers = append(headers, dial.Header{Name: strings.TrimSpace(pair.Name), Value: strings.TrimSpace(value)})
		}
	}
	return headers
}

func (e *harEntry) exchange() *Exchange {
	number := func(n json.Number) float64 { value, _ := n.Float64(); return min(max(value, 0), 1e9) }
	sent, reply := &e.Request.PostData, &e.Response
	x := &Exchange{
		Method: strings.ToUpper(cmp.Or(e.Request.Method, "GET")), URL: e.Request.URL, Headers: headersOf(e.Request.Headers), Body: sent.text(),
		kind: strings.ToLower(e.ResourceType), bodySize: int(number(e.Request.BodySize)),
		cached: bytes.HasPrefix(e.FromCache, []byte(`"`)) && len(e.FromCache) > 2 || strings.HasSuffix(e.FetchType, "Cache"),
		status: int(number(reply.Status)), replyHeaders: headersOf(reply.Headers),
	}
	x.start, _ = time.Parse(time.RFC3339, e.StartedDateTime) // without it there is no think time
	x.end = x.start.Add(time.Duration(number(e.Time) * float64(time.Millisecond)))
	x.bodySize = max(x.bodySize, int(number(json.Number(x.Headers.get("Content-Length")))))
	x.cached = x.cached && x.status != 304
	x.folded = e.FetchType != "" && x.Method == http.MethodGet && x.Body != ""
	x.replyType = strings.ToLower(cmp.Or(x.replyHeaders.get("Content-Type"), reply.Content.MimeType))
	if x.replyHeaders.get("Location") == "" && reply.RedirectURL != "" {
		x.replyHeaders = append(x.replyHeaders, dial.Header{Name: "Location", Value: reply.RedirectURL})
	}
	if x.Headers.get("Content-Type") == "" && sent.MimeType != "" && (x.Body != "" || sent.Params != nil) {
		x.Headers = append(x.Headers, dial.Header{Name: "Content-Type", Value: sent.MimeType})
	}
	if x.Body == "" {
		x.addParams(sent.Params)
	}
	if x.isStatic() {
		x.Headers, x.replyHeaders, x.kind = nil, nil, "image"
		x.URL = strings.Clone(x.URL[:min(len(x.URL), 2000)]) // a data: URL is the whole picture
	} else if body := reply.Content.text(); len(body) <= maxReply {
		x.replyBody = body
	}
	return x
}

// addParams makes the body of a form that was recorded only as its fields.
func (x *Exchange) addParams(params []harPair) {
	var fields []string
	for _, p := range params {
		if strings.Contains(x.Headers.get("Content-Type"), "multipart/") {
			x.Parts = append(x.Parts, Part{Name: p.Name, Value: string(p.Value), filename: p.FileName, contentType: p.ContentType, isFile: p.FileName != ""})
			continue
		}
		// Some tools leave them encoded.
		encode := func(text string) string {
			if strings.Contains(text, "%") {
				text = traffic.Unescape(text)
			}
			return url.QueryEscape(text)
		}
		fields = append(fields, encode(p.Name)+"="+encode(string(p.Value)))
	}
	x.Body = strings.Join(fields, "&")
}
