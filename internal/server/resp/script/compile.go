package script

import (
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

const (
	// MaxSource is the size of the largest script.
	MaxSource  = 64 << 10
	maxNesting = 400
	chunkName  = "user_script"
)

// A Program is a compiled script. Any number of runs may share it.
type Program struct {
	proto *lua.FunctionProto
	// Size is about what it takes in memory.
	Size int
}

// The hooks that a rewritten script calls. No source can spell their names.
const (
	hookConcat = "(concat)"
	hookSet    = "(set)"
	hookKey    = "(key)"
	hookMade   = "(made)"
	hookSpread = "(spread)"
	hookNumber = "(number)"
	hookReturn = "(return)"
)

// Compile checks a script. gopher-lua counts no memory, so each construct that allocates is
// rewritten into a call of a hook that does.
func Compile(source string) (*Program, error) {
	if len(source) > MaxSource {
		return nil, errors.New("the script is longer than the limit of 64 KiB")
	}
	body, err := parse.Parse(strings.NewReader(source), chunkName)
	if err != nil {
		return nil, err
	}
	var w rewriter
	if w.block(&body); w.tooDeep {
		return nil, fmt.Errorf("the script is nested deeper than the limit of %d", maxNesting)
	}
	proto, err := lua.Compile([]ast.Stmt{
		&ast.LocalAssignStmt{Names: []string{hookConcat, hookSet, hookKey, hookMade, hookSpread, hookNumber, hookReturn}, Exprs: []ast.Expr{&ast.Comma3Expr{}}},
		&ast.ReturnStmt{Exprs: []ast.Expr{&ast.FunctionExpr{ParList: &ast.ParList{HasVargs: true}, Stmts: body}}},
	}, chunkName)
	if err != nil {
		return nil, err
	}
	return &Program{proto, 32*len(source) + finish(proto)}, nil
}

// finish turns off the table "arg" of Lua 5.0, which a call would make uncounted, and returns the size of the functions.
func finish(proto *lua.FunctionProto) int {
	proto.IsVarArg &^= lua.VarArgNeedsArg
	size := 3 << 10
	for _, inner := range proto.FunctionPrototypes {
		size += finish(inner)
	}
	return size
}
