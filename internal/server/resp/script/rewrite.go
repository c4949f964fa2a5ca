package script

import (
	"fmt"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// A rewriter puts the hooks into a script's syntax tree.
type rewriter struct {
	depth   int
	tooDeep bool
}

func (w *rewriter) descend() bool {
	w.depth++
	w.tooDeep = w.tooDeep || w.depth > maxNesting
	return !w.tooDeep
}

func at[T ast.PositionHolder](place ast.PositionHolder, node T) T {
	node.SetLine(place.Line())
	node.SetLastLine(place.LastLine())
	return node
}

func name(place ast.PositionHolder, text string) ast.Expr {
	return at(place, &ast.IdentExpr{Value: text})
}

func hook(place ast.PositionHolder, hookName string, args ...ast.Expr) ast.Expr {
	return at(place, &ast.FuncCallExpr{Func: name(place, hookName), Args: args, AdjustRet: hookName != hookSpread && hookName != hookReturn})
}

// spreads reports whether an expression at the end of a list gives any number of values.
func spreads(e ast.Expr) bool {
	call, isCall := e.(*ast.FuncCallExpr)
	rest, isRest := e.(*ast.Comma3Expr)
	return isCall && !call.AdjustRet || isRest && !rest.AdjustRet
}

// single keeps an expression at the end of a list from giving several values, or none.
func single(e ast.Expr) ast.Expr {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
	return e
}

func (w *rewriter) block(block *[]ast.Stmt) {
	if w.descend() {
		var rewritten []ast.Stmt
		for _, statement := range *block {
			if s, function := localFunction(statement); function != nil { // inside a hook, it could not call itself
				w.block(&function.Stmts)
				rewritten = append(rewritten, s, at(s, &ast.FuncCallStmt{Expr: hook(s, hookMade, name(s, s.Names[0]))}))
			} else {
				rewritten = append(rewritten, w.statement(statement))
			}
		}
		*block = rewritten
	}
	w.depth--
}

func localFunction(statement ast.Stmt) (s *ast.LocalAssignStmt, function *ast.FunctionExpr) {
	if s, _ = statement.(*ast.LocalAssignStmt); s != nil && len(s.Names) == 1 && len(s.Exprs) == 1 {
		function, _ = s.Exprs[0].(*ast.FunctionExpr)
	}
	return s, function
}

func (w *rewriter) statement(statement ast.Stmt) ast.Stmt {
	switch s := statement.(type) {
	case *ast.AssignStmt:
		w.list(s.Lhs)
		w.list(s.Rhs)
		return assignment(s)
	case *ast.LocalAssignStmt:
		w.list(s.Exprs)
	case *ast.FuncDefStmt:
		target := s.Name.Func
		if target == nil {
			target = at(s, &ast.AttrGetExpr{Object: s.Name.Receiver, Key: at(s, &ast.StringExpr{Value: s.Name.Method})})
			s.Func.ParList.Names = append([]string{"self"}, s.Func.ParList.Names...)
		}
		return w.statement(at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{s.Func}}))
	case *ast.FuncCallStmt:
		w.each(&s.Expr)
	case *ast.DoBlockStmt:
		w.block(&s.Stmts)
	case *ast.WhileStmt:
		w.each(&s.Condition)
		w.block(&s.Stmts)
	case *ast.RepeatStmt:
		w.each(&s.Condition)
		w.block(&s.Stmts)
	case *ast.IfStmt:
		w.each(&s.Condition)
		w.block(&s.Then)
		w.block(&s.Else)
	case *ast.NumberForStmt:
		w.numbers(&s.Init, &s.Limit, &s.Step)
		w.block(&s.Stmts)
	case *ast.GenericForStmt:
		w.list(s.Exprs)
		w.block(&s.Stmts)
	case *ast.ReturnStmt:
		// No tail calls: gopher-lua's trace of an error has a line for each, however many there were.
		if w.list(s.Exprs); len(s.Exprs) == 1 && spreads(s.Exprs[0]) {
			s.Exprs[0] = hook(s, hookReturn, s.Exprs[0])
		}
	}
	return statement
}

// assignment turns "t[k], x = a, b" into "do local o, i = t, k; local v, w = a, b; x = w; set(o, i, v) end".
func assignment(s *ast.AssignStmt) ast.Stmt {
	if _, plain := s.Lhs[0].(*ast.IdentExpr); plain && len(s.Lhs) == 1 {
		return s
	}
	var before, after []ast.Stmt
	values := at(s, &ast.LocalAssignStmt{Exprs: s.Rhs})
	for i, target := range s.Lhs {
		object, key, value := fmt.Sprint("(object)", i), fmt.Sprint("(key)", i), fmt.Sprint("(value)", i)
		values.Names = append(values.Names, value)
		var store ast.Stmt = &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{name(s, value)}}
		if field, ok := target.(*ast.AttrGetExpr); ok {
			before = append(before, at(s, &ast.LocalAssignStmt{Names: []string{object, key}, Exprs: []ast.Expr{field.Object, field.Key}}))
			store = &ast.FuncCallStmt{Expr: hook(s, hookSet, name(s, object), name(s, key), name(s, value))}
		}
		after = append([]ast.Stmt{at(s, store)}, after...)
	}
	return at(s, &ast.DoBlockStmt{Stmts: append(append(before, values), after...)})
}

func (w *rewriter) list(list []ast.Expr) {
	for i := range list {
		w.each(&list[i])
	}
}

func (w *rewriter) each(places ...*ast.Expr) {
	if w.descend() {
		for _, place := range places {
			*place = w.expression(*place)
		}
	}
	w.depth--
}

// numbers is each for operands, which may be strings of digits.
func (w *rewriter) numbers(places ...*ast.Expr) {
	w.each(places...)
	for _, place := range places {
		switch e := (*place).(type) {
		case nil, *ast.NumberExpr, *ast.ArithmeticOpExpr, *ast.UnaryMinusOpExpr, *ast.UnaryLenOpExpr:
		default:
			*place = hook(e, hookNumber, single(e))
		}
	}
}

func (w *rewriter) expression(expression ast.Expr) ast.Expr {
	switch e := expression.(type) {
	case *ast.StringConcatOpExpr:
		var parts []ast.Expr
		for link := e; link != nil; link, _ = link.Rhs.(*ast.StringConcatOpExpr) {
			parts, expression = append(parts, link.Lhs), link.Rhs
		}
		parts = append(parts, single(expression))
		w.list(parts)
		return hook(e, hookConcat, parts...)
	case *ast.TableExpr:
		for i, field := range e.Fields {
			w.each(&field.Key, &field.Value)
			if i == len(e.Fields)-1 && field.Key == nil && spreads(field.Value) {
				field.Value = hook(e, hookSpread, field.Value)
			}
			if _, named := field.Key.(*ast.StringExpr); field.Key != nil && !named {
				field.Key = hook(e, hookKey, single(field.Key))
			}
		}
		return hook(e, hookMade, e, at(e, &ast.NumberExpr{Value: strconv.Itoa(len(e.Fields))}))
	case *ast.FunctionExpr:
		w.block(&e.Stmts)
		return hook(e, hookMade, e)
	case *ast.FuncCallExpr:
		w.each(&e.Func, &e.Receiver)
		w.list(e.Args)
	case *ast.AttrGetExpr:
		w.each(&e.Object, &e.Key)
	case *ast.LogicalOpExpr:
		w.each(&e.Lhs, &e.Rhs)
	case *ast.RelationalOpExpr:
		w.each(&e.Lhs, &e.Rhs)
	case *ast.ArithmeticOpExpr:
		w.numbers(&e.Lhs, &e.Rhs)
	case *ast.UnaryMinusOpExpr:
		w.numbers(&e.Expr)
	case *ast.NumberExpr:
		if n, ok := parseNumber(e.Value, 10).(lua.LNumber); ok {
			e.Value = formatNumber(n, 17)
		}
	case *ast.UnaryNotOpExpr:
		w.each(&e.Expr)
	case *ast.UnaryLenOpExpr:
		w.each(&e.Expr)
	}
	return expression
}
