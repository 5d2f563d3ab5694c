// Package durability tests, through the real binary, that an acknowledged sample
// is never lost or changed: across kills, under faults of HBase, and as a stock
// OpenTSDB sees it. The tests on HBase carry the tag "integration".
package durability
