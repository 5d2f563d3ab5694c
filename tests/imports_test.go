// Package tests checks the layout of the repository. Its folders hold the tests
// that run whole programs.
package tests

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportsPointOneWay(t *testing.T) {
	// A layer may import itself and those after it.
	layers := []string{"cmd", "adapter", "query", "storage", "translate", "internal"}
	for i, layer := range layers {
		files := 0
		require.NoError(t, fs.WalkDir(os.DirFS(".."), layer, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			files++
			file, err := parser.ParseFile(token.NewFileSet(), "../"+path, nil, parser.ImportsOnly)
			require.NoError(t, err)
			for _, spec := range file.Imports {
				if ours, ok := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "github.com/promtsd/promtsd/"); ok {
					imported, _, _ := strings.Cut(ours, "/")
					require.GreaterOrEqual(t, slices.Index(layers, imported), i, "%s imports %s", path, ours)
				}
			}
			return nil
		}))
		require.NotZero(t, files, layer)
	}
}
