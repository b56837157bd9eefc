package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
)

var (
	variable = regexp.MustCompile(`^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})`)
	// cmd.exe escapes with ^, and a line break in a value is ^ and two of them.
	cmdEscape = regexp.MustCompile(`(?s)\^\n?(.)`)

	errUnclosed = errors.New("a quote in the command is not closed")
	errShell    = errors.New("the command needs a shell for its pipe, redirection or substitution: take that out")
)

// A splitter cuts text into words as a POSIX shell does. It runs nothing.
type splitter struct {
	text   string
	inputs option.Inputs
	cmd    bool // written for cmd.exe, where $ and ` are ordinary
	word   strings.Builder
}

func split(text string, inputs option.Inputs) (words []string, err error) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	s := splitter{text: strings.TrimPrefix(strings.TrimSpace(text), "$ "), inputs: inputs, cmd: strings.Contains(text, ` ^"`)}
	if s.cmd {
		s.text = cmdEscape.ReplaceAllString(s.text, "$1")
	}
	for {
		s.text = strings.TrimLeft(s.text, " \t\n")
		switch {
		case s.text == "":
			return words, nil
		case s.cut("\\\n"):
		case s.cut("#"):
			_, s.text, _ = strings.Cut(s.text, "\n")
		default:
			if err := s.readWord(); err != nil {
				return nil, err
			}
			words = append(words, s.word.String())
		}
	}
}

func (s *splitter) cut(prefix string) (found bool) {
	s.text, found = strings.CutPrefix(s.text, prefix)
	return found
}

func (s *splitter) copyByte() {
	if s.text != "" {
		s.word.WriteByte(s.text[0])
		s.text = s.text[1:]
	}
}

func (s *splitter) readWord() (err error) {
	s.word.Reset()
	for err == nil && s.text != "" && !strings.ContainsAny(s.text[:1], " \t\n") {
		switch {
		case s.cut("\\\n"):
		case s.cut(`\`):
			s.copyByte()
		case s.cut("'"):
			quoted, rest, closed := strings.Cut(s.text, "'")
			if !closed {
				return errUnclosed
			}
			s.word.WriteString(quoted)
			s.text = rest
		case s.cut("$'"):
			err = s.readEscaped()
		case s.cut(`"`):
			err = s.readQuoted()
		case strings.ContainsAny(s.text[:1], "|;&<>"):
			return errShell
		default:
			err = s.readExpanding()
		}
	}
	return err
}

func (s *splitter) readQuoted() (err error) {
	for err == nil && !s.cut(`"`) {
		switch {
		case s.text == "":
			return errUnclosed
		case s.cut("\\\n"):
		case len(s.text) > 1 && s.text[0] == '\\' && strings.ContainsAny(s.text[1:2], "\"\\$`"):
			s.cut(`\`)
			s.copyByte()
		default:
			err = s.readExpanding()
		}
	}
	return err
}

// readEscaped reads the rest of $'...', in which browsers write control characters.
func (s *splitter) readEscaped() error {
	for !s.cut("'") {
		if s.text == "" {
			return errUnclosed
		}
		char, wide, rest, err := strconv.UnquoteChar(s.text, '\'')
		switch {
		case s.text[0] != '\\' || err != nil:
			s.copyByte()
			continue
		case wide:
			s.word.WriteRune(char)
		default:
			s.word.WriteByte(byte(char))
		}
		s.text = rest
	}
	return nil
}

// readExpanding reads one byte, or the value of a variable.
func (s *splitter) readExpanding() error {
	if s.cmd || s.text[0] != '$' && s.text[0] != '`' {
		s.copyByte()
		return nil
	}
	if s.cut("`") || s.cut("$(") {
		return errShell
	}
	match := variable.FindStringSubmatch(s.text)
	if match == nil {
		s.copyByte()
		return nil
	}
	value, set := s.inputs.LookupEnv(match[1] + match[2])
	if !set {
		return fmt.Errorf("the command uses %.40s, which is not set: export it first", match[0])
	}
	s.word.WriteString(value)
	s.cut(match[0])
	return nil
}
