// Package copier copies history from one server to another, a window of time
// after another, and verifies it. A state file makes a copy resumable. Between two
// promtsd servers it uses package transfer, and else remote read and write.
package copier

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/adapter/transfer"
	"github.com/promtsd/promtsd/internal/retry"
)

// Options are the flags of "promtsd copy", which its errors name.
type Options struct {
	// From, To and VerifyAt are URLs. VerifyAt may be empty.
	From, To, VerifyAt string
	// FromConfig and ToConfig name files in promtool's format, or are empty.
	FromConfig, ToConfig string
	Match                string
	// Start and End are Unix milliseconds, inclusive.
	Start, End      int64
	Window, Timeout time.Duration
	Verify          bool
	StateFile       string
	// Version is promtsd's own.
	Version string
}

// Run copies, or resumes a copy, and returns a summary to print.
func Run(ctx context.Context, options Options, progress *terminal.Progress) (summary string, err error) {
	c, err := newCopier(options, progress)
	if err != nil {
		return "", err
	}
	return c.run(ctx)
}

// copier copies a window of time after another, oldest first.
type copier struct {
	options  Options
	span     timeRange
	matchers []*labels.Matcher
	progress *terminal.Progress
	// The servers, at their addresses for remote read and write. verifyAt is nil with --no-verify.
	from, to, verifyAt *endpoint

	// The transport, once it is chosen.
	source, readBack reader
	target           *endpoint
	isRemote         bool

	state   *stateFile
	windows []copiedWindow // that hold something
	// copied counts the entries of the windows.
	copied  int64
	refused int // requests
	damaged int // warnings from the source
}

func newCopier(options Options, progress *terminal.Progress) (*copier, error) {
	if options.Window < time.Second {
		return nil, errors.New("--window must be at least 1s")
	}
	matchers, err := transfer.ParseMatch(options.Match)
	if err != nil {
		return nil, fmt.Errorf("--match: %w", err)
	}
	c := &copier{options: options, span: timeRange{options.Start, options.End}, matchers: matchers, progress: progress}
	c.from, err = c.newEndpoint("--from", options.From, remoteReadPath, options.FromConfig)
	if err != nil {
		return nil, err
	}
	c.to, err = c.newEndpoint("--to", options.To, remoteWritePath, options.ToConfig)
	if err != nil {
		return nil, err
	}
	// By remote write, a copy onto itself would turn the source's integers into doubles.
	from, to := c.from.URL(), c.to.URL()
	isSameServer := strings.TrimSuffix(from.String(), "read") == strings.TrimSuffix(to.String(), "write")
	if isSameServer && options.FromConfig == options.ToConfig {
		return nil, errors.New("--from and --to are the same server")
	}
	if !options.Verify {
		return c, nil
	}
	verifyAt := options.VerifyAt
	if verifyAt == "" {
		verifyAt, err = readAddressOf(to)
		if err != nil {
			return nil, err
		}
	}
	c.verifyAt, err = c.newEndpoint("--verify-at", verifyAt, remoteReadPath, options.ToConfig)
	return c, err
}

// readAddressOf returns where a remote_write endpoint's server usually has remote_read.
func readAddressOf(address url.URL) (string, error) {
	prefix, ok := strings.CutSuffix(address.Path, "/write")
	if !ok {
		return "", errors.New("cannot tell where to read the target back: give --verify-at, or --no-verify")
	}
	address.Path = prefix + "/read"
	address.RawPath = ""
	return address.String(), nil
}

func (c *copier) run(ctx context.Context) (summary string, err error) {
	c.state, err = openStateFile(c.options.StateFile, c.from.withoutLogin(), c.to.withoutLogin(), c.options.Match)
	if err != nil {
		return "", err
	}
	defer func() {
		if err != nil && len(c.state.done) > 0 {
			err = fmt.Errorf("%w; the same command resumes from %s", err, c.state.path)
		}
		err = errors.Join(err, c.state.close(err == nil))
	}()
	if err := c.chooseTransport(ctx); err != nil {
		return "", err
	}
	if err := c.copyAll(ctx); err != nil {
		return "", err
	}
	outcome := "not verified"
	if c.options.Verify {
		if err := c.verifyAll(ctx); err != nil {
			return "", err
		}
		outcome = "counts and checksums match"
	} else if c.refused > 0 {
		return "", fmt.Errorf("the target refused entries in %d requests", c.refused)
	}
	if c.damaged > 0 {
		return "", fmt.Errorf("the source left out damaged data, named above. Of the rest: %s", c.summary(outcome))
	}
	return c.summary(outcome), nil
}

func (c *copier) summary(outcome string) string {
	if c.isRemote {
		return fmt.Sprintf("Copied %d samples in %d windows by remote write; %s.\n%s",
			c.copied, len(c.windows), outcome, notCarried)
	}
	entries := map[transfer.Part]int64{}
	var exemplars int64
	for _, window := range c.windows {
		entries[window.part] += window.sum.entries
		exemplars += window.sum.exemplars
	}
	return fmt.Sprintf("Copied %d samples, %d exemplars, %d annotations and the metadata of %d metrics; %s.",
		entries[transfer.Points]-exemplars, exemplars, entries[transfer.Annotations], entries[transfer.Metadata], outcome)
}

func (c *copier) copyAll(ctx context.Context) error {
	if c.isRemote {
		return c.copySamples(ctx, remoteSamples)
	}
	if err := c.copySamples(ctx, transfer.Points); err != nil {
		return err
	}
	// The target shows an annotation in queries only if the samples near it came first.
	for _, part := range []transfer.Part{transfer.Annotations, transfer.Metadata} {
		if _, err := c.copyOnce(ctx, copyWindow{part, c.span}); err != nil {
			return err
		}
	}
	return nil
}

// copySamples copies each window that has data. Windows end at multiples of
// their width, so that a resumed copy finds the same ones.
func (c *copier) copySamples(ctx context.Context, part transfer.Part) error {
	width := c.options.Window.Milliseconds()
	for start := c.span.start; start <= c.span.end; {
		end := min(endOfWindows(start, width, 1), c.span.end)
		sum, err := c.copyOnce(ctx, copyWindow{part, timeRange{start, end}})
		if err != nil {
			return err
		}
		start = end + 1
		if sum.entries > 0 || start > c.span.end {
			continue
		}
		c.progress.Update("Looking for data after %s", client.FormatTime(start))
		next, err := c.source.skipEmptyTime(ctx, timeRange{start, c.span.end})
		if err != nil || next > c.span.end {
			return err
		}
		start = max(start, next-next%width)
	}
	return nil
}

// copyOnce copies a window unless an earlier run has, and counts it.
func (c *copier) copyOnce(ctx context.Context, window copyWindow) (sum digest, err error) {
	sum, done := c.state.done[window]
	if !done {
		sum, err = c.copyWindow(ctx, window)
	}
	if err != nil || sum.entries == 0 {
		return sum, err
	}
	c.windows = append(c.windows, copiedWindow{window, sum})
	c.copied += sum.entries
	return sum, nil
}

// copyWindow records a window as done only if nothing was refused or left out.
func (c *copier) copyWindow(ctx context.Context, window copyWindow) (digest, error) {
	faultsBefore := c.refused + c.damaged
	var sum digest
	err := c.source.retry(ctx, func() error {
		sum = digest{}
		c.progress.Update("Copying %s", window)
		writer := backgroundWriter{write: func(body []byte) error { return c.write(ctx, body) }}
		readErr := c.source.read(ctx, window, sum.add, func(body []byte) error {
			c.progress.Update("Copying %s: %d so far", window, c.copied+sum.entries)
			return writer.send(body)
		})
		if err := writer.wait(); err != nil {
			return retry.Permanent(err) // The writer has done its own retrying.
		}
		return readErr
	})
	isWhole := c.refused+c.damaged == faultsBefore
	if err != nil || sum.entries == 0 || !isWhole {
		return sum, err
	}
	return sum, c.state.record(copiedWindow{window, sum})
}

// write sends one request. A 400 does not end the copy: the rest of the request
// may have been stored, or all of it before an interruption. Verifying tells.
func (c *copier) write(ctx context.Context, body []byte) error {
	err := c.target.retry(ctx, func() error {
		response, err := c.target.post(ctx, body)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	if client.StatusOf(err) != http.StatusBadRequest {
		return err
	}
	c.refused++
	if c.refused <= maxFaultsShown {
		c.progress.Printf("%v", err)
	}
	return nil
}
