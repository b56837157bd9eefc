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

// flow reads a list of entries. One that is only a text is a path.
func (s *scope) flow(list node) ([]plan.Entry, error) { return appendEach(nil, list, s.entry) }

func (s *scope) entry(n node) (e plan.Entry, err error) {
	e.Origin = n.origin()
	if !n.isMapping() {
		if text, err := n.text(); err != nil || !strings.HasPrefix(text, "/") {
			return e, n.errorf("write a request as path: /cart, with its other keys beneath")
		}
		e.Settings, err = s.settingsOf(plan.Options(), section{{key: "path", node: n}})
		return e, err
	}
	own := plan.EntryOptions()
	entries, err := n.entries(keys(append(namesOf(own), "capture", "flow", "url")...)...)
	if err != nil {
		return e, err
	}
	if url := section(entries).get("url"); !url.empty() {
		return e, url.errorf("write path for url")
	}
	if set := section(entries).get("set"); !set.empty() && !set.isMapping() {
		return e, set.errorf("write set as lines of NAME: EXPRESSION")
	}
	if e.Settings, err = s.settingsOf(slices.Concat(own, plan.Options()), entries); err != nil {
		return e, err
	}
	captures, err := section(entries).get("capture").entries()
	if err != nil {
		return e, err
	}
	for _, written := range captures {
		capture, err := s.capture(written)
		if err != nil {
			return e, err
		}
		e.Captures = append(e.Captures, capture)
	}
	e.Flow, err = s.flow(section(entries).get("flow"))
	return e, err
}

func (s *scope) capture(written entry) (c plan.Capture, err error) {
	c.Name, c.Origin = written.key, written.at.origin()
	if !written.isMapping() {
		return c, written.at.errorf("say where to find %.40s, as in %[1]s: {json: $.id}", written.key)
	}
	c.Settings, err = s.keysOf(written.node, new(journey.Capture).Options())
	return c, err
}

// structured is template for a value that may also be null, a list or a mapping, which it writes as JSON.
func (s *scope) structured(n node) (string, error) {
	if !n.isList() && !n.isMapping() {
		if n.empty() && n.Node != nil && n.Value != "" {
			return "null", nil
		}
		return s.template(n)
	}
	if n.isMapping() && len(n.Content) == 2 && n.Content[1].Tag == "!!null" && n.Content[1].Value == "" {
		return "", n.errorf("write a variable without braces in an expression, and a placeholder in quotes elsewhere")
	}
	var value any
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	if encoder.SetEscapeHTML(false); n.Decode(&value) != nil || encoder.Encode(value) != nil {
		return "", n.errorf("this cannot be written as JSON: put quotes around its keys")
	}
	text, err := s.fill(strings.TrimSpace(out.String()))
	if err != nil {
		return "", n.errorf("%w", err)
	}
	return text, nil
}

func (s *scope) loginAgain(n node) ([]plan.Setting, error) {
	if !n.empty() && !n.isMapping() {
		return nil, n.errorf("write login-again: {status: 401}, or {every: 10m}, or both")
	}
	return s.keysOf(n, new(journey.LoginAgain).Options())
}

// keysOf reads a mapping that has only these options.
func (s *scope) keysOf(n node, options []option.Option) ([]plan.Setting, error) {
	entries, err := n.entries(namesOf(options)...)
	if err != nil {
		return nil, err
	}
	return s.settingsOf(options, entries)
}

func (s *scope) journey(n node) (plan.Journey, error) {
	j := plan.Journey{Weight: 1, Origin: n.origin()}
	entries, err := n.entries("name", "weight", "flow")
	if err == nil {
		err = s.nameAndWeight(entries, &j.Name, &j.Weight)
	}
	if err != nil {
		return j, err
	}
	if j.Name == "" {
		return j, n.errorf("each journey needs a name")
	}
	j.Flow, err = s.flow(section(entries).get("flow"))
	return j, err
}
