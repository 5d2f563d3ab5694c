package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/transfer"
)

// copyFlags are the settings of one copy.
type copyFlags struct {
	from, to, verifyAt   string
	fromConfig, toConfig string
	match, stateFile     string
	span                 *timeRange
	window, timeout      time.Duration
	verify               bool
}

func (c *cli) addCopy() {
	command := c.command("copy", "Copy history, and verify it. Between two promtsd servers everything is kept; "+
		"other servers' samples go by remote read and write. Run it again to resume.",
		"promtsd copy --from http://prometheus:9090 --to http://127.0.0.1:4242",
		`promtsd copy --from http://127.0.0.1:4242 --to http://mimir/api/v1/push --verify-at http://mimir/prometheus/api/v1/read --start 30d-ago --match '{job="node"}'`)
	var f copyFlags
	command.Flag("from", "The source. With no path, /api/v1/read.").PlaceHolder("URL").Required().StringVar(&f.from)
	command.Flag("to", "The target. With no path, /api/v1/write.").PlaceHolder("URL").Required().StringVar(&f.to)
	command.Flag("match", "The series to copy, as in PromQL. Global annotations are copied regardless.").Default(`{__name__=~".+"}`).StringVar(&f.match)
	f.span = timeFlags(command)
	command.Flag("window", "How much time is copied at once. A Prometheus as target takes no more than 1h.").Default("1h").DurationVar(&f.window)
	command.Flag("verify", "Read the target back and compare counts and checksums. --no-verify skips it.").Default("true").BoolVar(&f.verify)
	command.Flag("verify-at", "The target's remote_read endpoint. Default: --to, with /read for /write.").PlaceHolder("URL").StringVar(&f.verifyAt)
	command.Flag("state", "Where progress is kept until the copy is done. Default: promtsd-copy-*.state, here.").PlaceHolder("FILE").StringVar(&f.stateFile)
	command.Flag("from.http.config.file", "Passwords, certificates and proxies for the source, in promtool's format.").PlaceHolder("FILE").StringVar(&f.fromConfig)
	command.Flag("to.http.config.file", "The same for the target.").PlaceHolder("FILE").StringVar(&f.toConfig)
	command.Flag("timeout", "Give up when a server is silent, or keeps failing, for this long.").Default("5m").DurationVar(&f.timeout)
	c.on(command, func(ctx context.Context) error {
		job, err := newCopier(f, c.progress())
		if err != nil {
			return err
		}
		summary, err := job.run(ctx)
		job.progress.done()
		if err != nil {
			return err
		}
		fmt.Fprintln(c.stdout, summary)
		return nil
	})
}

// copyReader reads one server by one transport: promtsd's own, or remote read.
type copyReader interface {
	// read makes one attempt to visit what a window holds. Unless send is nil, it
	// also gets the bodies of the requests that write all that to a target.
	read(ctx context.Context, window copyWindow, visit func(copyEntry), send func(body []byte) error) error
	// skipEmptyTime returns an instant, perhaps past the span, before which the span has no sample.
	skipEmptyTime(ctx context.Context, span timeRange) (int64, error)
	retry(ctx context.Context, attempt func() error) error
}

// copyWindow is what is copied, recorded and verified at once.
type copyWindow struct {
	part transfer.Part
	span timeRange
}

func (w copyWindow) String() string {
	if w.part == transfer.Annotations || w.part == transfer.Metadata {
		return "the " + string(w.part)
	}
	return formatTime(w.span.start)
}

// copier copies a window of time after another, oldest first.
type copier struct {
	copyFlags
	matchers []*labels.Matcher
	progress *progress
	// The servers, at their addresses for remote read and write. verifyEnd is nil with --no-verify.
	fromEnd, toEnd, verifyEnd *copyEnd

	// The transport, once it is chosen.
	source, readBack copyReader
	target           *copyEnd
	isRemote         bool

	state   *copyState
	windows []copiedWindow // that hold something
	// copied counts the entries of the windows.
	copied  int64
	refused int // requests
	damaged int // warnings from the source
}

func newCopier(f copyFlags, progress *progress) (*copier, error) {
	if f.window < time.Second {
		return nil, errors.New("--window must be at least 1s")
	}
	matchers, err := transfer.ParseMatch(f.match)
	if err != nil {
		return nil, fmt.Errorf("--match: %w", err)
	}
	c := &copier{copyFlags: f, matchers: matchers, progress: progress}
	c.fromEnd, err = c.newEnd("--from", f.from, remoteReadPath, f.fromConfig)
	if err != nil {
		return nil, err
	}
	c.toEnd, err = c.newEnd("--to", f.to, remoteWritePath, f.toConfig)
	if err != nil {
		return nil, err
	}
	// By remote write, that would turn the source's integers into doubles.
	fromServer := strings.TrimSuffix(c.fromEnd.base.String(), "read")
	toServer := strings.TrimSuffix(c.toEnd.base.String(), "write")
	if f.fromConfig == f.toConfig && fromServer == toServer {
		return nil, errors.New("--from and --to are the same server")
	}
	if !f.verify {
		return c, nil
	}
	if f.verifyAt == "" {
		address := *c.toEnd.base
		prefix, ok := strings.CutSuffix(address.Path, "/write")
		if !ok {
			return nil, errors.New("cannot tell where to read the target back: give --verify-at, or --no-verify")
		}
		address.Path = prefix + "/read"
		address.RawPath = ""
		f.verifyAt = address.String()
	}
	c.verifyEnd, err = c.newEnd("--verify-at", f.verifyAt, remoteReadPath, f.toConfig)
	return c, err
}

func (c *copier) run(ctx context.Context) (summary string, err error) {
	c.state, err = openCopyState(c.stateFile, c.fromEnd.withoutLogin(), c.toEnd.withoutLogin(), c.match)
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
	if c.verify {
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
		if _, err := c.copyOnce(ctx, copyWindow{part, *c.span}); err != nil {
			return err
		}
	}
	return nil
}

// copySamples copies each window that has data. Windows end at multiples of
// their width, so that a resumed copy finds the same ones.
func (c *copier) copySamples(ctx context.Context, part transfer.Part) error {
	width := c.window.Milliseconds()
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
		c.progress.update("Looking for data after %s", formatTime(start))
		next, err := c.source.skipEmptyTime(ctx, timeRange{start, c.span.end})
		if err != nil || next > c.span.end {
			return err
		}
		start = max(start, next-next%width)
	}
	return nil
}

// endOfWindows returns the last instant of count windows, of which the first holds start.
func endOfWindows(start, width, count int64) int64 { return (start/width+count)*width - 1 }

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
		c.progress.update("Copying %s", window)
		writer := backgroundWriter{write: func(body []byte) error { return c.write(ctx, body) }}
		readErr := c.source.read(ctx, window, sum.add, func(body []byte) error {
			c.progress.update("Copying %s: %d so far", window, c.copied+sum.entries)
			return writer.send(body)
		})
		if err := writer.wait(); err != nil {
			return permanent{err} // The writer has done its own retrying.
		}
		return readErr
	})
	if err != nil || sum.entries == 0 || c.refused+c.damaged > faultsBefore {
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
	if statusOf(err) != http.StatusBadRequest {
		return err
	}
	c.refused++
	if c.refused <= maxFaultsShown {
		c.progress.printf("%v", err)
	}
	return nil
}

// backgroundWriter sends one request while the next is read, and never two at
// once, since some targets insist on order.
type backgroundWriter struct {
	write   func(body []byte) error
	sending chan error // nil if no request is in flight
	failed  error
}

func (w *backgroundWriter) send(body []byte) error {
	if err := w.wait(); err != nil {
		return err
	}
	sending := make(chan error, 1)
	w.sending = sending
	go func() { sending <- w.write(body) }()
	return nil
}

// wait returns the failure of any request so far.
func (w *backgroundWriter) wait() error {
	if w.sending != nil {
		w.failed = <-w.sending
		w.sending = nil
	}
	return w.failed
}
