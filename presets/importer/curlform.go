package importer

import (
	"cmp"
	"path"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/protocols/template"
)

const curlWord = `"(?:[^"\\]|\\.)*"|[^;"][^;]*|`

var (
	// curlPart matches the -F values that knee reads as curl does: an optional @ or <, a value and attributes.
	curlPart = lazyregexp.New(`(?s)^([@<]?)\s*(` + curlWord + `)((?:; *type=[\w.+-]+/[\w.+-]+(?:; *charset=[\w-]+)?|; *filename=(?:` + curlWord + `))*)$`)
	// curlTypes are the only extensions that curl knows.
	curlTypes = map[string]string{
		".gif": "image/gif", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".png": "image/png", ".svg": "image/svg+xml", ".txt": "text/plain",
		".htm": "text/html", ".html": "text/html", ".pdf": "application/pdf", ".xml": "application/xml",
	}
)

func curlForm(c *command) {
	for _, u := range c.take("form", "form-string") {
		name, value, _ := strings.Cut(u.value, "=")
		parts := curlPart.FindStringSubmatch(strings.TrimSpace(value))
		switch {
		case name == "" || name == u.value:
			c.lose("%s without a name", u.typed)
		case u.name == "form-string":
			c.set("multipart", name+"="+traffic.PartText(c.literal(value, template.Raw)))
		case parts == nil || strings.HasPrefix(value, "("):
			c.lose("%s with nested parts or attributes other than type and filename", u.typed)
		case parts[1] != "" && (parts[2] == "-" || strings.Contains(parts[2], ",") && parts[2][0] != '"'):
			c.lose("%s with standard input or several files", u.typed)
		default:
			c.set("multipart", name+"="+curlPartValue(c, parts[1], strings.TrimSpace(parts[2]), parts[3]))
		}
	}
}

func curlPartValue(c *command, mark, word, attributes string) string {
	// Placeholders are filled in text values and in the file name that is sent, so braces there would change.
	if c.literal(word+attributes, template.Raw) != word+attributes {
		c.cannotEscape = true
	}
	_, filename, renamed := strings.Cut(attributes, "filename=")
	if !strings.Contains(attributes, "type=") && (mark == "@" || renamed) {
		typeOf := func(name string) string { return curlTypes[strings.ToLower(path.Ext(strings.Trim(name, `"`)))] }
		contentType := cmp.Or(typeOf(filename), "text/plain")
		if mark != "" {
			contentType = cmp.Or(typeOf(filename), typeOf(word), "application/octet-stream")
		}
		attributes += ";type=" + contentType
	}
	return mark + word + attributes
}
