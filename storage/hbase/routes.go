package hbase

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"github.com/tsuna/gohbase/pb"
	"golang.org/x/sync/singleflight"
	"google.golang.org/protobuf/proto"

	"github.com/promtsd/promtsd/storage/table"
)

// Table is one table of the cluster.
type Table struct {
	store *Store
	name  string

	load   func(context.Context) ([]*region, error)
	loads  singleflight.Group
	routes atomic.Pointer[routes]
	// rowBytes estimates the size of the rows that Get fetches.
	rowBytes atomic.Int64
	pace     pace
	// These two are guarded by the store's mu.
	demand demand
	expiry table.Expiry
}

// region is a range of rows and the server last known to hold it. A server
// refuses a request that is wrong about either, unless it has been paused: see connectBy.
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

var errOldRoutes = errors.New("the regions have not been looked up since their server began to answer")

// connectBy returns the connection to a server that the routes name. A server that wakes
// from a long pause still answers for regions that it has lost, so routes are
// believed only if the server has been answering ever since they were looked up.
func (s *Store) connectBy(ctx context.Context, routes *routes, addr string) (*conn, error) {
	c, err := s.connect(ctx, addr)
	if err == nil && routes.asked.Before(c.awakeSince) {
		return nil, errOldRoutes
	}
	return c, err
}

// routesAfter returns newer routes than those that failed, which may be nil.
// If there are none to be had, it returns the old ones and the reason.
func (t *Table) routesAfter(ctx context.Context, failed *routes) (*routes, error) {
	if current := t.routes.Load(); current != failed {
		return current, nil
	}
	fresh, err := share(ctx, &t.loads, "", func() (*routes, error) {
		if current := t.routes.Load(); current != failed {
			return current, nil
		}
		if failed != nil {
			_ = sleep(t.store.alive, time.Until(failed.notBefore)) // The load notices a Close.
		}
		if err := context.Cause(t.store.alive); err != nil {
			return nil, err
		}
		start := time.Now()
		regions, err := t.load(t.store.alive)
		if err != nil {
			return nil, err
		}
		fresh := &routes{regions: regions, asked: start, notBefore: time.Now().Add(min(4*time.Since(start), time.Second))}
		t.routes.Store(fresh)
		return fresh, nil
	})
	if err != nil {
		return failed, err
	}
	return fresh, nil
}

func (s *Store) locateMeta(ctx context.Context) ([]*region, error) {
	addr, err := s.zooKeeper.locate(ctx, metaZnode)
	return []*region{{specifier: specifier("hbase:meta,,1"), addr: addr}}, err
}

// listRegions reads a table's regions from hbase:meta. It leaves retries to its
// callers, apart from following hbase:meta to another server.
func (s *Store) listRegions(ctx context.Context, name string) ([]*region, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	known, err := s.meta.routesAfter(ctx, nil)
	if err != nil {
		return nil, err
	}
	regions, err := s.readMeta(ctx, known, name)
	if err == nil || isPermanent(err) {
		return regions, err
	}
	moved, lookupErr := s.meta.routesAfter(ctx, known)
	if lookupErr != nil {
		return nil, lookupErr
	}
	if moved.regions[0].addr == known.regions[0].addr && !errors.Is(err, errOldRoutes) {
		return nil, fmt.Errorf("read hbase:meta: %w", err)
	}
	return s.readMeta(ctx, moved, name)
}

func (s *Store) readMeta(ctx context.Context, meta *routes, name string) ([]*region, error) {
	// Rows are TABLE,START,ID, and no character of a name sorts before "-".
	rows := table.Range{Start: []byte(name + ",,"), Stop: []byte(name + "-,,")}
	scan := newScanner(s, []table.Range{rows}, table.Filter{Family: "info"})
	defer scan.release()
	var regions []*region
	var decoder decoder
	listed := false
	for !scan.done() {
		block, err := scan.next(ctx, meta)
		if err != nil {
			return nil, err
		}
		err = decoder.rows(block, func(row table.Row) error {
			r, err := parseRegion(row)
			if listed = true; r != nil {
				regions = append(regions, r)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if !listed {
		return nil, permanent{table.ErrNoTable}
	}
	slices.SortFunc(regions, func(a, b *region) int { return cmp.Or(bytes.Compare(a.Start, b.Start), cmp.Compare(a.id, b.id)) })
	return regions, nil
}

// parseRegion returns nil for a row that stands for no live region.
func parseRegion(row table.Row) (*region, error) {
	var info pb.RegionInfo
	var addr string
	for _, cell := range row.Cells {
		switch string(cell.Qualifier) {
		case "regioninfo":
			if err := proto.Unmarshal(bytes.TrimPrefix(cell.Value, []byte("PBUF")), &info); err != nil {
				return nil, fmt.Errorf("hbase:meta row %q: %w", row.Key, err)
			}
		case "server":
			addr = string(cell.Value)
		}
	}
	if info.RegionId == nil || info.GetSplit() || info.GetOffline() {
		return nil, nil
	}
	return &region{
		Range:     table.Range{Start: info.StartKey, Stop: info.EndKey},
		id:        info.GetRegionId(),
		specifier: specifier(string(row.Key)),
		addr:      addr,
	}, nil
}
