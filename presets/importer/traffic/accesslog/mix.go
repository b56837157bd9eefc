package accesslog

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/plan"
)

const (
	maxRows  = 50
	maxDepth = 12
)

// makeMix groups the sample into rows, and keeps its URLs under their headings in a file.
func (r *reader) makeMix(logName string, requests int) error {
	sampled := requests > len(r.kept)
	r.dropSecrets()
	if sampled = r.fitFile() || sampled; len(r.kept) == 0 {
		return errors.New("no request is left to send: each has a secret in its path")
	}
	byShape := map[string][]string{}
	for _, e := range r.kept {
		shape := e.method + " " + shapeOf(e.resource)
		byShape[shape] = append(byShape[shape], e.resource)
	}
	rows := fold(byShape)

	var file bytes.Buffer
	file.WriteString("# The requests of an access log, under the names of its preset's mix.\n")
	bodiless := traffic.Counts{}
	for _, name := range countsOf(rows).Names() {
		method, _, _ := strings.Cut(name, " ")
		slices.Sort(rows[name])
		file.WriteString("[" + name + "]\n")
		for _, resource := range rows[name] {
			file.WriteString(method + " " + resource + "\n")
		}
		r.Plan.Mix = append(r.Plan.Mix, plan.Request{Name: name, Weight: float64(len(rows[name]))})
		if method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch {
			bodiless[name] = 1
		}
	}
	stem, _, _ := strings.Cut(filepath.Base(logName), ".")
	path, err := r.Keep(stem+".urls", file.Bytes())
	r.Plan.Settings = append(r.Plan.Settings, traffic.Setting("urls", plan.Escape(path)))
	if len(bodiless) > 0 {
		r.Note("a log has no bodies, so these have none until you give them one: %s", bodiless)
	}
	if sampled {
		r.Note("the weights and URLs are those of an even sample of %s requests", units.Count(len(r.kept)))
	}
	return err
}

// fitFile thins the sample if its URLs are too long for one file.
func (r *reader) fitFile() (thinned bool) {
	r.random.Shuffle(len(r.kept), func(i, j int) { r.kept[i], r.kept[j] = r.kept[j], r.kept[i] })
	size := 0
	for i, e := range r.kept {
		if size += len(e.method) + len(e.resource) + 2; size > maxKeptBytes {
			r.kept = r.kept[:i]
			return true
		}
	}
	return false
}

// dropSecrets takes out parameters that are secrets, and the requests whose paths hold one.
func (r *reader) dropSecrets() {
	parameters, paths := traffic.Counts{}, traffic.Counts{}
	mayBeSecret := map[string]bool{} // cached by name, which alone decides for a short value
	isSecret := func(parameter string) bool {
		name, value, named := strings.Cut(parameter, "=")
		if !named {
			name, value = "", name
		}
		suspect, known := mayBeSecret[name]
		if !known {
			suspect = traffic.MayBeSecret(traffic.Unescape(name))
			mayBeSecret[name] = suspect
		}
		if !suspect && len(value) < 16 {
			return false
		}
		name, value = traffic.Unescape(name), traffic.Unescape(value)
		if !traffic.IsSecret(name, value) && !traffic.HoldsSecret(value) {
			return false
		}
		parameters[cmp.Or(name, "one without a name")]++
		return true
	}
	without := func(list, separator string) string {
		return strings.Join(slices.DeleteFunc(strings.Split(list, separator), isSecret), separator)
	}
	kept := r.kept[:0]
	for _, e := range r.kept {
		path, query, hasQuery := strings.Cut(e.resource, "?")
		if file, attached, found := strings.Cut(path, ";"); found { // such as jsessionid
			path = strings.TrimSuffix(file+";"+without(attached, ";"), ";")
		}
		if hasSecretSegment(path) {
			paths[traffic.Shape(path)]++
			continue
		}
		if left := without(query, "&"); hasQuery && (left != "" || query == "") {
			path += "?" + left
		}
		e.resource = path
		kept = append(kept, e)
	}
	if r.kept = kept; len(parameters) > 0 {
		r.Note("took secret parameters out of their URLs, so the target may refuse those requests: %s", parameters)
	}
	if len(paths) > 0 {
		r.Note("left out %s with a secret in the path: %s", units.Plural(paths.Total(), "request"), paths)
	}
}

func hasSecretSegment(path string) bool {
	previous := ""
	for segment := range strings.SplitSeq(path, "/") {
		if traffic.IsSecretSegment(previous, segment) {
			return true
		}
		previous = segment
	}
	return false
}

// shapeOf gives the static files of one folder and kind one name.
func shapeOf(resource string) string {
	extension := traffic.StaticExtension(resource)
	if extension == "" {
		return traffic.Shape(resource)
	}
	path, _, _ := strings.Cut(resource, "?")
	if folder, _, nested := strings.Cut(path[1:], "/"); nested {
		return traffic.Shape("/"+folder) + "/*" + extension
	}
	return "/*" + extension
}

func countsOf(rows map[string][]string) traffic.Counts {
	counts := traffic.Counts{}
	for name, resources := range rows {
		counts[name] = len(resources)
	}
	return counts
}

// regroup merges the rows to which rename gives one name.
func regroup(rows map[string][]string, rename func(string) string) map[string][]string {
	merged := map[string][]string{}
	for name, resources := range rows {
		name = rename(name)
		merged[name] = append(merged[name], resources...)
	}
	return merged
}

// fold replaces a path segment that has many values with {id}, as in /users/ann, and then
// merges the rows beyond maxRows into "(other)".
func fold(rows map[string][]string) map[string][]string {
	for depth := 1; depth <= maxDepth; depth++ {
		rows = foldAt(rows, depth)
	}
	rows = regroup(rows, readable)
	counts := countsOf(rows)
	if len(counts) <= maxRows {
		return rows
	}
	frequent := counts.Names()[:maxRows-1]
	return regroup(rows, func(name string) string {
		if slices.Contains(frequent, name) {
			return name
		}
		method, _, _ := strings.Cut(name, " ")
		return method + " (other)"
	})
}

// routes matches a parent, such as /api, whose many children are distinct routes and not IDs.
var routes = lazyregexp.New(`( |/api|/v\d+|/admin)$`)

func foldAt(rows map[string][]string, depth int) map[string][]string {
	split := func(name string) (parent, child, rest string) {
		parts := strings.SplitN(name, "/", depth+2)
		if len(parts) <= depth {
			return name, "", ""
		}
		parent, child = strings.Join(parts[:depth], "/"), parts[depth]
		return parent, child, name[len(parent)+1+len(child):]
	}
	children := map[string]traffic.Counts{}
	for name, resources := range rows {
		if parent, child, _ := split(name); child != "" && child[0] != '*' {
			if children[parent] == nil {
				children[parent] = traffic.Counts{}
			}
			children[parent][child] += len(resources)
		}
	}
	// Under a parent with many children, each that has less than this many requests is folded.
	least := map[string]int{}
	for parent, counts := range children {
		if !routes.MatchString(parent) && len(counts) > 12 {
			least[parent] = counts.Total()/4 + 1
		} else if len(counts) > 2*maxRows {
			least[parent] = counts.Total()/100 + 2
		}
	}
	if len(least) == 0 {
		return rows
	}
	return regroup(rows, func(name string) string {
		if parent, child, rest := split(name); children[parent][child] > 0 && children[parent][child] < least[parent] {
			return parent + "/{id}" + rest
		}
		return name
	})
}

// readable decodes and cleans a row's name, so that it is safe in a preset, a URL file's heading and a terminal.
func readable(name string) string {
	if plain, err := url.PathUnescape(name); err == nil {
		name = plain
	}
	return strings.TrimSpace(redact.Cut(strings.ReplaceAll(redact.Clean(name), "://", ":/"), 80))
}
