package journal

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
)

// A record's key is partition | writer | sequence. Its value is its ticket, the
// number of series that earlier records have named for it, and then blocks. A
// block is a list of series and the list of their points, each after its length.
const (
	recordKeyBytes = 1 + 8 + 8
	ticketBytes    = 8
	// A record takes no more blocks once it has this many bytes.
	fullRecordBytes = 4 << 20
)

var (
	errDamagedRecord = errors.New("the record is damaged")
	errNamesUnknown  = errors.New("the record that names its series is missing")
)

func recordKey(partition byte, writer, sequence uint64) []byte {
	key := append(make([]byte, 0, recordKeyBytes), partition)
	key = binary.BigEndian.AppendUint64(key, writer)
	return binary.BigEndian.AppendUint64(key, sequence)
}

// parseRecordKey returns all of a record's ID but its ticket.
func parseRecordKey(key []byte) (id head.RecordID, ok bool) {
	if len(key) != recordKeyBytes || key[1] == checkpointByte {
		return id, false
	}
	id = head.RecordID{Writer: binary.BigEndian.Uint64(key[1:]), Sequence: binary.BigEndian.Uint64(key[9:])}
	return id, 0 < id.Sequence && id.Sequence < math.MaxUint64
}

// recordEncoder makes the values of one writer's records of one partition.
type recordEncoder struct {
	value []byte
	names nameWriter
}

// begin starts a record. keepNumbers lets it refer to series that earlier records have named.
func (e *recordEncoder) begin(keepNumbers bool) {
	e.value = append(e.value[:0], make([]byte, ticketBytes)...)
	e.value = binary.AppendUvarint(e.value, e.names.begin(keepNumbers))
}

func (e *recordEncoder) full() bool { return len(e.value) >= fullRecordBytes }

func (e *recordEncoder) add(b block) {
	e.value = appendSized(e.value, e.names.list(b.entries))
	e.value = appendSized(e.value, b.points)
}

// withTicket returns the record's value, which is valid until the next call of any method.
func (e *recordEncoder) withTicket(ticket head.Ticket) []byte {
	binary.BigEndian.PutUint64(e.value, uint64(ticket))
	return e.value
}

// storedRecord is a record as a scan finds it. Its ID has no ticket yet.
type storedRecord struct {
	id    head.RecordID
	value []byte
}

type decodedRecord struct {
	id head.RecordID
	head.Decoded
}

// recordDecoder reads records in the order of their keys.
type recordDecoder struct {
	layout format.Layout
	names  nameReader
}

func (d *recordDecoder) forgetNames() { d.names = nameReader{} }

// decode returns a record with no points along with errNamesUnknown.
func (d *recordDecoder) decode(stored storedRecord) (*decodedRecord, error) {
	if len(stored.value) < ticketBytes {
		return nil, errDamagedRecord
	}
	ticket := binary.BigEndian.Uint64(stored.value)
	named, size := binary.Uvarint(stored.value[ticketBytes:])
	if ticket > uint64(maxTicket) || size <= 0 {
		return nil, errDamagedRecord
	}
	record := &decodedRecord{id: stored.id}
	record.id.Ticket = head.Ticket(ticket)
	if ok := d.names.begin(stored.id.Writer, named); !ok {
		return record, errNamesUnknown
	}
	for rest := stored.value[ticketBytes+size:]; len(rest) > 0; {
		series, afterSeries, hasSeries := cutSized(rest)
		points, afterPoints, hasPoints := cutSized(afterSeries)
		if !hasSeries || !hasPoints {
			return nil, errDamagedRecord
		}
		if ok := d.decodeBlock(&record.Decoded, series, points); !ok {
			return nil, errDamagedRecord
		}
		rest = afterPoints
	}
	return record, nil
}

func (d *recordDecoder) decodeBlock(into *head.Decoded, series, points []byte) bool {
	var stream format.Stream
	ok := d.names.read(series, func(id []byte) (ok bool) {
		if id != nil {
			if !d.layout.ValidID(len(id)) {
				return false
			}
			stream.Unrelated()
		}
		into.Series = append(into.Series, id)
		points, ok = stream.Read(&into.Run, points)
		return ok
	})
	return ok && len(points) == 0
}

// cutSized splits off bytes that follow their length.
func cutSized(b []byte) (field, rest []byte, ok bool) {
	length, size := binary.Uvarint(b)
	if size <= 0 || length > uint64(len(b)-size) {
		return nil, nil, false
	}
	end := size + int(length)
	return b[size:end], b[end:], true
}

func appendSized(dst, field []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(field)))
	return append(dst, field...)
}
