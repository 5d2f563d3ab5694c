package copier

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// copiedWindow is a window, and what was copied from it.
type copiedWindow struct {
	copyWindow
	sum digest
}

// stateFile is the file that makes a copy resumable: a heading that names the
// copy, then a line for each window. A line with no entries cancels an earlier
// one. Losing the last lines only means copying those windows again.
type stateFile struct {
	path string
	file *os.File
	done map[copyWindow]digest
}

// The newline comes first and a full stop last, so that a line cut short by a
// crash neither passes for whole nor spoils the next.
const stateLine = "\n%s %d %d %d %d %x ."

func openStateFile(path, from, to, match string) (*stateFile, error) {
	identity := xxhash.Sum64String(fmt.Sprintf("%q %q %q", from, to, match))
	heading := fmt.Sprintf("promtsd copy %016x", identity)
	s := &stateFile{path: cmp.Or(path, fmt.Sprintf("promtsd-copy-%016x.state", identity)), done: map[copyWindow]digest{}}
	content, err := os.ReadFile(s.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--state: %w", err)
	}
	if len(content) > 0 && !strings.HasPrefix(string(content), heading) {
		return nil, fmt.Errorf("--state: %s is not the state of a copy with this --from, --to and --match", s.path)
	}
	for line := range strings.Lines(string(content)) {
		var w copiedWindow
		_, err := fmt.Sscanf(line, stateLine[1:],
			&w.part, &w.span.start, &w.span.end, &w.sum.entries, &w.sum.exemplars, &w.sum.checksum)
		if err == nil {
			s.note(w)
		}
	}
	s.file, err = os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--state: %w", err)
	}
	if len(content) == 0 {
		if _, err := s.file.WriteString(heading); err != nil {
			return nil, errors.Join(fmt.Errorf("--state: %w", err), s.file.Close())
		}
	}
	return s, nil
}

func (s *stateFile) note(w copiedWindow) {
	if w.sum.entries == 0 {
		delete(s.done, w.copyWindow)
	} else {
		s.done[w.copyWindow] = w.sum
	}
}

func (s *stateFile) record(w copiedWindow) error {
	s.note(w)
	_, err := fmt.Fprintf(s.file, stateLine,
		w.part, w.span.start, w.span.end, w.sum.entries, w.sum.exemplars, w.sum.checksum)
	return err
}

// close removes the file unless there is something to resume.
func (s *stateFile) close(finished bool) error {
	if err := s.file.Close(); err != nil {
		return err
	}
	if !finished && len(s.done) > 0 {
		return nil
	}
	return os.Remove(s.path)
}
