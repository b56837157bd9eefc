package visit

import (
	"cmp"
	"fmt"
	"html"
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	nethtml "golang.org/x/net/html"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/importer/traffic"
)

// The kinds of source beside those of a capture, which are json, header, cookie, regex and form.
const (
	formula   = "formula"   // a variable computed by a set: expression
	builtIn   = "built-in"  // a placeholder or a column
	reference = "reference" // a variable of the environment
)

// A source is where a value comes from when the visit is made again.
type source struct {
	request        *request // whose reply has the value; nil if none has
	kind, selector string
	last           bool    // it is the last of several that the selector finds
	parent         *source // of a formula, whose selector has %s for its name
	fallback       string  // a reference, for a capture that is a guess

	value    string
	key      string   // what the reply calls it
	things   []string // the entities that it may be the ID of, as from entityOf
	inList   bool
	isString bool

	name  string
	users []*request
}

func (v *visit) want(s *slot) {
	v.wanted[s.value] = s.value != ""
	for _, inner := range s.inner {
		v.want(inner)
	}
}

// offer records a reply's value as a candidate source, if some request sends it or it may be a renewed token.
func (v *visit) offer(found source) {
	const enough = 2000 // sources kept per value: one such as 1 is everywhere
	if v.wanted[found.value] && len(v.sources[found.value]) < enough {
		v.sources[found.value] = append(v.sources[found.value], &found)
	}
	if !found.inList && found.renews() {
		found.request.offers = append(found.request.offers, &found)
	}
}

var dullHeader = lazyregexp.New(`(?i)^(content-(length|type|encoding)|date|age|expires|last-modified|server|vary|status|:.*|x-ratelimit.*|access-control-.*)$`)

func (v *visit) index(s *request) {
	for _, h := range s.replyHeaders {
		if !h.Is("Set-Cookie") {
			if !dullHeader.MatchString(h.Name) && h.Value == s.replyHeaders.get(h.Name) {
				v.offer(source{request: s, kind: "header", selector: h.Name, key: h.Name, value: h.Value})
			}
			continue
		}
		pair, _, _ := strings.Cut(h.Value, ";")
		name, value, _ := strings.Cut(pair, "=")
		v.offerCookie(source{request: s, kind: "cookie", selector: name, key: name, value: value})
	}
	switch body := strings.TrimPrefix(s.replyBody, "\ufeff"); {
	case gjson.Valid(body):
		v.indexJSON(s, gjson.Parse(body), nil, "", "", false)
	case strings.Contains(body, "<"):
		v.indexPage(s)
	}
}

// offerCookie offers it decoded too, as scripts send it.
func (v *visit) offerCookie(cookie source) {
	v.offer(cookie)
	if plain, err := url.PathUnescape(cookie.value); err == nil && plain != cookie.value {
		v.offer(source{request: cookie.request, kind: formula, selector: "fromURL(%s)", parent: &cookie, key: cookie.key, value: plain})
	}
}

var (
	plainKey   = lazyregexp.New(`^[A-Za-z_]\w*$`)
	genericKey = lazyregexp.New(`(?i)^(data|results?|edges|nodes?|rows|content|list|value|records|hits|payload|input|variables|attributes)$`)
	ownPage    = lazyregexp.New(`(?i)^(me|self|profile|whoami|account|login|signin|session)$`)
)

// indexJSON is given the path to a value, the name of the nearest member, and that of the one around it.
func (v *visit) indexJSON(s *request, value gjson.Result, path []string, key, outer string, inList bool) {
	if value.Type == gjson.String || value.Type == gjson.Number {
		text := cmp.Or(value.Str, strings.Trim(value.Raw, `"`))
		if v.wanted[text] || !inList && len(text) >= 8 && len(path) <= 3 {
			found := source{request: s, kind: "json", selector: "$" + strings.Join(path, ""), key: key, value: text, inList: inList, isString: value.Type == gjson.String}
			found.things = thingsOf(s, key, outer)
			v.offer(found)
		}
		return
	}
	if value.Type != gjson.JSON || len(path) == maxNesting {
		return
	}
	// What a write has added to a list is at its end, however long the list has grown.
	last := -1
	if value.IsArray() && !s.reads() {
		last = int(value.Get("#").Int()) - 1
	}
	value.ForEach(func(member, inner gjson.Result) bool {
		switch name, index := member.Str, int(member.Num); {
		case member.Type != gjson.String && index == last:
			v.indexJSON(s, inner, append(path, "[-1]"), key, outer, true)
		case member.Type != gjson.String:
			v.indexJSON(s, inner, append(path, "["+strconv.Itoa(index)+"]"), key, outer, true)
		case len(name) > 3 && traffic.IsID(name) && (len(name) >= 16 || !plainKey.MatchString(name)):
			v.indexJSON(s, inner, append(path, ".*"), key, outer, true)
		case plainKey.MatchString(name):
			v.indexJSON(s, inner, append(path, "."+name), name, key, inList)
		default:
			v.indexJSON(s, inner, append(path, "["+string(gjson.AppendJSONString(nil, name))+"]"), name, key, inList)
		}
		return true
	})
}

// thingsOf returns the entities that a key's value may identify. orderId names one itself; for
// a plain id it comes from the enclosing key or the request's path.
func thingsOf(s *request, key, outer string) (things []string) {
	if thing := entityOf(key); thing != "" {
		return []string{thing}
	}
	if outer != "" && !genericKey.MatchString(outer) {
		if things = []string{entityOf(outer)}; things[0] != "item" {
			return things
		}
	}
	for _, segment := range slices.Backward(strings.Split(traffic.Shape(s.resource), "/")) {
		if segment != "" && !strings.Contains(segment, "{") {
			if things = slices.Insert(things, 0, entityOf(segment)); ownPage.MatchString(segment) {
				things = append([]string{"user"}, append(things, "customer", "account")...)
			}
			break
		}
	}
	return things
}

// indexPage finds a page's inputs and meta tags as a capture's form does.
func (v *visit) indexPage(s *request) {
	values, tokens, inSelect := map[string][]string{}, nethtml.NewTokenizer(strings.NewReader(s.replyBody)), ""
	var names []string
	defaults := map[string]string{} // what is checked or selected
	for kind := tokens.Next(); kind != nethtml.ErrorToken; kind = tokens.Next() {
		if kind == nethtml.EndTagToken && tokens.Token().Data == "select" {
			inSelect = ""
		}
		if kind != nethtml.StartTagToken && kind != nethtml.SelfClosingTagToken {
			continue
		}
		tag, name, value, chosen := tokens.Token(), "", "", false
		for _, attribute := range tag.Attr {
			switch attribute.Key {
			case "name":
				name = attribute.Val
			case "value", "content":
				value = attribute.Val
			case "checked", "selected":
				chosen = true
			}
		}
		switch tag.Data {
		case "select":
			inSelect = name
			continue
		case "option":
			name = inSelect
		case "input", "button", "meta":
		default:
			continue
		}
		if values[name] == nil {
			names = append(names, name)
		}
		values[name] = append(values[name], value)
		if _, has := defaults[name]; chosen && !has {
			defaults[name] = value
		}
	}
	for _, name := range names {
		// A form capture can pick only the default, which is otherwise the first value, or the last. The others are left to a regular expression.
		all := values[name]
		first, has := defaults[name]
		if !has {
			first = all[0]
		}
		found := source{request: s, kind: "form", selector: name, key: name, value: first, things: thingsOf(s, name, "")}
		if name == "" {
			continue
		}
		found.inList = slices.ContainsFunc(all, func(value string) bool { return value != all[0] })
		if v.offer(found); all[len(all)-1] != first {
			found.value, found.last = all[len(all)-1], true
			v.offer(found)
		}
	}
}

// A spelling is a value as a reply may have it, with the function that decodes it.
type spelling struct{ text, decode string }

func spellings(value string) []spelling {
	return slices.CompactFunc([]spelling{{value, "%s"}, {url.QueryEscape(value), "fromURL(%s)"}, {value, ""}, {html.EscapeString(value), "fromHTML(%s)"}},
		func(a, b spelling) bool { return a.text == b.text })
}

func isWordByte(c byte) bool {
	return c == '_' || c == '-' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func longWords(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r >= utf8.RuneSelf || !isWordByte(byte(r)) }) {
			if len(word) >= 8 && !yield(word) {
				return
			}
		}
	}
}

// mayHave keeps only the requests whose replies can contain a value, by an index of their long words.
// Without it, a recording that signs each request would rescan every reply for each signature.
func mayHave(requests []*request, value string) []*request {
	var marks []string
	for _, spelt := range spellings(value) {
		words := slices.Collect(longWords(spelt.text))
		if words == nil {
			return requests
		}
		marks = append(marks, words[0])
	}
	return slices.DeleteFunc(slices.Clone(requests), func(s *request) bool {
		if s.longWords == nil {
			s.longWords = map[string]bool{}
			for _, h := range append(Headers{{Value: s.replyBody}}, s.replyHeaders...) {
				for word := range longWords(h.Value) {
					s.longWords[word] = true
				}
			}
		}
		return !slices.ContainsFunc(marks, func(mark string) bool { return s.longWords[mark] })
	})
}

// occurrences returns the first few places where a value stands alone behind a prefix.
func occurrences(text, prefix, value string) (places []int) {
	for from := 0; len(places) < 10; {
		at := strings.Index(text[from:], prefix+value)
		if at < 0 {
			break
		}
		at += from + len(prefix)
		from = at + len(value)
		if (at == 0 || !isWordByte(text[at-1])) && (from == len(text) || !isWordByte(text[from])) {
			places = append(places, at)
		}
	}
	return places
}

// search looks for a value within the text of a request's headers and body.
func (v *visit) search(s *request, prefix, value string) *source {
	for _, spelt := range spellings(value) {
		for _, h := range s.replyHeaders {
			if h.Is("Set-Cookie") || dullHeader.MatchString(h.Name) || h.Value != s.replyHeaders.get(h.Name) {
				continue
			}
			for _, at := range occurrences(h.Value, prefix, spelt.text) {
				if cut := v.splitExpr(h.Value, at, spelt.text); cut != "" && spelt.decode != "" {
					return &source{request: s, kind: formula, selector: fmt.Sprintf(spelt.decode, cut), value: value, parent: s.header(h.Name)}
				}
			}
		}
		for _, at := range occurrences(s.replyBody, prefix, spelt.text) {
			found := &source{request: s, kind: "regex", selector: v.pattern(s.replyBody, at, spelt.text), value: spelt.text}
			switch {
			case found.selector == "" || spelt.decode == "":
			case spelt.text == value:
				return found
			default:
				return &source{request: s, kind: formula, selector: spelt.decode, value: value, parent: found}
			}
		}
	}
	return nil
}

// header returns the one source for a header of the request's reply.
func (s *request) header(name string) *source {
	if i := slices.IndexFunc(s.captures, func(c *source) bool { return c.kind == "header" && strings.EqualFold(c.selector, name) }); i >= 0 {
		return s.captures[i]
	}
	return &source{request: s, kind: "header", selector: name, key: name, value: s.replyHeaders.get(name)}
}

var anyWord = lazyregexp.New(`[\w-]+`)

// leftBoundary returns the text just before position at, as the left boundary for a capture. It
// reaches back only as far as the text is the same for every user.
func (v *visit) leftBoundary(text string, at int) string {
	start := max(at-48, 0)
	before := text[start:at]
	from := max(strings.LastIndexAny(before, "\r\n")+1, strings.LastIndexByte(before, '<'))
	for _, found := range anyWord.FindAllStringIndex(before, -1) {
		word := before[found[0]:found[1]]
		_, sent := v.settled[word]
		if cut := found[0] == 0 && start > 0; cut || sent || strings.ContainsAny(word, "0123456789") || redact.Random(word) {
			from = max(from, found[1])
		}
	}
	for _, secret := range v.Secrets {
		if i := strings.LastIndex(text[max(start-len(secret), 0):at], secret); i >= 0 {
			from = max(from, min(max(start-len(secret), 0)+i+len(secret)-start, len(before)))
		}
	}
	mark := strings.TrimLeft(before[from:], " \t")
	// A link names the host that was recorded.
	if _, link, found := strings.Cut(mark, "://"); found {
		mark = link[strings.IndexByte(link+"/", '/'):]
	}
	if !utf8.ValidString(mark) || !anyWord.MatchString(mark) {
		return ""
	}
	return mark
}

// splitExpr returns the formula that cuts a value out of a header, or "".
func (v *visit) splitExpr(header string, at int, value string) string {
	mark := v.leftBoundary(header, at)
	if short := strings.LastIndexAny(strings.TrimRight(mark, "/"), "/?&"); short > 0 {
		mark = mark[short:]
	}
	if mark == "" || strings.Index(header, mark)+len(mark) != at || strings.Contains(mark, "%") {
		return ""
	}
	cut := "split(%s, " + strconv.Quote(mark) + ")[1]"
	if rest := header[at+len(value):]; rest != "" {
		if strings.Contains(value, rest[:1]) || rest[0] == '%' {
			return ""
		}
		cut = "split(" + cut + ", " + strconv.Quote(rest[:1]) + ")[0]"
	}
	return cut
}

// pattern returns a regular expression whose first match is the value at a place, or "".
func (v *visit) pattern(body string, at int, value string) string {
	mark := v.leftBoundary(body, at)
	if mark == "" {
		return ""
	}
	ends := `"'<>&;,)?#\`
	if rest := body[at+len(value):]; strings.HasSuffix(mark, "/") || strings.HasPrefix(rest, "/") {
		ends += "/"
	}
	if rest := body[at+len(value):]; rest != "" && rest[0] > ' ' && rest[0] <= '~' && !strings.Contains(ends, rest[:1]) {
		ends += rest[:1]
	}
	ends = strings.Map(func(r rune) rune {
		if strings.ContainsRune(value, r) {
			return -1
		}
		return r
	}, ends)
	group := `([^\s` + strings.NewReplacer(`\`, `\\`, "]", `\]`, "[", `\[`).Replace(ends) + `]+)`
	pattern := regexp.QuoteMeta(mark) + group
	if earlier := strings.Count(body[:at], mark); earlier > 1 {
		pattern = fmt.Sprintf(`(?s)^(?:.*?%s){%d}%s`, regexp.QuoteMeta(mark), earlier, group)
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return ""
	}
	if found := compiled.FindStringSubmatch(body); found == nil || found[1] != value {
		return ""
	}
	return pattern
}
