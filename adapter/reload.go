package adapter

import (
	"errors"
	"fmt"
	"path/filepath"

	promconfig "github.com/prometheus/prometheus/config"

	"github.com/promtsd/promtsd/adapter/config"
	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/adapter/watch"
	"github.com/promtsd/promtsd/query"
)

func (s *Server) openFiles() (err error) {
	if path := s.options.LimitsFile; path != "" {
		s.limitsFile, err = watch.Open(path, s.options.Logger, s.applyLimits)
		if err != nil {
			return fmt.Errorf("--limits.file: %w", err)
		}
	}
	s.config.Store(config.Default())
	if s.options.ConfigFile != "" {
		s.configFile, err = watch.Open(s.options.ConfigFile, s.options.Logger, s.applyConfig)
		if err != nil {
			return fmt.Errorf("--config.file: %w", err)
		}
	}
	if path := s.options.WebConfigFile; path != "" {
		apply := func(content []byte) error { return s.gate.Load(content, filepath.Dir(path)) }
		s.webFile, err = watch.Open(path, s.options.Logger, apply)
		if err != nil {
			return fmt.Errorf("--web.config.file: %w", err)
		}
	}
	return nil
}

func (s *Server) applyConfig(content []byte) error {
	settings, err := config.Parse(content)
	if err != nil {
		return err
	}
	s.config.Store(settings)
	return nil
}

// lookback returns the flag's lookback with the rules in force.
func (s *Server) lookback() *query.Lookback {
	return &query.Lookback{Delta: s.options.Lookback, Rules: s.config.Load().Lookback}
}

func (s *Server) haConfig() ha.Config { return s.config.Load().HA }

func (s *Server) otlpConfig() promconfig.OTLPConfig { return s.config.Load().OTLP }

func (s *Server) applyLimits(content []byte) error {
	limits, err := guard.ParseLimits(content, s.options.Limits)
	if err != nil {
		return err
	}
	s.limitsMu.Lock()
	defer s.limitsMu.Unlock()
	s.limits = limits
	if s.guard != nil {
		s.guard.SetLimits(limits)
	}
	return nil
}

// startGuard makes the guard in such a way that no reload passes it by.
func (s *Server) startGuard() {
	s.limitsMu.Lock()
	defer s.limitsMu.Unlock()
	s.guard = guard.New(s.storage.DB, s.limits, s.options.Logger, s.registry)
}

func (s *Server) files() []*watch.File {
	var files []*watch.File
	for _, file := range []*watch.File{s.limitsFile, s.configFile, s.webFile} {
		if file != nil {
			files = append(files, file)
		}
	}
	return files
}

// Reload reads the limits, configuration and web files again. A bad file is
// logged and reported, and its old settings stay.
func (s *Server) Reload() error {
	for _, file := range s.files() {
		_ = file.Reload() // reloadError reports it.
	}
	return s.reloadError()
}

// reloadError says why a file on disk is not in force, if one is not.
func (s *Server) reloadError() (err error) {
	for _, file := range s.files() {
		err = errors.Join(err, file.Err())
	}
	return err
}
