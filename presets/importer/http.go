package importer

import (
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/template"
)

// literal escapes what knee would take for a placeholder, other than those to keep.
func (c *command) literal(text string, place template.Place, keep ...string) string {
	escaped, ok := template.Escape(text, place, nil, keep...)
	if c.noPlaceholders || !ok {
		c.cannotEscape = true
		if slices.ContainsFunc(keep, func(name string) bool { return strings.Contains(text, name) }) {
			c.lose("%s beside braces that must stay as they are", keep[0])
		}
		return text
	}
	return escaped
}

// literalFile returns "@name". If the file has text that looks like a placeholder, it sets cannotEscape.
func (c *command) literalFile(name string, place template.Place, keep ...string) string {
	if text := c.read(name); c.literal(text, place, keep...) != text {
		c.cannotEscape = true
	}
	return "@" + name
}

func (c *command) read(name string) string {
	content, err := option.File(name).Read(c.inputs)
	if err != nil {
		c.fail("%v", err)
	}
	return string(content)
}

// url returns the one operand, with the scheme that these tools assume.
func (c *command) url() string {
	if len(c.operands) != 1 || c.operands[0] == "" {
		c.fail("give one URL, not %d: put quotes around a value that has spaces", len(c.operands))
		return ""
	}
	if !strings.Contains(c.operands[0], "://") {
		return "http://" + c.operands[0]
	}
	return c.operands[0]
}

func (c *command) headers(flag string) {
	for _, u := range c.take(flag) {
		if file, isFile := strings.CutPrefix(u.value, "@"); isFile {
			c.set("header", c.literalFile(file, template.Header))
		} else {
			c.set("header", c.literal(u.value, template.Header))
		}
	}
}

func (c *command) hasHeader(name string) bool {
	var given dial.Headers
	for _, s := range c.plan.Settings {
		if s.Name == "header" {
			given = append(given, option.Data(s.Value))
		}
	}
	headers, _ := given.Read(c.inputs) // a bad one is reported when the plan is built
	return slices.ContainsFunc(headers, func(h dial.Header) bool { return h.Is(name) })
}

// defaultHeader sets a header unless the command has it already. An empty one is not sent.
func (c *command) defaultHeader(name, value string) {
	if !c.hasHeader(name) {
		c.set("header", strings.TrimSpace(name+": "+c.literal(value, template.Header)))
	}
}

func (c *command) body(text string, keep ...string) {
	c.set("body", c.literal(traffic.Data(text), template.Raw, keep...))
}

func (c *command) bodyFile(name string, keep ...string) {
	c.set("body", c.literalFile(name, template.Raw, keep...))
}

func (c *command) httpTarget(url string, keep ...string) {
	if scheme, _, _ := strings.Cut(strings.ToLower(url), "://"); scheme != "http" && scheme != "https" {
		c.fail("only an http:// or https:// URL can be imported")
	}
	c.target(c.literal(url, template.URL, keep...))
}
