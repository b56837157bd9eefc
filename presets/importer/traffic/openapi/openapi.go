// Package openapi makes a mix of the operations in an OpenAPI 3 specification.
//
// It walks the YAML itself. It needs few of the format's fields, must take the many
// specifications that do not validate, and must fetch nothing.
package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/importer/traffic"
	"github.com/knee/knee/presets/plan"
)

const maxOperations = 2000

var (
	methods     = []string{"GET", "HEAD", "OPTIONS", "QUERY", "POST", "PUT", "PATCH", "DELETE", "TRACE"}
	safeMethods = methods[:4]
)

type importer struct {
	traffic.Options
	traffic.Result
	root node

	schemes                   traffic.Counts // how many operations ask for each security scheme
	unsafe, guessed, problems traffic.Counts
	firstProblem              error
}

// Import reads a specification, and through inputs the files to which it refers.
func Import(source traffic.File, inputs option.Inputs, options traffic.Options) (traffic.Result, error) {
	root, err := read(source, inputs)
	if err != nil {
		return traffic.Result{}, err
	}
	im := &importer{Options: options, root: root, schemes: traffic.Counts{}, unsafe: traffic.Counts{}, guessed: traffic.Counts{}, problems: traffic.Counts{}}
	for path, item := range root.get("paths").resolved().own() {
		if strings.HasPrefix(path, "/") {
			im.addPath(path, item)
		}
		root.file.steps = 0 // or one operation that is too large would end the list
	}
	im.addCredentials()
	im.noteLeftOut()
	switch n := len(im.Plan.Mix); {
	case n == 0:
		return traffic.Result{}, errors.New(strings.Join(append([]string{source.Name + " has no operation to send"}, im.Notes...), "; "))
	case n > maxOperations:
		return traffic.Result{}, fmt.Errorf("%s has %s, and a mix may have %d: ask for fewer with --methods, or split it", source.Name, units.Plural(n, "operation"), maxOperations)
	}
	im.Note("the mix has %s, with equal weights: a specification does not say how often each is used", units.Plural(len(im.Plan.Mix), "operation"))
	return im.Result, nil
}

func read(source traffic.File, inputs option.Inputs) (node, error) {
	text, err := source.Text()
	if err != nil {
		return node{}, err
	}
	data, err := io.ReadAll(io.LimitReader(text, maxSize+1))
	if err != nil {
		return node{}, fmt.Errorf("cannot read %s: %w", source.Name, err)
	}
	f, err := (&fileSet{inputs: inputs, files: map[string]*file{}}).add(filepath.Clean(source.Name), data)
	if err != nil {
		return node{}, err
	}
	switch root := (node{f.root, f}); {
	case root.member("swagger").exists():
		return node{}, fmt.Errorf("%s is Swagger 2: convert it to OpenAPI 3 first, such as with swagger2openapi", source.Name)
	case !strings.HasPrefix(root.member("openapi").text(), "3"):
		return node{}, fmt.Errorf("%s is not OpenAPI 3, which has a line such as openapi: 3.1.0", source.Name)
	default:
		return root, nil
	}
}

func (im *importer) addPath(path string, item node) {
	l := im.root.file.fileSet
	l.steps, l.problem = 0, nil
	if !item.resolved().exists() {
		im.leaveOut(path, l.problem)
		return
	}
	for _, method := range methods {
		l.steps, l.problem = 0, nil
		operation := item.get(strings.ToLower(method))
		if !operation.exists() {
			continue
		}
		if !im.Wants(method, safeMethods...) {
			im.unsafe[method]++
			continue
		}
		name := strings.TrimSpace(redact.Cut(redact.Clean(method+" "+path), 120))
		if r := im.request(method, path, item, operation); l.problem != nil {
			im.leaveOut(name, l.problem)
		} else {
			im.Plan.Mix = append(im.Plan.Mix, plan.Request{Name: name, Weight: 1, Settings: r.settings})
			for _, parameter := range r.madeUp {
				im.guessed[parameter]++
			}
		}
	}
}

func (im *importer) leaveOut(name string, problem error) {
	im.problems[name], im.firstProblem = 1, cmp.Or(im.firstProblem, problem)
}

func (im *importer) request(method, path string, item, operation node) *request {
	r := &request{importer: im}
	path = im.basePath(operation, item) + r.parameters(path, append(operation.get("parameters").items(), item.get("parameters").items()...))
	// Any one of the requirements is enough.
	for name := range cmp.Or(cmp.Or(operation.get("security"), im.root.get("security")).items()...).own() {
		im.schemes[name]++
		switch place, field := im.scheme(name).get("in").text(), im.scheme(name).get("name").text(); {
		case !im.exported(field):
		case place == "query":
			r.query = append(r.query, url.QueryEscape(field)+"=${"+traffic.Variable(field)+"}")
		case place == "cookie":
			r.cookies = append(r.cookies, r.Literal(field)+"=${"+traffic.Variable(field)+"}")
		}
	}
	if r.query != nil && strings.Contains(path, "?") {
		path += "&" + strings.Join(r.query, "&")
	} else if r.query != nil {
		path += "?" + strings.Join(r.query, "&")
	}
	if r.cookies != nil {
		r.set("header", "Cookie: "+strings.Join(r.cookies, "; "))
	}
	if method != http.MethodGet && method != http.MethodHead {
		r.body(operation.get("requestBody"))
	}
	if r.settings = slices.Insert(r.settings, 0, traffic.Setting("path", path)); method != http.MethodGet {
		r.settings = slices.Insert(r.settings, 0, traffic.Setting("method", method))
	}
	return r
}

// basePath is the target's path, or else that of the first server. The server's host is never used.
func (im *importer) basePath(operation, item node) string {
	path := im.TargetPath
	if path == "" {
		server := cmp.Or(slices.Concat(operation.get("servers").items(), item.get("servers").items(), im.root.get("servers").items())...)
		path = pathParameter.ReplaceAllStringFunc(server.get("url").text(), func(typed string) string {
			return server.get("variables").get(strings.Trim(typed, "{}")).get("default").text()
		})
		if _, rest, absolute := strings.Cut(path, "//"); absolute || strings.IndexAny(path, ".:") > 0 && path[0] != '/' {
			_, path, _ = strings.Cut(cmp.Or(rest, path), "/")
		}
	}
	if path = strings.Trim(strings.TrimPrefix(path, "."), "/"); path == "" {
		return ""
	}
	return "/" + im.Literal(path)
}

func (im *importer) scheme(name string) node {
	return im.root.get("components").get("securitySchemes").get(name)
}

// isCredential reports a parameter that a security scheme declares as well.
func (im *importer) isCredential(place, name string) bool {
	for _, scheme := range im.root.get("components").get("securitySchemes").own() {
		if scheme.get("in").text() == place && strings.EqualFold(scheme.get("name").text(), name) {
			return true
		}
	}
	return false
}

// optional is a reference that may be unset, since a server for tests often asks for no login.
func optional(field string) string { return "${" + traffic.Variable(field) + ":-}" }

// exported reports whether a key's environment variable is set. Only then does the key go into a query
// or a cookie: unlike an empty header, those would be sent even if empty.
func (im *importer) exported(field string) bool {
	value, _ := im.root.file.inputs.LookupEnv(traffic.Variable(field))
	return value != ""
}

// addCredentials sets the credentials once for the target, not per request, so that flags can override them.
func (im *importer) addCredentials() {
	im.root.file.steps = 0
	var variables []string
	authorized := false
	for _, name := range im.schemes.Names() {
		scheme := im.scheme(name)
		kind, field := scheme.get("type").text(), scheme.get("name").text()
		switch how := strings.ToLower(scheme.get("scheme").text()); {
		case kind == "apiKey" && scheme.get("in").text() == "header":
			im.Plan.Settings = append(im.Plan.Settings, traffic.Setting("header", plan.Escape(field)+": "+optional(field)))
		case kind == "apiKey":
			if !im.exported(field) {
				im.Note("the key %.40s is not sent: if the target needs it, export %s and import again", field, traffic.Variable(field))
			}
			continue
		case !authorized && (how == "basic" || how == "bearer" || kind == "oauth2" || kind == "openIdConnect"):
			if authorized, field = true, "bearer"; how == "basic" {
				field = "basic-auth"
			}
			im.Plan.Settings = append(im.Plan.Settings, traffic.Setting(field, optional(field)))
		default:
			im.Note("the security scheme %.40s is not carried over, for %s", name, units.Plural(im.schemes[name], "operation"))
			continue
		}
		variables = append(variables, traffic.Variable(field))
	}
	if variables != nil {
		im.Note("operations ask for credentials, which are not sent unless you export %s", strings.Join(variables, ", "))
	}
}

func (im *importer) noteLeftOut() {
	if len(im.unsafe) > 0 {
		im.Note("left out %s with other methods, which --methods adds: %s", units.Plural(im.unsafe.Total(), "operation"), im.unsafe)
	}
	if len(im.problems) > 0 {
		im.Note("left out %s that cannot be written: %s; the first because of %v", units.Plural(len(im.problems), "operation"), im.problems, im.firstProblem)
	}
	if len(im.guessed) > 0 {
		im.Note("these parameters have no example, so their values are made up and may name nothing: %s", im.guessed)
	}
}
