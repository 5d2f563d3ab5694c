package cluster

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tsuna/gohbase/pb"
	"github.com/tsuna/gohbase/region"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/promtsd/promtsd/internal/wire"
)

// Throttle is what a quota counts.
type Throttle uint64

// These are values of HBase's ThrottleType.
const (
	Requests Throttle = 1
	Bytes    Throttle = 2
)

// SetQuota limits what all clients together may ask of a namespace in a second. The cluster needs
// hbase.quota.enabled, and its servers learn of the quota within hbase.quota.refresh.period.
func (h *HBase) SetQuota(namespace string, kind Throttle, perSecond uint64) error {
	// These are fields of SetQuotaRequest, ThrottleRequest and TimedQuota.
	const requestNamespace, requestThrottle = 3, 7
	const throttleType, throttleQuota = 1, 2
	const quotaUnit, quotaLimit = 1, 2
	quota := protowire.AppendVarint([]byte{wire.VarintTag(quotaUnit)}, uint64(pb.TimeUnit_SECONDS))
	quota = protowire.AppendVarint(append(quota, wire.VarintTag(quotaLimit)), perSecond)
	throttle := protowire.AppendVarint([]byte{wire.VarintTag(throttleType)}, uint64(kind))
	throttle = wire.Append(throttle, throttleQuota, quota)
	fields := wire.Append(nil, requestNamespace, []byte(namespace))
	request := new(emptypb.Empty)
	request.ProtoReflect().SetUnknown(wire.Append(fields, requestThrottle, throttle))
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return h.askMaster(ctx, "SetQuota", request, new(emptypb.Empty))
}

// Hog is another client, whose reads are slow.
type Hog struct {
	port   int
	region *pb.RegionSpecifier
}

// NewHog returns a client of a table's first region. It needs javac.
func (h *HBase) NewHog(table string) (*Hog, error) {
	jarDir, err := jars("hbase")
	if err != nil {
		return nil, err
	}
	if err := compileJava("SlowFilter", jarDir, filepath.Join(h.Dir, "conf")); err != nil {
		return nil, err
	}
	regions, err := h.Regions(table)
	if err != nil {
		return nil, err
	}
	if len(regions) == 0 || regions[0].Server < 0 {
		return nil, fmt.Errorf("the first region of %s is not open", table)
	}
	specifier := &pb.RegionSpecifier{Type: pb.RegionSpecifier_REGION_NAME.Enum(), Value: regions[0].name}
	return &Hog{port: h.serverPorts[regions[0].Server], region: specifier}, nil
}

// Occupy makes one read, which keeps a handler of the region's server for so long.
func (g *Hog) Occupy(ctx context.Context, d time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	slow := &pb.Filter{Name: new("SlowFilter"), SerializedFilter: strconv.AppendInt(nil, d.Milliseconds(), 10)}
	request := &pb.GetRequest{Region: g.region, Get: &pb.Get{Row: []byte{0}, Filter: slow}}
	return ask(ctx, g.port, region.RegionClient, "Get", request, new(emptypb.Empty))
}
