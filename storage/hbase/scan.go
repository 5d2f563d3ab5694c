package hbase

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tsuna/gohbase/pb"

	"github.com/promtsd/promtsd/storage/table"
)

const (
	// firstReplyRows spares the server when a visitor wants only a few rows.
	firstReplyRows, laterReplyRows = 2048, 1 << 20
	rangesPerScanner               = 4096
)

// Scan implements table.Table. It fetches the next rows while it visits.
func (t *Table) Scan(ctx context.Context, ranges []table.Range, narrow table.Filter, visit func(table.Row) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := newScanner(t.store, ranges, narrow)
	defer s.release()
	var block []byte
	fetch := func() error {
		return t.retry(ctx, func(routes *routes) (err error) {
			block, err = s.next(ctx, routes)
			return err
		})
	}
	if s.done() {
		return nil
	}
	if err := fetch(); err != nil {
		return err
	}
	var decoder decoder
	for !s.done() {
		current, fetched := block, make(chan error, 1)
		go func() { fetched <- fetch() }()
		err := decoder.rows(current, visit)
		if err != nil {
			cancel()
		}
		if err = cmp.Or(err, <-fetched); err != nil {
			return err
		}
	}
	return decoder.rows(block, visit)
}

// scanner walks ranges one region at a time. After any failure it opens a new
// server-side scanner behind the last whole row.
type scanner struct {
	store  *Store
	narrow table.Filter
	// ranges is what has not been returned yet. None of them is empty.
	ranges []table.Range

	// The rest describes the server's scanner, which exists if conn is not nil.
	conn *conn
	id   uint64
	// sequence numbers the calls, so that the server can tell of a lost reply.
	sequence uint64
	stop     []byte
	raw      bool
	// fragment is the cells so far of a row that may go on in the next reply.
	fragment []byte
}

func newScanner(store *Store, ranges []table.Range, narrow table.Filter) *scanner {
	// HBase would take an empty range for the one row at its start.
	ranges = slices.DeleteFunc(slices.Clone(ranges), func(r table.Range) bool { return !before(r.Start, r.Stop) })
	return &scanner{store: store, narrow: narrow, ranges: ranges}
}

func (s *scanner) done() bool { return len(s.ranges) == 0 }

// skipTo drops the keys before key from what is left.
func (s *scanner) skipTo(key []byte) {
	for len(s.ranges) > 0 && !before(key, s.ranges[0].Stop) {
		s.ranges = s.ranges[1:]
	}
	if len(s.ranges) > 0 && bytes.Compare(s.ranges[0].Start, key) < 0 {
		s.ranges[0].Start = key
	}
}

// next makes one call, and returns a cell block of whole rows, perhaps none.
func (s *scanner) next(ctx context.Context, routes *routes) ([]byte, error) {
	to, request := s.conn, &pb.ScanRequest{ScannerId: new(s.id), NumberOfRows: new(uint32(laterReplyRows))}
	if to == nil {
		region, err := routes.find(s.ranges[0].Start)
		if err != nil {
			return nil, err
		}
		if to, err = s.store.connectBy(ctx, routes, region.addr); err != nil {
			return nil, err
		}
		if request, err = s.opening(region); err != nil {
			return nil, permanent{err}
		}
	}
	request.NextCallSeq = new(s.sequence)
	request.ClientHandlesPartials, request.ClientHandlesHeartbeats = new(true), new(true)
	var reply pb.ScanResponse
	call, err := newCall("Scan", request, &reply)
	if err != nil {
		return nil, err
	}
	call.timeout = scanTimeout
	var block []byte
	if err = to.send(ctx, call); err == nil {
		s.conn, s.id = to, reply.GetScannerId()
		block, err = s.advance(&reply, call.replyCells)
	}
	if err != nil {
		s.release()
		return nil, err
	}
	if s.raw {
		return applyMarkers(block)
	}
	return block, nil
}

// opening returns the request for as many of the ranges as one scanner can take.
func (s *scanner) opening(region *region) (*pb.ScanRequest, error) {
	// The server seeks to the next range only on meeting a cell that it would
	// otherwise return, so a gap full of other cells would be read through.
	limit := rangesPerScanner
	deletedGaps := s.narrow.DeletedGaps && !s.store.version().rawScansAreWhole()
	if s.narrow.KeyPattern != "" || s.narrow.Since > 0 || deletedGaps {
		limit = 1
	}
	n := 1
	for n < min(len(s.ranges), limit) && before(s.ranges[n].Start, region.Stop) {
		n++
	}
	if s.stop = s.ranges[n-1].Stop; len(region.Stop) > 0 && before(region.Stop, s.stop) {
		s.stop = region.Stop
	}
	s.sequence = 0
	scan := &pb.Scan{StartRow: s.ranges[0].Start, StopRow: s.stop, MaxResultSize: new(uint64(callBytes))}
	if s.raw = s.narrow.DeletedGaps && n > 1; s.raw {
		makeRaw(scan)
	}
	var err error
	scan.Column, scan.TimeRange, scan.Filter, err = encodeFilter(s.narrow, s.ranges[:n])
	return &pb.ScanRequest{Region: region.specifier, Scan: scan, NumberOfRows: new(uint32(firstReplyRows))}, err
}

// advance takes in a reply, and returns the rows that are now whole.
func (s *scanner) advance(reply *pb.ScanResponse, block []byte) ([]byte, error) {
	// Older servers answer for a closed scanner with a bare message, which must
	// not pass for the end of the region.
	if reply.MoreResultsInRegion == nil || len(reply.Results) > 0 {
		return nil, errors.New("the server's scanner is gone")
	}
	s.sequence++
	partial := len(s.fragment) > 0
	if flags := reply.PartialFlagPerResult; len(flags) > 0 {
		partial = flags[len(flags)-1]
	}
	if len(s.fragment) > 0 {
		block = append(s.fragment, block...)
	}
	previous, last, offset, err := lastRow(block)
	if err != nil {
		return nil, err
	}
	s.fragment = nil
	if !reply.GetMoreResultsInRegion() || reply.MoreResults != nil && !reply.GetMoreResults() {
		s.conn = nil // The server has closed its scanner.
		if len(s.stop) == 0 {
			s.ranges = nil
		}
		s.skipTo(s.stop)
		return block, nil
	}
	if partial {
		block, s.fragment, last = block[:offset], block[offset:], previous
	}
	if last != nil {
		s.skipTo(append(bytes.Clone(last), 0))
	}
	return block, nil
}

// release frees the server's scanner, if there is one, in the background.
func (s *scanner) release() {
	if to := s.conn; to != nil {
		request := &pb.ScanRequest{ScannerId: new(s.id), CloseScanner: new(true)}
		go to.ask(s.store.alive, "Scan", request, new(pb.ScanResponse)) //nolint:errcheck // Otherwise its lease ends it.
	}
	s.conn, s.fragment = nil, nil
}
