package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/promtsd/promtsd/adapter/client/terminal"
)

// statusError is an answer other than 2xx.
type statusError struct {
	Status int
	Body   []byte
	url    string
	flag   string
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.url, e.Status, http.StatusText(e.Status))
	if message := e.message(); message != "" {
		text += ": " + terminal.Printable(message)
	}
	switch e.Status {
	case http.StatusUnauthorized:
		return text + " (put USER:PASSWORD@ in " + e.flag + ", or use --http.config.file)"
	case http.StatusNotFound:
		return text + " (is " + e.flag + " a promtsd, with no path after the port?)"
	}
	return text
}

// message finds the cause in Prometheus's error shape, OpenTSDB's, or plain text.
func (e *statusError) message() string {
	var prometheus struct{ Error string }
	var opentsdb struct {
		Error struct{ Message, Details string }
	}
	switch {
	case json.Unmarshal(e.Body, &prometheus) == nil && prometheus.Error != "":
		return prometheus.Error
	case json.Unmarshal(e.Body, &opentsdb) == nil && opentsdb.Error.Message != "":
		return strings.TrimSuffix(opentsdb.Error.Message+": "+opentsdb.Error.Details, ": ")
	case bytes.HasPrefix(e.Body, []byte("<")):
		return ""
	}
	return string(bytes.TrimSpace(e.Body[:min(len(e.Body), 2000)]))
}

// StatusOf returns the status of an answer other than 2xx, or 0 for any other outcome.
func StatusOf(err error) int {
	if answer, ok := errors.AsType[*statusError](err); ok {
		return answer.Status
	}
	return 0
}
