package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
)

const (
	maxSize = 128 << 20
	// maxHops bounds a chain of $refs, which may be a cycle.
	maxHops = 20
	// maxSteps bounds the work for one operation, which aliases could otherwise multiply without end.
	maxSteps = 500_000
)

// A fileSet holds a specification's files. References are followed only when they are
// needed, so a fault in one part costs only the operations that use it.
type fileSet struct {
	inputs option.Inputs
	files  map[string]*file
	// These are reset for each operation.
	steps   int
	problem error
}

type file struct {
	*fileSet
	name string
	root *yaml.Node
	// indexes caches the keys of the mappings that $refs pass through, which may have thousands of members.
	indexes map[*yaml.Node]map[string]*yaml.Node
}

// A node is a value in a file. The zero node is one that is absent.
type node struct {
	*yaml.Node
	file *file
}

func (l *fileSet) add(name string, data []byte) (*file, error) {
	if len(data) > maxSize {
		return nil, fmt.Errorf("%s is larger than the limit of %s", name, units.Bytes(maxSize))
	}
	text, err := option.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	root, err := parse(strings.TrimRight(strings.TrimLeft(text, "\ufeff"), "\x1a"))
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	l.files[name] = &file{l, name, root, map[*yaml.Node]map[string]*yaml.Node{}}
	return l.files[name], nil
}

// parse reads JSON with its own parser, since YAML's refuses some of its escapes.
func parse(text string) (*yaml.Node, error) {
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		var raw json.RawMessage
		if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), &raw)); ok {
			return nil, fmt.Errorf("line %d is not valid JSON: %w", 1+strings.Count(text[:max(bad.Offset-1, 0)], "\n"), bad)
		}
		tokens := &jsonTokens{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
		tokens.UseNumber()
		return tokens.node(), nil
	}
	var document yaml.Node
	if err := yaml.NewDecoder(strings.NewReader(text)).Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("is empty")
	} else if err != nil {
		return nil, fmt.Errorf("is not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	return document.Content[0], nil
}

// jsonTokens reads a text that is known to be valid.
type jsonTokens struct {
	*json.Decoder
	text       string
	line, read int
}

func (t *jsonTokens) node() *yaml.Node {
	token, _ := t.Token()
	t.line, t.read = t.line+strings.Count(t.text[t.read:t.InputOffset()], "\n"), int(t.InputOffset())
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: t.line, Value: fmt.Sprint(token)}
	switch token := token.(type) {
	case json.Delim:
		if n.Kind, n.Value = yaml.SequenceNode, ""; token == '{' {
			n.Kind = yaml.MappingNode
		}
		for t.More() {
			n.Content = append(n.Content, t.node())
		}
		_, _ = t.Token()
	case string:
		n.Tag = "!!str"
	case nil:
		n.Value = "null"
	}
	return n
}

func (n node) exists() bool { return n.Node != nil }

func (n node) is(kind yaml.Kind) bool { return n.exists() && n.Kind == kind }

func (n node) isNull() bool { return !n.exists() || n.is(yaml.ScalarNode) && n.ShortTag() == "!!null" }

func (n node) text() string {
	if n.isNull() {
		return ""
	} else if n.ShortTag() == "!!bool" {
		return strings.ToLower(n.Value)
	}
	return n.Value
}

func (n node) number() (float64, bool) {
	value, err := strconv.ParseFloat(n.text(), 64)
	return value, err == nil
}

func (n node) fail(format string, values ...any) {
	if n.file.problem == nil {
		n.file.problem = fmt.Errorf("%s line %d: %s", n.file.name, n.Line, redact.Line(fmt.Sprintf(format, values...)))
	}
}

// child returns an absent node once the operation has taken too many steps.
func (n node) child(inner *yaml.Node) node {
	if n.file.steps++; n.file.steps > maxSteps {
		n.fail("its schemas and examples are too large")
		return node{}
	}
	return node{cmp.Or(inner.Alias, inner), n.file}
}

// own yields a mapping's keys and values, and then those that << merges in.
func (n node) own() iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		for queue := []node{n}; len(queue) > 0; queue = queue[1:] {
			if !queue[0].is(yaml.MappingNode) {
				continue
			}
			for pair := range slices.Chunk(queue[0].Content, 2) {
				if value := n.child(pair[1]); pair[0].Tag == "!!merge" {
					queue = append(append(queue, value), value.items()...)
				} else if !value.exists() || !yield(pair[0].Value, value) {
					return
				}
			}
		}
	}
}

func (n node) member(key string) node {
	for name, value := range n.own() {
		if name == key {
			return value
		}
	}
	return node{}
}

// get looks for a key beside a $ref first, and then in what that names.
func (n node) get(key string) node {
	for range maxHops {
		if value := n.member(key); value.exists() || !n.exists() {
			return value
		}
		n = n.referent()
	}
	return node{}
}

// resolved returns what the node refers to, or the node itself.
func (n node) resolved() node {
	for range maxHops {
		if !n.member("$ref").is(yaml.ScalarNode) {
			break
		}
		n = n.referent()
	}
	return n
}

func (n node) items() (items []node) {
	if n.is(yaml.SequenceNode) {
		for _, item := range n.Content {
			items = append(items, n.child(item))
		}
	}
	return items
}

func (n node) texts() (texts []string) {
	for _, item := range n.items() {
		texts = append(texts, item.text())
	}
	return texts
}

// referent follows one $ref, within the file or to another on this machine.
func (n node) referent() node {
	ref := n.member("$ref")
	if !ref.is(yaml.ScalarNode) {
		return node{}
	}
	name, pointer, _ := strings.Cut(ref.Value, "#")
	in, err := n.file.open(name)
	if err != nil {
		ref.fail("%v", err)
		return node{}
	}
	at := node{in.root, in}
	for _, step := range strings.Split(pointer, "/")[1:] {
		if plain, err := url.PathUnescape(step); err == nil {
			step = plain
		}
		if index, err := strconv.Atoi(step); err == nil && index >= 0 && index < len(at.items()) {
			at = at.items()[index]
		} else {
			at = at.indexed(pointerEscapes.Replace(step))
		}
	}
	if !at.exists() || pointer != "" && pointer[0] != '/' {
		ref.fail("there is nothing at %.80s", ref.Value)
		return node{}
	}
	return at
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// indexed is member for a mapping that may be large.
func (n node) indexed(key string) node {
	if !n.is(yaml.MappingNode) {
		return node{}
	}
	index := n.file.indexes[n.Node]
	if index == nil {
		index = map[string]*yaml.Node{}
		for pair := range slices.Chunk(n.Content, 2) {
			index[pair[0].Value] = pair[1]
		}
		n.file.indexes[n.Node] = index
	}
	if value := index[key]; value != nil {
		return n.child(value)
	}
	return n.member(key) // which << may have merged in
}

func (f *file) open(name string) (*file, error) {
	switch {
	case name == "":
		return f, nil
	case strings.Contains(name, "://"):
		return nil, fmt.Errorf("%s is not fetched: bundle the specification into local files", redact.URL(name))
	case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
		return nil, fmt.Errorf("%.80s is not a YAML or JSON file", name)
	}
	path := filepath.Join(filepath.Dir(f.name), filepath.FromSlash(name))
	if known := f.files[path]; known != nil {
		return known, nil
	}
	data, err := option.File(path).Read(f.inputs)
	if err != nil {
		return nil, err
	}
	return f.add(path, data)
}
