// Package watch keeps a configuration file in force: it loads the file on
// request, and by itself once the file has changed and settled.
//
// It polls, which also follows renames, symbolic links and Kubernetes's
// ConfigMaps. A File is safe for concurrent use.
package watch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
)

// MaxBytes bounds a configuration file.
const MaxBytes = 4 << 20

const (
	pollInterval = time.Second
	// settlePolls is how many polls in a row must find a changed file the same.
	settlePolls = 3
)

// File is a YAML file and the outcome of its last load.
type File struct {
	path   string
	apply  func(content []byte) error
	logger *slog.Logger

	mu      sync.Mutex
	inForce []byte
	seen    []byte // at the last poll or load
	waiting int    // polls left until seen has settled; 0 once it is dealt with
	missing bool
	err     error
}

// Open loads a file for the first time. apply must change nothing if it fails.
func Open(path string, logger *slog.Logger, apply func(content []byte) error) (*File, error) {
	content, err := Read(path)
	if err != nil {
		return nil, err
	}
	if err := apply(content); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &File{path: path, apply: apply, logger: logger, inForce: content, seen: content}, nil
}

// Read returns the content of a configuration file.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if len(content) > MaxBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, MaxBytes>>20)
	}
	return content, err
}

// Err returns why the file on disk is not in force, or nil.
func (f *File) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

// Reload loads the file now, even if it is empty. If that fails, the settings
// stay as they were.
func (f *File) Reload() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	content, err := Read(f.path)
	if err == nil {
		f.seen = content
		f.waiting = 0
		err = f.load()
	}
	f.report(err)
	return f.err
}

// Run follows changes until ctx ends.
func (f *File) Run(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			f.poll()
		}
	}
}

func (f *File) poll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	content, err := Read(f.path)
	missing := err != nil
	changed := missing != f.missing || !bytes.Equal(content, f.seen)
	if changed {
		f.seen = content
		f.missing = missing
		f.waiting = settlePolls
		return
	}
	if f.waiting == 0 {
		return
	}
	f.waiting--
	if f.waiting > 0 {
		return
	}
	if err == nil {
		err = f.checkWhole()
	}
	if err == nil {
		err = f.load()
	}
	f.report(err)
}

// checkWhole refuses what a failed or stalled write leaves behind.
func (f *File) checkWhole() error {
	if isEmpty(f.seen) {
		return errors.New("it is empty; if that is meant, send SIGHUP or POST /-/reload")
	}
	if isCutMidLine(f.seen, f.inForce) {
		return errors.New("it is cut off in the middle of a line; if that is meant, send SIGHUP or POST /-/reload")
	}
	return nil
}

// isEmpty reports valid YAML that holds no value.
func isEmpty(content []byte) bool {
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		return false
	}
	return len(document.Content) == 0 || document.Content[0].Tag == "!!null"
}

// isCutMidLine reports content that is the start of whole, and ends within one of its lines.
func isCutMidLine(content, whole []byte) bool {
	rest, isPrefix := bytes.CutPrefix(whole, content)
	if !isPrefix || len(rest) == 0 {
		return false
	}
	endsLine := bytes.HasSuffix(content, []byte("\n")) || rest[0] == '\n' || rest[0] == '\r'
	return !endsLine
}

func (f *File) load() error {
	err := f.apply(f.seen)
	if err == nil {
		f.inForce = f.seen
	}
	return err
}

func (f *File) report(err error) {
	if err != nil {
		f.err = fmt.Errorf("%s: %w", f.path, err)
		f.logger.Error("Cannot reload the file; keeping the old settings", "file", f.path, "err", err)
		return
	}
	f.err = nil
	f.logger.Info("Reloaded", "file", f.path)
}
