// Package tests checks the layout of the repository. Its folders hold the tests
// that run whole programs.
package tests

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/promtsd/promtsd/"

// sourceFile is a Go file, with its path from the top of the repository.
type sourceFile struct {
	path      string
	syntax    *ast.File
	positions *token.FileSet
}

func (f sourceFile) isTest() bool { return strings.HasSuffix(f.path, "_test.go") }

// imports returns the packages of this module that the file imports.
func (f sourceFile) imports() []string {
	var ours []string
	for _, spec := range f.syntax.Imports {
		if name, ok := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ok {
			ours = append(ours, name)
		}
	}
	return ours
}

// parseFolder returns the Go files of a folder and of all below it.
func parseFolder(t *testing.T, folder string) []sourceFile {
	t.Helper()
	var files []sourceFile
	positions := token.NewFileSet()
	require.NoError(t, fs.WalkDir(os.DirFS(".."), folder, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") {
			return err
		}
		syntax, err := parser.ParseFile(positions, "../"+name, nil, parser.SkipObjectResolution)
		files = append(files, sourceFile{path: name, syntax: syntax, positions: positions})
		return err
	}))
	require.NotEmpty(t, files, folder)
	return files
}

func topFolder(name string) string {
	top, _, _ := strings.Cut(name, "/")
	return top
}

// A layer may import itself and those after it.
var layers = []string{"cmd", "adapter", "query", "storage", "translate", "internal"}

func TestImportsPointOneWay(t *testing.T) {
	for i, layer := range layers {
		for _, file := range parseFolder(t, layer) {
			if file.isTest() {
				continue
			}
			for _, imported := range file.imports() {
				assert.GreaterOrEqual(t, slices.Index(layers, topFolder(imported)), i, "%s imports %s", file.path, imported)
			}
		}
	}
}

// storageLayers orders the packages of storage. Each may import only those on later lines.
var storageLayers = [][]string{
	{"storagetest"},
	{"."},
	{"upkeep"},
	{"stock"},
	{"expire", "repair", "write", "annotation"},
	{"flush", "read", "activity"},
	{"naming", "metadata", "spending", "election"},
	{"health", "uidcheck"},
	{"catalog"},
	{"rows"},
	{"journal", "retention"},
	{"head", "tier", "index", "uid", "peers"},
	{"control", "hbase", "embedded"},
	{"table", "format", "clock"},
}

// storagePart returns the folder directly below storage that holds a package, or "." for storage itself.
func storagePart(pkg string) string {
	if pkg == "storage" {
		return "."
	}
	return topFolder(strings.TrimPrefix(pkg, "storage/"))
}

func storageLayer(t *testing.T, part string) int {
	t.Helper()
	layer := slices.IndexFunc(storageLayers, func(parts []string) bool { return slices.Contains(parts, part) })
	require.NotEqual(t, -1, layer, "storage/%s is in no layer", part)
	return layer
}

// eachStorageImport visits every import of one part of storage by another, tests aside.
func eachStorageImport(t *testing.T, visit func(file, from, to string)) {
	t.Helper()
	for _, file := range parseFolder(t, "storage") {
		from := storagePart(path.Dir(file.path))
		for _, imported := range file.imports() {
			if !file.isTest() && topFolder(imported) == "storage" && storagePart(imported) != from {
				visit(file.path, from, storagePart(imported))
			}
		}
	}
}

func TestStorageImportsPointOneWay(t *testing.T) {
	eachStorageImport(t, func(file, from, to string) {
		assert.Greater(t, storageLayer(t, to), storageLayer(t, from), "%s imports %s", file, to)
	})
}

func TestTheHeadKnowsNoTableAndNoPartKnowsABackEnd(t *testing.T) {
	eachStorageImport(t, func(file, from, to string) {
		if from == "head" {
			assert.Equal(t, "format", to, "%s imports %s", file, to)
		}
		if from != "storagetest" {
			assert.NotContains(t, []string{"hbase", "embedded"}, to, "%s imports %s", file, to)
		}
	})
}
