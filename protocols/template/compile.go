package template

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/splitmix"
)

const (
	maxString = 1 << 20
	known     = "{uuid}, {seq}, {user}, {int:1..100}, {string:16}, {choice:a|b} or a column of --data"
)

var (
	// What lies between the braces cannot begin a JSON object, which needs a quote.
	candidate = regexp.MustCompile(`\{([\pL\pN_][^{}"\\\r\n]*)\}`)
	word      = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
)

// Compile reads the placeholders in text. Other braces are left alone, as is a
// placeholder behind a backslash, and all of a text that is not UTF-8.
func (s *Set) Compile(text string, place Place) (Template, error) {
	if !utf8.ValidString(text) {
		return Literal(place.literal(text)), nil
	}
	var pieces []Template
	at, done := cursor{place: place}, 0
	for _, match := range candidate.FindAllStringSubmatchIndex(text, -1) {
		before, name := text[done:match[0]], text[match[2]:match[3]]
		if backslashes := len(before) - len(strings.TrimRight(before, `\`)); backslashes%2 == 1 {
			before, done = before[:len(before)-1], match[0]
			at.pass(before)
			pieces = append(pieces, Literal(place.literal(before)))
			continue
		}
		at.pass(before)
		value, found, err := s.placeholder(name, at.spot())
		if err == nil && !found {
			err = s.refuseUnknown(name, place)
		}
		if err != nil {
			return Template{}, fmt.Errorf("{%.40s}: %w", name, err)
		}
		pieces, done = append(pieces, Literal(place.literal(before)), value), match[0]
		if found {
			done = match[1]
		}
	}
	return Join(append(pieces, Literal(place.literal(text[done:])))...), nil
}

// refuseUnknown takes a word in braces for a slip where that is likelier than text.
func (s *Set) refuseUnknown(name string, place Place) error {
	switch {
	case !word.MatchString(name):
		return nil
	case s.data != nil:
		return fmt.Errorf(`%s has no such column, only %s; write \{ for a plain brace`,
			s.data.file, strings.Join(s.data.names(), ", "))
	case place == URL:
		return errors.New("no such placeholder: use " + known + `; write \{ for a plain brace`)
	}
	return nil
}

func (s *Set) placeholder(name string, at spot) (t Template, found bool, err error) {
	s.placeholders++
	salt := splitmix.Stream(s.placeholders)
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
		if p, found, err = s.column(name, at); !found {
			return Template{}, false, err
		}
	}
	if err == nil && !hasArgument && p.cells == nil && s.data != nil && s.data.heads(name) {
		err = fmt.Errorf("it is both built in and a column of %s: write {data:%s} for the column, or rename the column", s.data.file, name)
	}
	if s.drawn == nil {
		s.drawn = new(atomic.Uint64)
	}
	t = Template{parts: []part{p}}
	if at == jsonValue && (p.kind == randomUUID || p.kind == randomString) {
		t = Join(Literal(`"`), t, Literal(`"`))
	}
	return t, true, err
}

// column leaves the salt 0, so that all columns of a request come from one row.
func (s *Set) column(name string, at spot) (p part, found bool, err error) {
	if s.data == nil {
		return part{}, false, nil
	}
	values, err := s.data.column(name, at)
	if values == nil {
		return part{}, false, err
	}
	return part{kind: s.rowKind, cells: values, span: values.count()}, true, nil
}

func (p *part) setRange(text string, parse func(string) (int64, error)) error {
	low, high, err := units.ParseRange(text, parse)
	p.low, p.span = uint64(low), uint64(high-low)+1
	return err
}

func (p *part) setChoices(list string, at spot) error {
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
