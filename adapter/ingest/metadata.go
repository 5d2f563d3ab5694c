package ingest

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/metadata"
)

const (
	mostFamilyBytes   = 1024
	mostMetadataBytes = 16 << 10
	mostFamilies      = 100_000
	// metadataLife bounds how long another adapter's change can hide our sender's.
	metadataLife = 10 * time.Minute
)

var metadataSeed = maphash.MakeSeed()

// metadataCache lets metadata, which senders repeat, be written only on change.
type metadataCache struct {
	mu sync.Mutex
	// written has the hash of each family's metadata by that of its name, since help texts can be long.
	written map[uint64]uint64
	since   time.Time
}

func (c *metadataCache) store(ctx context.Context, db *storage.DB, all []metadata.Metadata) ([]*guard.Refusal, error) {
	changed, refusals := c.sift(all)
	if len(changed) == 0 {
		return refusals, nil
	}
	if err := db.Metadata().Put(ctx, slices.Collect(maps.Values(changed))); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for family, m := range changed {
		c.written[maphash.String(metadataSeed, family)] = maphash.Comparable(metadataSeed, m)
	}
	return refusals, nil
}

func (c *metadataCache) sift(all []metadata.Metadata) (changed map[string]metadata.Metadata, refusals []*guard.Refusal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.since) > metadataLife {
		c.written, c.since = map[uint64]uint64{}, time.Now()
	}
	changed = map[string]metadata.Metadata{}
	for _, m := range all {
		old, known := c.written[maphash.String(metadataSeed, m.Family)]
		var fault string
		switch {
		case known && old == maphash.Comparable(metadataSeed, m):
			delete(changed, m.Family)
			continue
		case m.Family == "" || !utf8.ValidString(m.Family):
			fault = "its name is empty or not valid UTF-8"
		case len(m.Family) > mostFamilyBytes || len(m.Type)+len(m.Help)+len(m.Unit) > mostMetadataBytes:
			fault = fmt.Sprintf("the limits are %d bytes for the name and %d for the rest", mostFamilyBytes, mostMetadataBytes)
		case !known && len(c.written)+len(changed) >= mostFamilies:
			fault = fmt.Sprintf("the limit is %d families in %v", mostFamilies, metadataLife)
		default:
			m = metadata.Metadata{Family: strings.Clone(m.Family), Type: strings.Clone(m.Type), Help: strings.Clone(m.Help), Unit: strings.Clone(m.Unit)}
			changed[m.Family] = m
			continue
		}
		refusals = append(refusals, &guard.Refusal{
			Reason: guard.InvalidMetadata, Message: fmt.Sprintf("%s: the metadata of %.100q is refused: %s", guard.InvalidMetadata, m.Family, fault),
		})
	}
	return changed, refusals
}
