package journal

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

func TestSeriesWithOneHashStayApart(t *testing.T) {
	var r registry
	byHash := map[uint32]format.TSUID{}
	for n := 0; ; n++ {
		id := format.TSUID(strconv.Itoa(n))
		if other, collides := byHash[hashID(id)]; collides {
			r.add(other, hashID(other))
			_, found := r.lookUp(id, hashID(id))
			require.False(t, found)
			return
		}
		byHash[hashID(id)] = id
	}
}

// committedPoint commits a point as far as the writer takes it, which is short of the view.
func committedPoint(j *Journal, sequence uint64) {
	e := entry{j.Series(nil, "akv")[0], format.FloatPoint(int64(sequence), 1)}
	j.partitions[0].addCommitted(committed{recordID{j.writer.id, sequence, int64(sequence)}, []part{{&format.Run{}, []entry{e}}}})
}

func newTestJournal() *Journal {
	j := &Journal{options: Options{Layout: testLayout, Partitions: 1, Exclusive: true, Clock: time.Now, MaxBytes: 1 << 30}}
	j.partitions = []*Partition{newPartition(j, 0)}
	j.writer = newWriter(j)
	return j
}

// A flush that read such a record from the table would lack its names, and drop it.
func TestAPauseBringsEveryCommitIntoTheView(t *testing.T) {
	j := newTestJournal()
	committedPoint(j, 1)
	defer j.writer.pause(j.partitions[0])()
	require.Equal(t, 1, j.Unflushed("akv").Count)
}
