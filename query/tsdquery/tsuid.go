package tsdquery

import (
	"encoding/hex"
	"strings"

	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
)

// ParseTSUIDs reads TSUIDs in hex, and returns them sorted, each once.
func ParseTSUIDs(layout format.Layout, texts []string) ([]format.TSUID, error) {
	ids := make([]format.TSUID, len(texts))
	for i, text := range texts {
		raw, err := hex.DecodeString(strings.TrimSpace(text))
		pair, tags := layout.TagKeyWidth+layout.TagValueWidth, len(raw)-layout.MetricWidth
		if err != nil || tags < pair || tags%pair != 0 {
			return nil, invalid("Invalid TSUID '%s': want %d hex digits for the metric and %d for each tag", text, 2*layout.MetricWidth, 2*pair)
		}
		ids[i] = format.TSUID(raw)
	}
	return sets.Sorted(ids), nil
}

// FormatTSUID spells a TSUID as the API shows it.
func FormatTSUID(id format.TSUID) string {
	return strings.ToUpper(hex.EncodeToString([]byte(id)))
}
