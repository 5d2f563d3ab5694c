// Package httpio is the request plumbing that every edge shares: bodies read
// into pooled memory within stated limits, and errors that carry a status.
//
// Its functions are safe for concurrent use. A Body belongs to one goroutine.
package httpio

import (
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/promtsd/promtsd/storage/health"
)

// These are the media types that more than one edge speaks.
const (
	JSONType     = "application/json"
	ProtobufType = "application/x-protobuf"
)

// Error is a refusal with the HTTP status that reports it.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error with a formatted message.
func Errorf(status int, format string, args ...any) *Error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// BadRequest returns an Error with status 400.
func BadRequest(format string, args ...any) error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// TooLarge returns an Error with status 413, which asks a sender for smaller batches.
func TooLarge(format string, args ...any) error {
	return Errorf(http.StatusRequestEntityTooLarge, "%s: send smaller batches", fmt.Sprintf(format, args...))
}

// WriteStatus returns the status that reports a failed write. A failure of
// unknown cause gets 503, the one status after which every sender tries again.
func WriteStatus(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status
	}
	if errors.Is(err, health.ErrReadOnly) {
		return http.StatusForbidden
	}
	return http.StatusServiceUnavailable
}

// Sender returns the host that a request came from. Forwarding headers are not
// believed, since any client can set them.
func Sender(r *http.Request) string {
	return Host(r.RemoteAddr)
}

// Host returns an address without its port, if it has one.
func Host(address string) string {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return address
	}
	return host
}

// VerbatimHeader marks a remote write whose series are stored as they come, even if they have an HA replica's label.
const VerbatimHeader = "X-Promtsd-Verbatim"
