package tsdquery

import (
	"encoding/hex"
	"strings"

	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
)

// ParseTSUIDs reads TSUIDs in hex, and returns them sorted, each once.
func ParseTSUIDs(layout format.Layout, texts []string) ([]format.TSUID, error) {
	tagWidth := layout.TagKeyWidth + layout.TagValueWidth
	ids := make([]format.TSUID, len(texts))
	for i, text := range texts {
		raw, err := hex.DecodeString(strings.TrimSpace(text))
		tagBytes := len(raw) - layout.MetricWidth
		hasWholeTags := tagBytes >= tagWidth && tagBytes%tagWidth == 0
		if err != nil || !hasWholeTags {
			return nil, invalid("Invalid TSUID '%s': want %d hex digits for the metric and %d for each tag",
				text, 2*layout.MetricWidth, 2*tagWidth)
		}
		ids[i] = format.TSUID(raw)
	}
	return sets.Sorted(ids), nil
}

func parseTSUIDsOfOneMetric(layout format.Layout, texts []string) ([]format.TSUID, error) {
	ids, err := ParseTSUIDs(layout, texts)
	if err != nil {
		return nil, err
	}
	// They are sorted, and each begins with its metric.
	if layout.Metric(ids[0]) != layout.Metric(ids[len(ids)-1]) {
		return nil, invalid("One or more TSUIDs did not share the same metric")
	}
	return ids, nil
}

// FormatTSUID spells a TSUID as the API shows it.
func FormatTSUID(id format.TSUID) string {
	return strings.ToUpper(hex.EncodeToString([]byte(id)))
}
