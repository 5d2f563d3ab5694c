package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// printable quotes text that holds control characters, so that a name chosen
// by a sender cannot drive the terminal or forge a line.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// progress is one line of standard error that is redrawn as work goes on. It
// shows only on a terminal, and is safe for concurrent use.
type progress struct {
	out      io.Writer
	terminal *os.File // nil when out is not one

	mu    sync.Mutex
	drawn time.Time
}

const clearLine = "\r\x1b[K"

// progress starts a progress line. Call its done method before printing results.
func (c *cli) progress() *progress {
	p := &progress{out: c.stderr}
	if file, ok := c.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		p.terminal = file
	}
	return p
}

// update redraws the line, at most ten times a second.
func (p *progress) update(format string, args ...any) {
	if p.terminal == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.drawn) < 100*time.Millisecond {
		return
	}
	p.drawn = time.Now()
	line := fmt.Sprintf(format, args...)
	// A line that wraps cannot be redrawn.
	if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 0 {
		line = fmt.Sprintf("%.*s", width-1, line)
	}
	fmt.Fprint(p.out, clearLine, line)
}

// printf writes a lasting line to standard error, terminal or not.
func (p *progress) printf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintf(p.out, format+"\n", args...)
}

// done erases the line.
func (p *progress) done() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
}

func (p *progress) erase() {
	if !p.drawn.IsZero() {
		fmt.Fprint(p.out, clearLine)
		p.drawn = time.Time{}
	}
}
