package template

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
)

// A Value is what a variable holds. The zero Value is none.
type Value struct {
	Text string
	Type Type
}

// A Type says how a value is written where it is a JSON value of its own.
type Type uint8

// The types of values.
const (
	Unset   Type = iota
	Untyped      // like a cell of a data file: in quotes unless it is JSON
	String       // in quotes
	Encoded      // as it is: Text is a number, a list or other JSON
)

// Variables hold what users have captured and set, by the index of each name. They are
// declared before anything is compiled, and then safe on any goroutine.
type Variables struct {
	names  []string
	secret []bool
	shared []Value // what a user has until it sets its own
	users  protocol.PerUser[userValues]
}

type userValues struct {
	values []Value
	// row is 1 plus the row of the user's current journey, or 0 for the user's own row.
	row uint64
}

// A Use is a placeholder that names a variable.
type Use struct {
	Variable int
	InHeader bool
}

var variableName = lazyregexp.New(`^\pL[\pL\pN_]*$`)

// UseVariables enables variables; call it before anything is compiled. With perUser each user keeps one
// row, or, if --data-order is sequence or random, each journey takes a new one.
func (s *Set) UseVariables(perUser bool) *Variables {
	s.variables = new(Variables)
	switch {
	case !perUser:
	case s.order == "" || s.order == "user":
		s.rowKind = cellOfUser
	default:
		s.rowKind = cellOfJourney
	}
	return s.variables
}

// Declare returns the index of a variable, which is a secret if any declaration says so.
func (s *Set) Declare(name string, secret bool) (int, error) {
	v := s.variables
	switch {
	case !variableName.MatchString(name):
		return 0, fmt.Errorf("%.40q cannot name a variable: use letters, digits and _, with a letter first", name)
	case slices.Contains([]string{"seq", "user", "uuid"}, strings.ToLower(name)):
		return 0, fmt.Errorf("{%s} is built in: give the variable another name", name)
	case s.data != nil && s.data.heads(name):
		return 0, fmt.Errorf("%s is a column of %s: give the variable another name", name, s.data.file)
	case s.off:
		return 0, errors.New("variables fill placeholders: leave out --no-placeholders")
	}
	i := slices.Index(v.names, name)
	if i < 0 {
		i, v.names, v.secret, v.shared = len(v.names), append(v.names, name), append(v.secret, false), append(v.shared, Value{})
	}
	v.secret[i] = v.secret[i] || secret
	return i, nil
}

// Names lists the variables by their indexes.
func (v *Variables) Names() []string {
	if v == nil {
		return nil
	}
	return v.names
}

// IsSecret reports whether a variable's values must appear in no output.
func (v *Variables) IsSecret(variable int) bool { return v.secret[variable] }

// Get returns a user's value.
func (v *Variables) Get(user int32, variable int) Value {
	if own := v.users.Load(user); own != nil && variable < len(own.values) {
		return own.values[variable]
	}
	return v.shared[variable]
}

// Put replaces a user's value. It keeps no reference to the value's text.
func (v *Variables) Put(user int32, variable int, value Value) {
	if v.Get(user, variable) == value {
		return
	}
	value.Text = strings.Clone(value.Text)
	v.users.Update(user, func(old *userValues) *userValues {
		next := v.copyOf(old)
		next.values = slices.Clone(next.values)
		next.values[variable] = value
		return next
	})
}

func (v *Variables) copyOf(old *userValues) *userValues {
	if old == nil {
		return &userValues{values: v.shared}
	}
	return new(*old)
}

// Shared returns the values that all users begin with.
func (v *Variables) Shared() []Value { return v.shared }

// Share makes one user's values the initial values of all. Call it before the load.
func (v *Variables) Share(user int32) {
	for i := range v.shared {
		v.shared[i] = v.Get(user, i)
	}
}

// Secrets returns a user's values that are secrets.
func (s *Set) Secrets(user int32) (secrets []string) {
	for i := range s.variables.Names() {
		if value := s.variables.Get(user, i); s.variables.secret[i] {
			secrets = append(secrets, value.Secrets()...)
		}
	}
	return secrets
}

var jsonText = lazyregexp.New(`"((?:[^"\\]|\\.){4,})"\s*[,\]}]`)

// Secrets returns the texts to redact for a secret value. One under four characters is not
// redacted, since it would match dates and numbers.
func (v Value) Secrets() (secrets []string) {
	if len(v.Text) < 4 || v.Text == "true" || v.Text == "false" {
		return nil
	}
	if v.Type == Encoded {
		for _, match := range jsonText.FindAllStringSubmatch(v.Text, 100) {
			secrets = append(secrets, match[1])
		}
	}
	return append(secrets, v.Text)
}

// DrawRow gives the user the row of a new journey, if each journey takes its own.
func (s *Set) DrawRow(user int32, random func() uint64) {
	switch {
	case s.rowKind != cellOfJourney:
	case s.order == "random":
		s.setRow(user, random()>>1+1)
	default:
		s.setRow(user, (s.journeys.Add(1)-1)*(s.otherAgents+1)+s.agent+1)
	}
}

// WithOwnRow calls f while the user has its own row, as it must when it logs in.
func (s *Set) WithOwnRow(user int32, f func()) {
	if own := s.variables.users.Load(user); own != nil && own.row != 0 {
		s.setRow(user, 0)
		defer s.setRow(user, own.row)
	}
	f()
}

func (s *Set) setRow(user int32, row uint64) {
	s.variables.users.Update(user, func(old *userValues) *userValues {
		next := s.variables.copyOf(old)
		next.row = row
		return next
	})
}

func (v *Variables) row(user int32) uint64 {
	if own := v.users.Load(user); own != nil && own.row != 0 {
		return own.row - 1
	}
	return uint64(user)
}

// Column returns a template that writes a column's value unescaped, if there is such a column.
func (s *Set) Column(name string) (t Template, found bool, err error) {
	p, found, err := s.column(name, rawText)
	return p.template(false), found, err
}

// TakeUses returns the variables that have been compiled since the last call.
func (s *Set) TakeUses() (uses []Use) {
	uses, s.uses = s.uses, nil
	return uses
}

// Fits reports whether a value can be written where it is used.
func (u Use) Fits(value Value) bool { return !u.InHeader || httpguts.ValidHeaderFieldValue(value.Text) }

func (s *Set) variable(name string, at escaping) (p part, found bool) {
	i := slices.Index(s.variables.Names(), name)
	if i < 0 {
		return p, false
	}
	s.uses = append(s.uses, Use{i, at == headerValue})
	return part{kind: userVariable, variables: s.variables, field: i, escaping: at}, true
}

// unreserved marks the bytes that no escaping changes.
var unreserved = func() (is [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.~" {
		is[c] = true
	}
	return is
}()

func (p *part) appendVariable(buf []byte, user int32) []byte {
	value, at := p.variables.Get(user, p.field), p.escaping
	switch {
	case at == rawText, at == jsonValue && value.Type == Encoded:
		return append(buf, value.Text...)
	case at == jsonValue && value.Type == String:
		return append(appendEscaped(append(buf, '"'), value.Text, jsonString), '"')
	}
	return appendEscaped(buf, value.Text, at)
}

func appendEscaped(buf []byte, text string, at escaping) []byte {
	plain := at != jsonValue
	for i := 0; plain && i < len(text); i++ {
		plain = unreserved[text[i]]
	}
	if !plain {
		text, _ = at.escape(text) // what would break a header is left out
	}
	return append(buf, text...)
}

// WithSet returns inputs from which [Settings.Load] takes a set that has been loaded
// already, so that a protocol has the rows and variables of the login in front of it.
func WithSet(inputs option.Inputs, set *Set) option.Inputs { return loadedSet{inputs, set} }

type loadedSet struct {
	option.Inputs
	set *Set
}
