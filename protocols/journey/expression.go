package journey

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/expression"
	"github.com/knee/knee/protocols/template"
)

// A boundExpression is an expression whose names have been bound to a user's values.
type boundExpression struct {
	*expression.Expression
	label    string // as causes name it, such as "order: check total > 0"
	operands []func(user int32) any
	secret   bool // it reads a secret
}

var bracedName = regexp.MustCompile(`\{(\pL[\pL\pN_]*)\}`)

// expression compiles the value of a key. owner names its entry.
func (c *compiler) expression(e *Entry, owner, key, source string) (*boundExpression, error) {
	f := &boundExpression{label: strings.TrimPrefix(owner+": ", ": ") + key + " " + redact.Cut(source, 60)}
	for _, match := range bracedName.FindAllStringSubmatch(source, -1) {
		if _, _, err := c.operand(match[1]); err == nil || match[0] == source {
			return nil, e.errorAt(source, fmt.Errorf("%s: this is an expression: write %s without braces or quotes, and join texts with +", key, match[1]))
		}
	}
	var err error
	if f.Expression, err = expression.Compile(source); err != nil {
		return nil, e.errorAt(source, fmt.Errorf("%s: %w", key, err))
	}
	for _, name := range f.Names {
		operand, secret, err := c.operand(name)
		if err != nil {
			return nil, e.errorAt(source, fmt.Errorf("%s: %w", key, err))
		}
		f.operands, f.secret = append(f.operands, operand), f.secret || secret
	}
	return f, nil
}

func (c *compiler) operand(name string) (operand func(user int32) any, secret bool, err error) {
	variables := c.variables
	if name == statusName && !slices.Contains(variables.Names(), name) {
		if c.status, err = c.set.Declare(name, false); err != nil {
			c.status = none // a data column of that name takes precedence
		}
	}
	if i := slices.Index(variables.Names(), name); i >= 0 {
		return func(user int32) any { return operandOf(variables.Get(user, i)) }, variables.IsSecret(i), nil
	}
	if name == "user" {
		return func(user int32) any { return int(user) + 1 }, false, nil
	}
	if text, set := c.inputs.LookupEnv(name); set && name == strings.ToUpper(name) {
		c.Secrets = append(c.Secrets, template.Value{Text: text}.Secrets()...)
		return func(int32) any { return text }, true, nil
	}
	column, found, err := c.set.Column(name)
	switch {
	case found || err != nil:
		return func(user int32) any { return string(column.Append(nil, &protocol.Request{User: user})) }, true, err
	case name == strings.ToUpper(name):
		return nil, false, fmt.Errorf("the environment variable %s is not set: export %[1]s=... first", name)
	}
	return nil, false, fmt.Errorf("%.40s is not a variable or a column: %s", name,
		option.Hint(name, variables.Names(), "capture or set it, put a text in quotes, or write ${NAME} for a parameter"))
}

func (f *boundExpression) value(user int32, random *rand.Rand) (any, error) {
	return f.Evaluate(random, func(i int) any { return f.operands[i](user) })
}

func (f *boundExpression) holds(user int32, random *rand.Rand) (bool, error) {
	result, err := f.value(user, random)
	if err != nil {
		return false, err
	}
	return expression.Truth(result)
}

func operandOf(value template.Value) any {
	switch value.Type {
	case template.Unset:
		return nil
	case template.Encoded:
		return expression.FromJSON(value.Text)
	}
	return value.Text
}

// maxValue limits the size of a value from set, which a loop could otherwise double forever.
const maxValue = 16 << 20

func storable(result any) (value template.Value, err error) {
	switch result.(type) {
	case nil:
		return value, nil
	case json.Number:
		value.Type = template.Encoded
	case string, fmt.Stringer:
		value.Type = template.String
	default:
		value.Type = template.Encoded
	}
	if value.Text, err = expression.Text(result); len(value.Text) > maxValue {
		err = errors.New("the value is over 16 MB")
	}
	return value, err
}
