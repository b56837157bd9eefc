package openapi

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/plan"
)

// A request is one operation, as it is being written.
type request struct {
	*importer
	settings       []plan.Setting
	query, cookies []string
	madeUp         []string // the parameters that have no example
}

func (r *request) set(name, value string) {
	r.settings = append(r.settings, traffic.Setting(name, value))
}

func plain(text string) string { return text }

// write returns a single value for a setting. A key that was left in an example becomes a reference.
func (r *request) write(name string, v value, escape func(string) string) string {
	switch {
	case v.varies:
		return v.text
	case v.kind == list || v.kind == object:
		return r.json(v, escape)
	case !v.madeUp && redact.MayBeSecret(v.text) && traffic.IsSecret(name, v.text):
		return "${" + r.Secret(name, escape(v.text)) + "}"
	}
	return r.Literal(escape(v.text))
}

func (r *request) json(v value, escape func(string) string) string {
	var items []string
	for _, item := range v.items {
		if v.kind == object {
			items = append(items, r.Literal(escape(`"`+quote(item.name)+`":`))+r.json(item, escape))
		} else {
			items = append(items, r.json(item, escape))
		}
	}
	switch v.kind {
	case object:
		return escape("{") + strings.Join(items, escape(",")) + escape("}")
	case list:
		return escape("[") + strings.Join(items, escape(",")) + escape("]")
	case text:
		return escape(`"`) + r.write(v.name, v, func(text string) string { return escape(quote(text)) }) + escape(`"`)
	}
	return cmp.Or(v.text, "null")
}

// joined writes a list, or an object's names and values, with a separator between them.
func (r *request) joined(name string, v value, separator string, exploded bool, escape func(string) string) string {
	if v.kind != list && v.kind != object {
		return r.write(name, v, escape)
	}
	var items []string
	for _, item := range v.items {
		switch written := r.write(name, item, escape); {
		case v.kind == list:
			items = append(items, written)
		case exploded:
			items = append(items, r.Literal(escape(item.name))+"="+written)
		default:
			items = append(items, r.Literal(escape(item.name)), written)
		}
	}
	return strings.Join(items, separator)
}

// fields writes NAME=VALUE for each item of a list, and NAME[KEY]=VALUE for those of an object.
func (r *request) fields(name string, v value, escape func(string) string) (fields []string) {
	if v.kind != list && v.kind != object {
		return []string{plan.Escape(escape(name)) + "=" + r.write(name, v, escape)}
	}
	for _, item := range v.items {
		inner := name
		if v.kind == object && name != "" {
			inner += "[" + item.name + "]"
		}
		fields = append(fields, r.fields(cmp.Or(inner, item.name), item, escape)...)
	}
	return fields
}

var pathParameter = lazyregexp.New(`\{[^{}/]+\}`)

// parameters sends those that are required or have an example, and returns the path.
func (r *request) parameters(path string, declared []node) string {
	inPath := map[string]string{}
	var seen []string
	for _, p := range declared {
		name, place := p.get("name").text(), p.get("in").text()
		// The example of a cursor or a token is of no use to another server.
		given := cmp.Or(example(p), example(p.get("schema")))
		wanted := place == "path" || p.get("required").text() == "true" || given.exists() && !traffic.IsSecret(name, given.text())
		if key := place + " " + name; slices.Contains(seen, key) {
			continue
		} else if seen = append(seen, key); !wanted || r.isCredential(place, name) {
			continue
		}
		v, style, explode := valueOf(p), p.get("style").text(), p.get("explode").text()
		for _, media := range p.get("content").own() {
			style, v = "json", valueOf(media)
		}
		if v.madeUp {
			r.madeUp = append(r.madeUp, name)
		}
		switch place {
		case "path":
			prefix := map[string]string{"label": ".", "matrix": ";" + r.Literal(url.PathEscape(name)) + "="}[style]
			separator := ","
			if explode == "true" && prefix != "" {
				if v.kind == object { // its own names take the parameter's place
					prefix = prefix[:1]
				}
				separator = prefix
			}
			inPath["{"+name+"}"] = prefix + r.joined(name, v, separator, explode == "true", url.PathEscape)
		case "query":
			r.addQuery(name, v, style, explode)
		case "cookie":
			r.cookies = append(r.cookies, r.Literal(name)+"="+r.joined(name, v, ",", false, url.PathEscape))
		case "header":
			// OpenAPI says to ignore header parameters with these three names.
			if !slices.Contains([]string{"accept", "content-type", "authorization"}, strings.ToLower(name)) {
				r.set("header", plan.Escape(name)+": "+r.joined(name, v, ",", explode == "true", redact.Clean))
			}
		}
	}
	path, _, _ = strings.Cut(path, "#") // some specifications use a fragment to tell apart operations of one path
	return pathParameter.ReplaceAllStringFunc(plan.Escape(path), func(typed string) string {
		if _, declared := inPath[typed]; !declared {
			r.madeUp = append(r.madeUp, strings.Trim(typed, "{}"))
		}
		return cmp.Or(inPath[typed], "1")
	})
}

func (r *request) addQuery(name string, v value, style, explode string) {
	key := url.QueryEscape(name) + "="
	switch exploded := explode == "true" || explode == "" && cmp.Or(style, "form") == "form"; {
	case style == "json":
		r.query = append(r.query, key+r.json(v, url.QueryEscape))
	case style != "deepObject" && exploded && v.kind == object:
		r.query = append(r.query, r.fields("", v, url.QueryEscape)...)
	case style == "deepObject" || exploded:
		r.query = append(r.query, r.fields(name, v, url.QueryEscape)...)
	default:
		separator := cmp.Or(map[string]string{"spaceDelimited": "%20", "pipeDelimited": "%7C"}[style], ",")
		r.query = append(r.query, key+r.joined(name, v, separator, false, url.QueryEscape))
	}
}

// body takes the first of JSON, a form, a multipart form and any other type that the operation accepts.
func (r *request) body(declared node) {
	rank := func(mediaType string) int {
		return slices.IndexFunc([]string{"json", "*/*", "x-www-form-urlencoded", "multipart/", ""}, func(mark string) bool { return strings.Contains(mediaType, mark) })
	}
	var mediaType string
	var media node
	for name, candidate := range declared.get("content").own() {
		if !media.exists() || rank(name) < rank(mediaType) {
			mediaType, media = name, candidate
		}
	}
	if !media.exists() {
		return
	}
	switch v := valueOf(media); {
	case rank(mediaType) <= 1 && !v.isFile:
		if strings.Contains(mediaType, "*") {
			mediaType = "application/json"
		}
		if v.kind == text && !v.varies && strings.IndexAny(strings.TrimSpace(v.text), "{[") == 0 {
			if root, err := parse(v.text); err == nil { // JSON that was given as a string
				v = exampleValue(node{root, media.file}, 0)
			}
		}
		if v.kind == text && v.madeUp && typeOf(media.get("schema")) == "" {
			v = value{kind: object}
		}
		r.set("body", r.json(v, plain))
	case rank(mediaType) == 2 && v.kind == object:
		for _, field := range r.fields("", v, plain) {
			r.set("form", field)
		}
		return
	case rank(mediaType) == 3 && v.kind == object:
		r.parts(v)
		return
	case v.kind == object || v.kind == list:
		media.fail("it has no example of its %s body, and knee makes up only JSON and forms", mediaType)
	default:
		r.set("body", traffic.Data(r.write("", v, plain)))
	}
	r.set("header", "Content-Type: "+r.Literal(strings.ReplaceAll(mediaType, "*/*", "application/octet-stream")))
}

func (r *request) parts(form value) {
	for _, field := range form.items {
		values := []value{field}
		if field.kind == list {
			values = field.items
		}
		for _, v := range values {
			part := traffic.PartText(r.write(field.name, v, plain))
			if v.isFile {
				part += ";filename=file.bin"
			} else if v.kind == object {
				part += ";type=application/json"
			}
			r.set("multipart", plan.Escape(field.name)+"="+part)
		}
	}
}
