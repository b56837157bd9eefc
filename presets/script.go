package presets

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/journey"
)

func namesOf(options []option.Option) (names []string) {
	for _, o := range options {
		names = append(names, o.Name)
	}
	return names
}

// flow reads a list of entries. A plain string is short for a path.
func (s *scope) flow(list node) []plan.Entry { return appendEach(nil, list, s.entry) }

func (s *scope) entry(n node) plan.Entry {
	e := plan.Entry{Origin: n.origin()}
	if !n.isMapping() {
		if text, err := n.text(); err != nil || !strings.HasPrefix(text, "/") {
			s.fail(n.errorf("write a request as path: /cart, with its other keys beneath"))
		}
		e.Settings = s.settings(plan.Options(), section{{key: "path", node: n}})
		return e
	}
	own := plan.EntryOptions()
	entries := s.entries(n, keys(append(namesOf(own), "capture", "flow", "url")...)...)
	if url := entries.get("url"); !url.empty() {
		s.fail(url.errorf("write path for url"))
	}
	if set := entries.get("set"); !set.empty() && !set.isMapping() {
		s.fail(set.errorf("write set as lines of NAME: EXPRESSION"))
	}
	e.Settings = s.settings(slices.Concat(own, plan.Options()), entries)
	for _, written := range s.entries(entries.get("capture")) {
		e.Captures = append(e.Captures, s.capture(written))
	}
	e.Flow = s.flow(entries.get("flow"))
	return e
}

func (s *scope) capture(written entry) plan.Capture {
	if !written.isMapping() {
		s.fail(written.at.errorf("say where to find %.40s, as in %[1]s: {json: $.id}", written.key))
	}
	return plan.Capture{Name: written.key, Origin: written.at.origin(), Settings: s.only(new(journey.Capture).Options(), written.node)}
}

// structured is template for a value that may also be null, a list or a mapping, which it writes as JSON.
func (s *scope) structured(n node) string {
	if !n.isList() && !n.isMapping() {
		if n.empty() && n.Node != nil && n.Value != "" {
			return "null"
		}
		return s.template(n)
	}
	if n.isMapping() && len(n.Content) == 2 && n.Content[1].Tag == "!!null" && n.Content[1].Value == "" {
		s.fail(n.errorf("write a variable without braces in an expression, and a placeholder in quotes elsewhere"))
	}
	var value any
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	if encoder.SetEscapeHTML(false); n.Decode(&value) != nil || encoder.Encode(value) != nil {
		s.fail(n.errorf("this cannot be written as JSON: put quotes around its keys"))
	}
	return s.fillAt(n, strings.TrimSpace(out.String()))
}

func (s *scope) loginAgain(n node) []plan.Setting {
	if !n.empty() && !n.isMapping() {
		s.fail(n.errorf("write login-again: {status: 401}, or {every: 10m}, or both"))
	}
	return s.only(new(journey.LoginAgain).Options(), n)
}

// only reads a mapping that may have no keys but these options.
func (s *scope) only(options []option.Option, n node) []plan.Setting {
	return s.settings(options, s.entries(n, namesOf(options)...))
}

func (s *scope) journey(n node) plan.Journey {
	entries := s.entries(n, "name", "weight", "flow")
	name, weight := s.nameAndWeight(entries)
	if name == "" {
		s.fail(n.errorf("each journey needs a name"))
	}
	return plan.Journey{Name: name, Weight: weight, Flow: s.flow(entries.get("flow")), Origin: n.origin()}
}
