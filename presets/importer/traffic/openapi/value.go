package openapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 12
	// optionalDepth is how far down an object without required properties still gets all of its own.
	optionalDepth = 2
	maxLength     = 4096
)

type kind int

const (
	absent kind = iota
	text
	bare // a number, a boolean or null
	list
	object
)

// A value is an example, or what was made up from a schema.
type value struct {
	kind   kind
	name   string // within an object
	text   string
	varies bool // the text has knee's placeholders
	madeUp bool
	isFile bool
	items  []value
}

func exampleValue(n node, depth int) value {
	switch {
	case !n.exists() || depth > 4*maxDepth:
		return value{}
	case n.is(yaml.SequenceNode):
		v := value{kind: list}
		for _, item := range n.items() {
			v.add("", exampleValue(item, depth+1))
		}
		return v
	case n.is(yaml.MappingNode):
		v := value{kind: object}
		for name, member := range n.own() {
			if !v.has(name) {
				v.add(name, exampleValue(member, depth+1))
			}
		}
		return v
	case n.isNull():
		return value{kind: bare, text: "null"}
	case n.ShortTag() != "!!str" && json.Valid([]byte(n.text())):
		return value{kind: bare, text: n.text()}
	}
	return value{kind: text, text: n.Value}
}

func (v *value) add(name string, item value) {
	if item.name = name; item.kind != absent {
		v.items, v.madeUp = append(v.items, item), v.madeUp || item.madeUp
	}
}

func (v *value) has(name string) bool {
	return slices.ContainsFunc(v.items, func(item value) bool { return item.name == name })
}

// example returns the first that a parameter, a media type or a schema gives.
func example(n node) node {
	if single := n.get("example"); !single.isNull() {
		return single.resolved()
	}
	examples := n.get("examples")
	for _, named := range examples.own() {
		if v := named.get("value"); v.exists() {
			return v
		}
	}
	return cmp.Or(examples.items()...)
}

// valueOf prefers the example of a parameter or a media type to its schema.
func valueOf(owner node) (v value) {
	if given := example(owner); given.exists() {
		v = typed(exampleValue(given, 0), owner.get("schema"))
	} else {
		v = new(maker).make(owner.get("schema"))
	}
	if owner.exists() && owner.file.problem != nil {
		return value{} // it may be huge, and its operation is left out
	}
	return v
}

// typed mends an example such as 12345 for a string, which YAML reads as a number.
func typed(v value, schema node) value {
	if v.kind == bare && v.text != "null" && typeOf(schema) == "string" {
		v.kind = text
	}
	return v
}

func typeOf(schema node) string {
	declared := schema.get("type")
	return cmp.Or(append(slices.DeleteFunc(declared.texts(), func(t string) bool { return t == "null" || t == "" }), declared.text())...)
}

// A maker makes up a value that a schema allows.
type maker struct{ within []*yaml.Node }

func (m *maker) make(schema node) value {
	itself := schema.resolved().Node
	if len(m.within) > maxDepth || itself != nil && slices.Contains(m.within, itself) {
		return value{}
	}
	m.within = append(m.within, itself)
	defer func() { m.within = m.within[:len(m.within)-1] }()

	choices := slices.DeleteFunc(schema.get("enum").items(), node.isNull)
	for _, given := range append([]node{schema.get("const"), example(schema), schema.get("default")}, choices...) {
		if !given.isNull() {
			return typed(exampleValue(given, 0), schema)
		}
	}
	parts := partsOf(schema, 0)
	kind := ""
	for _, part := range parts {
		if kind = cmp.Or(kind, typeOf(part)); part.get("properties").exists() {
			return m.object(parts)
		}
	}
	// A part that only adds a description or a bound leaves the value to the one that has the type.
	if i := slices.IndexFunc(parts[1:], func(part node) bool { return typeOf(part) != "" || part.get("enum").exists() }); i >= 0 && typeOf(schema) == "" {
		return m.make(parts[1+i])
	}
	switch {
	case kind == "object":
		return m.object(parts)
	case kind == "array" || schema.get("items").exists():
		return m.list(schema)
	case kind == "integer" || kind == "number":
		return value{kind: bare, text: makeNumber(schema, kind == "integer"), madeUp: true}
	case kind == "boolean":
		return value{kind: bare, text: "true"}
	}
	return makeText(schema)
}

// partsOf lists a schema, all that it is made of, and the first of its alternatives.
func partsOf(schema node, depth int) []node {
	parts := []node{schema}
	if depth == maxDepth {
		return parts
	}
	alternatives := slices.DeleteFunc(append(schema.get("oneOf").items(), schema.get("anyOf").items()...), func(n node) bool { return n.get("type").exists() && cmp.Or(typeOf(n), "null") == "null" })
	for _, part := range append(schema.get("allOf").items(), alternatives[:min(len(alternatives), 1)]...) {
		parts = append(parts, partsOf(part, depth+1)...)
	}
	return parts
}

// object has the required properties and those with examples, or all if none is required.
func (m *maker) object(parts []node) value {
	v := value{kind: object}
	var required []string
	for _, part := range parts {
		required = append(required, part.get("required").texts()...)
	}
	for _, part := range parts {
		for name, property := range part.get("properties").resolved().own() {
			wanted := slices.Contains(required, name) || len(m.within) <= optionalDepth && (required == nil || example(property).exists())
			if wanted && !v.has(name) && property.get("readOnly").text() != "true" {
				v.add(name, m.make(property))
			}
		}
	}
	return v
}

func (m *maker) list(schema node) value {
	v := value{kind: list}
	for _, item := range schema.get("prefixItems").items() {
		v.add("", m.make(item))
	}
	least, _ := schema.get("minItems").number()
	for i := len(v.items); i < int(min(max(least, 1), 20)); i++ {
		v.add("", m.make(schema.get("items")))
	}
	return v
}

// makeNumber returns the allowed number that is nearest to 1, which an id most likely has.
func makeNumber(schema node, whole bool) string {
	step, stepped := schema.get("multipleOf").number()
	if stepped = stepped && step > 0; !stepped {
		step = 1
	}
	bound := func(name, exclusive string, inward, none float64) float64 {
		limit, has := schema.get(name).number()
		if open, is := schema.get(exclusive).number(); is {
			return math.Nextafter(open, inward)
		} else if has && schema.get(exclusive).text() == "true" {
			return math.Nextafter(limit, inward)
		} else if has {
			return limit
		}
		return none
	}
	low, high := bound("minimum", "exclusiveMinimum", math.Inf(1), math.Inf(-1)), bound("maximum", "exclusiveMaximum", math.Inf(-1), math.Inf(1))
	n := math.Ceil(max(low, 1)/step) * step
	if n > high {
		n = math.Floor(high/step) * step
	}
	if n < low && !whole && !stepped {
		n = (low + high) / 2
	}
	return strconv.FormatFloat(math.Round(n*1e6)/1e6, 'f', -1, 64)
}

var formats = map[string]string{
	"uuid": "{uuid}", "email": "user{seq}@example.com", "date": "2030-01-15", "date-time": "2030-01-15T12:00:00Z", "time": "12:00:00Z",
	"duration": "PT1M", "uri": "https://example.com/", "url": "https://example.com/", "hostname": "example.com",
	"ipv4": "192.0.2.1", "ipv6": "2001:db8::1", "byte": "a25lZQ==", "binary": "{string:1024}", "int32": "1", "int64": "1",
}

func makeText(schema node) value {
	format := schema.get("format").text()
	v := value{kind: text, madeUp: true, varies: true, text: formats[format], isFile: format == "binary" || schema.get("contentMediaType").exists()}
	least, _ := schema.get("minLength").number()
	most, limited := schema.get("maxLength").number()
	if !limited {
		most = maxLength
	}
	if pattern, err := syntax.Parse(schema.get("pattern").text(), syntax.Perl); err == nil && v.text == "" && pattern.Op != syntax.OpEmptyMatch {
		for repeats := 1; repeats == 1 || len(v.text) < int(least) && repeats <= 64; repeats++ {
			v.text, v.varies = string(match(nil, pattern, repeats)), false
		}
	}
	if v.text == "" {
		v.text, v.varies = fmt.Sprintf("{string:%d}", int(max(min(max(least, 8), most, maxLength), 0))), true
	}
	return v
}

// match appends a text that a pattern matches, taking each open repetition so many times.
func match(text []rune, pattern *syntax.Regexp, repeats int) []rune {
	times := 1
	switch pattern.Op {
	case syntax.OpLiteral:
		return append(text, pattern.Rune...)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return append(text, 'a')
	case syntax.OpCharClass:
		for _, plain := range "a1A" {
			for bounds := range slices.Chunk(pattern.Rune, 2) {
				if bounds[0] <= plain && plain <= bounds[1] {
					return append(text, plain)
				}
			}
		}
		return append(text, pattern.Rune[:min(len(pattern.Rune), 1)]...)
	case syntax.OpAlternate:
		return match(text, pattern.Sub[0], repeats)
	case syntax.OpQuest:
		times = 0
	case syntax.OpStar, syntax.OpPlus:
		times = repeats
	case syntax.OpRepeat:
		if times = max(pattern.Min, repeats); pattern.Max >= 0 {
			times = min(times, pattern.Max)
		}
	}
	for i := 0; i < times && len(text) < maxLength; i++ {
		before := len(text)
		for _, part := range pattern.Sub {
			text = match(text, part, repeats)
		}
		if len(text) == before {
			break
		}
	}
	return text
}

func quote(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return quoted.String()[1 : quoted.Len()-2]
}
