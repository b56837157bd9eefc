package presets

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/plan"
)

// Expressions borrow Go's syntax and parser. They can only compute a text.

const maxExpression = 1000

var errNoEntry = errors.New("has no entry")

// A value is a text, or a table to look into. The empty text is "no value".
type value struct {
	text  string
	table node
}

func truth(b bool) value { return value{text: strconv.FormatBool(b)} }

func numeric(x float64) (value, error) {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return value{}, errors.New("an expression divides by zero or overflows")
	}
	return value{text: units.Tidy(x)}, nil
}

// quantity reads a number in any unit: bytes, seconds, a rate per second or a share.
func quantity(text string) (float64, bool) {
	if rest, negative := strings.CutPrefix(text, "-"); negative {
		x, ok := quantity(rest)
		return -x, ok
	}
	// 5m is five minutes, and 5M five million.
	if span, err := units.ParseDuration(text); err == nil && strings.HasSuffix(text, "m") {
		return span.Seconds(), true
	}
	if x, err := units.ParseRate(text); err == nil {
		return x, true
	}
	if size, err := units.ParseSize(text); err == nil {
		return float64(size), true
	}
	if span, err := units.ParseDuration(text); err == nil {
		return span.Seconds(), true
	}
	x, err := units.ParseShare(text)
	return x, err == nil
}

// same reports whether two texts are one name, switch or quantity.
func same(a, b string) bool {
	x, isX := quantity(a)
	y, isY := quantity(b)
	if isX && isY {
		p, errP := units.ParseCapacity(a)
		q, errQ := units.ParseCapacity(b)
		return x == y || errP == nil && errQ == nil && p == q
	}
	on, errA := units.ParseSwitch(a)
	also, errB := units.ParseSwitch(b)
	return fold(a) == fold(b) || errA == nil && errB == nil && on == also
}

func (s *scope) evaluate(source string) (string, error) {
	if len(source) > maxExpression {
		return "", fmt.Errorf("an expression may be up to %d characters long", maxExpression)
	}
	tree, err := parser.ParseExpr(source)
	if err != nil {
		return "", fmt.Errorf("cannot read ${%.60s}: write a name or arithmetic on plain numbers, with text in double quotes", source)
	}
	return s.scalar(tree)
}

func (s *scope) scalar(e ast.Expr) (string, error) {
	v, err := s.eval(e)
	if v.table.Node != nil {
		return "", errors.New("a table is not a value: look into it with [KEY]")
	}
	return v.text, err
}

// known evaluates e to text without references, for comparing and counting.
func (s *scope) known(e ast.Expr) (string, error) {
	text, err := s.scalar(e)
	if err != nil {
		return "", err
	}
	return expand(text)
}

func (s *scope) number(e ast.Expr) (float64, error) {
	text, err := s.known(e)
	x, ok := quantity(text)
	if err == nil && !ok {
		if name, isName := e.(*ast.Ident); isName {
			return 0, fmt.Errorf("%s must be a number, such as 10 or 2k", name.Name)
		}
		return 0, errors.New("arithmetic needs numbers")
	}
	return x, err
}

func (s *scope) condition(e ast.Expr) (bool, error) {
	text, err := s.known(e)
	on, notSwitch := units.ParseSwitch(text)
	return on || notSwitch != nil && text != "", err
}

func (s *scope) eval(e ast.Expr) (value, error) {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return s.eval(e.X)
	case *ast.BasicLit:
		if text, err := strconv.Unquote(e.Value); err == nil {
			return value{text: plan.Escape(text)}, nil
		}
		return value{text: e.Value}, nil
	case *ast.Ident:
		return s.name(e.Name)
	case *ast.IndexExpr:
		return s.lookUp(e)
	case *ast.BinaryExpr:
		return s.binary(e)
	case *ast.CallExpr:
		if name, ok := e.Fun.(*ast.Ident); ok && len(e.Args) > 0 {
			return s.call(name.Name, e.Args)
		}
	case *ast.UnaryExpr:
		if e.Op == token.NOT {
			on, err := s.condition(e.X)
			return truth(!on), err
		}
	}
	return value{}, errors.New("an expression may hold names, numbers, text, operators, look-ups and functions only")
}

func (s *scope) name(name string) (value, error) {
	if name == strings.ToUpper(name) {
		return value{text: "${" + name + ":-}"}, nil
	}
	if v, ok := s.values[fold(name)]; ok {
		return v, nil
	}
	if name == "true" || name == "false" {
		return value{text: name}, nil
	}
	return value{}, fmt.Errorf("%.40s is not a parameter or a table: %s", name, option.Hint(name, slices.Sorted(maps.Keys(s.values)),
		"declare it under parameters, write an environment variable in capitals, or write $${ for a plain ${"))
}

func (s *scope) lookUp(e *ast.IndexExpr) (value, error) {
	table, err := s.eval(e.X)
	if err != nil {
		return value{}, err
	}
	key, err := s.known(e.Index)
	if err != nil {
		return value{}, err
	}
	entries, err := table.table.entries()
	if err != nil {
		return value{}, err
	}
	var keys []string
	for _, entry := range entries {
		switch {
		case !same(entry.key, key):
			keys = append(keys, entry.key)
		case entry.isMapping():
			return value{table: entry.node}, nil
		default:
			text, err := entry.text()
			return value{text: text}, err
		}
	}
	return value{}, fmt.Errorf("the table %w for %.40q: it has %s", errNoEntry, key, cmp.Or(strings.Join(keys, ", "), "none"))
}

func (s *scope) binary(e *ast.BinaryExpr) (value, error) {
	switch e.Op {
	case token.LAND, token.LOR:
		on, err := s.condition(e.X)
		if err == nil && on == (e.Op == token.LAND) {
			on, err = s.condition(e.Y)
		}
		return truth(on), err
	case token.EQL, token.NEQ:
		a, errA := s.known(e.X)
		b, errB := s.known(e.Y)
		return truth(same(a, b) == (e.Op == token.EQL)), cmp.Or(errA, errB)
	}
	x, errX := s.number(e.X)
	y, errY := s.number(e.Y)
	if err := cmp.Or(errX, errY); err != nil {
		return value{}, err
	}
	if holds, ok := map[token.Token]bool{token.LSS: x < y, token.LEQ: x <= y, token.GTR: x > y, token.GEQ: x >= y}[e.Op]; ok {
		return truth(holds), nil
	}
	if result, ok := map[token.Token]float64{token.ADD: x + y, token.SUB: x - y, token.MUL: x * y, token.QUO: x / y, token.REM: math.Mod(x, y)}[e.Op]; ok {
		return numeric(result)
	}
	return value{}, fmt.Errorf("there is no operator %s: use + - * / %%", e.Op)
}

var (
	roundings = map[string]func(float64) float64{"ceil": math.Ceil, "floor": math.Floor, "round": math.Round}
	extremes  = map[string]func([]float64) float64{"min": slices.Min[[]float64], "max": slices.Max[[]float64]}
)

func (s *scope) call(name string, args []ast.Expr) (value, error) {
	switch {
	case name == "when" && len(args) == 3:
		on, err := s.condition(args[0])
		if err != nil {
			return value{}, err
		}
		if on {
			return s.eval(args[1])
		}
		return s.eval(args[2])
	case name == "or" && len(args) == 1:
		return s.eval(args[0])
	case name == "or":
		first, err := s.eval(args[0])
		if text, _ := expand(first.text); errors.Is(err, errNoEntry) || err == nil && text == "" && first.table.Node == nil {
			return s.call(name, args[1:])
		}
		return first, err
	case roundings[name] != nil && len(args) == 1:
		x, err := s.number(args[0])
		return value{text: units.Tidy(roundings[name](x))}, err
	case extremes[name] != nil:
		numbers := make([]float64, len(args))
		for i, arg := range args {
			var err error
			if numbers[i], err = s.number(arg); err != nil {
				return value{}, err
			}
		}
		return numeric(extremes[name](numbers))
	}
	return value{}, fmt.Errorf("there is no function %.40s of %d values: use min, max, ceil(x), floor(x), round(x), or, when(if, then, else)", name, len(args))
}
