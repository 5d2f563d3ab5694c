package hbase

import (
	"context"
	"errors"
	"fmt"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
)

// version is a release of HBase. The zero version is unknown, and gets what works on all.
type version struct{ major, minor int }

func (v version) atLeast(major, minor int) bool {
	return v.major > major || v.major == major && v.minor >= minor
}

// manyRowsAtomic reports that one atomic group may change several rows.
func (v version) manyRowsAtomic() bool { return v.atLeast(2, 1) }

// rawScansAreWhole reports that a raw scan with a filter returns every delete marker.
// Only the later releases of 2.2 do.
func (v version) rawScansAreWhole() bool { return v.atLeast(2, 3) }

// knowsZSTD reports that the master can parse that codec's name, and so refuse it cleanly.
func (v version) knowsZSTD() bool { return v.atLeast(1, 4) }

// blockEncoding is the best that the servers can open. The master accepts one that they cannot.
func (v version) blockEncoding() string {
	if v.atLeast(1, 4) {
		return "ROW_INDEX_V1" // It finds a row in a block by bisection, which suits gets.
	}
	return "FAST_DIFF"
}

var errTooOld = errors.New("promtsd needs 1.2 or later")

func parseVersion(text string) (version, error) {
	var v version
	if _, err := fmt.Sscanf(text, "%d.%d", &v.major, &v.minor); err != nil {
		return version{}, nil //nolint:nilerr // A vendor's own numbering is an unknown version.
	}
	if !v.atLeast(1, 2) {
		return v, permanent{fmt.Errorf("the cluster runs HBase %s, and %w", text, errTooOld)}
	}
	return v, nil
}

// version returns the cluster's, as last learnt.
func (s *Store) version() version {
	if known := s.knownVersion.Load(); known != nil {
		return *known
	}
	return version{}
}

// learnVersion asks the master. Some clusters tell only their administrators.
func (s *Store) learnVersion(ctx context.Context, master *conn) error {
	// Without this option, which came with HBase 2, the reply describes every region.
	const optionsField, versionOption = 1, 0
	request := &pb.GetClusterStatusRequest{}
	request.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, optionsField, protowire.VarintType), versionOption))
	var reply pb.GetClusterStatusResponse
	err := master.ask(ctx, "GetClusterStatus", request, &reply)
	if err != nil && !isException(err, "AccessDeniedException") {
		return err
	}
	text := reply.GetClusterStatus().GetHbaseVersion().GetVersion()
	v, err := parseVersion(text)
	if err != nil {
		return err
	}
	if before := s.knownVersion.Swap(&v); before == nil || *before != v {
		s.logger.Info("Found HBase", "version", text)
	}
	return nil
}
