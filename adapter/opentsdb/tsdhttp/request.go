package tsdhttp

import (
	"bytes"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
	"github.com/promtsd/promtsd/query/tsdquery"
)

// ReadText returns a body as UTF-8. Of the content type only the charset counts.
func ReadText(w http.ResponseWriter, r *http.Request) (*httpio.Body, error) {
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
		err = httpio.Errorf(http.StatusUnsupportedMediaType, "the charset %s is not supported: use UTF-8", tsdtext.Excerpt(name))
	} else if charset != unicode.UTF8 {
		body.Bytes, err = charset.NewDecoder().Bytes(body.Bytes)
	}
	if err != nil {
		body.Release()
		return nil, err
	}
	return body, nil
}

// ReadJSON decodes the body of a request.
func ReadJSON[T any](w http.ResponseWriter, r *http.Request, into *T) error {
	body, err := ReadText(w, r)
	if err != nil {
		return err
	}
	defer body.Release()
	if len(bytes.TrimSpace(body.Bytes)) == 0 {
		return BadRequest("Missing message content")
	}
	if err := json.Unmarshal(body.Bytes, into); err != nil {
		return BadJSON(err)
	}
	return nil
}

// ReadRequest fills a request from the body of a POST, or else from the URL.
func ReadRequest[T any](w http.ResponseWriter, r *http.Request, into *T, parseParams func(*T, *http.Request) error) error {
	if r.Method == http.MethodPost {
		return ReadJSON(w, r, into)
	}
	return parseParams(into, r)
}

// IntParam reads a parameter that must be 0 or more.
func IntParam(params url.Values, name string, fallback int) (int, error) {
	text := tsdquery.Last(params, name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, BadRequest("Unable to convert '%s' to a whole number: %s", name, tsdtext.Excerpt(text))
	}
	return int(n), nil
}
