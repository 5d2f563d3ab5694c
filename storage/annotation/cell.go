package annotation

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// qualifierPrefix begins an annotation's qualifier, whose length is odd.
const qualifierPrefix = 0x01

// cell is an annotation and where the data table has it.
type cell struct {
	Annotation
	key, qualifier, value []byte
	timestamp             int64
}

// parseCell reports whether a cell holds an annotation.
func parseCell(key []byte, stored table.Cell) (cell, bool) {
	var note Annotation
	if len(stored.Qualifier)%2 == 0 || stored.Qualifier[0] != qualifierPrefix {
		return cell{}, false
	}
	if err := json.Unmarshal(stored.Value, &note); err != nil {
		return cell{}, false
	}
	return cell{
		Annotation: note,
		key:        bytes.Clone(key),
		qualifier:  bytes.Clone(stored.Qualifier),
		value:      bytes.Clone(stored.Value),
		timestamp:  stored.Timestamp,
	}, true
}

// chooseCell finds the cell that holds note's instant, or picks a free one.
//
// Stock divides any start time that ends in 000 by 1000, even one in seconds,
// so two instants can claim one qualifier. We take stock's, where a TSD will
// look, and if that is taken the millisecond form, which stock never uses for
// a whole second.
func chooseCell(note Annotation, row []cell) cell {
	for _, existing := range row {
		if existing.Start() == note.Start() {
			return existing
		}
	}
	if note.Start()%1000 == 0 {
		qualifier := stockQualifier(note)
		taken := slices.ContainsFunc(row, func(other cell) bool { return bytes.Equal(other.qualifier, qualifier) })
		if !taken {
			return cell{Annotation: note, qualifier: qualifier}
		}
	}
	offset := uint32(note.Start() % format.Hour)
	return cell{Annotation: note, qualifier: binary.BigEndian.AppendUint32([]byte{qualifierPrefix}, offset)}
}

// stockQualifier is for an annotation on a whole second.
func stockQualifier(note Annotation) []byte {
	seconds := note.StartTime
	if seconds%1000 == 0 {
		seconds /= 1000
	}
	return binary.BigEndian.AppendUint16([]byte{qualifierPrefix}, uint16(seconds%3600))
}
