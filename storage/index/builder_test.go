package index

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// scales weighs the values that it is given.
type scales struct {
	table.Table
	bytes int
}

func (s *scales) Mutate(_ context.Context, mutations []table.Mutation) error {
	for _, m := range mutations {
		for _, cell := range m.Put {
			s.bytes += len(cell.Value)
		}
	}
	return nil
}

// Series with many random tags pack badly, and each is listed under every tag.
func TestAFullBuilderIsBoundedInBytes(t *testing.T) {
	random, written := rand.New(rand.NewPCG(1, 1)), new(scales)
	b := New(written, format.Layout{MetricWidth: 3, TagKeyWidth: 3, TagValueWidth: 3}, time.Now).Builder()
	for day := int64(0); !b.Full(); day = (day + 1) % 32 {
		id := format.AppendUID(nil, 1, 3)
		for key := range uint64(20) {
			id = format.AppendUID(format.AppendUID(id, key+1, 3), 1+random.Uint64N(8), 3)
		}
		b.AddHour(format.TSUID(id), day*format.Day)
		b.AddDay(format.TSUID(id), day*format.Day)
	}
	require.NoError(t, b.Write(t.Context()))
	require.Greater(t, written.bytes, fullBytes/2)
	require.Less(t, written.bytes, fullBytes)
}

// One series brings few members, but rows for each of its tags on each day.
func TestTheRowsOfManyDaysFillABuilder(t *testing.T) {
	b := New(new(scales), format.Layout{MetricWidth: 3, TagKeyWidth: 3, TagValueWidth: 3}, time.Now).Builder()
	id := format.AppendUID(nil, 1, 3)
	for key := range uint64(4) {
		id = format.AppendUID(format.AppendUID(id, key+1, 3), 1, 3)
	}
	for day := int64(0); !b.Full(); day++ {
		b.AddDay(format.TSUID(id), day*format.Day)
	}
	b.pack()
	require.Less(t, (len(b.batch)+len(b.names))*rowBytes, fullBytes)
}
