package visit

import (
	"encoding/base64"
	"html"
	"io"
	"mime"
	"mime/multipart"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/importer/traffic"
)

const maxNesting = 40

// A request is one that the browser made, cut into the values that may have to change.
type request struct {
	*Exchange
	number int // in the recording, and then in the plan
	path   *text
	fields []*field // its headers and its body

	longWords map[string]bool // of its reply, once they are needed

	offers   []*source // the secrets in its reply, whether or not they are used
	captures []*source
	check    string
	inLogin  bool
}

// A field is one setting of a request.
type field struct {
	option string
	name   string // of a header or a form's field
	text
	part Part
}

// A text is something that is sent, as it was recorded.
type text struct {
	raw   string
	slots []*slot
}

// A slot is the place of one value in a text.
type slot struct {
	from, to    int
	name, value string // the value is decoded
	place       place
	inner       []*slot // values within it, tried if the whole has no source
	source      *source // nil while it is sent as recorded
}

// A place says how a value is encoded.
type place int

const (
	inPlain place = iota // a header
	inForm
	inPart // of a multipart form, where -F gives some characters a meaning
	inPath // the slot's name is then the segment before it
	inQuery
	inString // a JSON string
	inNumber // a JSON number
	inXML
	inOther // a body of another kind, or a whole path
)

func (s *request) eachSlot(visit func(*slot)) {
	for _, slot := range s.path.slots {
		visit(slot)
	}
	for _, f := range s.fields {
		for _, slot := range f.slots {
			visit(slot)
		}
	}
}

var (
	// unwantedHeader matches the headers that knee writes itself, or that are specific to the
	// recorded browser session.
	unwantedHeader = lazyregexp.New(`(?i)^(:.*|host|content-length|connection|keep-alive|te|transfer-encoding|expect|upgrade.*|proxy-.*|cookie|` +
		`sec-.*|dnt|priority|pragma|cache-control|purpose|alt-used|x-client-data|x-devtools-.*|if-none-match|if-modified-since|if-range|` +
		`traceparent|tracestate|baggage|sentry-trace|newrelic|x-datadog-.*|x-b3-.*)$`)
	plainHeader = lazyregexp.New(`(?i)^(accept.*|user-agent|content-type|content-encoding|x-requested-with|range)$`)
	encodings   = []string{"gzip", "deflate", "br", "zstd"}
	word        = lazyregexp.New(`[\w+/.~-]{8,}=*`)
)

func (v *visit) newRequest(x *Exchange) *request {
	s := &request{Exchange: x, number: len(v.requests), path: parseResource(x.resource)}
	s.addBody()
	body := s.fields
	s.fields = nil
	for _, h := range x.Headers {
		// Where a sanitised export's token was put back more than once, the latest comes first.
		repeated := h.Is("Authorization") && h.Value != x.Headers.get(h.Name)
		ownType := h.Is("Content-Type") && (body == nil || body[0].option != "body")
		if !repeated && !ownType && !h.Omit && !unwantedHeader.MatchString(h.Name) && httpguts.ValidHeaderFieldName(h.Name) && httpguts.ValidHeaderFieldValue(h.Value) {
			v.addHeader(s, h.Name, h.Value)
		}
	}
	s.fields = append(s.fields, body...)
	return s
}

func (v *visit) addHeader(s *request, name, value string) {
	f := &field{option: "header", name: name, text: text{raw: value}}
	scheme, credentials, _ := strings.Cut(value, " ")
	login, notBase64 := base64.StdEncoding.DecodeString(credentials)
	switch name = strings.ToLower(name); {
	case name == "accept" && value == "*/*", name == "referer" && (s.reads() || s.Headers.get("Origin") != ""):
		return
	case name == "accept" && strings.HasPrefix(value, "text/html,"):
		f.raw = "text/html, */*;q=0.8"
	case name == "accept-encoding":
		f.raw = strings.Join(slices.DeleteFunc(slices.Clone(encodings), func(e string) bool { return !strings.Contains(value, e) }), ", ")
	case name == "origin" || name == "referer":
		// Servers check these against their own address. A referrer's path may hold a secret.
		if host, _ := traffic.SplitURL(value); host != "" {
			f.raw = value[:strings.Index(value, "://")+3] + host
			if slices.Contains(v.hosts, host) {
				f.slots = []*slot{{to: len(f.raw), source: &source{kind: builtIn, name: "target:origin"}}}
			}
			if name == "referer" {
				f.raw += "/"
			}
		}
	case name == "authorization" && strings.EqualFold(scheme, "Bearer"):
		f.option, f.text = "bearer", whole("bearer", strings.TrimSpace(credentials))
	case name == "authorization" && strings.EqualFold(scheme, "Basic") && notBase64 == nil && strings.Contains(string(login), ":"):
		f.option, f.text = "basic-auth", whole("basic-auth", string(login))
	case name == "authorization" && credentials != "":
		f.slots = []*slot{{from: len(scheme) + 1, to: len(value), name: name, value: credentials}}
	case !plainHeader.MatchString(name):
		f.text = whole(name, value)
	}
	if f.raw != "" {
		s.fields = append(s.fields, f)
	}
}

func whole(name, value string) text {
	return text{value, []*slot{{to: len(value), name: name, value: value, inner: wordsIn(value, 0, inPlain)}}}
}

// wordsIn makes slots in a text of unknown format: for the secrets that redact finds by name, and for long words.
func wordsIn(raw string, offset int, at place) (slots []*slot) {
	if len(raw) < 12 || !strings.ContainsAny(raw, " \"':=<?,") {
		return nil
	}
	add := func(from, to int, name string) {
		slots = append(slots, &slot{from: offset + from, to: offset + to, name: name, value: raw[from:to], place: at})
	}
	done := 0
	addWords := func(end int) {
		for _, found := range word.FindAllStringIndex(raw[done:end], -1) {
			add(done+found[0], done+found[1], "")
		}
	}
	for _, span := range redact.InText(raw) {
		// redact names a span "secret" or "path" when it only looks random.
		if (span.Name != "secret" || !redact.Random(raw[span.From:span.To])) && span.Name != "path" && span.From >= done {
			addWords(span.From)
			add(span.From, span.To, span.Name)
			done = span.To
		}
	}
	addWords(len(raw))
	return slots
}

var (
	segment   = lazyregexp.New(`[/;][^/;]+`)
	extension = lazyregexp.New(`\.[a-z]{2,4}$`)
	parameter = lazyregexp.New(`[?&](?:([^=&]*)=)?([^&]*)`)
)

func parseResource(resource string) *text {
	t := &text{raw: resource}
	path, _, _ := strings.Cut(resource, "?")
	previous := ""
	for _, at := range segment.FindAllStringIndex(path, -1) {
		s := &slot{from: at[0] + 1, to: at[1], name: previous, place: inPath}
		if name, _, named := strings.Cut(path[s.from:s.to], "="); named && path[at[0]] == ';' {
			s.from, s.name, s.place = s.from+len(name)+1, name, inQuery
		} else if suffix := extension.FindString(path[s.from:s.to]); len(suffix) < s.to-s.from && !strings.ContainsAny(path[s.from:s.to], "@%") {
			s.to -= len(suffix)
		}
		s.value = traffic.Unescape(strings.ReplaceAll(path[s.from:s.to], "+", "%2B"))
		t.slots, previous = append(t.slots, s), s.value
	}
	for _, at := range parameter.FindAllStringSubmatchIndex(resource[len(path):], -1) {
		s := &slot{from: len(path) + at[4], to: len(path) + at[5], place: inQuery}
		if at[2] >= 0 {
			s.name = traffic.Unescape(resource[len(path):][at[2]:at[3]])
		}
		s.value = traffic.Unescape(resource[s.from:s.to])
		t.slots = append(t.slots, s)
	}
	return t
}

func (s *request) addBody() {
	media, parameters, _ := mime.ParseMediaType(s.Headers.get("Content-Type"))
	parts, body := s.Parts, &field{option: "body", text: text{raw: s.Body}}
	if media == "multipart/form-data" && parts == nil {
		parts = readParts(s.Body, parameters["boundary"])
	}
	form := readForm(s.Body)
	switch {
	case parts != nil:
		for _, p := range parts {
			f := &field{option: "multipart", name: p.Name, part: p, text: text{raw: p.Value}}
			if !p.missing() && (!p.Written || strings.IndexAny(p.Value, "@<") != 0) {
				f.text = whole(p.Name, p.Value)
				f.slots[0].place = inPart
			}
			s.fields = append(s.fields, f)
		}
		return
	case s.BodyFile != "":
		body.raw = ""
	case s.Body == "":
		return
	case strings.IndexAny(strings.TrimSpace(s.Body), "{[") == 0 && gjson.Valid(s.Body):
		body.addJSON(gjson.Parse(s.Body), "", strings.Contains(media, "json"), 0)
	case media == "application/x-www-form-urlencoded" && form != nil:
		s.fields = form
		return
	case utf8.ValidString(s.Body):
		body.slots = wordsIn(s.Body, 0, inOther)
		for _, slot := range body.slots {
			if strings.HasSuffix(media, "xml") && slot.name != "" && !strings.Contains(slot.value, "<") && !inCDATA(s.Body[:slot.from]) {
				slot.value, slot.place = html.UnescapeString(slot.value), inXML
			}
		}
	}
	s.fields = []*field{body}
}

func inCDATA(before string) bool {
	return strings.LastIndex(before, "<![CDATA[") > strings.LastIndex(before, "]]>")
}

// readForm returns nil unless knee would write the same form again.
func readForm(body string) (fields []*field) {
	for pair := range strings.SplitSeq(body, "&") {
		name, value, named := strings.Cut(pair, "=")
		name, value = traffic.Unescape(name), traffic.Unescape(value)
		if !named || name == "" || strings.Contains(name, "=") || !utf8.ValidString(name+value) {
			return nil
		}
		f := &field{option: "form", name: name, text: whole(name, value)}
		f.slots[0].place, fields = inForm, append(fields, f)
	}
	return fields
}

func readParts(body, boundary string) (parts []Part) {
	reader := multipart.NewReader(strings.NewReader(body), boundary)
	for {
		p, err := reader.NextRawPart()
		if err == io.EOF { // a wrapped one means that the form is cut short
			return parts
		} else if err != nil || p.FormName() == "" || strings.Contains(p.FormName(), "=") {
			return nil
		}
		content, _ := io.ReadAll(p)
		parts = append(parts, Part{
			Name: p.FormName(), Value: string(content), filename: p.FileName(), contentType: p.Header.Get("Content-Type"),
			isFile: strings.Contains(p.Header.Get("Content-Disposition"), "filename="),
		})
	}
}

// missing reports whether the browser left an upload out of the recording, or corrupted it by storing it as text.
func (p Part) missing() bool {
	return p.filename != "" && (p.Value == "" || p.Value == "(binary)" || !utf8.ValidString(p.Value) || strings.ContainsAny(p.Value, "\x00\ufffd"))
}

var (
	// onlySecret matches the keys of objects that are one secret. Others, such as session, also hold plain data.
	onlySecret  = lazyregexp.New(`(?i)(password|passwd|passphrase|passcode|secret|` + redact.ShortPassword + `)s?$`)
	contentKey  = lazyregexp.New(`(?i)^(val(ue)?s?|text|raw|plain|content|key|code|first|second|new|old|current|confirm\w*)$`)
	describesIt = lazyregexp.New(`(?i)(type|kind|encoding|format|algorithm|name)$`)
)

// continuesSecret reports whether a member holds the secret that the key of its object names.
func continuesSecret(outer, key string) bool {
	if onlySecret.MatchString(outer) {
		return !passwordName.MatchString(key) && !describesIt.MatchString(key) && !userNames[0].MatchString(key)
	}
	return contentKey.MatchString(key) && traffic.MayBeSecret(outer)
}

// addJSON makes a slot of each string and number, under the name of the nearest member.
func (t *text) addJSON(value gjson.Result, name string, declared bool, depth int) {
	s := &slot{from: value.Index, to: value.Index + len(value.Raw), name: name, value: value.Raw, place: inNumber}
	switch {
	case value.Type == gjson.JSON && depth < maxNesting:
		value.ForEach(func(key, inner gjson.Result) bool {
			switch {
			case key.Type != gjson.String, strings.HasPrefix(strings.ToLower(name), "credential") && len(key.Str) < 3:
				t.addJSON(inner, name, declared, depth+1)
			case strings.EqualFold(key.Str, "id") && name != "" && !genericKey.MatchString(name):
				t.addJSON(inner, name+"_id", declared, depth+1)
			case key.Str == "value" && value.Get("name").Str != "":
				t.addJSON(inner, value.Get("name").Str, declared, depth+1)
			case continuesSecret(name, key.Str):
				t.addJSON(inner, key.Str+"_"+name, declared, depth+1)
			default:
				t.addJSON(inner, key.Str, declared, depth+1)
			}
			return true
		})
		return
	case value.Type == gjson.JSON:
		t.slots = append(t.slots, wordsIn(value.Raw, value.Index, inOther)...)
		return
	case value.Type == gjson.String:
		s.from, s.to, s.value, s.place = s.from+1, s.to-1, value.Str, inString
		s.inner = wordsIn(t.raw[s.from:s.to], s.from, inOther)
	case value.Type != gjson.Number:
		return
	}
	if !declared {
		s.place = inOther
	}
	t.slots = append(t.slots, s)
}
