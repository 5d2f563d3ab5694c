// Package access decides who may make a request: it applies the TLS settings
// and passwords of a web configuration file, and keeps other sites' pages from
// using a visitor's browser against the server.
//
// A Gate is safe for concurrent use, and may be reloaded while it serves.
package access

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"

	"github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v3"
	"golang.org/x/time/rate"
)

// settings is one version of the file, ready for use. The toolkit's own handler
// would read the file again for every request, and guard health checks too.
type settings struct {
	tls       *tls.Config // nil without TLS
	passwords *passwords  // nil without users
	headers   map[string]string
	limiter   *rate.Limiter // nil without a rate limit
}

// parse reads a web configuration whose relative paths start at dir.
func parse(content []byte, dir string) (*settings, error) {
	config := web.Config{
		TLSConfig:  web.TLSConfig{MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS13},
		HTTPConfig: web.HTTPConfig{HTTP2: true},
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	decoder.KnownFields(true)
	err := decoder.Decode(&config)
	if faults, ok := errors.AsType[*yaml.TypeError](err); ok {
		return nil, errors.New(faults.Errors[0])
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	s := &settings{headers: config.HTTPConfig.Header}
	s.passwords, err = newPasswords(config.Users)
	if err != nil {
		return nil, err
	}
	if limit := config.RateLimiterConfig; limit.Interval != 0 {
		s.limiter = rate.NewLimiter(rate.Every(limit.Interval), limit.Burst)
	}
	if !config.TLSConfig.IsEnabled() {
		return s, nil
	}
	config.TLSConfig.SetDirectory(dir)
	s.tls, err = web.ConfigToTLSConfig(&config.TLSConfig)
	if err != nil {
		return nil, fmt.Errorf("tls_server_config: %w", err)
	}
	s.tls.NextProtos = []string{"http/1.1"}
	if config.HTTPConfig.HTTP2 {
		s.tls.NextProtos = []string{"h2", "http/1.1"}
	}
	// A resumed session would skip the check of client_allowed_sans.
	s.tls.SessionTicketsDisabled = s.tls.VerifyPeerCertificate != nil
	return s, nil
}

// identifies reports whether clients must show a password or a certificate.
func (s *settings) identifies() bool { return s.passwords != nil || s.requiresCertificate() }

func (s *settings) requiresCertificate() bool {
	if s.tls == nil {
		return false
	}
	return s.tls.ClientAuth == tls.RequireAnyClientCert || s.tls.ClientAuth == tls.RequireAndVerifyClientCert
}

// protections says which of them a file turns on.
type protections struct{ tls, passwords, identifies bool }

func (s *settings) protections() protections {
	return protections{tls: s.tls != nil, passwords: s.passwords != nil, identifies: s.identifies()}
}
