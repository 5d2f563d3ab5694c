package journal

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/promtsd/promtsd/storage/format"
)

// A record's key is partition | writer | sequence. Its value is its ticket, the
// number of series that earlier records have named for it, and then blocks. A
// block is a list of series and the list of their points, each after its length.
const (
	recordKeySize = 1 + 8 + 8
	// A block is closed once it may take this many bytes.
	blockBytes = 1 << 20
	// A record takes no more blocks once it has this many bytes.
	recordBytes = 4 << 20
)

var (
	errDamagedRecord = errors.New("the record is damaged")
	errNamesUnknown  = errors.New("the record that names its series is missing")
)

// recordID says who wrote a record, and its place among all writes.
type recordID struct {
	writer, sequence uint64
	ticket           int64
}

func recordKey(partition byte, writer, sequence uint64) []byte {
	key := append(make([]byte, 0, recordKeySize), partition)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, writer), sequence)
}

// parseRecordKey returns all of a record's ID but its ticket.
func parseRecordKey(key []byte) (id recordID, ok bool) {
	if len(key) != recordKeySize || key[1] == checkpointByte {
		return id, false
	}
	id = recordID{writer: binary.BigEndian.Uint64(key[1:]), sequence: binary.BigEndian.Uint64(key[9:])}
	return id, 0 < id.sequence && id.sequence < math.MaxUint64
}

// decoded is a record that was read back.
type decoded struct {
	id  recordID
	run format.Run
	// series holds each point's TSUID, or nothing where the series repeats.
	series [][]byte
}

// decodeRecord reads a record. names is what the writer's records before it have
// named, and is brought up to date.
func decodeRecord(id recordID, value []byte, layout format.Layout, names *nameReader) (*decoded, error) {
	if len(value) < 8 || binary.BigEndian.Uint64(value) > mostTicket {
		return nil, errDamagedRecord
	}
	id.ticket = int64(binary.BigEndian.Uint64(value))
	d := &decoded{id: id}
	named, size := binary.Uvarint(value[8:])
	if size <= 0 {
		return nil, errDamagedRecord
	}
	if !names.begin(d.id.writer, named) {
		return d, errNamesUnknown
	}
	for rest := value[8+size:]; len(rest) > 0; {
		series, after, _ := cutSized(rest)
		points, after, ok := cutSized(after)
		if rest = after; !ok || !d.decodeBlock(series, points, layout, names) {
			return nil, errDamagedRecord
		}
	}
	return d, nil
}

func (d *decoded) decodeBlock(series, points []byte, layout format.Layout, names *nameReader) bool {
	var stream format.Stream
	ok := names.read(series, func(id []byte) (ok bool) {
		if id != nil {
			stream.Unrelated()
		}
		d.series = append(d.series, id)
		points, ok = stream.Read(&d.run, points)
		return ok && (id == nil || layout.ValidID(len(id)))
	})
	return ok && len(points) == 0
}

// cutSized splits off bytes that follow their length.
func cutSized(b []byte) (field, rest []byte, ok bool) {
	length, size := binary.Uvarint(b)
	if size <= 0 || length > uint64(len(b)-size) {
		return nil, nil, false
	}
	return b[size : size+int(length)], b[size+int(length):], true
}

func appendSized(dst, field []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}
