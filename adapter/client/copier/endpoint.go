package copier

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/internal/retry"
)

// endpoint is an address that a copy reads from or writes to.
type endpoint struct {
	*client.Client
	progress *terminal.Progress
	// versionHeader is the one that remote read or write asks for, if it is either.
	versionHeader string
	answered      bool
}

func (c *copier) newEndpoint(flag, address, defaultPath, configFile string) (*endpoint, error) {
	server, err := client.New(client.Options{
		URL: address, Flag: flag, ConfigFile: configFile, Timeout: c.options.Timeout, Version: c.options.Version,
	})
	if err != nil {
		return nil, err
	}
	base := server.URL()
	if strings.Trim(base.Path, "/") == "" {
		base.Path = defaultPath
	}
	versionHeader := "X-Prometheus-Remote-Read-Version"
	if defaultPath == remoteWritePath {
		versionHeader = "X-Prometheus-Remote-Write-Version"
	}
	return &endpoint{Client: server.At(base), progress: c.progress, versionHeader: versionHeader}, nil
}

// at returns one of the same server's own endpoints.
func (e *endpoint) at(address url.URL) *endpoint {
	return &endpoint{Client: e.At(address), progress: e.progress, answered: e.answered}
}

func (e *endpoint) withoutLogin() string {
	bare := e.URL()
	bare.User = nil
	return bare.String()
}

// retry repeats an attempt while the server keeps failing, until the timeout has passed since
// the first failure. A server that has never answered is more likely a mistyped address.
func (e *endpoint) retry(ctx context.Context, attempt func() error) error {
	var deadline time.Time
	backoff := retry.Backoff{First: 100 * time.Millisecond, Longest: 10 * time.Second}
	return backoff.Do(ctx, func() error {
		err := attempt()
		if err == nil || retry.IsPermanent(err) {
			return err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(e.Timeout())
		}
		isTimeUp := ctx.Err() != nil || !time.Now().Before(deadline)
		if isTimeUp || !e.answered || isRefusal(err) {
			return retry.Permanent(err)
		}
		e.progress.Printf("Trying again: %v", err)
		return err
	})
}

// isRefusal reports an answer that the same request would get again.
func isRefusal(err error) bool {
	status := client.StatusOf(err)
	return status != 0 && status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}

// send is Do, and notes that the server has answered.
func (e *endpoint) send(request *http.Request) (*http.Response, error) {
	response, err := e.Do(request)
	if err == nil || client.StatusOf(err) != 0 {
		e.answered = true
	}
	return response, err
}

// post sends a protobuf message that is packed by snappy.
func (e *endpoint) post(ctx context.Context, packed []byte) (*http.Response, error) {
	address := e.URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	request.Header.Set("Content-Encoding", "snappy")
	request.Header.Set("Accept-Encoding", "snappy")
	if e.versionHeader != "" {
		request.Header.Set(e.versionHeader, "0.1.0")
		// A Prometheus adds its replica's label to what it is read for, and the copy is verified with it.
		request.Header.Set(httpio.VerbatimHeader, "true")
	}
	return e.send(request)
}
