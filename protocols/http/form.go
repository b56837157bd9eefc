package http

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/template"
)

const (
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
	// The boundary is fixed, so that a body without placeholders stays constant.
	defaultBoundary = "----knee5Xq8vTz2LbW7nHc4RdK9"
)

// forms holds the fields of a body, each as NAME=VALUE.
type forms struct {
	urlencoded, multipart []string
}

func (f *forms) options() []option.Option {
	return []option.Option{
		{Name: "form", Arg: "NAME=VALUE", Repeats: true, Help: "add a field to a URL-encoded form", Set: addField(&f.urlencoded)},
		{Name: "multipart", Short: "F", Arg: "NAME=VALUE", Repeats: true, Help: "add a field to a multipart form, or a file as NAME=@FILE", Set: addField(&f.multipart)},
	}
}

func addField(fields *[]string) func(string) error {
	return func(text string) error {
		if strings.Index(text, "=") < 1 {
			return errors.New("write it as NAME=VALUE")
		}
		*fields = append(*fields, text)
		return nil
	}
}

func (f *forms) given() bool { return f.urlencoded != nil || f.multipart != nil }

// compileForm returns the body of a form, and the headers with its Content-Type. A type
// that was given stays if it is of the same kind, and so may add a charset or a boundary.
func (w *workload) compileForm(s *settings, headers []dial.Header) (body template.Template, _ []dial.Header, err error) {
	var given string
	if i := slices.IndexFunc(headers, func(h dial.Header) bool { return h.Is("Content-Type") }); i >= 0 {
		given = headers[i].Value
	}
	media, parameters, _ := mime.ParseMediaType(given)
	switch {
	case s.body != "" || s.size > 0 || s.forms.urlencoded != nil && s.forms.multipart != nil:
		err = errors.New("give only one of --body, --size, --form and --multipart")
	case s.forms.urlencoded != nil:
		if media != formType {
			given = formType
		}
		body, err = w.compileURLEncoded(s.forms.urlencoded)
	default:
		if !strings.HasPrefix(media, "multipart/") {
			given, parameters = multipartType, nil
		}
		if parameters["boundary"] == "" {
			given += "; boundary=" + defaultBoundary
		}
		body, err = w.compileMultipart(s.forms.multipart, cmp.Or(parameters["boundary"], defaultBoundary))
	}
	return body, overlay(headers, []dial.Header{{Name: "Content-Type", Value: given}}), err
}

func (w *workload) compileURLEncoded(fields []string) (template.Template, error) {
	var pieces []template.Template
	for _, field := range fields {
		name, text, _ := strings.Cut(field, "=")
		// In curl, --form uploads files, so catch that mistake.
		if file, marked := strings.CutPrefix(text, "@"); marked {
			file, _, _ = strings.Cut(file, ";")
			if _, err := w.inputs.ReadFile(file); err == nil {
				return template.Template{}, fmt.Errorf("--form %.40s: a URL-encoded form has no files: use -F, or multipart in a preset", name)
			}
		}
		value, err := w.placeholders.Compile(text, template.FormValue)
		if err != nil {
			return template.Template{}, fmt.Errorf("--form %.40s: %w", name, err)
		}
		pieces = append(pieces, template.Literal("&"), template.Literal(url.QueryEscape(name)+"="), value)
	}
	return template.Join(pieces[1:]...), nil
}

func (w *workload) compileMultipart(fields []string, boundary string) (template.Template, error) {
	var pieces []template.Template
	for _, field := range fields {
		p := parsePart(field)
		head, content, err := w.compilePart(p)
		if err == nil && strings.Contains(content.LongestText(), "--"+boundary) {
			err = errors.New("it holds the boundary between the parts: give another, as in -H 'Content-Type: " + multipartType + "; boundary=WORD'")
		}
		if err != nil {
			return template.Template{}, fmt.Errorf("--multipart %.40s: %w", p.name, err)
		}
		pieces = append(pieces, template.Literal("--"+boundary+"\r\n"), head, template.Literal("\r\n\r\n"), content, template.Literal("\r\n"))
	}
	return template.Join(append(pieces, template.Literal("--"+boundary+"--\r\n"))...), nil
}

// A part is one field of a multipart form.
type part struct {
	name        string
	value       string // text, or the name of a file
	fromFile    bool
	contentType string
	filename    string
	isUpload    bool // it has a filename, if only an empty one
}

var (
	partAttribute = regexp.MustCompile(`; *(type|filename)=`)
	quotedWord    = regexp.MustCompile(`(?s)^"((?:[^"\\]|\\.)*)"(?:$|; *(?:type|filename)=)`)
	unquote       = strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace
)

// parsePart reads curl's NAME=TEXT, NAME=@FILE or NAME=<FILE, with ;type= and ;filename= behind.
func parsePart(field string) (p part) {
	var rest string
	p.name, rest, _ = strings.Cut(field, "=")
	p.isUpload = strings.HasPrefix(rest, "@")
	if p.fromFile = p.isUpload || strings.HasPrefix(rest, "<"); p.fromFile {
		rest = rest[1:]
	}
	if p.value, rest = cutWord(rest); p.isUpload {
		p.filename = path.Base(strings.ReplaceAll(p.value, `\`, "/"))
	}
	for rest != "" {
		attribute := partAttribute.FindStringSubmatch(rest)
		if rest = rest[len(attribute[0]):]; attribute[1] == "type" {
			p.contentType, rest = cutWord(rest)
		} else {
			p.filename, rest = cutWord(rest)
			p.isUpload = true
		}
	}
	return p
}

// cutWord splits text before its next attribute, and takes the quotes off a word that has them.
func cutWord(text string) (word, rest string) {
	if quoted := quotedWord.FindStringSubmatch(text); quoted != nil {
		return unquote(quoted[1]), text[len(quoted[1])+2:]
	}
	if at := partAttribute.FindStringIndex(text); at != nil {
		return text[:at[0]], text[at[0]:]
	}
	return text, ""
}

func (w *workload) compilePart(p part) (head, content template.Template, err error) {
	head = template.Literal(`Content-Disposition: form-data; name="` + template.QuotePartName(p.name) + `"`)
	if p.isUpload {
		filename, err := w.placeholders.Compile(p.filename, template.PartName)
		if err != nil {
			return head, content, err
		}
		head = template.Join(head, template.Literal(`; filename="`), filename, template.Literal(`"`))
		byExtension, _, _ := strings.Cut(cmp.Or(mime.TypeByExtension(path.Ext(p.filename)), mime.TypeByExtension(path.Ext(p.value))), ";")
		p.contentType = cmp.Or(p.contentType, byExtension, "application/octet-stream")
	}
	if !httpguts.ValidHeaderFieldValue(p.contentType) {
		return head, content, errors.New("its type holds a line break or another control character")
	} else if p.contentType != "" {
		head = template.Join(head, template.Literal("\r\nContent-Type: "+p.contentType))
	}
	if !p.fromFile {
		content, err = w.placeholders.Compile(p.value, placeOf(p.contentType))
		return head, content, err
	}
	data, err := option.File(p.value).Read(w.inputs)
	if err != nil || p.value == "" {
		err = fmt.Errorf(`%w; for text that begins with @ or <, write NAME="TEXT"`, cmp.Or(err, errors.New("no file is named")))
	}
	return head, template.Literal(string(data)), err
}
