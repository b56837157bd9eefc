package plan

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/journey"
)

var (
	shellSafe = lazyregexp.New(`^[\w@%+=:,./-]+$`)
	// inQuotes escapes what a shell would act on between double quotes.
	inQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`", "!", `"'!'"`)
)

// CommandLine returns the command that runs the plan, quoted for a POSIX shell.
// Only a preset can hold a mix or journeys, so a plan with one names its preset.
func (p Plan) CommandLine() string {
	words := []string{"knee", "run"}
	switch {
	case p.Demo:
		words[1] = "demo"
	case p.Find:
		words[1] = "find"
	}
	for _, t := range p.Targets {
		if url, _, err := resolve(t.URL, p.Protocol); err == nil && !t.Refs && !p.Demo {
			t.URL = url
		}
		if t.URL != "" {
			words = append(words, t.url().quoted())
		}
	}
	if p.Demo && p.Find {
		words = append(words, "--find")
	}
	if p.needsPreset() {
		for name := range strings.SplitSeq(p.Preset, presetSeparator) {
			words = append(words, "--preset", Setting{Value: name}.quoted())
		}
	}
	words = appendFlags(words, p.Settings)
	if p.needsPreset() || p.NamesPreset() {
		for _, s := range p.Parameters {
			s.Value = s.Name + "=" + s.Value
			words = append(words, "--set", s.quoted())
		}
	}
	for i, t := range p.Targets {
		if len(t.Settings) > 0 {
			words = appendFlags(append(words, "--for", string(rune('a'+i))), t.Settings)
		}
	}
	return strings.Join(words, " ")
}

func (p Plan) needsPreset() bool { return (p.Mix != nil || p.Scripted()) && p.Preset != "" }

// NamesPreset reports whether the plan is a command line whose presets are yet to be expanded.
func (p Plan) NamesPreset() bool {
	return slices.ContainsFunc(p.Settings, func(s Setting) bool {
		return s.Name == "preset" || s.Name == "vary" && variedName(s.Value) == "preset"
	})
}

func appendFlags(words []string, settings []Setting) []string {
	for _, s := range settings {
		switch o, known := option.Find(Options(), s.Name); {
		case !known || o.Arg != "":
			words = append(words, "--"+s.Name, s.quoted())
		case s.Value == "true":
			words = append(words, "--"+s.Name)
		default:
			words = append(words, "--"+s.Name+"="+s.quoted())
		}
	}
	return words
}

// quoted returns the value as one word, in which the shell expands any references.
func (s Setting) quoted() string {
	if shellSafe.MatchString(s.Value) {
		return s.Value
	}
	if !s.Refs {
		return "'" + strings.ReplaceAll(s.Value, "'", `'\''`) + "'"
	}
	word, from := `"`, 0
	for _, at := range reference.FindAllStringIndex(s.Value, -1) {
		match := s.Value[at[0]:at[1]]
		if match == "$${" {
			match = `\${`
		} else {
			match = "$" + inQuotes.Replace(match[1:])
		}
		word, from = word+inQuotes.Replace(s.Value[from:at[0]])+match, at[1]
	}
	return word + inQuotes.Replace(s.Value[from:]) + `"`
}

// YAML returns the plan as a preset, with its secrets as references.
func (p Plan) YAML(description string) []byte {
	p = p.redactedButPublic()
	root := &mapping{Kind: yaml.MappingNode}
	root.text("description", description)
	root.text("protocol", p.Protocol)
	if p.Find {
		root.text("find", "true")
	}
	demo := &mapping{Kind: yaml.MappingNode}
	if p.Demo {
		// The load may serve a real target too, but the built-in ones exist only in a demo.
		demo.targets(p.Targets)
		demo.settings(slices.DeleteFunc(slices.Clone(p.Settings), func(s Setting) bool { return s.Name != "watch" }))
		p = p.Without("watch")
	} else {
		root.targets(p.Targets)
	}
	root.settings(p.Settings)
	for _, r := range p.Mix {
		section := root.item("mix")
		section.text("name", Escape(r.Name))
		section.text("weight", units.Tidy(r.Weight))
		section.settings(r.Settings)
	}
	root.script(p)
	if p.Demo {
		root.Content = append(root.Content, scalar("demo"), (*yaml.Node)(demo))
	}

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	_ = encoder.Encode((*yaml.Node)(root)) // A tree of text always encodes.
	return out.Bytes()
}

// redactedButPublic is Redacted, but leaves Public settings as they are.
func (p Plan) redactedButPublic() Plan {
	var public []Setting
	p.each(func(s Setting) Setting {
		if s.Public {
			public = append(public, s)
		}
		return s
	})
	return p.Redacted().each(func(s Setting) Setting {
		if s.Public {
			s, public = public[0], public[1:]
		}
		return s
	})
}

// A mapping is a YAML mapping that keeps the order of its keys.
type mapping yaml.Node

func scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if slices.Contains([]string{"", "~", "null"}, strings.ToLower(text)) || strings.ContainsAny(text, "\n\r\t") {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func (m *mapping) text(key, value string) {
	if value != "" {
		m.Content = append(m.Content, scalar(key), scalar(value))
	}
}

func (m *mapping) push(key string, node *yaml.Node) {
	for pair := range slices.Chunk(m.Content, 2) {
		if pair[0].Value == key {
			pair[1].Content = append(pair[1].Content, node)
			return
		}
	}
	m.Content = append(m.Content, scalar(key), &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{node}})
}

func (m *mapping) item(key string) *mapping {
	node := &yaml.Node{Kind: yaml.MappingNode}
	m.push(key, node)
	return (*mapping)(node)
}

func (m *mapping) targets(targets []TargetSpec) {
	if len(targets) == 1 && len(targets[0].Settings) == 0 {
		m.text("target", targets[0].url().template())
		return
	}
	for _, t := range targets {
		section := m.item("targets")
		section.text("url", t.url().template())
		section.settings(t.Settings)
	}
}

func (m *mapping) settings(settings []Setting) { m.keys(settings, Options()) }

func (m *mapping) keys(settings []Setting, options []option.Option) {
	for i, s := range settings {
		if s.usesSSH() {
			continue
		}
		if o, _ := option.Find(options, s.Name); o.Repeats {
			m.push(s.Name, scalar(s.template()))
		} else if !slices.ContainsFunc(settings[i+1:], func(later Setting) bool { return later.Name == s.Name }) {
			m.Content = append(m.Content, scalar(s.Name), scalar(s.template()))
		}
	}
}

func (m *mapping) script(p Plan) {
	m.entries("setup", p.Setup)
	m.entries("login", p.Login)
	if p.LoginAgain != nil {
		m.section("login-again").keys(p.LoginAgain, new(journey.LoginAgain).Options())
	}
	for _, j := range p.Journeys {
		section := m.item("journeys")
		section.text("name", Escape(j.Name))
		section.text("weight", units.Tidy(j.Weight))
		section.entries("flow", j.Flow)
	}
}

func (m *mapping) entries(key string, entries []Entry) {
	for _, e := range entries {
		section := m.item(key)
		var set *mapping
		for _, s := range e.Settings {
			if name, source, _ := strings.Cut(s.template(), "="); s.Name == "set" {
				if set == nil {
					set = section.section("set")
				}
				set.text(name, source)
			} else {
				section.keys([]Setting{s}, slices.Concat(EntryOptions(), Options()))
			}
		}
		if e.Captures != nil {
			captures := section.section("capture")
			for _, c := range e.Captures {
				one := captures.section(c.Name)
				one.Style = yaml.FlowStyle
				one.keys(c.Settings, nil)
			}
		}
		section.entries("flow", e.Flow)
	}
}

func (m *mapping) section(key string) *mapping {
	node := &yaml.Node{Kind: yaml.MappingNode}
	m.Content = append(m.Content, scalar(key), node)
	return (*mapping)(node)
}
