// Package terminal shows progress, and makes text from a server safe to print.
package terminal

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

// Printable quotes text that holds control characters, so that a name chosen
// by a sender cannot drive the terminal or forge a line.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Progress is one line of standard error that is redrawn as work goes on. It
// shows only on a terminal, and is safe for concurrent use.
type Progress struct {
	out      io.Writer
	terminal *os.File // nil when out is not one

	mu    sync.Mutex
	drawn time.Time
}

const clearLine = "\r\x1b[K"

// NewProgress starts a progress line. Call Done before printing results.
func NewProgress(stderr io.Writer) *Progress {
	return &Progress{out: stderr, terminal: terminalOf(stderr)}
}

// IsTerminal reports whether a person watches what is written to w.
func IsTerminal(w io.Writer) bool { return terminalOf(w) != nil }

func terminalOf(w io.Writer) *os.File {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

// Update redraws the line, at most ten times a second.
func (p *Progress) Update(format string, args ...any) {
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

// Printf writes a lasting line to standard error, terminal or not.
func (p *Progress) Printf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintf(p.out, format+"\n", args...)
}

// Done erases the line.
func (p *Progress) Done() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
}

func (p *Progress) erase() {
	if !p.drawn.IsZero() {
		fmt.Fprint(p.out, clearLine)
		p.drawn = time.Time{}
	}
}
