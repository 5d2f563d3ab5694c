package transfer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
)

// A batch is a protobuf message with these fields, in any order and number.
const (
	// keyField names the series of the fields that follow it.
	keyField = 1
	// pointsField is a format.Stream.
	pointsField = 2
	// annotationField is JSON, with no TSUID.
	annotationField = 3
	// metadataField is a message of four strings: family, type, help and unit.
	metadataField = 4
)

var fourByteFields = wire.Shape{1: wire.Bytes, 2: wire.Bytes, 3: wire.Bytes, 4: wire.Bytes}

// The limits of a batch.
const (
	// fullBatchBytes is where a source ends a batch. The last entry may pass it.
	fullBatchBytes = 1 << 20
	// maxBatchBytes holds the largest cell of a table, and is below the
	// longest blob that a format.Run can locate.
	maxBatchBytes = 15 << 20
	maxPoints     = 1 << 16
	maxMetadata   = 1 << 12
	// maxAnnotations is low because each is a write of its own.
	maxAnnotations = 1 << 7
	// maxKeyLabels is above the tags that any row key can hold.
	maxKeyLabels = 1 << 14
)

// Key names a series: field 1 is a label's name and field 2 its value, for each
// label in order. It is the same on every server. A global annotation's is empty.
type Key []byte

func appendKey(dst Key, series labels.Labels) Key {
	series.Range(func(l labels.Label) {
		dst = wire.Append(dst, 1, []byte(l.Name))
		dst = wire.Append(dst, 2, []byte(l.Value))
	})
	return dst
}

var errBadKey = errors.New("the labels of a series are not pairs of a name and a value")

// each visits the labels, whose text is borrowed from the key.
func (k Key) each(visit func(name, value string)) error {
	var name string
	fields := 0
	err := wire.Shape{1: wire.Bytes, 2: wire.Bytes}.Each(k, func(f wire.Field) error {
		if int(f.Number) != 1+fields%2 {
			return errBadKey
		}
		fields++
		switch {
		case fields > 2*maxKeyLabels:
			return fmt.Errorf("a series has more than %d labels", maxKeyLabels)
		case f.Number == 1:
			name = ingest.Borrow(f.Bytes)
		default:
			visit(name, ingest.Borrow(f.Bytes))
		}
		return nil
	})
	if err == nil && fields%2 != 0 {
		return errBadKey
	}
	return err
}

// Labels returns the labels of a key that Batch.Decode has accepted.
func (k Key) Labels() labels.Labels {
	var builder labels.ScratchBuilder
	_ = k.each(func(name, value string) { // Decode has seen that it cannot fail.
		builder.Add(strings.Clone(name), strings.Clone(value))
	})
	builder.Sort()
	return builder.Labels()
}

// Batch is a decoded batch. Its keys are borrowed from the encoded one.
type Batch struct {
	// Run holds the points of all series.
	Run         format.Run
	Series      []Series
	Annotations []Annotation
	Metadata    []metadata.Metadata
}

// Series is one series' share of a batch: Run.Points[From:To].
type Series struct {
	Key      Key
	From, To int
}

// Annotation is an annotation with its series.
type Annotation struct {
	Key  Key
	Note annotation.Annotation
}

// Decode replaces the batch's content.
func (b *Batch) Decode(encoded []byte) error {
	b.Run.Reset()
	b.Series = b.Series[:0]
	b.Annotations = nil
	b.Metadata = nil
	if len(encoded) > maxBatchBytes {
		return overLimit(maxBatchBytes, "bytes")
	}
	var key Key
	return fourByteFields.Each(encoded, func(f wire.Field) error {
		switch f.Number {
		case keyField:
			key = f.Bytes
			return key.each(func(_, _ string) {})
		case pointsField:
			return b.decodePoints(key, f.Bytes)
		case annotationField:
			return b.decodeAnnotation(key, f.Bytes)
		case metadataField:
			return b.decodeMetadata(f.Bytes)
		}
		// Passing over it would lose data without a word.
		return fmt.Errorf("the field %d is unknown", f.Number)
	})
}

func overLimit(limit int, what string) error {
	return fmt.Errorf("a batch has more than %d %s", limit, what)
}

func (b *Batch) decodePoints(key Key, encoded []byte) error {
	if len(encoded) == 0 {
		return nil
	}
	from := len(b.Run.Points)
	var stream format.Stream
	for len(encoded) > 0 {
		if len(b.Run.Points) == maxPoints {
			return overLimit(maxPoints, "points")
		}
		rest, ok := stream.Read(&b.Run, encoded)
		if !ok {
			return errors.New("a point is cut short or corrupt")
		}
		encoded = rest
	}
	b.Series = append(b.Series, Series{Key: key, From: from, To: len(b.Run.Points)})
	return nil
}

func (b *Batch) decodeAnnotation(key Key, encoded []byte) error {
	if len(b.Annotations) == maxAnnotations {
		return overLimit(maxAnnotations, "annotations")
	}
	annotation := Annotation{Key: key}
	if err := json.Unmarshal(encoded, &annotation.Note); err != nil {
		return fmt.Errorf("an annotation: %w", err)
	}
	b.Annotations = append(b.Annotations, annotation)
	return nil
}

// metadataTexts lists the strings of metadata in the order of their fields.
func metadataTexts(m *metadata.Metadata) [4]*string {
	return [4]*string{&m.Family, &m.Type, &m.Help, &m.Unit}
}

func (b *Batch) decodeMetadata(encoded []byte) error {
	if len(b.Metadata) == maxMetadata {
		return overLimit(maxMetadata, "families")
	}
	var m metadata.Metadata
	texts := metadataTexts(&m)
	err := fourByteFields.Each(encoded, func(f wire.Field) error {
		if int(f.Number) > len(texts) {
			return fmt.Errorf("the field %d of metadata is unknown", f.Number)
		}
		*texts[f.Number-1] = string(f.Bytes)
		return nil
	})
	b.Metadata = append(b.Metadata, m)
	return err
}

// encoder makes batches, and hands each to send as it fills.
type encoder struct {
	// send may not keep the batch.
	send func(batch []byte) error

	batch                         []byte
	points, annotations, metadata int // in batch
	key                           Key
	field                         []byte
}

func (e *encoder) addPoints(series labels.Labels, run *format.Run) error {
	e.key = appendKey(e.key[:0], series)
	for rest := run.Points; len(rest) > 0; {
		var stream format.Stream
		e.field = e.field[:0]
		for len(rest) > 0 && e.points < maxPoints && len(e.batch)+len(e.field) < fullBatchBytes {
			e.field = stream.Append(e.field, run, rest[0])
			e.points++
			rest = rest[1:]
		}
		e.batch = wire.Append(e.batch, keyField, e.key)
		e.batch = wire.Append(e.batch, pointsField, e.field)
		if err := e.flushIfFull(); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) addAnnotation(series labels.Labels, note annotation.Annotation) error {
	note.TSUID = ""
	encoded, err := json.Marshal(note)
	if err != nil {
		return err
	}
	e.key = appendKey(e.key[:0], series)
	e.batch = wire.Append(e.batch, keyField, e.key)
	e.batch = wire.Append(e.batch, annotationField, encoded)
	e.annotations++
	return e.flushIfFull()
}

func (e *encoder) addMetadata(m metadata.Metadata) error {
	e.field = e.field[:0]
	for i, text := range metadataTexts(&m) {
		e.field = wire.Append(e.field, byte(i+1), []byte(*text))
	}
	e.batch = wire.Append(e.batch, metadataField, e.field)
	e.metadata++
	return e.flushIfFull()
}

func (e *encoder) flushIfFull() error {
	isBelowCounts := e.points < maxPoints && e.annotations < maxAnnotations && e.metadata < maxMetadata
	if isBelowCounts && len(e.batch) < fullBatchBytes {
		return nil
	}
	return e.flush()
}

func (e *encoder) flush() error {
	if len(e.batch) == 0 {
		return nil
	}
	err := e.send(e.batch)
	*e = encoder{send: e.send, batch: e.batch[:0], key: e.key, field: e.field}
	return err
}
