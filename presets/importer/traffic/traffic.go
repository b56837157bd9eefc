// Package traffic holds what the importers of recordings, logs and specifications share.
package traffic

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/template"
)

// Options are what the user has said about an import.
type Options struct {
	// Target is where the load is to go, and TargetPath the path that was typed with it. Both may be empty.
	Target, TargetPath string
	// Hosts are the recorded hosts whose requests are wanted, if the importer is not to choose.
	Hosts []string
	// Methods are those that are wanted, in capitals, or ALL.
	Methods []string
	// HasColumn looks into the data file. It is nil without one.
	HasColumn func(name string) bool
	// Keep stores data that is too large for a preset, and returns the file's path.
	Keep func(name string, data []byte) (string, error)
}

// Wants reports whether a method was asked for, or else is one of the usual ones.
func (o Options) Wants(method string, usual ...string) bool {
	if o.Methods == nil {
		return usual == nil || slices.Contains(usual, method)
	}
	return slices.Contains(o.Methods, method) || slices.Contains(o.Methods, "ALL")
}

// WantsHost reports whether a recorded host, which may have a port, is one of Hosts.
func (o Options) WantsHost(host string) bool {
	return slices.ContainsFunc(o.Hosts, func(wanted string) bool {
		return strings.EqualFold(wanted, host) || strings.EqualFold(wanted, Hostname(host))
	})
}

// Hostname drops a host's port.
func Hostname(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		return name
	}
	return host
}

// SplitURL returns the host, in lower case and without a login or a usual port, and the
// path with its query as they were written. The host is empty unless the URL is HTTP's.
func SplitURL(text string) (host, resource string) {
	text, _, _ = strings.Cut(text, "#")
	scheme, rest, _ := strings.Cut(text, "://")
	usualPort := map[string]string{"http": ":80", "https": ":443"}[strings.ToLower(scheme)]
	if usualPort == "" {
		return "", text
	}
	end := strings.IndexAny(rest+"/", "/?")
	host = rest[strings.LastIndex(rest[:end], "@")+1 : end]
	return strings.TrimSuffix(strings.ToLower(host), usualPort), "/" + strings.TrimPrefix(rest[end:], "/")
}

// Unescape decodes a value of a query or a form, unless it is not well encoded.
func Unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

// A Result is imported traffic. Its plan has no target, and its secrets are references to the environment.
type Result struct {
	Plan plan.Plan
	// Notes say what was left out or assumed, and Lost what keeps the plan from sending the same.
	Notes, Lost []string
	// Secrets has the recorded value of each reference. It must be neither printed nor saved.
	Secrets map[string]string
}

// Note adds a note, which must hold no secret.
func (r *Result) Note(format string, values ...any) {
	r.Notes = append(r.Notes, redact.Clean(fmt.Sprintf(format, values...)))
}

var nonWord = lazyregexp.New(`[\W_]+`)

// Variable returns the name of an environment variable for a field.
func Variable(field string) string {
	return "KNEE_" + cmp.Or(strings.Trim(strings.ToUpper(nonWord.ReplaceAllString(redact.Cut(field, 40), "_")), "_"), "SECRET")
}

// Secret keeps a value, and returns the variable that stands for it.
func (r *Result) Secret(field, value string) (variable string) {
	variable = Variable(field)
	for n := 2; cmp.Or(r.Secrets[variable], value) != value; n++ {
		variable = Variable(field) + "_" + strconv.Itoa(n)
	}
	if r.Secrets == nil {
		r.Secrets = map[string]string{}
	}
	r.Secrets[variable] = value
	return variable
}

// Literal returns a text that is sent as it stands, as part of a [Setting]'s value.
func (r *Result) Literal(text string) string {
	if !strings.Contains(text, "{") {
		return text
	}
	// template.URL escapes every word in braces, which is needed here too since a journey's
	// variable can have any name.
	escaped, ok := template.Escape(text, template.URL, nil)
	if lost := `a text with \ before a word in braces`; !ok && !slices.Contains(r.Lost, lost) {
		r.Lost = append(r.Lost, lost)
	}
	return plan.Escape(cmp.Or(escaped, text))
}

// Setting returns a Public setting: its value may have ${NAME} references, and must hold no literal secret.
func Setting(name, value string) plan.Setting {
	return plan.Setting{Name: name, Value: value, Refs: strings.Contains(value, "${"), Public: true}
}

// Data escapes a leading @, so that --body takes text literally and not as a file's name.
func Data(text string) string {
	if strings.HasPrefix(text, "@") {
		return "@" + text
	}
	return text
}

// PartText quotes text if -F would otherwise read a part of it as syntax.
func PartText(text string) string {
	if strings.Contains(text, ";") || strings.IndexAny(text, `@<"`) == 0 {
		return `"` + strings.NewReplacer(`"`, `\"`, `\`, `\\`).Replace(text) + `"`
	}
	return text
}

// Counts tallies what is left out, by name.
type Counts map[string]int

// Total is the sum of the counts.
func (c Counts) Total() (n int) {
	for _, count := range c {
		n += count
	}
	return n
}

// Names lists the names, the most frequent first.
func (c Counts) Names() []string {
	return slices.SortedFunc(maps.Keys(c), func(a, b string) int { return cmp.Or(c[b]-c[a], strings.Compare(a, b)) })
}

// String names the most frequent few.
func (c Counts) String() string {
	const most = 8
	var items []string
	for _, name := range c.Names()[:min(len(c), most)] {
		if item := redact.Cut(name, 60); c[name] > 1 {
			items = append(items, item+" ("+units.Count(c[name])+")")
		} else {
			items = append(items, item)
		}
	}
	if len(c) > most {
		items = append(items, "and "+units.Count(len(c)-most)+" more")
	}
	return strings.Join(items, ", ")
}

// A File is an input, with a name for messages.
type File struct {
	Name string
	io.Reader
}

// Text returns the file's text, unpacked if it is gzipped, and in UTF-8 if it has a byte-order mark.
func (f File) Text() (io.Reader, error) {
	buffered := bufio.NewReaderSize(f, 64<<10)
	var bytes io.Reader = buffered
	switch start, _ := buffered.Peek(4); {
	case strings.HasPrefix(string(start), "\x1f\x8b"):
		unpacked, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("%s is a damaged gzip file: %w", f.Name, err)
		}
		bytes = unpacked
	case slices.Contains([]string{"PK\x03\x04", "\x28\xb5\x2f\xfd", "\xfd7zX", "BZh9"}, string(start)):
		return nil, errors.New(f.Name + " is packed with something other than gzip: unpack it first")
	}
	return transform.NewReader(bytes, unicode.BOMOverride(encoding.Nop.NewDecoder())), nil
}
