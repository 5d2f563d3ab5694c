// Package client is how promtsd's subcommands talk to a server. Its errors name
// the flag that would fix them.
package client

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/prometheus/common/config"
)

// Options says how to reach a server.
type Options struct {
	// URL is the address. Flag names the flag that gave it, for messages.
	URL, Flag string
	// ConfigFile holds passwords, certificates and proxies in promtool's format. It may be empty.
	ConfigFile string
	// Timeout bounds each silence, not a whole call, so a reply can stream for hours.
	Timeout time.Duration
	// Version is promtsd's own.
	Version string
}

// Client talks to a running server. It is safe for concurrent use.
type Client struct {
	base    *url.URL
	http    *http.Client
	timeout time.Duration
	flag    string
}

// New checks the options. It sends nothing.
func New(options Options) (*Client, error) {
	base, err := url.Parse(options.URL)
	if err != nil || !isWebAddress(base) {
		// The value is left out, since it may hold a password.
		return nil, fmt.Errorf("%s must look like http://HOST:PORT or https://HOST:PORT", options.Flag)
	}
	httpClient, err := newHTTPClient(options.ConfigFile, options.Version)
	if err != nil {
		return nil, err
	}
	return &Client{base: base, http: httpClient, timeout: options.Timeout, flag: options.Flag}, nil
}

func isWebAddress(address *url.URL) bool {
	return address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
}

// URL returns the address that paths are joined to. It may hold a password.
func (c *Client) URL() url.URL { return *c.base }

// Flag returns the name of the flag that gave the address.
func (c *Client) Flag() string { return c.flag }

// Timeout returns how long the server may be silent.
func (c *Client) Timeout() time.Duration { return c.timeout }

// At returns a client with the same settings for another address.
func (c *Client) At(address url.URL) *Client {
	other := *c
	other.base = &address
	return &other
}

// newHTTPClient follows a file in promtool's format, if one is named.
func newHTTPClient(configFile, version string) (*http.Client, error) {
	settings := config.DefaultHTTPClientConfig
	if configFile != "" {
		loaded, _, err := config.LoadHTTPConfigFile(configFile)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", configFile, err)
		}
		settings = *loaded
	}
	// A redirected POST turns into a GET, whose success would pass for a write's.
	settings.FollowRedirects = false
	return config.NewClientFromConfig(settings, "promtsd", config.WithUserAgent("promtsd/"+version))
}

// NewRequest prepares a call to a path of the server.
func (c *Client) NewRequest(ctx context.Context, method, path string, query url.Values, body io.Reader) (*http.Request, error) {
	target := c.base.JoinPath(path)
	target.RawQuery = query.Encode()
	return http.NewRequestWithContext(ctx, method, target.String(), body)
}

// Do sends a request. Any answer but a 2xx is an error, which StatusOf reads.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	silent := fmt.Errorf("no answer from %s for %s (--timeout)", c.base.Host, c.timeout)
	timer := time.AfterFunc(c.timeout, func() { cancel(silent) })
	response, err := c.http.Do(request.WithContext(ctx))
	timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, c.unreachable(err)
	}
	response.Body = &watchedBody{ReadCloser: response.Body, timer: timer, timeout: c.timeout, cancel: cancel}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<20)) // The status matters more.
	return nil, &statusError{Status: response.StatusCode, Body: body, url: request.URL.Host + request.URL.Path, flag: c.flag}
}

// Call sends a request with no body, and ignores the reply's.
func (c *Client) Call(ctx context.Context, method, path string, query url.Values) error {
	return c.Stream(ctx, method, path, query, func(io.Reader) error { return nil })
}

// Fetch sends a request with no body, and decodes the JSON reply.
func Fetch[T any](ctx context.Context, c *Client, method, path string, query url.Values) (reply T, err error) {
	err = c.Stream(ctx, method, path, query, func(body io.Reader) error {
		if err := json.NewDecoder(body).Decode(&reply); err != nil {
			return fmt.Errorf("%w (is %s a promtsd?)", err, c.flag)
		}
		return nil
	})
	return reply, err
}

// Post sends a body, and decodes the JSON reply.
func Post[T any](ctx context.Context, c *Client, path string, query url.Values, body []byte) (reply T, err error) {
	err = c.exchange(ctx, http.MethodPost, path, query, body, func(text io.Reader) error {
		return json.NewDecoder(text).Decode(&reply)
	})
	return reply, err
}

func (c *Client) unreachable(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf(`nothing listens at %s: start "promtsd serve", or set %s (%w)`,
			c.base.Host, c.flag, syscall.ECONNREFUSED)
	case untrusted:
		return fmt.Errorf("%w: name the authority as tls_config.ca_file in --http.config.file", err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%s does not use TLS: start %s with http://", c.base.Host, c.flag)
	}
	return fmt.Errorf("cannot talk to %s (%s): %w", c.base.Host, c.flag, err)
}

// watchedBody ends a request when one read of its reply outlasts the timeout.
type watchedBody struct {
	io.ReadCloser
	timer   *time.Timer
	timeout time.Duration
	cancel  context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.timeout)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

// FormatTime writes Unix milliseconds as the servers' APIs and the flags take them.
func FormatTime(millis int64) string {
	return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano)
}
