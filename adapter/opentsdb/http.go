package opentsdb

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/annotation"
)

// apiError is a failure in the shape that OpenTSDB's clients expect.
type apiError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Details string `json:"details,omitempty"`
}

func (e *apiError) Error() string { return e.Message }

func badRequest(format string, args ...any) error {
	return &apiError{Code: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

func badJSON(err error) error {
	return &apiError{Code: http.StatusBadRequest, Message: "Unable to parse the given JSON", Details: err.Error()}
}

func notSupported(what string) error {
	return &apiError{Code: http.StatusNotImplemented, Message: what + " is not supported by promtsd"}
}

func writeError(w http.ResponseWriter, err error) {
	failure, ok := errors.AsType[*apiError](err)
	if !ok {
		failure = &apiError{Code: statusOf(err), Message: err.Error()}
	}
	_ = writeJSON(w, failure.Code, map[string]*apiError{"error": failure})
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

func startJSON(w http.ResponseWriter, status int) io.Writer {
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.WriteHeader(status)
	return w
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) error {
	encoded, err := json.Marshal(value)
	if err == nil {
		w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
		_, _ = startJSON(w, status).Write(encoded) // A client that left needs no reply.
	}
	return err
}

// readText returns a body as UTF-8. Of the content type only the charset counts.
func readText(w http.ResponseWriter, r *http.Request) (*httpio.Body, error) {
	body, err := httpio.ReadBody(w, r)
	if err != nil {
		return nil, err
	}
	if mark := []byte("\ufeff"); bytes.HasPrefix(body.Bytes, mark) {
		copy(body.Bytes, "   ")
	}
	_, parameters, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	if parameters == "" {
		return body, nil
	}
	_, parsed, _ := mime.ParseMediaType("text/plain;" + parameters)
	name := parsed["charset"]
	if name == "" || strings.EqualFold(name, "utf8") {
		return body, nil
	}
	charset, _ := ianaindex.IANA.Encoding(name)
	if charset == nil {
		err = httpio.Errorf(http.StatusUnsupportedMediaType, "the charset %s is not supported: use UTF-8", excerpt(name))
	} else if charset != unicode.UTF8 {
		body.Bytes, err = charset.NewDecoder().Bytes(body.Bytes)
	}
	if err != nil {
		body.Release()
		return nil, err
	}
	return body, nil
}

// readJSON decodes the body of a request.
func readJSON[T any](w http.ResponseWriter, r *http.Request, into *T) error {
	body, err := readText(w, r)
	if err != nil {
		return err
	}
	defer body.Release()
	if len(bytes.TrimSpace(body.Bytes)) == 0 {
		return badRequest("Missing message content")
	}
	if err := json.Unmarshal(body.Bytes, into); err != nil {
		return badJSON(err)
	}
	return nil
}

// readRequest fills a request from the body of a POST, or else from the URL.
func readRequest[T any](w http.ResponseWriter, r *http.Request, into *T, parseParams func(*T, *http.Request) error) error {
	if r.Method == http.MethodPost {
		return readJSON(w, r, into)
	}
	return parseParams(into, r)
}

// intParam reads a parameter that must be 0 or more.
func intParam(params url.Values, name string, fallback int) (int, error) {
	text := tsdquery.Last(params, name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, badRequest("Unable to convert '%s' to a whole number: %s", name, excerpt(text))
	}
	return int(n), nil
}
