package hbase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/internal/retry"
)

// version is a release of HBase. The zero version is unknown, and gets what works on all.
type version struct{ major, minor int }

func (v version) atLeast(major, minor int) bool {
	return cmp.Or(cmp.Compare(v.major, major), cmp.Compare(v.minor, minor)) >= 0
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
		return v, retry.Permanent(fmt.Errorf("the cluster runs HBase %s, and %w", text, errTooOld))
	}
	return v, nil
}

// clusterVersion is the version that the master last gave.
type clusterVersion struct {
	logger *slog.Logger
	known  atomic.Pointer[version]
}

func (c *clusterVersion) get() version {
	if known := c.known.Load(); known != nil {
		return *known
	}
	return version{}
}

// learn asks the master. Some clusters tell only their administrators.
func (c *clusterVersion) learn(ctx context.Context, master *conn) error {
	// Without this option, which came with HBase 2, the reply describes every region.
	const optionsField, versionOption = 1, 0
	request := &pb.GetClusterStatusRequest{}
	tag := protowire.AppendTag(nil, optionsField, protowire.VarintType)
	request.ProtoReflect().SetUnknown(protowire.AppendVarint(tag, versionOption))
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
	before := c.known.Swap(&v)
	if before == nil || *before != v {
		c.logger.Info("Found HBase", "version", text)
	}
	return nil
}
