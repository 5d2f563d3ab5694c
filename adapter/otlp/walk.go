package otlp

import (
	"encoding/binary"

	"go.opentelemetry.io/collector/pdata/pmetric"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/internal/wire"
)

// A walk reads a protobuf request in place. It takes out of each message what changes from one request
// to the next. All other fields, unread, are the message's key. So a key that is known has been
// through the decoder, and holds everything on which the translator's names can depend.

const (
	// maxWalkedBytes is too few for more than maxMessages, which a walk does not count.
	maxWalkedBytes = 2*maxMessages - 1
	maxKeyBytes    = 16 << 10

	// childField holds a resource's scopes, and a scope's metrics.
	childField = 2
	// pointField holds the points in a metric's data.
	pointField = 1
	// oldScopeField held scopes before OTLP 0.15.
	oldScopeField = 1000
)

// level is the first byte of a part's key.
type level byte

const (
	resourceLevel level = iota
	scopeLevel
	metricLevel
)

// visitor is told of a request in order. Its error ends the walk.
type visitor interface {
	// part returns what is known of the resource, scope or metric that begins.
	part(key []byte) (*part, error)
	// point reports whether the point is to be left over.
	point(p *rawPoint, metric *part) (left bool, err error)
	endResource(resource *part) error
}

// walker has the memory for a walk, which the next can use again after forget.
type walker struct {
	visitor visitor
	key     []byte
	point   rawPoint
	// path has the numbers of the current resource, scope and metric. A point's key begins with it.
	path [12]byte
	// left has the children left over in the current resource, scope and metric, as fields.
	left [3][]byte
	// leftover is a request with only the points that were left over.
	leftover []byte
}

func (w *walker) walk(body []byte, v visitor) error {
	if len(body) > maxWalkedBytes {
		return errUnusual
	}
	w.visitor = v
	c := cursor{rest: body}
	for c.next() {
		if !c.is(1, wire.Bytes) {
			return errUnusual
		}
		resource, err := w.parent(resourceLevel, c.Bytes)
		if err != nil {
			return err
		}
		w.leftover = w.wrapLeft(w.leftover, 1, resourceLevel, c.Bytes)
		if err := v.endResource(resource); err != nil {
			return err
		}
	}
	return c.err
}

// forget lets go of the last request.
func (w *walker) forget() {
	w.point.bounds = nil
	*w = walker{key: w.key, point: w.point}
}

// parent walks a resource or a scope, and all within it.
func (w *walker) parent(at level, message []byte) (*part, error) {
	w.key = append(w.key[:0], byte(at))
	if err := w.addToKey(message, childField); err != nil {
		return nil, err
	}
	known, err := w.enter(at)
	if err != nil {
		return nil, err
	}
	c := cursor{rest: message}
	for err == nil && c.next() {
		switch {
		case c.Number != childField:
		case at == resourceLevel:
			_, err = w.parent(scopeLevel, c.Bytes)
			w.left[resourceLevel] = w.wrapLeft(w.left[resourceLevel], childField, scopeLevel, c.Bytes)
		default:
			err = w.metric(c.Bytes)
			w.left[scopeLevel] = w.wrapLeft(w.left[scopeLevel], childField, metricLevel, c.Bytes)
		}
	}
	return known, err
}

// addToKey adds all of a message's fields but its children.
func (w *walker) addToKey(message []byte, children protowire.Number) error {
	c := cursor{rest: message}
	for c.next() {
		switch {
		case c.is(children, wire.Bytes):
		case c.Number == children || c.Number == oldScopeField || !c.fitsIn(w.key):
			return errUnusual
		default:
			w.key = append(w.key, c.raw...)
		}
	}
	return c.err
}

func (c *cursor) fitsIn(key []byte) bool { return len(key)+len(c.raw) <= maxKeyBytes }

func (w *walker) enter(at level) (*part, error) {
	known, err := w.visitor.part(w.key)
	if err != nil {
		return nil, err
	}
	binary.LittleEndian.PutUint32(w.path[4*at:], known.number)
	return known, nil
}

// typeOfData gives a metric's type by the field that holds its data.
func typeOfData(field protowire.Number) pmetric.MetricType {
	switch field {
	case 5:
		return pmetric.MetricTypeGauge
	case 7:
		return pmetric.MetricTypeSum
	case 9:
		return pmetric.MetricTypeHistogram
	case 10:
		return pmetric.MetricTypeExponentialHistogram
	case 11:
		return pmetric.MetricTypeSummary
	default:
		return pmetric.MetricTypeEmpty
	}
}

func (w *walker) metric(message []byte) error {
	kind, data, err := w.beginMetricKey(message)
	if err != nil {
		return err
	}
	if err := w.addToKey(data, pointField); err != nil {
		return err
	}
	metric, err := w.enter(metricLevel)
	c := cursor{rest: data}
	for err == nil && c.next() {
		if c.Number != pointField {
			continue
		}
		if err := w.point.read(kind, w.path[:], c.Bytes); err != nil {
			return err
		}
		var left bool
		left, err = w.visitor.point(&w.point, metric)
		if left {
			w.left[metricLevel] = append(w.left[metricLevel], c.raw...)
		}
	}
	return err
}

// beginMetricKey puts all of a metric into the key but its data, which it returns.
func (w *walker) beginMetricKey(message []byte) (kind pmetric.MetricType, data []byte, err error) {
	w.key = append(w.key[:0], byte(metricLevel))
	c := cursor{rest: message}
	for c.next() {
		found := typeOfData(c.Number)
		switch {
		case found == pmetric.MetricTypeEmpty && c.fitsIn(w.key):
			w.key = append(w.key, c.raw...)
		case found != pmetric.MetricTypeEmpty && kind == pmetric.MetricTypeEmpty && c.Kind == wire.Bytes:
			kind = found
			data = c.Bytes
		default:
			return kind, nil, errUnusual
		}
	}
	if kind == pmetric.MetricTypeEmpty {
		return kind, nil, errUnusual
	}
	// No field begins with 0, so that parts the metric's fields from its data's.
	w.key = append(w.key, 0, byte(kind))
	return kind, data, c.err
}

// wrapLeft appends a resource, scope or metric as a field, with only the children that were left over, if any were.
func (w *walker) wrapLeft(dst []byte, field byte, at level, message []byte) []byte {
	children := w.left[at]
	if len(children) == 0 {
		return dst
	}
	w.left[at] = children[:0]
	if at != metricLevel {
		return wire.Append(dst, field, withChildren(message, childField, children))
	}
	var metric []byte
	c := cursor{rest: message}
	for c.next() {
		if typeOfData(c.Number) == pmetric.MetricTypeEmpty {
			metric = append(metric, c.raw...)
		} else {
			metric = wire.Append(metric, byte(c.Number), withChildren(c.Bytes, pointField, children))
		}
	}
	return wire.Append(dst, field, metric)
}

// withChildren returns a copy of a message that has other children.
func withChildren(message []byte, field protowire.Number, children []byte) (changed []byte) {
	c := cursor{rest: message}
	for c.next() {
		if c.Number != field {
			changed = append(changed, c.raw...)
		}
	}
	return append(changed, children...)
}
