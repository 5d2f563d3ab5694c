package index

import (
	"encoding/binary"

	"github.com/promtsd/promtsd/storage/format"
)

// A row's key is its day since 1970 in two bytes, a letter, and numbers as uvarints.
const (
	daySeriesRow  = 'S'
	hourSeriesRow = 'H'
	tagSeriesRow  = 'T'
	rareTagsRow   = 'R'
	metricsRow    = 'M'
	tagMetricsRow = 'N'
	tagKeysRow    = 'K'
	tagValuesRow  = 'V'
	spendingRow   = 'U'
	// These rows belong to no day.
	daysRow     = "\xff\xffD"
	format1Row  = "\xff\xffE"
	metadataRow = "\xff\xffF"
)

// AnyMetric stands for all metrics together in TagKeys and TagValues.
const AnyMetric = 0

// Row names one set.
type Row = []byte

func dayPrefix(t int64) []byte {
	return binary.BigEndian.AppendUint16(make([]byte, 0, 16), uint16(t/format.Day))
}

func row(t int64, letter byte, numbers ...uint64) Row {
	key := append(dayPrefix(t), letter)
	for _, n := range numbers {
		key = binary.AppendUvarint(key, n)
	}
	return key
}

// MetadataRow is the key of a metric family's metadata. With no family it is the prefix of all.
func MetadataRow(family string) Row { return Row(metadataRow + family) }

// SpendingPrefix begins the keys of the new UIDs that were counted in the day of t.
func SpendingPrefix(t int64, numbers ...uint64) Row { return row(t, spendingRow, numbers...) }

// DaySeries is a metric's series in the day of t.
func DaySeries(t int64, metric uint64) Row { return row(t, daySeriesRow, metric) }

// HourSeries is a metric's series in the hour of t.
func HourSeries(t int64, metric uint64) Row {
	return row(t, hourSeriesRow, uint64(t%format.Day/format.Hour), metric)
}

// A tag such as a pod's name has a value for every few series, and a row for each
// would outnumber the data's. So unless a flush brings commonTag series with a
// value, they go to the row of a group of values with neighbouring UIDs.
const (
	commonTag   = 16
	groupValues = 32
)

// beginsGroup reports that the ith of the sorted values is the first of its group.
func beginsGroup(values []uint64, i int) bool {
	return i == 0 || values[i]/groupValues != values[i-1]/groupValues
}

func tagSeries(t int64, metric, key, value uint64) Row {
	return row(t, tagSeriesRow, metric, key, value)
}

func rareTagSeries(t int64, metric, key, value uint64) Row {
	return row(t, rareTagsRow, metric, key, value/groupValues)
}

// TagSeries returns the sets that hold, among a few others, a metric's series
// with any of a tag's sorted values in the day of t.
func TagSeries(t int64, metric, key uint64, values []uint64) []Row {
	var rows []Row
	for i, value := range values {
		rows = append(rows, tagSeries(t, metric, key, value))
		if beginsGroup(values, i) {
			rows = append(rows, rareTagSeries(t, metric, key, value))
		}
	}
	return rows
}

// Metrics is the metrics of the day of t.
func Metrics(t int64) Row { return row(t, metricsRow) }

// TagMetrics returns the sets that hold, among a few others, the metrics with any
// of a tag's sorted values in the day of t. The DaysOfFormat1 may lack some.
func TagMetrics(t int64, key uint64, values []uint64) []Row {
	var rows []Row
	for i, value := range values {
		if beginsGroup(values, i) {
			rows = append(rows, tagMetrics(t, key, value))
		}
	}
	return rows
}

func tagMetrics(t int64, key, value uint64) Row { return row(t, tagMetricsRow, key, value/groupValues) }

// TagKeys is a metric's tag keys in the day of t.
func TagKeys(t int64, metric uint64) Row { return row(t, tagKeysRow, metric) }

// TagValues is the values of one of a metric's tags in the day of t.
func TagValues(t int64, metric, key uint64) Row { return row(t, tagValuesRow, metric, key) }
