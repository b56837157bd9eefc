package traffic

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/redis/internal/keys"
)

// A line is a command as it is typed, before it has a key range or values.
type line struct {
	name      string
	weight    float64
	pattern   *keys.Pattern // nil is that of --key-pattern
	arguments []argument
}

// An argument is text, or a placeholder. A key may have text around it.
type argument struct {
	kind        kind
	text, after string
	nth         uint64 // which of the command's keys
}

type kind uint8

const (
	literal kind = iota
	key
	data
	expiry
)

const (
	breaksReplies = "its replies would not match its requests one for one"
	needsSession  = "requests go to any free connection, so a transaction cannot span them: use EVAL"
	isLogin       = "knee logs in by itself: see --username, --password and --resp"
)

// refused holds the commands that would make the figures untrue, with the reason.
var refused = map[string]string{
	"SUBSCRIBE": breaksReplies, "PSUBSCRIBE": breaksReplies, "SSUBSCRIBE": breaksReplies,
	"UNSUBSCRIBE": breaksReplies, "PUNSUBSCRIBE": breaksReplies, "SUNSUBSCRIBE": breaksReplies,
	"MONITOR": breaksReplies, "SYNC": breaksReplies, "PSYNC": breaksReplies, "CLIENT REPLY": breaksReplies,
	"MULTI": needsSession, "EXEC": needsSession, "DISCARD": needsSession,
	"AUTH": isLogin, "HELLO": isLogin, "RESET": isLogin,
	"QUIT": "use --reconnect-every to close connections",
}

// parseLine reads "[weight=N] [pattern=P] [name=TEXT] COMMAND ARGUMENT...".
func parseLine(text string) (line, error) {
	words, err := splitWords(text)
	if err != nil {
		return line{}, err
	}
	l := line{weight: 1}
	for ; len(words) > 0 && strings.Contains(words[0], "="); words = words[1:] {
		if err := l.set(words[0]); err != nil {
			return line{}, err
		}
	}
	if len(words) == 0 || words[0] == "" {
		return line{}, errors.New("give a command, such as 'GET __key__'")
	}
	for n := range min(len(words), 2) {
		name := strings.ToUpper(strings.Join(words[:n+1], " "))
		if reason, found := refused[name]; found {
			return line{}, fmt.Errorf("%s cannot be sent as load: %s", name, reason)
		}
	}
	for _, word := range words {
		if err := l.add(word); err != nil {
			return line{}, err
		}
	}
	if l.arguments[0].kind != literal {
		return line{}, errors.New("begin with the command's name, as in 'GET __key__'")
	}
	return l, nil
}

func (l *line) set(word string) error {
	switch name, value, _ := strings.Cut(word, "="); name {
	case "name":
		l.name = value
		return nil
	case "weight":
		return option.Number(&l.weight, 1e-6, 1e9)(value)
	case "pattern":
		l.pattern = new(keys.Pattern)
		return option.Parsed(l.pattern, keys.ParsePattern)(value)
	default:
		return fmt.Errorf("only weight=, pattern= and name= may come before the command, not %.20q", name+"=")
	}
}

func (l *line) add(word string) error {
	a := argument{text: word}
	if before, after, found := strings.Cut(word, "__key__"); found {
		a = argument{kind: key, text: before, after: after, nth: l.keyCount()}
	} else if before, after, found := strings.Cut(word, "__samekey__"); found {
		a = argument{kind: key, text: before, after: after}
	} else if word == "__data__" {
		a = argument{kind: data}
	}
	for _, placeholder := range []string{"__key__", "__samekey__", "__data__"} {
		if strings.Contains(a.text, placeholder) || strings.Contains(a.after, placeholder) {
			return errors.New("an argument may hold one key, and __data__ must be an argument of its own")
		}
	}
	l.arguments = append(l.arguments, a)
	return nil
}

// keyCount is the number of keys that one request draws.
func (l *line) keyCount() (count uint64) {
	for _, a := range l.arguments {
		if a.kind == key {
			count = max(count, a.nth+1)
		}
	}
	return count
}

func (l *line) verb() string { return strings.ToUpper(l.arguments[0].text) }

// splitWords splits at blanks. A word that begins with a quote runs to the closing
// one, and between double quotes a backslash escapes as in Go.
func splitWords(text string) (words []string, err error) {
	const blanks = " \t\r\n"
	for {
		if text = strings.TrimLeft(text, blanks); text == "" {
			return words, nil
		}
		var word string
		closed := true
		switch text[0] {
		case '\'':
			word, text, closed = strings.Cut(text[1:], "'")
		case '"':
			word, text, closed = cutEscaped(text[1:])
		default:
			end := strings.IndexAny(text+" ", blanks)
			word, text = text[:end], text[end:]
		}
		if !closed || text != "" && !strings.Contains(blanks, text[:1]) {
			return nil, errors.New("a quoted argument must end with its quote and a blank; inside double quotes write \\ as \\\\")
		}
		words = append(words, word)
	}
}

func cutEscaped(text string) (word, rest string, closed bool) {
	var plain []byte
	for text != "" && text[0] != '"' {
		if text[0] != '\\' {
			plain, text = append(plain, text[0]), text[1:]
			continue
		}
		char, wide, tail, err := strconv.UnquoteChar(text, '"')
		switch {
		case err != nil:
			return "", "", false
		case wide:
			plain = append(plain, string(char)...)
		default:
			plain = append(plain, byte(char))
		}
		text = tail
	}
	rest, closed = strings.CutPrefix(text, `"`)
	return string(plain), rest, closed
}
