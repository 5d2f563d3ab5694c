package otlp

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"sync"

	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/dense"
	"github.com/promtsd/promtsd/storage/format"
)

// replayer walks a request, and adds the very entries that the translator would.
type replayer struct {
	*filling
	*scratch
	in *incoming
	// position is that of the last point's stream.
	position uint32
	// described is the last metric whose metadata was added.
	described *part
	// earliest and latest are the times of the current resource's points, or 0.
	earliest, latest pcommon.Timestamp
	// targetInfos is the samples added, since a resource may come several times.
	targetInfos map[targetInfoSample]bool
	// leftPoints has the numbers of the points left over, and anyNew reports one that the memo may learn.
	leftPoints []int32
	anyNew     bool
}

type targetInfoSample struct {
	key string
	t   int64
}

// scratch is the memory that one replay leaves to the next.
type scratch struct {
	walker walker
	// series has a hash of each series of the request's points.
	series dense.Index
	// entries is how many the last request had.
	entries int
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// replay adds nothing unless it can add all. Its error is errUnknown if a translation may teach the memo more.
func replay(in *incoming, protocol *ingest.Protocol) (*filling, error) {
	if in.isJSON {
		return nil, errUnusual
	}
	s := scratches.Get().(*scratch)
	defer s.release()
	filled := &filling{ctx: in.ctx, request: protocol.Begin(in.sender), pointOf: make([]int32, 0, s.entries)}
	filled.request.ChargeTo(in.ctx)
	r := &replayer{filling: filled, scratch: s, in: in, targetInfos: map[targetInfoSample]bool{}}

	in.memo.mu.RLock()
	err := s.walker.walk(in.body, r)
	in.memo.mu.RUnlock()
	if err == nil && len(r.leftPoints) > 0 {
		err = r.translateLeftover(protocol)
	}
	if err != nil {
		filled.request.Discard()
		return nil, err
	}
	s.entries = len(filled.pointOf)
	return filled, nil
}

func (s *scratch) release() {
	const maxPooledSeries = 1 << 16
	if max(s.series.Len(), s.entries) > maxPooledSeries {
		return
	}
	s.series.Clear()
	s.walker.forget()
	scratches.Put(s)
}

func (r *replayer) part(key []byte) (*part, error) {
	known := r.in.memo.parts[string(key)]
	if known == nil {
		return nil, errUnknown
	}
	return known, nil
}

func (r *replayer) point(p *rawPoint, metric *part) (left bool, err error) {
	if metric.metadata.Family == "" {
		return false, errUnknown
	}
	_, fault := timeFault(p.at, r.in.oldest)
	if fault != "" {
		return false, errUnusual
	}
	r.earliest = min(cmp.Or(r.earliest, p.at), p.at)
	r.latest = max(r.latest, p.at)
	r.points++
	if metric != r.described {
		r.described = metric
		r.request.AddMetadata(metric.metadata)
	}
	if !r.findStream(p) {
		r.leftPoints = append(r.leftPoints, int32(r.points))
		return true, nil
	}
	return false, r.addValues(p, metric.temporality)
}

// findStream sets position, if the memo can serve for a point.
func (r *replayer) findStream(p *rawPoint) (found bool) {
	isNative := p.kind == pmetric.MetricTypeHistogram && r.in.memo.block.ConvertHistogramsToNHCB
	if p.isUnusual || isNative {
		return false
	}
	r.position, found = r.in.memo.find(p.key, r.position+1)
	r.anyNew = r.anyNew || !found
	return found
}

func (r *replayer) addValues(p *rawPoint, temporality pmetric.AggregationTemporality) error {
	at := millisOf(p.at)
	start := startOf(temporality, p.start, at)
	series := r.in.memo.seriesAt(r.position)
	exemplars := p.exemplars
	for i, v := range p.values {
		var key string
		key, series = cutSeries(series)
		if r.isRepeat(key) {
			return errUnusual
		}
		if p.isStale {
			v = math.Float64frombits(value.StaleNaN)
		}
		point := format.FloatPoint(at, v)
		if !point.IsStaleMarker() {
			point.Start = start
		}
		if err := r.add(key, point, nil, int32(r.points)); err != nil {
			return err
		}
		if len(exemplars) == 0 {
			continue
		}
		own := p.exemplarsOf(i, exemplars)
		exemplars = exemplars[len(own):]
		if err := r.addExemplars(key, p, own); err != nil {
			return err
		}
	}
	return nil
}

// isRepeat notes a series, and reports whether the request may have had it before.
// Then streams may have to be told apart, or values added up or refused.
func (r *replayer) isRepeat(key string) bool {
	hash := maphash.String(r.in.memo.seed, key)
	low, high := uint32(hash), uint32(hash>>32)
	for other := range r.series.Find(low) {
		if *other == high {
			return true
		}
	}
	r.series.Add(low, high)
	return false
}

func (r *replayer) add(key string, p format.Point, blob []byte, point int32) error {
	if r.request.Len() >= r.in.limit || r.request.MemoryErr() != nil {
		return errUnusual
	}
	r.request.AddByKey(key, p, blob)
	r.attribute(point)
	return nil
}

func (r *replayer) addExemplars(key string, p *rawPoint, exemplars []exemplar.Exemplar) error {
	if p.kind != pmetric.MetricTypeGauge {
		slices.SortFunc(exemplars, exemplar.Compare)
	}
	for _, e := range exemplars {
		blob, err := ingest.ExemplarBlob(prompb.FromLabels(e.Labels, nil), e.Value)
		if err != nil {
			return err
		}
		point := format.Point{T: cmp.Or(e.Ts, millisOf(p.at)), Kind: format.Exemplar}
		if err := r.add(key, point, blob, 0); err != nil {
			return err
		}
	}
	return nil
}

// endResource repeats target_info over the time of the resource's points, twice in each lookback.
func (r *replayer) endResource(resource *part) error {
	at, latest := r.earliest, r.latest
	r.earliest = 0
	r.latest = 0
	if resource.targetInfo == "" || latest == 0 {
		return nil
	}
	for ; at < latest; at += pcommon.Timestamp(r.in.lookback / 2) {
		if err := r.addTargetInfo(resource, at); err != nil {
			return err
		}
	}
	return r.addTargetInfo(resource, latest)
}

func (r *replayer) addTargetInfo(resource *part, at pcommon.Timestamp) error {
	added := targetInfoSample{key: resource.targetInfo, t: millisOf(at)}
	if r.targetInfos[added] {
		return nil
	}
	r.targetInfos[added] = true
	r.described = resource
	r.request.AddMetadata(resource.metadata)
	return r.add(added.key, format.FloatPoint(added.t, 1), nil, 0)
}
