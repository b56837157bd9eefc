// Package expression is the expression language of presets and journeys. It is expr-lang/expr, with operators that
// convert numeric strings to numbers, since parameters, data files and replies are all text.
//
// A value is nil, a bool, an int, a float64, a string, a []any or map[string]any of values,
// a time or a duration, a [Setting] or a [Table].
package expression

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser/lexer"
	"github.com/expr-lang/expr/vm"

	"github.com/knee/knee/engine/protocol/option"
)

const (
	maxLength = 1000
	// namePrefix begins the names that compiling adds, and keeps variables apart from functions.
	namePrefix = "$"
	randomName = namePrefix
)

// An Expression has been compiled, and is safe on any goroutine.
type Expression struct {
	// Names are the variables that it reads.
	Names   []string
	keys    []string // Names with namePrefix, as the compiled program has them
	program *vm.Program
}

// Compile reads an expression.
func Compile(source string) (*Expression, error) {
	if len(source) > maxLength {
		return nil, fmt.Errorf("an expression may be up to %d characters long", maxLength)
	}
	r := &rewriter{kept: map[ast.Node]bool{}}
	options := append(functions(), expr.Patch(visitor(r.survey)), expr.Patch(visitor(r.rewrite)),
		expr.Env(map[string]any{}), expr.AllowUndefinedVariables(), expr.Optimize(false))
	program, err := expr.Compile(markOperands(source), options...)
	switch {
	case r.err != nil:
		return nil, r.err
	case err != nil:
		return nil, fmt.Errorf("cannot read %.60q: %w", source, withoutPosition(err))
	}
	e := &Expression{Names: r.names, program: program}
	for _, name := range r.names {
		e.keys = append(e.keys, namePrefix+name)
	}
	return e, nil
}

// Evaluate runs the expression. value(i) returns the value of Names[i].
func (e *Expression) Evaluate(random *rand.Rand, value func(i int) any) (any, error) {
	env := map[string]any{randomName: random}
	for i, key := range e.keys {
		env[key] = value(i)
	}
	result, err := expr.Run(e.program, env)
	if absent, ok := result.(noEntry); ok {
		return nil, absent.error
	}
	return result, withoutPosition(err)
}

// withoutPosition drops the source excerpt from an error, since markOperands has changed the source.
func withoutPosition(err error) error {
	placed, ok := errors.AsType[*file.Error](err)
	switch {
	case !ok:
		return err
	case placed.Prev != nil:
		return placed.Prev
	}
	return errors.New(placed.Message)
}

// markOperands lets a word that is also an operator be a name, as in or(a, b).
func markOperands(source string) string {
	tokens, err := lexer.Lex(file.NewSource(source))
	if err != nil {
		return source
	}
	runes, added, wantsOperand := []rune(source), 0, true
	for _, token := range tokens {
		isName := wantsOperand && token.Is(lexer.Operator, "or", "and", "in", "matches", "contains")
		if isName {
			runes, added = slices.Insert(runes, token.From+added, []rune(namePrefix)...), added+1
		}
		wantsOperand = !isName && token.Kind == lexer.Operator && !slices.Contains([]string{"#", "not", ".", "?."}, token.Value) ||
			token.Is(lexer.Bracket, "(", "[", "{")
	}
	return string(runes)
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

// A rewriter turns operators into calls of this package's functions, and lists the variables.
type rewriter struct {
	kept   map[ast.Node]bool // the names of functions
	locals []string          // declared with let
	names  []string
	err    error
}

func (r *rewriter) survey(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.CallNode:
		r.kept[n.Callee] = true
	case *ast.VariableDeclaratorNode:
		r.locals = append(r.locals, n.Name)
	}
}

func call(name string, arguments ...ast.Node) ast.Node {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: arguments}
}

func truthOf(node ast.Node) ast.Node { return call("$truth", node) }

func (r *rewriter) rewrite(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if name := strings.TrimPrefix(n.Value, namePrefix); name == "null" {
			ast.Patch(node, &ast.NilNode{})
		} else if !r.kept[n] && !slices.Contains(r.locals, n.Value) {
			if n.Value = namePrefix + name; !slices.Contains(r.names, name) {
				r.names = append(r.names, name)
			}
		}
	case *ast.UnaryNode:
		if n.Operator == "!" || n.Operator == "not" {
			n.Node = truthOf(n.Node)
		} else {
			n.Node = call("$number", n.Node)
		}
	case *ast.BinaryNode:
		rewriteBinary(node, n)
	case *ast.ConditionalNode:
		n.Cond = truthOf(n.Cond)
	case *ast.MemberNode:
		if !r.kept[n] {
			ast.Patch(node, call("$member", n.Node, n.Property))
		} else {
			n.Node = call("$plain", n.Node)
		}
	case *ast.SliceNode:
		n.Node = call("$plain", n.Node)
	case *ast.ArrayNode:
		for i, item := range n.Nodes {
			n.Nodes[i] = call("$plain", item)
		}
	case *ast.PairNode:
		n.Key, n.Value = call("$text", n.Key), call("$plain", n.Value)
	case *ast.PredicateNode:
		n.Node = call("$plain", n.Node)
	case *ast.BuiltinNode:
		if slices.Contains(replacedBuiltins, n.Name) && len(n.Arguments) == 1 {
			ast.Patch(node, call(namePrefix+n.Name, n.Arguments...))
		} else {
			rewriteBuiltin(n)
		}
		if slices.Contains(addingBuiltins, n.Name) {
			ast.Patch(node, call("$tidy", n))
		}
	case *ast.CallNode:
		if name, ok := n.Callee.(*ast.IdentifierNode); ok {
			r.rewriteCall(node, strings.TrimPrefix(name.Value, namePrefix), n)
			return
		}
		for i, argument := range n.Arguments {
			n.Arguments[i] = call("$plain", argument)
		}
	}
}

func rewriteBinary(node *ast.Node, n *ast.BinaryNode) {
	switch n.Operator {
	case "&&", "||", "and", "or":
		n.Left, n.Right = truthOf(n.Left), truthOf(n.Right)
	case "??":
		n.Left = call("$present", n.Left)
	case "..", "**", "^":
		n.Left, n.Right = call("$number", n.Left), call("$number", n.Right)
		ast.Patch(node, call("$tidy", n))
	case "matches", "contains", "startsWith", "endsWith":
		n.Left = call("$text", n.Left)
		if _, literal := n.Right.(*ast.StringNode); !literal {
			n.Right = call("$text", n.Right)
		}
	default:
		ast.Patch(node, call("$operate", &ast.StringNode{Value: n.Operator}, n.Left, n.Right))
	}
}

var (
	replacedBuiltins = []string{"toJSON", "ceil", "floor", "round"}
	numericBuiltins  = []string{"min", "max", "abs", "mean", "median", "int", "float"}
	addingBuiltins   = []string{"sum", "mean", "median"}
	testingBuiltins  = []string{"all", "none", "any", "one", "filter", "find", "findIndex", "findLast", "findLastIndex", "count"}
)

func rewriteBuiltin(n *ast.BuiltinNode) {
	convert := "$plain"
	switch {
	case slices.Contains(numericBuiltins, n.Name), n.Name == "sum" && len(n.Arguments) == 1:
		convert = "$number"
	case n.Name == "string", n.Name == "toBase64":
		convert = "$text"
	case n.Name == "join":
		convert = "$texts"
	}
	for i, argument := range n.Arguments {
		if predicate, ok := argument.(*ast.PredicateNode); !ok {
			n.Arguments[i] = call(convert, argument)
		} else if slices.Contains(testingBuiltins, n.Name) {
			predicate.Node = truthOf(predicate.Node)
		}
	}
}

func (r *rewriter) rewriteCall(node *ast.Node, name string, n *ast.CallNode) {
	arguments := n.Arguments
	f, known := library[name]
	switch {
	case name == "when" && len(arguments) == 3:
		ast.Patch(node, &ast.ConditionalNode{Cond: truthOf(arguments[0]), Exp1: arguments[1], Exp2: arguments[2], Ternary: true})
	case name == "or" && len(arguments) > 0:
		chosen := arguments[len(arguments)-1]
		for _, earlier := range slices.Backward(arguments[:len(arguments)-1]) {
			chosen = &ast.BinaryNode{Operator: "??", Left: call("$present", earlier), Right: chosen}
		}
		ast.Patch(node, chosen)
	case known && len(arguments) == f.arguments:
		ast.Patch(node, call("$call", append([]ast.Node{&ast.StringNode{Value: name}, &ast.IdentifierNode{Value: randomName}}, arguments...)...))
	case known || name == "when" || name == "or":
		r.err = fmt.Errorf("there is no function %s of %d values: see docs/placeholders.md", name, len(arguments))
	default:
		names := slices.Concat(builtin.Names, libraryNames(), []string{"when", "or"})
		r.err = fmt.Errorf("there is no function %.40s: %s", name, option.Hint(name, names, "docs/placeholders.md lists them"))
	}
}
