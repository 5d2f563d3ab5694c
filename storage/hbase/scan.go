package hbase

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/tsuna/gohbase/pb"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	// firstReplyRows spares the server when a visitor wants only a few rows.
	firstReplyRows, laterReplyRows = 2048, 1 << 20
	rangesPerScanner               = 4096
)

// scanner walks ranges one region at a time. After any failure it opens a new
// server-side scanner behind the last whole row.
type scanner struct {
	pool    *connPool
	version *clusterVersion
	narrow  table.Filter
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

func newScanner(pool *connPool, version *clusterVersion, ranges []table.Range, narrow table.Filter) *scanner {
	// HBase would take an empty range for the one row at its start.
	ranges = slices.DeleteFunc(slices.Clone(ranges), func(r table.Range) bool { return !before(r.Start, r.Stop) })
	return &scanner{pool: pool, version: version, narrow: narrow, ranges: ranges}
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
	to := s.conn
	request := &pb.ScanRequest{ScannerId: new(s.id), NumberOfRows: new(uint32(laterReplyRows))}
	if to == nil {
		region, err := routes.find(s.ranges[0].Start)
		if err != nil {
			return nil, err
		}
		to, err = s.pool.regionServer(ctx, routes, region.addr)
		if err != nil {
			return nil, err
		}
		request, err = s.opening(region)
		if err != nil {
			return nil, retry.Permanent(err)
		}
	}
	request.NextCallSeq = new(s.sequence)
	request.ClientHandlesPartials = new(true)
	request.ClientHandlesHeartbeats = new(true)
	var reply pb.ScanResponse
	call, err := newCall("Scan", request, &reply)
	if err != nil {
		return nil, err
	}
	call.timeout = scanTimeout
	var block []byte
	err = to.send(ctx, call)
	if err == nil {
		s.conn = to
		s.id = reply.GetScannerId()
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
	deletedGaps := s.narrow.DeletedGaps && !s.version.get().rawScansAreWhole()
	if s.narrow.KeyPattern != "" || s.narrow.Since > 0 || deletedGaps {
		limit = 1
	}
	n := 1
	for n < min(len(s.ranges), limit) && before(s.ranges[n].Start, region.Stop) {
		n++
	}
	s.stop = s.ranges[n-1].Stop
	if len(region.Stop) > 0 && before(region.Stop, s.stop) {
		s.stop = region.Stop
	}
	s.sequence = 0
	scan := &pb.Scan{StartRow: s.ranges[0].Start, StopRow: s.stop, MaxResultSize: new(uint64(callBytes))}
	s.raw = s.narrow.DeletedGaps && n > 1
	if s.raw {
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
	scanEnded := reply.MoreResults != nil && !reply.GetMoreResults()
	if scanEnded || !reply.GetMoreResultsInRegion() {
		s.conn = nil // The server has closed its scanner.
		if len(s.stop) == 0 {
			s.ranges = nil
		}
		s.skipTo(s.stop)
		return block, nil
	}
	if partial {
		s.fragment = block[offset:]
		block = block[:offset]
		last = previous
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
		go to.ask(s.pool.alive, "Scan", request, new(pb.ScanResponse)) //nolint:errcheck // Otherwise its lease ends it.
	}
	s.conn = nil
	s.fragment = nil
}
