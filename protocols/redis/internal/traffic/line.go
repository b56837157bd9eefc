package traffic

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/protocols/redis/internal/keys"
	"github.com/knee/knee/protocols/template"
)

// A line is a command as it is typed, before it has a key range or values.
type line struct {
	name      string
	weight    float64
	pattern   *keys.Pattern // nil is that of --key-pattern
	words     []string      // as typed; none for a built-in command
	arguments []argument    // set by compile
	lengths   []int         // of the commands of a transaction, in words
}

// An argument is one word of a command.
type argument struct {
	kind        kind
	text, after string             // of a literal, or around a key
	template    *template.Template // of a templated argument
	nth, keys   uint64             // the index of its first key in the command, and how many it draws
}

// A kind is the form of an argument. Those before templated are fast paths for common cases.
type kind uint8

const (
	literal kind = iota
	key
	data
	expiry
	templated
)

// The placeholders that Redis adds, as indexes into fields.
const (
	keyField = iota
	sameKeyField
	dataField
)

var fields = []template.Field{keyField: {Name: "__key__"}, sameKeyField: {Name: "__samekey__"}, dataField: {Name: "__data__"}}

const (
	breaksReplies = "its replies would not match its requests one for one"
	needsSession  = "requests go to any free connection, so give the commands between them and add --transaction"
	subscribes    = "to time messages from publisher to subscriber, use --scenario"
	isLogin       = "knee logs in by itself: see --username, --password and --resp"
)

// refused holds the commands that cannot be sent as load, with the reason.
var refused = map[string]string{
	"SUBSCRIBE": subscribes, "PSUBSCRIBE": subscribes, "SSUBSCRIBE": subscribes,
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
	l.words = words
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

// compile reads the placeholders in the words.
func (l *line) compile(set *template.Set) error {
	for i, word := range l.words {
		t, err := set.Compile(word, template.Argument, fields...)
		if err != nil {
			return fmt.Errorf("in word %d of a command, %w", i+1, err)
		}
		l.arguments = append(l.arguments, newArgument(&t, l.keyCount()))
	}
	for _, arguments := range l.commands {
		if arguments[0].kind != literal {
			return errors.New("begin with the command's name, as in 'GET __key__'")
		}
	}
	return nil
}

func newArgument(t *template.Template, keysBefore uint64) argument {
	if text, ok := t.Constant(); ok {
		return argument{text: text}
	}
	if before, after, ok := t.Around(keyField); ok {
		return argument{kind: key, text: before, after: after, nth: keysBefore, keys: 1}
	}
	if before, after, ok := t.Around(sameKeyField); ok {
		return argument{kind: key, text: before, after: after, keys: 1}
	}
	if before, after, ok := t.Around(dataField); ok && before+after == "" {
		return argument{kind: data}
	}
	if n := t.Count(keyField); n > 0 {
		return argument{kind: templated, template: t, nth: keysBefore, keys: uint64(n)}
	}
	return argument{kind: templated, template: t, keys: uint64(min(t.Count(sameKeyField), 1))}
}

// keyCount is the number of keys that one request draws.
func (l *line) keyCount() (count uint64) {
	for _, a := range l.arguments {
		count = max(count, a.nth+a.keys)
	}
	return count
}

// hasValue reports whether the command holds a generated value.
func (l *line) hasValue() bool {
	return slices.ContainsFunc(l.arguments, func(a argument) bool {
		return a.kind == data || a.kind == templated && a.template.Has(dataField)
	})
}

func (l *line) verb() string { return strings.ToUpper(l.arguments[0].text) }

// splitWords splits as redis-cli does and a shell does not: at blanks, with JSON, $
// and | as plain text. A word that begins with a quote runs to the closing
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
		// A backslash before a placeholder is left for compile.
		if text[0] != '\\' || len(text) > 1 && strings.Contains("{$_", text[1:2]) {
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
