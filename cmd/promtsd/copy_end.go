package main

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"
)

// copyEnd is an endpoint that a copy reads from or writes to.
type copyEnd struct {
	client
	progress *progress
	// versionHeader is the one that remote read or write asks for, if it is either.
	versionHeader string
	answered      bool
}

func (c *copier) newEnd(flag, address, defaultPath, configFile string) (*copyEnd, error) {
	base, err := parseURL(flag, address)
	if err != nil {
		return nil, err
	}
	if strings.Trim(base.Path, "/") == "" {
		base.Path = defaultPath
	}
	end := &copyEnd{client: client{base: base, flag: flag, timeout: c.timeout}, progress: c.progress}
	end.versionHeader = "X-Prometheus-Remote-Read-Version"
	if defaultPath == remoteWritePath {
		end.versionHeader = "X-Prometheus-Remote-Write-Version"
	}
	end.http, err = newHTTPClient(configFile)
	return end, err
}

func (e *copyEnd) withoutLogin() string {
	bare := *e.base
	bare.User = nil
	return bare.String()
}

// permanent marks an error that trying again will not cure.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// retry repeats an attempt while the server is in trouble, until the timeout.
// One that has never answered is more likely a mistyped address.
func (e *copyEnd) retry(ctx context.Context, attempt func() error) error {
	var deadline time.Time
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 10*time.Second) {
		err := attempt()
		if deadline.IsZero() {
			deadline = time.Now().Add(e.timeout)
		}
		_, final := errors.AsType[permanent](err)
		if err == nil || final || !e.answered || isRefusal(err) || ctx.Err() != nil || time.Now().Add(pause).After(deadline) {
			return err
		}
		e.progress.printf("Trying again in %s: %v", pause, err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// statusOf returns the status of an answer other than 2xx, or 0 for any other outcome.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*statusError](err); ok {
		return answer.Status
	}
	return 0
}

// isRefusal reports an answer that the same request would get again.
func isRefusal(err error) bool {
	status := statusOf(err)
	return status != 0 && status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}

// send is do, and notes that the server has answered.
func (e *copyEnd) send(request *http.Request) (*http.Response, error) {
	response, err := e.do(request)
	if err == nil || statusOf(err) != 0 {
		e.answered = true
	}
	return response, err
}

// post sends a protobuf message that is packed by snappy.
func (e *copyEnd) post(ctx context.Context, packed []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.base.String(), bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	request.Header.Set("Content-Encoding", "snappy")
	request.Header.Set("Accept-Encoding", "snappy")
	if e.versionHeader != "" {
		request.Header.Set(e.versionHeader, "0.1.0")
	}
	return e.send(request)
}
