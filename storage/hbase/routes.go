package hbase

import (
	"bytes"
	"context"
	"fmt"
	"sort"
	"sync/atomic"
	"time"

	"github.com/tsuna/gohbase/pb"
	"golang.org/x/sync/singleflight"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/table"
)

// region is a range of rows and the server last known to hold it. A server
// refuses a request that is wrong about either, unless it has been paused: see connPool.regionServer.
type region struct {
	table.Range
	id        uint64
	specifier *pb.RegionSpecifier
	addr      string
}

func specifier(name string) *pb.RegionSpecifier {
	return &pb.RegionSpecifier{Type: pb.RegionSpecifier_REGION_NAME.Enum(), Value: []byte(name)}
}

// before reports whether key lies before stop, which is open if empty.
func before(key, stop []byte) bool { return len(stop) == 0 || bytes.Compare(key, stop) < 0 }

// routes is an unchanging list of a table's regions, in key order.
type routes struct {
	regions []*region
	// asked is when their lookup began.
	asked time.Time
	// notBefore spaces out reloads, so that hbase:meta is spared in an outage.
	notBefore time.Time
}

func (r *routes) find(key []byte) (*region, error) {
	i := sort.Search(len(r.regions), func(i int) bool { return bytes.Compare(r.regions[i].Start, key) > 0 }) - 1
	if i < 0 || !before(key, r.regions[i].Stop) || r.regions[i].addr == "" {
		return nil, fmt.Errorf("no server holds the row %.40x", key)
	}
	return r.regions[i], nil
}

// locator caches the routes of one table.
type locator struct {
	table string
	// alive is the context of loads, which callers share.
	alive  context.Context
	load   func(context.Context) ([]*region, error)
	loads  singleflight.Group
	routes atomic.Pointer[routes]
}

// retry persists in an attempt on the table's regions, which it looks up again
// after each failure.
func (l *locator) retry(ctx context.Context, attempt func(*routes) error) error {
	var failed *routes
	err := persist(ctx, table.Patience(ctx, patience), func() error {
		routes, lookupErr := l.routesAfter(ctx, failed)
		if routes == nil || retry.IsPermanent(lookupErr) {
			return lookupErr
		}
		// Without hbase:meta, the regions may still be where they were.
		err := attempt(routes)
		if isPushBack(err) { // The regions are where we thought.
			failed = nil
			return err
		}
		failed = routes
		if err != nil && lookupErr != nil && !retry.IsPermanent(err) {
			return fmt.Errorf("%w; and %w", err, lookupErr)
		}
		return err
	})
	if err != nil {
		return tableError{l.table, err}
	}
	return nil
}

// routesAfter returns newer routes than those that failed, which may be nil.
// If there are none to be had, it returns the old ones and the reason.
func (l *locator) routesAfter(ctx context.Context, failed *routes) (*routes, error) {
	if current := l.routes.Load(); current != failed {
		return current, nil
	}
	fresh, err := share(ctx, &l.loads, "", func() (*routes, error) { return l.reload(failed) })
	if err != nil {
		return failed, err
	}
	return fresh, nil
}

func (l *locator) reload(failed *routes) (*routes, error) {
	if current := l.routes.Load(); current != failed {
		return current, nil // Another caller's load has just ended.
	}
	if failed != nil {
		_ = retry.Sleep(l.alive, time.Until(failed.notBefore)) // The next check gives the cause.
	}
	if err := context.Cause(l.alive); err != nil {
		return nil, err
	}
	start := time.Now()
	regions, err := l.load(l.alive)
	if err != nil {
		return nil, err
	}
	pause := min(4*time.Since(start), time.Second)
	fresh := &routes{regions: regions, asked: start, notBefore: time.Now().Add(pause)}
	l.routes.Store(fresh)
	return fresh, nil
}
