package template

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/splitmix"
)

const (
	maxString = 1 << 20
	known     = "{uuid}, {seq}, {user}, {int:1..100}, {string:16}, {choice:a|b} or a column of --data"
)

// braced matches a placeholder but no JSON object, whose keys need quotes.
const braced = `\{[\pL\pN_][^{}"\\\r\n]*\}`

var word = lazyregexp.New(`^[\pL_][\pL\pN_]*$`)

// syntax matches a field, another tool's placeholder or one of knee's, in that order.
func syntax(place Place, fields []Field) *regexp.Regexp {
	var forms []string
	for _, f := range fields {
		forms = append(forms, regexp.QuoteMeta(f.Name))
	}
	forms = append(forms, `\$\{[\pL_][\pL\pN_]*\}`)
	if place != Argument { // in an Argument, {{user}} is a placeholder within a Redis hash tag
		forms = append(forms, `\{\{ *[.$]?[\pL_][\pL\pN_]* *\}\}`)
	}
	pattern := strings.Join(append(forms, braced), "|")
	compiled, known := syntaxes.Load(pattern)
	if !known {
		compiled, _ = syntaxes.LoadOrStore(pattern, regexp.MustCompile(pattern))
	}
	return compiled.(*regexp.Regexp)
}

// syntaxes caches the compiled patterns: each takes a millisecond to compile, and every header needs one.
var syntaxes sync.Map

// An Error is a placeholder that cannot be compiled.
type Error struct {
	Placeholder string // as it was typed
	Err         error
}

func (e *Error) Error() string { return fmt.Sprintf("%.42s: %v", e.Placeholder, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Compile reads the placeholders in text. Other braces are left alone, as is a
// placeholder behind a backslash. In a text that is not UTF-8 only fields are replaced.
func (s *Set) Compile(text string, place Place, fields ...Field) (Template, error) {
	var pieces []Template
	at, forms, fieldsOnly := cursor{place: place}, syntax(place, fields), s.off || !utf8.ValidString(text)
	done := 0 // text before this is in pieces
	addText := func(end int) {
		at.pass(text[done:end])
		pieces, done = append(pieces, Literal(place.literal(text[done:end]))), end
	}
	for next := 0; ; {
		match := forms.FindStringIndex(text[next:])
		if match == nil {
			addText(len(text))
			return Join(pieces...), nil
		}
		start, end := next+match[0], next+match[1]
		typed := text[start:end]
		field := slices.IndexFunc(fields, func(f Field) bool { return f.Name == typed })
		// Braces that turn out to be text may hold a field, as in {__key__}.
		if next = start + 1; fieldsOnly && field < 0 {
			continue
		}
		if backslashes := start - len(strings.TrimRight(text[:start], `\`)); backslashes%2 == 1 {
			addText(start - 1)
			done, next = start, end
			continue
		}
		addText(start)
		value, found, err := s.read(typed, place, at.escaping(), fields)
		// Within an Argument, a word in braces is a hash tag.
		if err == nil && !found && (place != Argument || typed == text) {
			err = s.refuseUnknown(typed[1:len(typed)-1], place)
		}
		if err != nil {
			return Template{}, &Error{typed, err}
		}
		if found {
			pieces, done, next = append(pieces, value), end, end
			at.passed++
		}
	}
}

// read compiles one match of [syntax]. It is not found if it is plain text.
func (s *Set) read(typed string, place Place, at escaping, fields []Field) (t Template, found bool, err error) {
	fieldIndex := func(name string) int {
		return slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })
	}
	if i := fieldIndex(typed); i >= 0 {
		return part{kind: protocolField, field: i}.template(at == jsonValue && !fields[i].Number), true, nil
	}
	name := typed[1 : len(typed)-1]
	foreign := typed[0] == '$' || typed[1] == '{'
	if foreign {
		name = strings.Trim(typed, "{}$. ")
	}
	inner, raw := strings.CutPrefix(name, "raw:")
	if raw {
		at = at.raw(place)
	}
	if t, found, err = s.placeholder(inner, at); raw && !found && err == nil {
		err = s.refuseUnknown(inner, place)
	}
	if foreign {
		if found || fieldIndex("{"+name+"}") >= 0 || place == URL || place == Header || s.HasValues() && place != Argument {
			err = fmt.Errorf(`that is another tool's placeholder: knee's is {%.40s}, for %s; put \ before it to send it as text`, name, known)
		}
		return Template{}, false, err
	}
	return t, found, err
}

// refuseUnknown returns an error for an unknown {word} where a typo is likelier than literal text.
func (s *Set) refuseUnknown(name string, place Place) error {
	switch {
	case !word.MatchString(name), strings.HasPrefix(name, "__"):
		return nil
	case s.variables != nil:
		names := s.variables.names
		if s.data != nil {
			names = slices.Concat(names, s.data.names())
		}
		return errors.New("no such variable or column: " + option.Hint(name, names, `capture or set it, or write \{ for a plain brace`))
	case s.data != nil:
		return fmt.Errorf(`%s has no such column, only %s; write \{ for a plain brace`,
			s.data.file, strings.Join(s.data.names(), ", "))
	case place == URL:
		return errors.New("no such placeholder: use " + known + `; write \{ for a plain brace`)
	}
	return nil
}

// Escape adds backslashes so that text compiles to itself, except for the placeholders in
// keep. ok is false if a backslash already precedes a placeholder.
func Escape(text string, place Place, fields []Field, keep ...string) (escaped string, ok bool) {
	if !utf8.ValidString(text) && len(fields) == 0 {
		return text, true
	}
	var out strings.Builder
	forms := syntax(place, fields)
	for {
		match := forms.FindStringIndex(text)
		if match == nil {
			return out.String() + text, true
		}
		before, typed := text[:match[0]], text[match[0]:match[1]]
		if (len(before)-len(strings.TrimRight(before, `\`)))%2 == 1 {
			return "", false
		}
		out.WriteString(before)
		switch _, found, err := new(Set).read(typed, place, rawText, fields); {
		case slices.Contains(keep, typed):
		case found || err != nil || place == URL && word.MatchString(typed[1:len(typed)-1]):
			out.WriteByte('\\')
		default:
			typed = typed[:1]
		}
		out.WriteString(typed)
		text = text[match[0]+len(typed):]
	}
}

func (s *Set) placeholder(name string, at escaping) (t Template, found bool, err error) {
	s.placeholders++
	salt := splitmix.Rand(s.placeholders)
	p := part{salt: salt.Uint64()}
	function, argument, hasArgument := strings.Cut(name, ":")
	if function = strings.ToLower(function); hasArgument {
		function += ":"
	}
	switch function {
	case "seq":
		p.kind = sequenceNumber
	case "user":
		p.kind = userNumber
	case "uuid":
		p.kind = randomUUID
	case "int:":
		p.kind = randomNumber
		err = p.setRange(argument, parseSigned)
	case "string:":
		p.kind = randomString
		err = p.setRange(argument, parseLength)
	case "choice:":
		err = p.setChoices(argument, at)
	case "data:":
		if p, found, err = s.column(argument, at); err == nil && !found {
			err = errors.New("no such column: give a CSV file that has it with --data")
		}
	default:
		if p, found = s.variable(name, at); found {
			return p.template(false), true, nil
		}
		if p, found, err = s.column(name, at); !found {
			return Template{}, false, err
		}
	}
	if err == nil && !hasArgument && p.cells == nil && s.data != nil && s.data.heads(name) {
		err = fmt.Errorf("it is both built in and a column of %s: write {data:%s} for the column, or rename the column", s.data.file, name)
	}
	s.use(p.kind)
	return p.template(at == jsonValue && (p.kind == randomUUID || p.kind == randomString)), true, err
}

func (p part) template(quoted bool) Template {
	if quoted {
		p.before = `"`
		return Template{parts: []part{p}, tail: `"`}
	}
	return Template{parts: []part{p}}
}

// column leaves the salt 0, so that all columns of a request come from one row.
func (s *Set) column(name string, at escaping) (p part, found bool, err error) {
	if s.data == nil {
		return part{}, false, nil
	}
	values, err := s.data.column(name, at)
	if values == nil {
		return part{}, false, err
	}
	return part{kind: s.rowKind, cells: values, span: values.count(), variables: s.variables}, true, nil
}

func (p *part) setRange(text string, parse func(string) (int64, error)) error {
	low, high, err := units.ParseRange(text, parse)
	p.low, p.span = uint64(low), uint64(high-low)+1
	return err
}

func (p *part) setChoices(list string, at escaping) error {
	p.kind, p.cells = randomCell, new(cells)
	for choice := range strings.SplitSeq(list, "|") {
		if err := p.cells.add(choice, at); err != nil {
			return err
		}
	}
	p.span = p.cells.count()
	return nil
}

func parseSigned(text string) (int64, error) {
	if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil {
		return n, nil
	}
	return units.ParseCount(text)
}

func parseLength(text string) (int64, error) {
	length, err := units.ParseSize(text)
	if length > maxString {
		return 0, errors.New("a random string has at most " + units.Bytes(maxString))
	}
	return length, err
}
