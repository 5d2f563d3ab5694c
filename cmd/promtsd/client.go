package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/config"
)

// client is a subcommand's connection to a running server. It is ready once
// the flags are parsed, and is then safe for concurrent use.
type client struct {
	base    *url.URL
	http    *http.Client
	timeout time.Duration
	flag    string // that gave base, for messages
}

// clientFlags gives a subcommand the flags that say how to reach the server.
func clientFlags(command *kingpin.CmdClause) *client {
	c := &client{flag: "--url"}
	address := command.Flag("url", "The server. To log in, put USER:PASSWORD@ before the host.").
		Envar("PROMTSD_URL").Default("http://127.0.0.1:4242").String()
	configFile := command.Flag("http.config.file", "Passwords, certificates and proxies, in promtool's format.").
		Envar("PROMTSD_HTTP_CONFIG_FILE").PlaceHolder("FILE").String()
	command.Flag("timeout", "Give up when the server is silent for this long.").Default("5m").DurationVar(&c.timeout)
	command.Action(func(*kingpin.ParseContext) (err error) {
		if c.timeout <= 0 {
			return errors.New("--timeout must be above 0")
		}
		if c.base, err = parseURL("--url", *address); err != nil {
			return err
		}
		c.http, err = newHTTPClient(*configFile)
		return err
	})
	return c
}

// parseURL checks the value of a flag. Its error leaves the value out, since
// that may hold a password.
func parseURL(flag, address string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("%s must look like http://HOST:PORT or https://HOST:PORT", flag)
	}
	return parsed, nil
}

// newHTTPClient follows a file in promtool's format, if one is named.
func newHTTPClient(configFile string) (*http.Client, error) {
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
	return config.NewClientFromConfig(settings, "promtsd", config.WithUserAgent("promtsd/"+buildVersion()))
}

// request prepares a call to a path of the server.
func (c *client) request(ctx context.Context, method, path string, query url.Values, body io.Reader) (*http.Request, error) {
	target := c.base.JoinPath(path)
	target.RawQuery = query.Encode()
	return http.NewRequestWithContext(ctx, method, target.String(), body)
}

// do sends a request. Any answer but a 2xx is a *statusError. The timeout
// bounds each silence, not the whole call, so a reply can stream for hours.
func (c *client) do(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	silent := fmt.Errorf("no answer from %s for %s (--timeout)", c.base.Host, c.timeout)
	watch := &watchedBody{cancel: cancel, timeout: c.timeout, timer: time.AfterFunc(c.timeout, func() { cancel(silent) })}
	response, err := c.http.Do(request.WithContext(ctx))
	watch.timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, c.unreachable(err)
	}
	watch.ReadCloser, response.Body = response.Body, watch
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<20)) // The status matters more.
	return nil, &statusError{Status: response.StatusCode, Body: body, url: request.URL.Host + request.URL.Path, flag: c.flag}
}

// call sends a request with no body, and decodes the JSON reply unless reply is nil.
func (c *client) call(ctx context.Context, method, path string, query url.Values, reply any) error {
	return c.stream(ctx, method, path, query, nil, func(body io.Reader) error {
		if reply == nil {
			return nil
		}
		if err := json.NewDecoder(body).Decode(reply); err != nil {
			return fmt.Errorf("%w (is %s a promtsd?)", err, c.flag)
		}
		return nil
	})
}

func (c *client) unreachable(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf(`nothing listens at %s: start "promtsd serve", or set %s (%w)`, c.base.Host, c.flag, syscall.ECONNREFUSED)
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
		text += ": " + printable(message)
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
