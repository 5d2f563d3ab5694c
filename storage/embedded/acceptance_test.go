package embedded_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/embedded"
	"github.com/promtsd/promtsd/storage/table/tabletest"
)

func TestAcceptance(t *testing.T) {
	store, err := embedded.Open(embedded.Options{Path: t.TempDir()})
	require.NoError(t, err)
	tabletest.Run(t, store, "tsdb")
}
