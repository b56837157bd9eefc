package importer

import (
	"regexp"
	"slices"
	"strings"

	"github.com/knee/knee/protocols/template"
)

// This file holds what the HTTP tools have in common.

var braces = regexp.MustCompile(`\{[^{}]*\}`)

// literal escapes what knee would take for a placeholder, other than those to keep.
func literal(text string, keep ...string) string {
	return braces.ReplaceAllStringFunc(text, func(match string) string {
		compiled, err := new(template.Set).Compile(match, template.URL)
		if _, constant := compiled.Constant(); err == nil && constant || slices.Contains(keep, match) {
			return match
		}
		return `\` + match
	})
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
		c.set("header", literal(u.value))
	}
}

// defaultHeader sets a header unless the command has it already.
func (c *command) defaultHeader(name, value string) {
	for _, s := range c.plan.Settings {
		if has, _, _ := strings.Cut(s.Value, ":"); s.Name == "header" && strings.EqualFold(strings.TrimSpace(has), name) {
			return
		}
	}
	c.set("header", name+": "+literal(value))
}

func (c *command) body(text string, keep ...string) {
	if strings.HasPrefix(text, "@") {
		text = "@" + text
	}
	c.set("body", literal(text, keep...))
}
