package journal

import (
	"encoding/binary"
	"slices"

	"github.com/promtsd/promtsd/internal/dense"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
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

	kindBits = 2
	kindMask = 1<<kindBits - 1
)

// maxNameBytes bounds what a series adds to a list.
func maxNameBytes(id format.TSUID) int { return 2*len(id) + 16 }

// nameWriter lists the series of one writer's records of one partition.
type nameWriter struct {
	keepNumbers bool
	known       dense.List[numbered] // by ref
	count       uint32
	ids         idCoder

	steps []byte
	// The open step is not yet in steps, nor are its TSUIDs.
	openKind, openCount uint64
	openIDs             []byte
}

type numbered struct {
	id     format.TSUID
	number uint32
}

// begin starts a record, and returns how many series are already named for it.
func (w *nameWriter) begin(keepNumbers bool) uint64 {
	w.keepNumbers = keepNumbers
	if !keepNumbers {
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
func (w *nameWriter) list(entries []head.Entry) []byte {
	w.steps = w.steps[:0]
	onward := uint32(0)
	for i := range entries {
		s := entries[i].Series
		if i > 0 && s.Is(entries[i-1].Series) {
			w.extend(stepSame)
			continue
		}
		number, isNamed := w.numberOf(s)
		switch {
		case !isNamed:
			w.extend(stepNamed)
			number = w.name(s)
		case number == onward:
			w.extend(stepOnward)
		default:
			w.closeStep()
			w.steps = binary.AppendUvarint(w.steps, uint64(number)<<kindBits|stepJump)
		}
		onward = number + 1
	}
	w.closeStep()
	return w.steps
}

func (w *nameWriter) numberOf(s head.Series) (number uint32, isNamed bool) {
	if s.Ref() >= w.known.Len() {
		return 0, false
	}
	known := w.known.At(s.Ref())
	return known.number, known.id == s.ID()
}

func (w *nameWriter) name(s head.Series) (number uint32) {
	w.openIDs = w.ids.append(w.openIDs, s.ID())
	number = w.count
	w.count++
	if w.keepNumbers {
		for w.known.Len() <= s.Ref() {
			w.known.Add()
		}
		*w.known.At(s.Ref()) = numbered{id: s.ID(), number: number}
	}
	return number
}

func (w *nameWriter) extend(kind uint64) {
	if kind != w.openKind {
		w.closeStep()
	}
	w.openKind = kind
	w.openCount++
}

func (w *nameWriter) closeStep() {
	if w.openCount == 0 {
		return
	}
	w.steps = binary.AppendUvarint(w.steps, w.openCount<<kindBits|w.openKind)
	w.steps = append(w.steps, w.openIDs...)
	w.openCount = 0
	w.openIDs = w.openIDs[:0]
}

// nameReader reads the lists of records in the order of their keys.
type nameReader struct {
	writer uint64
	known  [][]byte // by number
	ids    idCoder
	arena  []byte
	// onward is the number after that of the block's last series, and 0 before its first.
	onward uint64
}

// begin starts a record, and reports whether the series named for it are known.
func (r *nameReader) begin(writer, named uint64) bool {
	if named == 0 || writer != r.writer {
		r.writer = writer
		r.known = r.known[:0]
		r.arena = nil
	}
	r.ids.reset()
	return named == uint64(len(r.known))
}

// read visits the TSUID of each point of a block, or nil where the series
// repeats. It reports whether the steps were sound and every visit agreed.
func (r *nameReader) read(steps []byte, visit func(id []byte) bool) bool {
	r.onward = 0
	for len(steps) > 0 {
		step, size := binary.Uvarint(steps)
		if size <= 0 {
			return false
		}
		steps = steps[size:]
		kind, count := step&kindMask, step>>kindBits
		if kind == stepSame && r.onward == 0 {
			return false
		}
		if kind == stepJump {
			r.onward = count
			count = 1
		}
		for range count {
			id, rest, ok := r.next(kind, steps)
			if !ok || !visit(id) {
				return false
			}
			steps = rest
		}
	}
	return true
}

// next returns the series of a step's next point.
func (r *nameReader) next(kind uint64, steps []byte) (id, rest []byte, ok bool) {
	if kind == stepSame {
		return nil, steps, true
	}
	if kind == stepNamed {
		id, steps, ok = r.ids.read(steps)
		if !ok {
			return nil, nil, false
		}
		start := len(r.arena)
		r.arena = append(r.arena, id...)
		r.onward = uint64(len(r.known))
		r.known = append(r.known, slices.Clip(r.arena[start:]))
	}
	if r.onward >= uint64(len(r.known)) {
		return nil, nil, false
	}
	id = r.known[r.onward]
	r.onward++
	return id, steps, true
}
