package copier

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/adapter/transfer"
	"github.com/promtsd/promtsd/storage/format"
)

// reader reads one server by one transport: promtsd's own, or remote read.
type reader interface {
	// read makes one attempt to visit what a window holds. Unless send is nil, it
	// also gets the bodies of the requests that write all that to a target.
	read(ctx context.Context, window copyWindow, visit func(copyEntry), send func(body []byte) error) error
	// skipEmptyTime returns an instant, perhaps past the span, before which the span has no sample.
	skipEmptyTime(ctx context.Context, span timeRange) (int64, error)
	retry(ctx context.Context, attempt func() error) error
}

// chooseTransport takes promtsd's own if both servers have it, and else remote read and write.
func (c *copier) chooseTransport(ctx context.Context) error {
	source, err := c.findNative(ctx, c.from, remoteReadPath)
	if err != nil {
		return err
	}
	if source == nil {
		c.useRemote("--from")
		return nil
	}
	target, err := c.findNative(ctx, c.to, remoteWritePath)
	if err != nil {
		return err
	}
	if target == nil {
		c.useRemote("--to")
		return nil
	}
	c.span.start = max(c.span.start, 0)
	c.span.end = min(c.span.end, format.MaxTime)
	if c.span.start > c.span.end {
		return errors.New("a promtsd holds nothing from --start to --end: its times run from 1970 to February 2106")
	}
	source.warn = c.reportDamage
	c.source = source
	root := target.URL()
	c.target = target.at(*root.JoinPath(transfer.WritePath))
	c.readBack = target
	if !c.options.Verify || c.options.VerifyAt == "" {
		return nil
	}
	readBack, err := c.findNative(ctx, c.verifyAt, remoteReadPath)
	if readBack != nil {
		c.readBack = readBack
	} else if err == nil {
		c.progress.Printf("Verifying at --to, since --verify-at has only remote read, which shows too little.")
	}
	return err
}

func (c *copier) useRemote(flag string) {
	c.isRemote = true
	c.progress.Printf("Using remote read and write, which carry only samples: "+
		"%s is not a promtsd, is an older one, or is behind a proxy that hides %s.", flag, transfer.Path)
	c.source = c.newRemoteReader(c.from)
	c.target = c.to
	c.readBack = c.newRemoteReader(c.verifyAt)
}

func (c *copier) reportDamage(warning string) {
	c.damaged++
	if c.damaged <= maxFaultsShown {
		c.progress.Printf("In the source, %s", terminal.Printable(warning))
	}
}

// findNative returns the reader of the promtsd that serves an endpoint at its
// usual path, or nil if the server does not have promtsd's own transport.
func (c *copier) findNative(ctx context.Context, end *endpoint, usualPath string) (*nativeReader, error) {
	root := end.URL()
	prefix, isUsual := strings.CutSuffix(root.Path, usualPath)
	if !isUsual {
		return nil, nil
	}
	root.Path = prefix + "/"
	root.RawPath = ""
	native := &nativeReader{endpoint: end.at(root), match: c.options.Match, warn: func(string) {}}
	var greeting string
	err := native.retry(ctx, func() (err error) {
		greeting, err = native.getText(ctx, transfer.Path, nil)
		switch client.StatusOf(err) {
		case 0, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
			return err // A promtsd that is starting or busy must not be taken for an older one.
		}
		return nil
	})
	end.answered = native.answered
	if err != nil || greeting != transfer.Greeting {
		return nil, err
	}
	return native, nil
}

func (c *copier) newRemoteReader(end *endpoint) *remoteReader {
	return &remoteReader{endpoint: end, matchers: c.matchers, window: c.options.Window}
}
