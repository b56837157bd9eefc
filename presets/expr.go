package presets

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/expression"
)

// A value is what a name stands for: a template, or a table to look into.
type value struct {
	text  string
	table node
	from  []string // the parameters that went into it, with itself
}

// operand returns the value as an operand of an expression. An unset environment variable is no
// error here: if the reference reaches the result, plan.Build reports it.
func (v value) operand(name string) any {
	if v.table.Node != nil {
		return table(v.table)
	}
	text, _ := plan.Setting{Value: v.text, Refs: true}.Text()
	setting := expression.Setting{Name: name, Text: text}
	if plan.Escape(text) != v.text {
		setting.Reference = v.text
	}
	return setting
}

// evaluate returns the value of an expression as a template.
func (s *scope) evaluate(source string) (string, error) {
	e, err := expression.Compile(source)
	if err != nil {
		return "", err
	}
	operands := make([]any, len(e.Names))
	for i, name := range e.Names {
		v, err := s.name(name)
		if err != nil {
			return "", err
		}
		operands[i] = v.operand(name)
		for _, parameter := range v.from {
			if !slices.Contains(s.read, parameter) {
				s.read = append(s.read, parameter)
			}
		}
	}
	result, err := e.Evaluate(rand.New(rand.NewPCG(rand.Uint64(), 0)), func(i int) any { return operands[i] })
	if err != nil {
		return "", err
	}
	if setting, ok := result.(expression.Setting); ok && setting.Reference != "" {
		return setting.Reference, nil
	}
	text, err := expression.Text(result)
	if x, ok := result.(float64); ok && x != math.Trunc(x) {
		text = units.Tidy(x) // a setting is read by people, and compared with those of saved reports
	}
	return plan.Escape(text), err
}

func (s *scope) name(name string) (value, error) {
	if name == strings.ToUpper(name) {
		return value{text: "${" + name + ":-}"}, nil
	}
	if v, ok := s.values[expression.Fold(name)]; ok {
		return v, nil
	}
	return value{}, fmt.Errorf("%.40s is not a parameter or a table: %s", name, option.Hint(name, slices.Sorted(maps.Keys(s.values)),
		"declare it under parameters, write an environment variable in capitals and a journey's variable without ${ }, or write $${ for a plain ${"))
}

// A table is a mapping under tables.
type table node

// LookUp implements expression.Table.
func (t table) LookUp(key string) (any, error) {
	entries, err := node(t).entries()
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, entry := range entries {
		switch {
		case !expression.Same(entry.key, key):
			keys = append(keys, entry.key)
		case entry.isMapping():
			return table(entry.node), nil
		default:
			text, err := entry.text()
			return value{text: text}.operand(""), err
		}
	}
	return nil, fmt.Errorf("the table %w for %.40q: it has %s", expression.ErrNoEntry, key, cmp.Or(strings.Join(keys, ", "), "none"))
}
