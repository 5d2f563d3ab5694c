// Package yamlfile reads configuration files strictly. Its errors take one line,
// and say where the fault is.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Parse returns a file's one document, or nil if the file has none.
func Parse(file []byte) (*yaml.Node, error) {
	documents := yaml.NewDecoder(bytes.NewReader(file))
	var root *yaml.Node
	for {
		document := new(yaml.Node)
		err := documents.Decode(document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, OneLine(err)
		case root == nil:
			root = document
		case document.Content[0].Tag != "!!null":
			return nil, fmt.Errorf("line %d: a second YAML document begins, and only one is read", document.Line)
		}
	}
}

// Decode lays a file over a value, and refuses unknown keys. It takes bytes
// because a node's decoder lets such keys pass.
func Decode[T any](file []byte, into *T) error {
	strict := yaml.NewDecoder(bytes.NewReader(file))
	strict.KnownFields(true)
	err := strict.Decode(into)
	if err != nil {
		return OneLine(err)
	}
	return nil
}

// OneLine rewords the library's errors, which speak of Go's types.
func OneLine(err error) error {
	typeErr, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
	}
	message := typeErr.Errors[0]
	start, _, unknown := strings.Cut(message, " not found in type ")
	if unknown {
		return errors.New(strings.Replace(start, "field", "unknown key", 1))
	}
	return errors.New(message)
}
