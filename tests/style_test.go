package tests

import (
	"go/ast"
	"go/token"
	"go/types"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An if or a switch may begin by declaring what it tests, as in the usual forms for an
// error and a look-up. Any other work there is easily overlooked.
func TestStatementHeadsHideNoWork(t *testing.T) {
	for _, file := range parseFolder(t, ".") {
		for node := range ast.Preorder(file.syntax) {
			plain := true
			switch statement := node.(type) {
			case *ast.IfStmt:
				plain = statement.Init == nil || declaresWhatIsTested(statement.Init, statement.Cond)
			case *ast.SwitchStmt:
				plain = statement.Init == nil || declaresWhatIsTested(statement.Init, statement)
			case *ast.ForStmt:
				plain = onlyDeclares(statement.Init) && onlySteps(statement.Post)
			}
			if !plain {
				t.Errorf("%s:%d: move the work out of the statement's head", file.path, file.positions.Position(node.Pos()).Line)
			}
		}
	}
}

func declaresWhatIsTested(init ast.Stmt, test ast.Node) bool {
	declaration, ok := init.(*ast.AssignStmt)
	if !ok || declaration.Tok != token.DEFINE || len(declaration.Rhs) > 1 {
		return false
	}
	for node := range ast.Preorder(test) {
		name, isName := node.(*ast.Ident)
		isThatName := func(declared ast.Expr) bool { return types.ExprString(declared) == name.Name }
		if isName && slices.ContainsFunc(declaration.Lhs, isThatName) {
			return true
		}
	}
	return false
}

func onlyDeclares(init ast.Stmt) bool {
	declaration, ok := init.(*ast.AssignStmt)
	return init == nil || ok && declaration.Tok == token.DEFINE && len(declaration.Lhs) == 1
}

// onlySteps accepts a change of one variable.
func onlySteps(post ast.Stmt) bool {
	switch step := post.(type) {
	case nil, *ast.IncDecStmt:
		return true
	case *ast.AssignStmt:
		return len(step.Lhs) == 1
	}
	return false
}

func TestStorageTypesStaySmall(t *testing.T) {
	const maxMethods, maxFiles = 25, 3
	methods := map[string]int{}
	files := map[string][]string{}
	for _, file := range parseFolder(t, "storage") {
		for _, declaration := range file.syntax.Decls {
			method, ok := declaration.(*ast.FuncDecl)
			if !ok || method.Recv == nil || file.isTest() {
				continue
			}
			receiver := strings.TrimPrefix(types.ExprString(method.Recv.List[0].Type), "*")
			name := path.Dir(file.path) + "." + receiver
			methods[name]++
			files[name] = slices.Compact(append(files[name], file.path))
		}
	}
	require.Contains(t, methods, "storage.DB")
	for name, count := range methods {
		assert.LessOrEqual(t, count, maxMethods, "methods of %s", name)
		assert.LessOrEqual(t, len(files[name]), maxFiles, "%s is spread over %v", name, files[name])
	}
}

// The rest take the small interface that they need.
func TestOnlyWiringNamesTheDatabase(t *testing.T) {
	wiring := []string{"adapter", "adapter/adaptertest"}
	for _, file := range slices.Concat(parseFolder(t, "adapter"), parseFolder(t, "query")) {
		if file.isTest() || slices.Contains(wiring, path.Dir(file.path)) {
			continue
		}
		for node := range ast.Preorder(file.syntax) {
			if name, ok := node.(*ast.SelectorExpr); ok {
				assert.NotEqual(t, "storage.DB", types.ExprString(name), file.path)
			}
		}
	}
}
