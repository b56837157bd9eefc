package http

import (
	"cmp"
	"errors"
	"fmt"
	nethttp "net/http"
	"path/filepath"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/template"
)

// urlSettings name a file from which requests take their paths.
type urlSettings struct {
	file  option.File
	order string
}

func (u *urlSettings) options() []option.Option {
	return []option.Option{
		{Name: "urls", Arg: "FILE", Help: "send the URL or path on each line of this file, with any method before it", Set: option.Text(&u.file)},
		{
			Name: "urls-order", Arg: "ORDER", Choices: []string{"sequence", "random"}, Set: option.Text(&u.order),
			Help: "how a request picks its line (default: sequence, or random in a mix)",
		},
	}
}

// urlLists are the files that a workload has read.
type urlLists struct {
	files map[urlSource]*urlFile
	// inOrder has the Op of each line, if they are sent in order.
	inOrder []uint16
}

// A urlSource is a file, and the method of its lines that give none.
type urlSource struct {
	file   option.File
	method string
}

func (l *urlLists) read(s *settings, inputs option.Inputs) (*urlFile, error) {
	name, source := s.urls.file, urlSource{s.urls.file, s.usualMethod()}
	if file := l.files[source]; file != nil {
		return file, nil
	}
	text, err := name.ReadText(inputs)
	if err != nil {
		return nil, fmt.Errorf("--urls: %w", err)
	}
	file, err := parseURLFile(text, source.method)
	if err != nil {
		return nil, fmt.Errorf("--urls: %s %w", name, err)
	}
	if l.files == nil {
		l.files = map[urlSource]*urlFile{}
	}
	l.files[source] = file
	return file, nil
}

// lines is the number of URLs in all the files.
func (l *urlLists) lines() (n int) {
	for _, file := range l.files {
		n += file.paths.Len()
	}
	return n
}

// addURLs makes a whole workload of a file, with a request for each group of its lines.
func (w *workload) addURLs(s *settings) error {
	if s.path != "" {
		return errors.New("give either --path or --urls")
	}
	file, err := w.urls.read(s, w.inputs)
	if err != nil {
		return err
	}
	random := s.urls.order == "random"
	if !random {
		w.urls.inOrder = file.groupOf
	}
	for _, group := range file.groups {
		paths := &group.paths
		if !random {
			paths = &file.paths
		}
		q, err := w.compileListed(s, group.method, w.placeholders.Pick(paths, random))
		if err != nil {
			return err
		}
		name := group.heading
		if name == "" || len(file.under(name)) > 1 {
			name = q.method + " " + cmp.Or(name, filepath.Base(string(s.urls.file)))
		}
		w.names, w.requests = append(w.names, redact.Cut(redact.Clean(name), 100)), append(w.requests, q)
		w.weights.Add(float64(group.paths.Len()))
	}
	return nil
}

// compileFromURLs makes a named request, which takes the lines under the heading of its name.
func (w *workload) compileFromURLs(name string, s *settings) (*request, error) {
	file, err := w.urls.read(s, w.inputs)
	if err != nil {
		return nil, err
	}
	switch groups := file.under(name); {
	case len(groups) == 0:
		return nil, fmt.Errorf("%s has no lines under a heading of that name: give the request that heading's name, or a path", s.urls.file)
	case len(groups) > 1:
		return nil, fmt.Errorf("its lines in %s have several methods: put each method under a heading of its own", s.urls.file)
	case s.urls.order == "sequence":
		return nil, errors.New("the requests of a mix take their lines at random: leave out --urls-order")
	default:
		return w.compileListed(s, groups[0].method, w.placeholders.Pick(&groups[0].paths, true))
	}
}

// compileListed compiles a request of a URL file. It drops the body for lines that ask for GET or HEAD.
func (w *workload) compileListed(s *settings, method string, path template.Template) (*request, error) {
	own := *s
	own.path, own.method = "/", method
	if method != s.method && (method == nethttp.MethodGet || method == nethttp.MethodHead) {
		own.body, own.size, own.forms = "", 0, forms{}
	}
	q, err := w.compile(&own)
	if err != nil {
		return nil, err
	}
	q.resource = path
	return q.finish(), nil
}
