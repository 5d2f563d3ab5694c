package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/storage/remote"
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
	command := c.command("copy", "Copy history from a remote_read endpoint to a remote_write endpoint, and verify it. Run it again to resume.",
		"promtsd copy --from http://prometheus:9090 --to http://127.0.0.1:4242",
		`promtsd copy --from http://127.0.0.1:4242 --to http://mimir/api/v1/push --verify-at http://mimir/prometheus/api/v1/read --start 30d-ago --match '{job="node"}'`)
	var f copyFlags
	command.Flag("from", "The source. With no path, /api/v1/read.").PlaceHolder("URL").Required().StringVar(&f.from)
	command.Flag("to", "The target. With no path, /api/v1/write.").PlaceHolder("URL").Required().StringVar(&f.to)
	command.Flag("match", "The series to copy, as in PromQL.").Default(`{__name__=~".+"}`).StringVar(&f.match)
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

// copier copies a window of time after another, oldest first.
type copier struct {
	copyFlags
	source, target, readBack *remoteEnd
	progress                 *progress
	state                    *copyState

	windows []copiedWindow // that hold samples
	samples int64
	refused int // requests
}

func newCopier(f copyFlags, progress *progress) (*copier, error) {
	if f.window < time.Second {
		return nil, errors.New("--window must be at least 1s")
	}
	matchers, err := parser.NewParser(parser.Options{EnableUnquotedUTF8Names: true}).ParseMetricSelector(f.match)
	if err != nil {
		return nil, fmt.Errorf("--match: %w", err)
	}
	c := &copier{copyFlags: f, progress: progress}
	if c.source, err = c.newEnd("--from", f.from, "/api/v1/read", f.fromConfig, matchers); err != nil {
		return nil, err
	}
	if c.target, err = c.newEnd("--to", f.to, "/api/v1/write", f.toConfig, nil); err != nil {
		return nil, err
	}
	// That would turn the source's integers into doubles, and its seconds into milliseconds.
	if f.fromConfig == f.toConfig && strings.TrimSuffix(c.source.base.String(), "read") == strings.TrimSuffix(c.target.base.String(), "write") {
		return nil, errors.New("--from and --to are the same server")
	}
	if !f.verify {
		return c, nil
	}
	if f.verifyAt == "" {
		address := *c.target.base
		prefix, ok := strings.CutSuffix(address.Path, "/write")
		if !ok {
			return nil, errors.New("cannot tell where to read the target back: give --verify-at, or --no-verify")
		}
		address.Path, address.RawPath = prefix+"/read", ""
		f.verifyAt = address.String()
	}
	c.readBack, err = c.newEnd("--verify-at", f.verifyAt, "/api/v1/read", f.toConfig, matchers)
	return c, err
}

func (c *copier) newEnd(flag, address, defaultPath, configFile string, matchers []*labels.Matcher) (*remoteEnd, error) {
	end := &remoteEnd{client: client{flag: flag, timeout: c.timeout}, progress: c.progress}
	var err error
	if end.base, err = parseURL(flag, address); err != nil {
		return nil, err
	}
	if strings.Trim(end.base.Path, "/") == "" {
		end.base.Path = defaultPath
	}
	if end.matchers, err = remote.ToLabelMatchers(matchers); err != nil {
		return nil, err
	}
	end.http, err = newHTTPClient(configFile)
	return end, err
}

func withoutLogin(address *url.URL) string {
	bare := *address
	bare.User = nil
	return bare.String()
}

func (c *copier) run(ctx context.Context) (summary string, err error) {
	if c.state, err = openCopyState(c.stateFile, withoutLogin(c.source.base), withoutLogin(c.target.base), c.match); err != nil {
		return "", err
	}
	defer func() {
		if err != nil && len(c.state.done) > 0 {
			err = fmt.Errorf("%w; the same command resumes from %s", err, c.state.path)
		}
		err = errors.Join(err, c.state.close(err == nil))
	}()
	if err := c.copyAll(ctx); err != nil {
		return "", err
	}
	summary = fmt.Sprintf("Copied %d samples in %d windows", c.samples, len(c.windows))
	if !c.verify {
		if c.refused > 0 {
			return "", fmt.Errorf("the target refused samples in %d requests", c.refused)
		}
		return summary + "; not verified.", nil
	}
	if err := c.verifyAll(ctx); err != nil {
		return "", err
	}
	return summary + "; counts and checksums match.", nil
}

// copyAll copies each window that has data. It crosses empty time in strides
// that double, so "all time" costs a few dozen questions.
func (c *copier) copyAll(ctx context.Context) error {
	width := c.window.Milliseconds()
	stride := int64(1) // in windows
	for start := c.span.start; start <= c.span.end; {
		span := timeRange{start, min((start/width+stride)*width-1, c.span.end)}
		if stride > 1 {
			c.progress.update("Looking for data after %s", formatTime(start))
			found, err := c.source.mayHold(ctx, span)
			if err != nil {
				return err
			}
			if found {
				stride /= 2
			} else {
				start, stride = span.end+1, stride*2
			}
			continue
		}
		sum, err := c.copyWindow(ctx, span)
		if err != nil {
			return err
		}
		if start = span.end + 1; sum.samples == 0 {
			stride = 2
			continue
		}
		c.windows, c.samples = append(c.windows, copiedWindow{span, sum}), c.samples+sum.samples
	}
	return nil
}

func (c *copier) copyWindow(ctx context.Context, span timeRange) (digest, error) {
	sum, done := c.state.done[span]
	if done {
		return sum, nil
	}
	refused := c.refused
	err := c.source.retry(ctx, func() error {
		sum = digest{}
		batch := c.newBatch(ctx)
		err := c.source.read(ctx, span, "", func(series promstorage.Series) error {
			c.progress.update("Copying %s: %d samples", formatTime(span.start), c.samples+sum.samples)
			return batch.add(series, &sum)
		})
		if failed := batch.finish(err == nil); failed != nil {
			return permanent{failed} // The writer has done its own retrying.
		}
		return err
	})
	if err != nil || sum.samples == 0 || c.refused > refused {
		return sum, err
	}
	return sum, c.state.record(copiedWindow{span, sum})
}
