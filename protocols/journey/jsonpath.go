package journey

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"
	"github.com/tidwall/gjson"

	"github.com/knee/knee/protocols/expression"
	"github.com/knee/knee/protocols/template"
)

// A JSONPath is an RFC 9535 query. One with only names, indexes and wildcards runs on the raw
// text; any other needs the whole document decoded, which is far slower.
type JSONPath struct {
	query *jsonpath.Path
	// simple has a selector for each segment, if the query is of that kind.
	simple   []spec.Selector
	isSimple bool
}

// ParseJSONPath reads a query, whose leading $ may be left out.
func ParseJSONPath(text string) (*JSONPath, error) {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return nil, errors.New("give a JSONPath, such as $.items[0].id")
	case text[0] == '.', text[0] == '[':
		text = "$" + text
	case text[0] != '$':
		text = "$." + text
	}
	query, err := jsonpath.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%.60s is not a JSONPath such as $.items[0].id or $['a-b']: %s", text, strings.TrimPrefix(err.Error(), "jsonpath: "))
	}
	p := &JSONPath{query: query, isSimple: true}
	for _, segment := range query.Query().Segments() {
		selector := segment.Selectors()[0]
		switch selector := selector.(type) {
		case spec.Name, spec.WildcardSelector:
		case spec.Index:
			p.isSimple = p.isSimple && selector >= 0
		default:
			p.isSimple = false
		}
		p.isSimple = p.isSimple && len(segment.Selectors()) == 1 && !segment.IsDescendant()
		p.simple = append(p.simple, selector)
	}
	return p, nil
}

// Select appends up to most of the values that the query finds in valid JSON. Their
// texts may be parts of the document.
func (p *JSONPath) Select(found []template.Value, document string, most int) []template.Value {
	if p.isSimple {
		return follow(found, gjson.Parse(document), p.simple, len(found)+most)
	}
	nodes := p.query.SelectLocated(expression.FromJSON(document))
	// Decoding loses the order of an object's members, so find each node in the text again.
	results := make([]gjson.Result, len(nodes))
	for i, node := range nodes {
		results[i] = gjson.Parse(document)
		for _, selector := range node.Path {
			results[i] = child(results[i], selector)
		}
	}
	if p.inDocumentOrder() {
		slices.SortStableFunc(results, func(a, b gjson.Result) int { return cmp.Compare(a.Index, b.Index) })
	}
	for _, result := range results[:min(len(results), most)] {
		found = append(found, valueOf(result))
	}
	return found
}

// inDocumentOrder is false for a query that states an order of its own, as [1,0] and [::-1] do.
func (p *JSONPath) inDocumentOrder() bool {
	return !slices.ContainsFunc(p.query.Query().Segments(), func(s *spec.Segment) bool {
		slice, isSlice := s.Selectors()[0].(spec.SliceSelector)
		return len(s.Selectors()) > 1 || isSlice && slice.Step() < 0
	})
}

// child takes a spec.Name or a spec.Index.
func child(at gjson.Result, selector any) (found gjson.Result) {
	name, byName := selector.(spec.Name)
	index, _ := selector.(spec.Index)
	if byName && at.IsObject() || !byName && at.IsArray() {
		at.ForEach(func(key, value gjson.Result) bool {
			if byName && key.Str == string(name) || !byName && key.Num == float64(index) {
				found = value
			}
			return !found.Exists()
		})
	}
	return found
}

func follow(found []template.Value, at gjson.Result, path []spec.Selector, most int) []template.Value {
	if !at.Exists() {
		return found
	}
	if len(path) == 0 {
		return append(found, valueOf(at))
	}
	if _, all := path[0].(spec.WildcardSelector); !all {
		return follow(found, child(at, path[0]), path[1:], most)
	}
	if at.Type == gjson.JSON {
		at.ForEach(func(_, value gjson.Result) bool {
			found = follow(found, value, path[1:], most)
			return len(found) < most
		})
	}
	return found
}

func valueOf(result gjson.Result) template.Value {
	if result.Type == gjson.String {
		return template.Value{Text: result.Str, Type: template.String}
	}
	return template.Value{Text: strings.TrimSpace(result.Raw), Type: template.Encoded}
}

// Equals reports whether a value from a reply is the one that a person wrote.
func Equals(value template.Value, written string) bool {
	if value.Text == written || value.Type != template.Encoded || !gjson.Valid(written) {
		return value.Text == written
	}
	a, b := expression.FromJSON(value.Text), expression.FromJSON(written)
	_, wholeA := a.(int)
	_, wholeB := b.(int)
	if x, y := gjson.Parse(value.Text), gjson.Parse(written); x.Type == gjson.Number && y.Type == gjson.Number && wholeA != wholeB {
		return x.Num == y.Num
	}
	return reflect.DeepEqual(a, b)
}
