package formula

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"
)

// maxSourceSize is the limit on a formula's length, in bytes.
const maxSourceSize = 1000

// A valueType is the static type of an expression, as error messages name it.
type valueType string

const (
	number    valueType = "a number"
	condition valueType = "a condition"
)

type compiler struct {
	types     []string
	available Inputs
	uses      Uses
	visited   map[ast.Node]bool
}

// Compile checks source and returns its program. types are the names that may
// follow "count.". The error is one line that gives the position of the fault,
// in characters from 1, and lists the valid names.
func Compile(source string, types []string, available Inputs) (*Program, error) {
	if len(source) > maxSourceSize {
		return nil, fmt.Errorf("the expression has %d bytes, and the limit is %d", len(source), maxSourceSize)
	}
	c := compiler{types: types, available: available, visited: map[ast.Node]bool{}}
	root, err := c.compileSource(source)
	if located, ok := errors.AsType[*file.Error](err); ok {
		return nil, fmt.Errorf("at position %d: %s; %s", located.From+1, located.Message, c.describeLanguage())
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(c.uses.Types)
	c.uses.Types = slices.Compact(c.uses.Types)
	return &Program{Uses: c.uses, root: root}, nil
}

func newError(location file.Location, format string, arguments ...any) error {
	return &file.Error{Location: location, Message: fmt.Sprintf(format, arguments...)}
}

var identifierPattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (c *compiler) describeLanguage() string {
	names := []string{"score"}
	for _, name := range c.types {
		switch {
		case !c.available.Counts:
		case identifierPattern.MatchString(name):
			names = append(names, "count."+name)
		default:
			names = append(names, fmt.Sprintf("count[%q]", name))
		}
	}
	if c.available.Previous {
		names = append(names, "previous")
	}
	return fmt.Sprintf("valid names are %s, created_at, age_hours; functions are %s; operators are + - * / < <= > >= == != && || ? :",
		strings.Join(names, ", "), strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
}

func (c *compiler) compileSource(source string) (*node, error) {
	if err := checkTokens(source); err != nil {
		return nil, err
	}
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, err
	}
	return c.compileAs(number, tree.Node)
}

// commentPattern matches what the lexer would skip, so that score // 2 would mean score.
var commentPattern = regexp.MustCompile(`/[/*]`)

// checkTokens refuses the syntax outside the language that leaves no trace in
// the tree, such as comments and pipes, and an expression that is cut short.
func checkTokens(source string) error {
	if match := commentPattern.FindStringIndex(source); match != nil {
		return newError(file.Location{From: utf8.RuneCountInString(source[:match[0]])}, "unknown operator %q", source[match[0]:match[1]])
	}
	tokens, err := lexer.Lex(file.NewSource(source))
	if err != nil {
		return err
	}
	var previous lexer.Token
	for _, token := range tokens {
		_, isBinary := binaryOperators[token.Value]
		isPropertyName := previous.Is(lexer.Operator, ".") // a type may be named like a keyword
		switch {
		case token.Is(lexer.Operator) && !isBinary && !isPropertyName && !token.Is(lexer.Operator, "?", ":", ",", "."):
			return newError(token.Location, "unknown operator %q", token.Value)
		case token.Is(lexer.EOF) && (previous.Kind == "" || previous.Is(lexer.Operator) && !identifierPattern.MatchString(previous.Value)):
			return newError(file.Location{From: utf8.RuneCountInString(source)}, "the expression ends where an operand is expected")
		}
		previous = token
	}
	return nil
}

// compileAs compiles an expression that must have the type expected.
func (c *compiler) compileAs(expected valueType, expression ast.Node) (*node, error) {
	// The parser shares the middle operand of a < b < c, so nesting would double the work at each level.
	if c.visited[expression] {
		return nil, newError(expression.Location(), "comparisons cannot be chained and ?: needs both results: write a < b && b < c ? x : y")
	}
	c.visited[expression] = true
	n, actual, err := c.compileExpression(expression)
	if err == nil && actual != expected {
		return nil, newError(expression.Location(), "expected %s but found %s, as in score > 0 ? 1 : 0", expected, actual)
	}
	return n, err
}

func (c *compiler) compileAll(expected valueType, expressions ...ast.Node) ([]*node, error) {
	nodes := make([]*node, len(expressions))
	for i, expression := range expressions {
		var err error
		nodes[i], err = c.compileAs(expected, expression)
		if err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func (c *compiler) compileExpression(expression ast.Node) (n *node, resultType valueType, err error) {
	switch e := expression.(type) {
	case *ast.IntegerNode:
		n = &node{operation: loadConstant, constant: float64(e.Value)}
	case *ast.FloatNode:
		n = &node{operation: loadConstant, constant: e.Value}
	case *ast.IdentifierNode:
		n, err = c.compileName(e)
	case *ast.MemberNode:
		n, err = c.compileCount(e)
	case *ast.UnaryNode:
		n, err = c.compileSign(e)
	case *ast.BinaryNode:
		return c.compileBinary(e)
	case *ast.ConditionalNode:
		n, err = c.compileConditional(e)
	case *ast.BuiltinNode:
		n, err = c.compileCall(e.Name, e.Location(), e.Arguments)
	case *ast.CallNode:
		name := "" // of a method
		if callee, ok := e.Callee.(*ast.IdentifierNode); ok {
			name = callee.Value
		}
		n, err = c.compileCall(name, e.Location(), e.Arguments)
	default:
		err = newError(e.Location(), "expected a number, a name or a function call")
	}
	return n, number, err
}

func (c *compiler) compileName(e *ast.IdentifierNode) (*node, error) {
	switch e.Value {
	case "score":
		c.uses.Score = true
		return &node{operation: loadScore}, nil
	case "previous":
		if !c.available.Previous {
			return nil, newError(e.Location(), `"previous" needs a calendar or rolling window`)
		}
		c.uses.Previous = true
		return &node{operation: loadPrevious}, nil
	case "created_at":
		c.uses.CreatedAt = true
		return &node{operation: loadCreatedAt}, nil
	case "age_hours":
		c.uses.AgeHours = true
		return &node{operation: loadAgeHours}, nil
	}
	return nil, newError(e.Location(), "unknown name %q", e.Value)
}

func (c *compiler) compileCount(e *ast.MemberNode) (*node, error) {
	object, isName := e.Node.(*ast.IdentifierNode)
	property, isString := e.Property.(*ast.StringNode)
	switch {
	case isName && object.Value != "count":
		return nil, newError(object.Location(), "unknown name %q before a type: write count.TYPE", object.Value)
	case !isName || !isString:
		return nil, newError(e.Location(), `expected count.TYPE or count["TYPE"]`)
	case !c.available.Counts:
		return nil, newError(object.Location(), `"count" needs a window that keeps counts`)
	}
	typeIndex := slices.Index(c.types, property.Value)
	if typeIndex < 0 {
		return nil, newError(property.Location(), "unknown event type %q", property.Value)
	}
	c.uses.Types = append(c.uses.Types, typeIndex)
	return &node{operation: loadCount, typeIndex: typeIndex}, nil
}

func (c *compiler) compileSign(e *ast.UnaryNode) (*node, error) {
	if e.Operator != "+" && e.Operator != "-" {
		return nil, newError(e.Location(), "unknown operator %q", e.Operator)
	}
	operand, err := c.compileAs(number, e.Node)
	if err != nil || e.Operator == "+" {
		return operand, err
	}
	return newNode(node{operation: applyUnary, unary: negateVector}, operand), nil
}

func (c *compiler) compileBinary(e *ast.BinaryNode) (*node, valueType, error) {
	operator, exists := binaryOperators[e.Operator]
	if !exists {
		return nil, "", newError(e.Location(), "unknown operator %q", e.Operator)
	}
	operands, err := c.compileAll(operator.operandType, e.Left, e.Right)
	if err != nil {
		return nil, "", err
	}
	return newNode(node{operation: applyBinary, binary: operator.apply}, operands...), operator.resultType, nil
}

func (c *compiler) compileConditional(e *ast.ConditionalNode) (*node, error) {
	test, err := c.compileAs(condition, e.Cond)
	if err != nil {
		return nil, err
	}
	branches, err := c.compileAll(number, e.Exp1, e.Exp2)
	if err != nil {
		return nil, err
	}
	return newNode(node{operation: selectBranch}, test, branches[0], branches[1]), nil
}

func (c *compiler) compileCall(name string, location file.Location, arguments []ast.Node) (*node, error) {
	f, exists := functions[name]
	switch count := len(arguments); {
	case !exists:
		return nil, newError(location, "unknown function %q", name)
	case f.unary != nil && count != 1:
		return nil, newError(location, "%s takes 1 argument, not %d", name, count)
	case f.isVariadic && count < 2:
		return nil, newError(location, "%s takes 2 or more arguments, not %d", name, count)
	case f.binary != nil && !f.isVariadic && count != 2:
		return nil, newError(location, "%s takes 2 arguments, not %d", name, count)
	}
	operands, err := c.compileAll(number, arguments...)
	if err != nil {
		return nil, err
	}
	result := operands[0]
	if f.unary != nil {
		return newNode(node{operation: applyUnary, unary: f.unary}, result), nil
	}
	for _, operand := range operands[1:] {
		result = newNode(node{operation: applyBinary, binary: f.binary}, result, operand)
	}
	return result, nil
}
