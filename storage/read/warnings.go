package read

import (
	"fmt"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
)

const maxWarnings = 10

// warnings is the damage that one read has met. It is safe for concurrent use.
type warnings struct {
	counter prometheus.Counter

	mu    sync.Mutex
	texts []string
}

// Warn implements part of tier.Sink.
func (w *warnings) Warn(warning string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counter.Inc()
	switch {
	case len(w.texts) < maxWarnings:
		w.texts = append(w.texts, warning)
	case len(w.texts) == maxWarnings:
		w.texts = append(w.texts, "more damage is not listed; promtsd_damaged_cells_total counts it")
	}
}

func (w *warnings) list() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.texts)
}

// warnOfSetAside tells a selection of what is set aside in the partitions that it reads.
func warnOfSetAside(q *search, s *Selection) {
	isRead := map[*journal.Partition]bool{}
	for _, metric := range q.metrics {
		isRead[q.Journal.PartitionOf(metric)] = true
	}
	for _, partition := range q.Journal.Partitions() {
		if q.named && !isRead[partition] {
			continue
		}
		aside := partition.SetAside()
		if len(aside.Unreadable) > 0 || len(aside.Strays) > 0 {
			s.warnings.Warn("samples may be missing, since some journal records cannot be read: see promtsd repair")
		}
		for _, row := range aside.Refused {
			if selectsRow(q, s, row.Key) {
				s.warnings.Warn(fmt.Sprintf(
					"row %X cannot be written, so its new samples wait in the journal: see promtsd repair", row.Key))
			}
		}
	}
}

func selectsRow(q *search, s *Selection, key []byte) bool {
	id, base, _ := q.layout.ParseKey(nil, key)
	inRange := base <= q.selector.End && base+format.Hour > q.selector.Start
	return inRange && slices.ContainsFunc(s.found, func(c *candidate) bool { return c.ID == format.TSUID(id) })
}
