package uid

import (
	"strings"

	"github.com/promtsd/promtsd/storage/format"
)

// Kind is one of the three UID spaces.
type Kind uint8

// The UID spaces.
const (
	Metric Kind = iota
	TagKey
	TagValue
)

// Kinds lists the UID spaces.
var Kinds = [...]Kind{Metric, TagKey, TagValue}

// String returns OpenTSDB's word for the kind, which is also its qualifier.
func (k Kind) String() string { return [...]string{"metrics", "tagk", "tagv"}[k] }

// ParseKind is the inverse of String.
func ParseKind(word string) (Kind, bool) {
	for _, kind := range Kinds {
		if kind.String() == word {
			return kind, true
		}
	}
	return 0, false
}

// WidthSetting returns the opentsdb.conf key of the kind's width.
func (k Kind) WidthSetting() string {
	return "tsd.storage.uid.width." + strings.TrimSuffix(k.String(), "s")
}

// widthIn returns the size of the kind's UIDs.
func (k Kind) widthIn(layout format.Layout) int {
	return [...]int{layout.MetricWidth, layout.TagKeyWidth, layout.TagValueWidth}[k]
}
