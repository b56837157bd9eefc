package presets

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/expression"
)

// The limits of a preset. The last two hold after aliases are followed.
const (
	maxSize   = 1 << 20
	maxDepth  = 24
	maxValues = 50_000
)

var (
	lineEnds     = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	yamlError    = lazyregexp.New(`^yaml: (?:line (\d+): )?`)
	unquotedPath = lazyregexp.New(`\{(?:[^"'}]*[ ,])?\$[\w.*]*\[`)
	// Text copied from a web page is often indented with no-break spaces.
	oddSpaces = lazyregexp.New(`(?m)^[ \x{a0}]+|:\x{a0}`)
)

// A node is a YAML value with its file's name, for errors.
type node struct {
	*yaml.Node
	file string
}

// An entry is a key of a mapping with its value.
type entry struct {
	key string
	at  node // the key
	node
}

// decode turns a file as editors save it into UTF-8 with Unix line ends.
func decode(file string, data []byte) (string, error) {
	if len(data) > maxSize {
		return "", fmt.Errorf("%s: a preset may be up to %s: keep a large body in a file of its own, as body: \"@FILE\"", file, units.Bytes(maxSize))
	}
	text, err := option.Decode(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	lines := strings.Split(lineEnds.Replace(strings.TrimRight(strings.TrimLeft(text, "\ufeff"), "\x1a")), "\n")
	for i, line := range lines {
		if strings.TrimSpace(line) == "" || strings.HasPrefix(line, "```") { // a Markdown code fence, pasted along with the YAML
			lines[i] = ""
		}
	}
	return oddSpaces.ReplaceAllStringFunc(strings.Join(lines, "\n"), func(spaces string) string {
		return strings.ReplaceAll(spaces, "\u00a0", " ")
	}), nil
}

// document parses text, and returns its top-level mapping.
func document(file, text string) (node, error) {
	var first, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&first)
	if errors.Is(err, io.EOF) {
		return node{}, fmt.Errorf("%s is empty: knee presets show smoke prints a preset to start from", file)
	}
	if err == nil {
		err = decoder.Decode(&second)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return node{}, syntaxError(file, text, err)
	}
	if err == nil && !(node{Node: second.Content[0]}).empty() {
		return node{}, node{&second, file}.errorf("a second document begins here: keep one preset to a file")
	}
	root, budget := node{first.Content[0], file}, maxValues
	return root, root.followAliases(0, &budget)
}

// syntaxError adds the likely fix to the parser's message. It quotes nothing from
// the file, where there may be a password.
func syntaxError(file, text string, err error) error {
	place, fix := file, "check the indentation, and quote a value that starts with @, {, [ or *, or holds \": \""
	if parts := yamlError.FindStringSubmatch(err.Error()); parts != nil && parts[1] != "" {
		place += ":" + parts[1]
	}
	lines := strings.Split(text, "\n")
	first := slices.IndexFunc(lines, func(line string) bool {
		return line != "" && !strings.HasPrefix(strings.TrimSpace(line), "#") && !strings.HasPrefix(line, "---")
	})
	if tab := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " "), "\t") }); tab >= 0 {
		return fmt.Errorf("%s:%d: this line is indented with a tab: YAML needs spaces", file, tab+1)
	} else if path := slices.IndexFunc(lines, unquotedPath.MatchString); path >= 0 {
		return fmt.Errorf(`%s:%d: within { }, put quotes around a JSONPath that has brackets, as in {json: "$.items[0].id"}`, file, path+1)
	} else if first >= 0 && !strings.ContainsAny(lines[first], ":{") {
		return fmt.Errorf("%s:%d: expected NAME: VALUE: put # before a title or a comment", file, first+1)
	}
	cause, _, _ := strings.Cut(yamlError.ReplaceAllString(err.Error(), ""), " '")
	return fmt.Errorf("%s: %s: %s", place, cause, fix)
}

// followAliases replaces each YAML alias with its anchor's value, within maxDepth and maxValues.
func (n node) followAliases(depth int, budget *int) error {
	if *budget--; *budget < 0 {
		return n.errorf("a preset may hold up to %s values", units.Count(maxValues))
	}
	if depth > maxDepth {
		return n.errorf("a preset may nest up to %d levels deep", maxDepth)
	}
	for i, child := range n.Content {
		if child.Alias != nil {
			n.Content[i] = child.Alias
		}
		if err := (node{n.Content[i], n.file}).followAliases(depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}

func (n node) origin() string { return fmt.Sprintf("%s:%d", n.file, n.Line) }

func (n node) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", n.origin(), fmt.Errorf(format, args...))
}

func (n node) empty() bool { return n.Node == nil || n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func (n node) isMapping() bool { return n.Node != nil && n.Kind == yaml.MappingNode }

func (n node) isList() bool { return n.Node != nil && n.Kind == yaml.SequenceNode }

// text returns a single value.
func (n node) text() (string, error) {
	switch {
	case n.empty():
		return "", nil
	case n.Kind != yaml.ScalarNode:
		return "", n.errorf("expected one value: put quotes around text that starts with { or [, or holds \": \"")
	case !strings.HasPrefix(n.Tag, "!!"):
		return "", n.errorf("put quotes around a value that starts with !")
	case n.Style == 0 && strings.IndexAny(n.Value, "“„‘") == 0:
		return "", n.errorf("these are typographic quotes: replace them with straight ones")
	}
	return n.Value, nil
}

// items returns the values of a list. Any other value is a list of one.
func (n node) items() []node {
	if n.empty() {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []node{n}
	}
	items := make([]node, len(n.Content))
	for i, child := range n.Content {
		items[i] = node{child, n.file}
	}
	return items
}

// entries returns a mapping's entries. If names are given, each key must match one after
// [expression.Fold], and is returned in the spelling of names.
func (n node) entries(names ...string) ([]entry, error) {
	if n.empty() {
		return nil, nil
	}
	if !n.isMapping() {
		return nil, n.errorf("expected lines of NAME: VALUE, with a space after the colon")
	}
	var entries []entry
	seen := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		e := entry{strings.TrimSpace(pair[0].Value), node{pair[0], n.file}, node{pair[1], n.file}}
		if names != nil {
			folded := expression.Fold(e.key)
			i := slices.IndexFunc(names, func(name string) bool { return expression.Fold(name) == folded })
			if i < 0 {
				return nil, e.at.errorf("unknown key %.40q: %s", e.key, option.Hint(e.key, names, expected(names)))
			}
			e.key = names[i]
		}
		if line, twice := seen[strings.ToLower(e.key)]; twice {
			return nil, e.at.errorf("%.40s is already set on line %d: keep one, or make a list", e.key, line)
		}
		seen[strings.ToLower(e.key)] = e.at.Line
		entries = append(entries, e)
	}
	return entries, nil
}

func expected(names []string) string {
	if len(names) > 10 {
		return "keys are the names of flags, which knee run --help lists"
	}
	return "expected " + strings.Join(names, ", ")
}

// A section is a mapping whose keys have been checked.
type section []entry

// get returns the value of a key, which is empty if the key is absent.
func (s section) get(key string) node {
	for _, e := range s {
		if e.key == key {
			return e.node
		}
	}
	return node{}
}

// A reader takes values out of nodes and keeps its first error, so that only the end needs a check.
type reader struct{ err error }

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }

func (r *reader) entries(n node, names ...string) section {
	entries, err := n.entries(names...)
	r.fail(err)
	return entries
}

func (r *reader) text(n node) string {
	text, err := n.text()
	r.fail(err)
	return text
}
