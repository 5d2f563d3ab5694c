package tsdhttp

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/health"
)

// Error is a failure in the shape that OpenTSDB's clients expect.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Details string `json:"details,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// BadRequest returns an Error with the status 400.
func BadRequest(format string, args ...any) error {
	return &Error{Code: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

// BadJSON is the Error of a body that cannot be parsed.
func BadJSON(err error) error {
	return &Error{Code: http.StatusBadRequest, Message: "Unable to parse the given JSON", Details: err.Error()}
}

// NotSupported is the Error of a feature that only stock has.
func NotSupported(what string) error {
	return &Error{Code: http.StatusNotImplemented, Message: what + " is not supported by promtsd"}
}

// WriteError answers with any error, in the shape of an Error.
func WriteError(w http.ResponseWriter, err error) {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		failure = &Error{Code: statusOf(err), Message: err.Error()}
	}
	_ = WriteJSON(w, failure.Code, map[string]*Error{"error": failure})
}

func statusOf(err error) int {
	if _, ok := errors.AsType[*tsdquery.RequestError](err); ok || errors.Is(err, annotation.ErrInvalid) {
		return http.StatusBadRequest
	}
	if overdrawn, ok := errors.AsType[*query.BudgetError](err); ok && !overdrawn.Temporary() {
		return http.StatusRequestEntityTooLarge
	}
	return httpio.WriteStatus(err)
}

// StartJSON sends the headers of a JSON reply, and returns where its body goes.
func StartJSON(w http.ResponseWriter, status int) io.Writer {
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.WriteHeader(status)
	return w
}

// WriteJSON answers with a value.
func WriteJSON[T any](w http.ResponseWriter, status int, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	_, _ = StartJSON(w, status).Write(encoded) // A client that left needs no reply.
	return nil
}

// RequireAdmin refuses what only an operator may do.
func RequireAdmin(what string, readOnly, adminAPI bool) error {
	if readOnly {
		return health.ErrReadOnly
	}
	if !adminAPI {
		return &Error{
			Code: http.StatusForbidden, Message: what + " is not enabled", Details: "Start promtsd with --web.enable-admin-api",
		}
	}
	return nil
}
