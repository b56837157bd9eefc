package journey

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/knee/knee/protocols/template"
)

// A Reply is the input of captures and checks. Its strings need only be valid during the call.
type Reply struct {
	Status  int
	Headers string // a line of "name: value" for each
	Body    string // without its compression
	// Cookie returns a user's cookie, including any that this reply has set.
	Cookie func(user int32, name string) (string, bool)

	checked, isJSON bool
	found           []template.Value // scratch space
}

// Reset loads another reply, and reuses the memory.
func (r *Reply) Reset(status int, headers, body string) {
	r.Status, r.Headers, r.Body, r.checked = status, headers, strings.TrimPrefix(body, "\ufeff"), false
}

// IsJSON reports whether the whole body is JSON.
func (r *Reply) IsJSON() bool {
	if !r.checked {
		r.checked, r.isJSON = true, gjson.Valid(r.Body)
	}
	return r.isJSON
}

// Select returns all that a query finds in the body, until the next call.
func (r *Reply) Select(path *JSONPath) []template.Value {
	if r.found = r.found[:0]; r.IsJSON() {
		r.found = path.Select(r.found, r.Body, math.MaxInt32)
	}
	return r.found
}

// A capture is a Capture that has been compiled.
type capture struct {
	Capture
	variable int
	path     *JSONPath
	pattern  *regexp.Regexp
	missed   string // the failure's cause when nothing is found
}

func (c *capture) compile() (err error) {
	switch {
	case c.source == "" || c.selector == "":
		return errors.New("say where to find it, with one of " + strings.Join(sources, ", "))
	case c.source == "json":
		c.path, err = ParseJSONPath(c.selector)
	case c.source == "regex":
		if c.pattern, err = regexp.Compile(c.selector); err != nil {
			err = fmt.Errorf("%w (the syntax is RE2, without look-arounds: put the value in a group)", err)
		}
	}
	return err
}

func (c *capture) readsBody() bool { return c.source != "header" && c.source != "cookie" }

// take returns the value to keep, which is unset if there is none.
func (c *capture) take(reply *Reply, user int32, random *rand.Rand) template.Value {
	most := math.MaxInt32
	if c.pick == "first" {
		most = 1
	}
	found := c.find(reply.found[:0], reply, user, most)
	if reply.found = found; len(found) == 0 {
		return template.Value{}
	}
	switch c.pick {
	case "last":
		return found[len(found)-1]
	case "random":
		return found[random.IntN(len(found))]
	case "all":
		return listOf(found)
	}
	return found[0]
}

func isNull(v template.Value) bool { return v == template.Value{Text: "null", Type: template.Encoded} }

func (c *capture) find(found []template.Value, reply *Reply, user int32, most int) []template.Value {
	add := func(text string) bool {
		found = append(found, template.Value{Text: text, Type: template.Untyped})
		return len(found) < most
	}
	switch c.source {
	case "json":
		if !reply.IsJSON() {
			break
		}
		// A JSON null counts as not found, so look further.
		if found = c.path.Select(found, reply.Body, most); len(found) == 1 && isNull(found[0]) {
			found = reply.Select(c.path)
		}
		found = slices.DeleteFunc(found, isNull)
	case "header":
		for line := range strings.Lines(reply.Headers) {
			if name, value, _ := strings.Cut(line, ":"); strings.EqualFold(name, c.selector) && !add(strings.TrimSpace(value)) {
				break
			}
		}
	case "cookie":
		if value, ok := reply.Cookie(user, c.selector); ok {
			add(value)
		}
	case "regex":
		for _, groups := range c.pattern.FindAllStringSubmatch(reply.Body, most) {
			// The value is the first non-empty group, or the whole match if the pattern has no groups.
			add(groups[min(max(slices.IndexFunc(groups[1:], func(g string) bool { return g != "" }), 0)+1, len(groups)-1)])
		}
	case "form":
		for _, value := range fieldValues(reply.Body, c.selector, most) {
			add(value)
		}
	}
	return found
}

func listOf(values []template.Value) template.Value {
	list := []byte{'['}
	for i, value := range values {
		if i > 0 {
			list = append(list, ',')
		}
		if value.Type == template.Encoded {
			list = append(list, value.Text...)
		} else {
			list = gjson.AppendJSONString(list, value.Text)
		}
	}
	return template.Value{Text: string(append(list, ']')), Type: template.Encoded}
}

// fieldValues returns the values of a page's inputs, buttons, text areas and meta tags of
// one name, and the options of its selects without their placeholders. If only one is
// wanted, it is the one that is checked or selected, or else the first.
func fieldValues(page, name string, most int) (values []string) {
	tokens, inSelect := html.NewTokenizer(strings.NewReader(page)), false
	for kind := tokens.Next(); kind != html.ErrorToken; kind = tokens.Next() {
		tag, _ := tokens.TagName()
		element := atom.Lookup(tag)
		if kind == html.EndTagToken {
			inSelect = inSelect && element != atom.Select
			continue
		}
		if !slices.Contains([]atom.Atom{atom.Input, atom.Button, atom.Textarea, atom.Meta, atom.Select, atom.Option}, element) {
			continue
		}
		f := readField(tokens)
		switch {
		case element == atom.Select:
			inSelect = f.name == name
			continue
		case element == atom.Option && !inSelect, element != atom.Option && f.name != name:
			continue
		case f.hasValue:
		case f.checkable:
			f.value = "on"
		case (element == atom.Textarea || element == atom.Option) && tokens.Next() == html.TextToken:
			f.value = strings.TrimSpace(string(tokens.Text()))
		}
		switch {
		case most == 1 && f.chosen:
			return []string{f.value}
		case element != atom.Option || !f.disabled && (most == 1 || f.value != ""):
			values = append(values, f.value)
		}
	}
	return values[:min(len(values), most)]
}

// A field holds the attributes of an element of a form.
type field struct {
	name, value                           string
	hasValue, checkable, chosen, disabled bool
}

func readField(tokens *html.Tokenizer) (f field) {
	for more := true; more; {
		var key, text []byte
		switch key, text, more = tokens.TagAttr(); string(key) {
		case "name":
			f.name = string(text)
		case "value", "content":
			f.value, f.hasValue = string(text), true
		case "type":
			f.checkable = strings.EqualFold(string(text), "checkbox") || strings.EqualFold(string(text), "radio")
		case "checked", "selected":
			f.chosen = true
		case "disabled":
			f.disabled = true
		}
	}
	return f
}
