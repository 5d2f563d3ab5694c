package hbase

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/proto"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/table"
)

// metaTable reads hbase:meta, which lists the regions of all other tables.
type metaTable struct {
	pool    *connPool
	version *clusterVersion
	locator *locator
}

// newMetaTable returns one that finds its only region through ZooKeeper.
func newMetaTable(pool *connPool, version *clusterVersion) *metaTable {
	load := func(ctx context.Context) ([]*region, error) {
		addr, err := pool.zooKeeper.locate(ctx, metaZnode)
		return []*region{{specifier: specifier("hbase:meta,,1"), addr: addr}}, err
	}
	locator := &locator{table: "hbase:meta", alive: pool.alive, load: load}
	return &metaTable{pool: pool, version: version, locator: locator}
}

var legalName = regexp.MustCompile(`^([\pL\pN_]+:)?[\pL\pN_][\pL\pN_.-]*$`)

// checkName keeps out what would mean something else in hbase:meta's row keys.
func checkName(name string) error {
	if !legalName.MatchString(name) {
		err := fmt.Errorf("%q is no HBase table name: use [NAMESPACE:]NAME, of letters, digits, '_', '-' and '.'", name)
		return retry.Permanent(err)
	}
	return nil
}

// listRegions reads a table's regions from hbase:meta. It leaves retries to its
// callers, apart from following hbase:meta to another server.
func (m *metaTable) listRegions(ctx context.Context, name string) ([]*region, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	known, err := m.locator.routesAfter(ctx, nil)
	if err != nil {
		return nil, err
	}
	regions, err := m.scanRegions(ctx, known, name)
	if err == nil || retry.IsPermanent(err) {
		return regions, err
	}
	moved, lookupErr := m.locator.routesAfter(ctx, known)
	if lookupErr != nil {
		return nil, lookupErr
	}
	if moved.regions[0].addr == known.regions[0].addr && !errors.Is(err, errOldRoutes) {
		return nil, fmt.Errorf("read hbase:meta: %w", err)
	}
	return m.scanRegions(ctx, moved, name)
}

func (m *metaTable) scanRegions(ctx context.Context, meta *routes, name string) ([]*region, error) {
	// Rows are TABLE,START,ID, and no character of a name sorts before "-".
	rows := table.Range{Start: []byte(name + ",,"), Stop: []byte(name + "-,,")}
	scan := newScanner(m.pool, m.version, []table.Range{rows}, table.Filter{Family: "info"})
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
			listed = true
			if r != nil {
				regions = append(regions, r)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if !listed {
		return nil, retry.Permanent(table.ErrNoTable)
	}
	slices.SortFunc(regions, func(a, b *region) int {
		return cmp.Or(bytes.Compare(a.Start, b.Start), cmp.Compare(a.id, b.id))
	})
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
