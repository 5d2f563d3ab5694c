package catalog

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// The flag makes promtsd ignore both of the file's table names.
const howToNameUIDTable = "set " + uidTableSetting + " and .data_table in the file of --opentsdb.config, without --hbase.table"

// uidChooser finds the UID table of the tables being served.
//
// A clone carries its original's schema record, which names the original's UID
// table. If the clone used that, the two would assign UIDs in one table, and a later
// restore of either would give series other names. So a record that was written
// under another name does not decide alone.
type uidChooser struct {
	store     table.Store
	dataTable string
	schema    *Schema
}

// conventional is the UID table that goes with the data table's name.
func (c *uidChooser) conventional() string { return c.dataTable + uidSuffix }

// choose takes the UID table that the operator has named, or "".
func (c *uidChooser) choose(ctx context.Context, asked string) (string, error) {
	recorded := c.schema.UIDTable
	// Format 1 did not record the data table's name.
	recordHasName := c.schema.DataTable != ""
	askedConventional := sameTable(asked, c.conventional())
	switch {
	case sameTable(c.schema.DataTable, c.dataTable):
		return recorded, nil
	case !recordHasName && sameTable(recorded, c.conventional()):
		return recorded, nil
	case sameTable(asked, recorded) && !askedConventional:
		return asked, c.checkSharingIsMeant(ctx)
	case recordHasName || askedConventional:
		return cmp.Or(asked, c.conventional()), nil
	case asked == "":
		return c.infer(ctx)
	}
	// These tables may be no clone, and have no identity with which to refuse another site's table.
	found, err := c.compare(ctx, asked)
	if err != nil || found != copied {
		return recorded, err
	}
	return asked, nil
}

// checkSharingIsMeant catches a clone that is served with its original's opentsdb.conf.
func (c *uidChooser) checkSharingIsMeant(ctx context.Context) error {
	found, err := c.compare(ctx, c.conventional())
	if err != nil || found != copied {
		return err
	}
	return fmt.Errorf("table %s is a clone with its own UID table, but %s is the original's %s: set it to %s, or drop that table",
		c.dataTable, uidTableSetting, c.schema.UIDTable, c.conventional())
}

// infer serves a record without the data table's name, which a clone and a
// site that shares a UID table both have.
func (c *uidChooser) infer(ctx context.Context) (string, error) {
	recorded := c.schema.UIDTable
	found, err := c.compare(ctx, c.conventional())
	switch {
	case err != nil:
		return "", err
	case found == copied:
		return c.conventional(), nil
	case found == unrelated:
		return "", fmt.Errorf("table %s may belong with %s or with %s, which differ: %s",
			c.dataTable, recorded, c.conventional(), howToNameUIDTable)
	}
	original, isConventional := strings.CutSuffix(recorded, uidSuffix)
	if !isConventional {
		return recorded, nil
	}
	served, err := c.store.Exists(ctx, original+journalSuffix)
	if err != nil || !served {
		return recorded, err
	}
	return "", fmt.Errorf("table %s looks like a clone of %s, but %s is missing or empty: clone %s too or, to share it, %s",
		c.dataTable, original, c.conventional(), recorded, howToNameUIDTable)
}

// relation is how a UID table stands to the one in the schema record.
type relation int

const (
	vacant    relation = iota // It is missing or empty.
	copied                    // Nothing in the recorded table contradicts it.
	unrelated                 // The two give one UID different names.
)

func (c *uidChooser) compare(ctx context.Context, name string) (relation, error) {
	exists, err := c.store.Exists(ctx, name)
	if err != nil || !exists {
		return vacant, err
	}
	options := uid.Options{Layout: c.schema.Layout}
	identity, err := uid.New(c.store.Table(name), options).Identity(ctx)
	if err != nil {
		return vacant, readError(name, err)
	}
	if identity.Empty() {
		return vacant, nil
	}
	recorded := c.schema.UIDTable
	exists, err = c.store.Exists(ctx, recorded)
	if err != nil || !exists {
		return copied, err
	}
	renamed, err := uid.New(c.store.Table(recorded), options).Renamed(ctx, identity)
	if err != nil {
		return unrelated, readError(recorded, err)
	}
	if len(renamed) > 0 {
		return unrelated, nil
	}
	return copied, nil
}
