package opentsdb

import (
	"slices"
	"testing"

	jsoniter "github.com/json-iterator/go"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

// libraryScanner is scanPoints by way of jsoniter, for one array of points. It
// reuses its buffers, so that the library is at its best.
type libraryScanner struct {
	iterator *jsoniter.Iterator
	point    jsonPoint
}

func newLibraryScanner() *libraryScanner {
	token := func() []byte { return make([]byte, 0, 256) } // jsoniter refuses a nil buffer.
	return &libraryScanner{
		iterator: jsoniter.NewIterator(jsoniter.ConfigFastest),
		point:    jsonPoint{metric: token(), timestamp: token(), value: token(), tags: token()},
	}
}

func (s *libraryScanner) scan(body []byte, visit func(*jsonPoint)) error {
	p := &s.point
	tokens := [...]*[]byte{&p.metric, &p.timestamp, &p.value, &p.tags}
	s.iterator.ResetBytes(body).ReadArrayCB(func(it *jsoniter.Iterator) bool {
		for _, token := range tokens {
			*token = (*token)[:0]
		}
		it.ReadObjectCB(s.readMember)
		visit(p)
		return true
	})
	return s.iterator.Error
}

func (s *libraryScanner) readMember(it *jsoniter.Iterator, name string) bool {
	switch p := &s.point; name {
	case "metric":
		p.metric = it.SkipAndAppendBytes(p.metric)
	case "timestamp":
		p.timestamp = it.SkipAndAppendBytes(p.timestamp)
	case "value":
		p.value = it.SkipAndAppendBytes(p.value)
	case "tags":
		p.tags = it.SkipAndAppendBytes(p.tags)
	default:
		it.Skip()
	}
	return true
}

// BenchmarkScanPoints turns a body into points and series keys, as /api/put does.
func BenchmarkScanPoints(b *testing.B) {
	const points = 1000
	body := sampleBody(points)
	keys := make([]byte, 0, len(body))
	parsed := make([]format.Point, 0, points)
	visit := func(p *jsonPoint) {
		if point, fault := p.parse(); fault == "" {
			keys = p.appendKey(keys)
			parsed = append(parsed, point)
		}
	}
	var point jsonPoint
	scanOwn := func() error { return scanPoints(body, &point, func() { visit(&point) }) }
	library := newLibraryScanner()
	scanWithLibrary := func() error { return library.scan(body, visit) }

	require.NoError(b, scanOwn())
	require.Len(b, parsed, points)
	wantKeys, wantPoints := slices.Clone(keys), slices.Clone(parsed)
	measure := func(scan func() error) func(*testing.B) {
		return func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				keys, parsed = keys[:0], parsed[:0]
				require.NoError(b, scan())
			}
			require.Equal(b, wantKeys, keys)
			require.Equal(b, wantPoints, parsed)
		}
	}
	b.Run("own", measure(scanOwn))
	b.Run("jsoniter", measure(scanWithLibrary))
}
