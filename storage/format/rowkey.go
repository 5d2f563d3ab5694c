package format

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"unsafe"
)

// Family is the column family of points.
const Family = "t"

// TSUID names a series: its metric's UID, then each tag's key and value UIDs,
// with the pairs in byte order.
type TSUID string

// BorrowID views bytes as a TSUID, which holds only while they do not change.
func BorrowID(id []byte) TSUID { return TSUID(unsafe.String(unsafe.SliceData(id), len(id))) }

// String spells the TSUID as OpenTSDB's API does.
func (id TSUID) String() string { return fmt.Sprintf("%X", string(id)) }

// Layout is the settings that shape a row key:
// salt | metric UID | hour in Unix seconds | tag UIDs.
type Layout struct {
	MetricWidth   int `json:"metricWidth"`
	TagKeyWidth   int `json:"tagKeyWidth"`
	TagValueWidth int `json:"tagValueWidth"`
	SaltWidth     int `json:"saltWidth"`
	SaltBuckets   int `json:"saltBuckets"`
}

const baseTimeWidth = 4

// AppendUID appends a UID of the given width.
func AppendUID(dst []byte, id uint64, width int) []byte {
	var wide [8]byte
	binary.BigEndian.PutUint64(wide[:], id)
	return append(dst, wide[8-width:]...)
}

// UID reads a whole string as one UID.
func UID[S ~string | ~[]byte](b S) uint64 {
	var id uint64
	for i := range len(b) {
		id = id<<8 | uint64(b[i])
	}
	return id
}

// TagWidth is the size of one tag in a key.
func (l Layout) TagWidth() int { return l.TagKeyWidth + l.TagValueWidth }

// TagsOffset is where the tags begin in a row key.
func (l Layout) TagsOffset() int { return l.SaltWidth + l.MetricWidth + baseTimeWidth }

// ValidID reports whether a TSUID of this size can exist.
func (l Layout) ValidID(size int) bool {
	return size >= l.MetricWidth && (size-l.MetricWidth)%l.TagWidth() == 0
}

// Metric returns a series' metric UID.
func (l Layout) Metric(id TSUID) uint64 { return UID(id[:l.MetricWidth]) }

// Tags yields the key and value UID of each of a series' tags.
func (l Layout) Tags(id TSUID) iter.Seq2[uint64, uint64] {
	return func(yield func(key, value uint64) bool) {
		for rest := id[l.MetricWidth:]; len(rest) > 0; rest = rest[l.TagWidth():] {
			if !yield(UID(rest[:l.TagKeyWidth]), UID(rest[l.TagKeyWidth:l.TagWidth()])) {
				return
			}
		}
	}
}

// Buckets is the number of distinct salts.
func (l Layout) Buckets() int {
	switch {
	case l.SaltWidth == 0:
		return 1
	case l.SaltWidth < 4:
		return min(l.SaltBuckets, 1<<(8*l.SaltWidth))
	}
	return l.SaltBuckets
}

// AppendSalt appends a bucket's salt. Like stock, it repeats the bucket's four
// bytes to fill a wider salt.
func (l Layout) AppendSalt(dst []byte, bucket int) []byte {
	for i := l.SaltWidth - 1; i >= 0; i-- {
		dst = append(dst, byte(bucket>>(8*(i%4))))
	}
	return dst
}

// bucket is Java's hash of a byte array, under Java's remainder.
func (l Layout) bucket(id TSUID) int {
	if l.SaltWidth == 0 || l.Metric(id) == 0 {
		return 0
	}
	hash := int32(1)
	for i := range len(id) {
		hash = 31*hash + int32(int8(id[i]))
	}
	bucket := int(hash) % l.SaltBuckets
	return max(bucket, -bucket)
}

// RowKey appends the key of the series' row that holds the instant t.
func (l Layout) RowKey(dst []byte, id TSUID, t int64) []byte {
	return append(l.RowPrefix(dst, l.bucket(id), l.Metric(id), t), id[l.MetricWidth:]...)
}

// RowPrefix appends what a metric's rows in one bucket share in the hour of t.
// Past the last hour it appends a key that sorts after them all.
func (l Layout) RowPrefix(dst []byte, bucket int, metric uint64, t int64) []byte {
	dst = AppendUID(l.AppendSalt(dst, bucket), metric, l.MetricWidth)
	return binary.BigEndian.AppendUint32(dst, uint32(min(Base(t)/1000, math.MaxUint32)))
}

// ParseKey appends a row's TSUID to dst and returns it with the row's first instant.
func (l Layout) ParseKey(dst, key []byte) (id []byte, base int64, ok bool) {
	if !l.ValidID(len(key) - l.SaltWidth - baseTimeWidth) {
		return dst, 0, false
	}
	key = key[l.SaltWidth:]
	dst = append(dst, key[:l.MetricWidth]...)
	dst = append(dst, key[l.MetricWidth+baseTimeWidth:]...)
	return dst, 1000 * int64(binary.BigEndian.Uint32(key[l.MetricWidth:])), true
}

// GlobalMetric is the metric UID of the rows that hold the global annotations. They have no tags.
const GlobalMetric = 0
