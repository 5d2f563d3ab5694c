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
	"github.com/promtsd/promtsd/storage/metadata"
)

const (
	maxFamilyBytes   = 1024
	maxMetadataBytes = 16 << 10
	maxFamilies      = 100_000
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

func (c *metadataCache) put(ctx context.Context, store *metadata.Store, all []metadata.Metadata) ([]*guard.Refusal, error) {
	changed, refusals := c.changes(all)
	if len(changed) == 0 {
		return refusals, nil
	}
	if err := store.Put(ctx, slices.Collect(maps.Values(changed))); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for family, m := range changed {
		c.written[maphash.String(metadataSeed, family)] = maphash.Comparable(metadataSeed, m)
	}
	return refusals, nil
}

// changes returns the valid metadata that differs from what was last written, by family.
func (c *metadataCache) changes(all []metadata.Metadata) (changed map[string]metadata.Metadata, refusals []*guard.Refusal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.since) > metadataLife {
		c.written = map[uint64]uint64{}
		c.since = time.Now()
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
		case len(m.Family) > maxFamilyBytes || len(m.Type)+len(m.Help)+len(m.Unit) > maxMetadataBytes:
			fault = fmt.Sprintf("the limits are %d bytes for the name and %d for the rest", maxFamilyBytes, maxMetadataBytes)
		case !known && len(c.written)+len(changed) >= maxFamilies:
			fault = fmt.Sprintf("the limit is %d families in %v", maxFamilies, metadataLife)
		default:
			m = cloneMetadata(m)
			changed[m.Family] = m
			continue
		}
		message := fmt.Sprintf("%s: the metadata of %.100q is refused: %s", guard.InvalidMetadata, m.Family, fault)
		refusals = append(refusals, &guard.Refusal{Reason: guard.InvalidMetadata, Message: message})
	}
	return changed, refusals
}

// cloneMetadata copies the strings, which a request only borrows.
func cloneMetadata(m metadata.Metadata) metadata.Metadata {
	return metadata.Metadata{
		Family: strings.Clone(m.Family),
		Type:   strings.Clone(m.Type),
		Help:   strings.Clone(m.Help),
		Unit:   strings.Clone(m.Unit),
	}
}
