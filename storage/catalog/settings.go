package catalog

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// Settings is what the operator asks of the tables, in opentsdb.conf. A nil field
// takes what is stored or, for new tables, the default.
type Settings struct {
	MetricWidth, TagKeyWidth, TagValueWidth *int
	SaltWidth, SaltBuckets                  *int
	RandomMetrics                           *bool
	SpecialChars                            *string
	// PointTimestamps is tsd.storage.use_otsdb_timestamp. It is not stored.
	PointTimestamps *bool
}

const (
	partitions       = 16
	stockUIDWidth    = 3
	privateUIDWidth  = 4
	maxWidth         = 8
	stockSaltBuckets = 20
	// maxSaltBuckets bounds the scans of one query.
	maxSaltBuckets = 1 << 16

	saltWidthSetting   = "tsd.storage.salt.width"
	saltBucketsSetting = "tsd.storage.salt.buckets"
	uidTableSetting    = "tsd.storage.hbase.uid_table"
)

// DrawsRandomMetrics reports whether this adapter draws metrics' UIDs at random.
// Unlike the other settings, that may differ from what is stored.
func (s Settings) DrawsRandomMetrics(stored *Schema) bool {
	return orElse(s.RandomMetrics, stored.RandomMetrics)
}

func orElse[T comparable](asked *T, otherwise T) T {
	if asked == nil {
		return otherwise
	}
	return *asked
}

func defaultSchema(dataTable string, traits table.Traits) Schema {
	width := stockUIDWidth
	if traits.Private {
		width = privateUIDWidth
	}
	return Schema{
		Version:    FormatVersion,
		DataTable:  plainName(dataTable),
		UIDTable:   dataTable + uidSuffix,
		Partitions: partitions,
		Layout:     format.Layout{MetricWidth: width, TagKeyWidth: width, TagValueWidth: width, SaltBuckets: stockSaltBuckets},
	}
}

// with returns a copy of the schema with the options laid over it.
func (s *Schema) with(options Options) Schema {
	asked := *s
	settings := options.Settings
	asked.MetricWidth = orElse(settings.MetricWidth, s.MetricWidth)
	asked.TagKeyWidth = orElse(settings.TagKeyWidth, s.TagKeyWidth)
	asked.TagValueWidth = orElse(settings.TagValueWidth, s.TagValueWidth)
	asked.SaltWidth = orElse(settings.SaltWidth, s.SaltWidth)
	asked.SaltBuckets = orElse(settings.SaltBuckets, s.SaltBuckets)
	asked.RandomMetrics = orElse(settings.RandomMetrics, s.RandomMetrics)
	asked.SpecialChars = orElse(settings.SpecialChars, s.SpecialChars)
	asked.UIDTable = cmp.Or(options.UIDTable, s.UIDTable)
	return asked
}

func (s *Schema) validate() error {
	for kind, width := range s.widths() {
		if width < 1 || width > maxWidth {
			return fmt.Errorf("%s is %d, and must be from 1 to %d", uid.Kind(kind).WidthSetting(), width, maxWidth)
		}
	}
	if s.SaltWidth < 0 || s.SaltWidth > maxWidth {
		return fmt.Errorf("%s is %d, and must be from 0 to %d", saltWidthSetting, s.SaltWidth, maxWidth)
	}
	if s.SaltWidth > 0 && (s.SaltBuckets < 1 || s.SaltBuckets > maxSaltBuckets) {
		return fmt.Errorf("%s is %d, and must be from 1 to %d", saltBucketsSetting, s.SaltBuckets, maxSaltBuckets)
	}
	return nil
}

// contradicts names the first setting in which asked differs from what is stored.
func (s *Schema) contradicts(asked Schema) error {
	type setting struct{ name, stored, asked string }
	var settings []setting
	addNumber := func(name string, stored, asked int) {
		settings = append(settings, setting{name, strconv.Itoa(stored), strconv.Itoa(asked)})
	}
	for kind, width := range s.widths() {
		addNumber(uid.Kind(kind).WidthSetting(), width, asked.widths()[kind])
	}
	addNumber(saltWidthSetting, s.SaltWidth, asked.SaltWidth)
	if s.SaltWidth > 0 {
		addNumber(saltBucketsSetting, s.SaltBuckets, asked.SaltBuckets)
	}
	settings = append(settings,
		setting{"tsd.core.tag.allow_specialchars", s.SpecialChars, asked.SpecialChars},
		setting{uidTableSetting, plainName(s.UIDTable), plainName(asked.UIDTable)})
	for _, one := range settings {
		if one.stored != one.asked {
			return fmt.Errorf("the tables have %s = %q, not %q: correct --opentsdb.config, or use other tables",
				one.name, one.stored, one.asked)
		}
	}
	return nil
}
