package catalog

import (
	"errors"
	"fmt"
	"strings"

	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/uid"
)

// These tables take the data table's name and a suffix. Package rows names those that hold points.
const (
	uidSuffix     = "-uid"
	indexSuffix   = "-index"
	journalSuffix = "-journal"
)

// Names is the names of a set of tables.
type Names struct {
	Data, UID, Index, Journal string
	// Cells is the tables that hold points, the data table among them.
	Cells rows.Set
}

// ExplainUIDError says what to do about an error from checking the UID table against the data.
func (n Names) ExplainUIDError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, uid.ErrMismatch):
		return fmt.Errorf("tables %s and %s (%s): %w; restore all five tables from one backup, or see Restoring in docs/hbase.md",
			n.Data, n.UID, uidTableSetting, err)
	}
	return fmt.Errorf("check table %s: %w", n.UID, err)
}

// plainName spells a table of HBase's default namespace in one way.
func plainName(name string) string { return strings.TrimPrefix(name, "default:") }

func sameTable(a, b string) bool { return plainName(a) == plainName(b) }

func readError(tableName string, err error) error {
	return fmt.Errorf("read table %s: %w", tableName, err)
}
