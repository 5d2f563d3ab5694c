package journal

import (
	"encoding/binary"
	"slices"

	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
)

// A block's list of series is steps: each a uvarint, with its kind in the low two
// bits and a count above them. A series is named once, which gives it the next
// number. Senders repeat their order, so a later scrape takes a few steps in all.
//
// Numbers outlive their record only where one process has the table to itself,
// and there only until a flush is planned. Elsewhere any adapter may cut the
// journal at any record, so each must be readable alone.
const (
	stepNamed  = iota // count series, whose TSUIDs follow
	stepSame          // count more points of the series before
	stepOnward        // count series, each numbered one past the one before
	stepJump          // the series whose number is count
)

// mostNameBytes bounds what a series adds to a list.
func mostNameBytes(id format.TSUID) int { return 2*len(id) + 16 }

// nameWriter lists the series of one writer's records of one partition.
type nameWriter struct {
	remember bool
	known    dense.List[numbered] // by place
	count    uint32
	ids      idCoder

	// The open step is not yet in steps, nor are its TSUIDs.
	kind, length uint64
	steps, named []byte
}

type numbered struct {
	id     format.TSUID
	number uint32
}

// begin starts a record, and returns how many series are already named for it.
func (w *nameWriter) begin(remember bool) uint64 {
	if w.remember = remember; !remember {
		w.forget()
	}
	w.ids.reset()
	return uint64(w.count)
}

// forget lets the next record stand alone.
func (w *nameWriter) forget() {
	w.known = dense.List[numbered]{} // Kept, it would stay as large as the partition ever was.
	w.count = 0
}

// list returns the steps for a block, which are valid until the next call.
func (w *nameWriter) list(entries []entry) []byte {
	if w.steps = w.steps[:0]; !w.remember {
		for i := range entries {
			touchID(entries[i].series.id)
		}
	}
	next := uint32(0)
	for i := range entries {
		s := &entries[i].series
		switch {
		case i > 0 && s.is(&entries[i-1].series):
			w.extend(stepSame)
		case s.place >= w.known.Len() || w.known.At(s.place).id != s.id:
			w.extend(stepNamed)
			w.name(s)
			next = w.count
		case w.known.At(s.place).number == next:
			w.extend(stepOnward)
			next++
		default:
			w.closeStep()
			next = w.known.At(s.place).number + 1
			w.steps = binary.AppendUvarint(w.steps, uint64(next-1)<<2|stepJump)
		}
	}
	w.closeStep()
	return w.steps
}

func (w *nameWriter) name(s *Series) {
	w.named = w.ids.append(w.named, s.id)
	if w.remember {
		for w.known.Len() <= s.place {
			w.known.Add()
		}
		*w.known.At(s.place) = numbered{s.id, w.count}
	}
	w.count++
}

func (w *nameWriter) extend(kind uint64) {
	if kind != w.kind {
		w.closeStep()
	}
	w.kind, w.length = kind, w.length+1
}

func (w *nameWriter) closeStep() {
	if w.length > 0 {
		w.steps = append(binary.AppendUvarint(w.steps, w.length<<2|w.kind), w.named...)
		w.length, w.named = 0, w.named[:0]
	}
}

// nameReader reads the lists of records in the order of their keys.
type nameReader struct {
	writer uint64
	known  [][]byte // by number
	ids    idCoder
	arena  []byte
}

// begin starts a record, and reports whether the series named for it are known.
func (r *nameReader) begin(writer, named uint64) bool {
	if named == 0 || writer != r.writer {
		r.writer, r.known, r.arena = writer, r.known[:0], nil
	}
	r.ids.reset()
	return named == uint64(len(r.known))
}

// read visits the TSUID of each point of a block, or nil where the series
// repeats. It reports whether the steps were sound and every visit agreed.
func (r *nameReader) read(steps []byte, visit func(id []byte) bool) bool {
	next := uint64(0)
	for len(steps) > 0 {
		step, size := binary.Uvarint(steps)
		kind, count := step&3, step>>2
		if size <= 0 || kind == stepSame && next == 0 {
			return false
		}
		if steps = steps[size:]; kind == stepJump {
			next, count = count, 1
		}
		for range count {
			var id []byte
			if kind == stepNamed {
				var ok bool
				if id, steps, ok = r.ids.read(steps); !ok {
					return false
				}
				r.arena = append(r.arena, id...)
				next, r.known = uint64(len(r.known)), append(r.known, slices.Clip(r.arena[len(r.arena)-len(id):]))
			}
			if kind != stepSame {
				if next >= uint64(len(r.known)) {
					return false
				}
				id, next = r.known[next], next+1
			}
			if !visit(id) {
				return false
			}
		}
	}
	return true
}
