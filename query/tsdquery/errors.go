package tsdquery

import (
	"fmt"

	"github.com/promtsd/promtsd/storage/uid"
)

// RequestError reports a request that cannot succeed as it is written.
type RequestError struct {
	Message string
	// UnknownName marks a name that has no UID.
	UnknownName bool
}

func (e *RequestError) Error() string { return e.Message }

func invalid(format string, args ...any) error {
	return &RequestError{Message: fmt.Sprintf(format, args...)}
}

// unknownName has stock's wording, which clients such as Bosun look for.
func unknownName(kind uid.Kind, name string) error {
	return &RequestError{Message: fmt.Sprintf("No such name for '%s': '%s'", kind, name), UnknownName: true}
}
