package transfer

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
)

// listing is entries as text, by their type, so that two sides can be compared.
type listing struct{ points, annotations, metadata []string }

func (l *listing) addPoints(series labels.Labels, run *format.Run, points []format.Point) {
	name := series.String()
	for _, p := range points {
		blob := run.BlobOf(p)
		if p.HasBlob() {
			p.Bits = 0
		}
		l.points = append(l.points, fmt.Sprintf("%s %v %s", name, p, blob))
	}
}

func (l *listing) addAnnotation(series labels.Labels, note annotation.Annotation) {
	l.annotations = append(l.annotations, fmt.Sprintf("%s %#v", series, note))
}

func (l *listing) addMetadata(m metadata.Metadata) {
	l.metadata = append(l.metadata, fmt.Sprintf("%q", m))
}

func (l *listing) addBatch(batch *Batch, _ []byte) error {
	for _, series := range batch.Series {
		l.addPoints(series.Key.Labels(), &batch.Run, batch.Run.Points[series.From:series.To])
	}
	for _, annotation := range batch.Annotations {
		l.addAnnotation(annotation.Key.Labels(), annotation.Note)
	}
	for _, m := range batch.Metadata {
		l.addMetadata(m)
	}
	return nil
}

type generator struct{ *rand.Rand }

func (g generator) text() string {
	return strings.Repeat([]string{"a", "é\n", "\x00\""}[g.IntN(3)], g.IntN(70))
}

func (g generator) series() labels.Labels {
	return labels.FromStrings("__name__", "m"+g.text(), "k"+g.text(), "v"+g.text())
}

func (g generator) run(points int) *format.Run {
	var run format.Run
	kinds := 1 + g.IntN(int(format.Exemplar)+1)
	t := g.Int64N(2) * g.Int64N(format.MaxTime)
	for range points {
		bits := g.Uint64() >> g.IntN(65) << g.IntN(64)
		run.Add(format.Point{T: t, Bits: bits, Kind: format.Kind(g.IntN(kinds)), Origin: format.Origin(g.IntN(3))},
			[]byte(g.text()))
		t += g.Int64N(3) * 1000
	}
	return &run
}

// reply returns a whole reply to a read, and what it holds. At a scale of 1, it fills batches in every way.
func (g generator) reply(t testing.TB, scale float64) ([]byte, listing) {
	upTo := func(most int) int { return 1 + int(scale*float64(g.IntN(most))) }
	var sent listing
	recorder := httptest.NewRecorder()
	frames := &frameWriter{w: recorder}
	batches := &encoder{send: frames.batch}
	require.NoError(t, frames.keepAlive())
	for range 2 {
		series := g.series()
		run := g.run(upTo(2 * maxPoints))
		require.NoError(t, batches.addPoints(series, run))
		sent.addPoints(series, run, run.Points)
	}
	for range upTo(3 * maxAnnotations) {
		series := []labels.Labels{labels.EmptyLabels(), g.series()}[g.IntN(2)]
		note := annotation.Annotation{StartTime: g.Int64(), EndTime: g.Int64(), Description: g.text(), Notes: g.text()}
		note.Custom = []map[string]string{nil, {}, {g.text(): g.text()}}[g.IntN(3)]
		require.NoError(t, batches.addAnnotation(series, note))
		sent.addAnnotation(series, note)
	}
	for range upTo(3 * maxMetadata) {
		m := metadata.Metadata{Family: g.text(), Type: "gauge", Help: g.text(), Unit: "bytes"}
		require.NoError(t, batches.addMetadata(m))
		sent.addMetadata(m)
	}
	require.NoError(t, batches.flush())
	require.NoError(t, frames.end(nil))
	return recorder.Body.Bytes(), sent
}

func readAll(reply []byte) (listing, error) {
	var read listing
	err := ReadStream(bytes.NewReader(reply), read.addBatch, func(string) {})
	return read, err
}

func TestStreamRoundTrip(t *testing.T) {
	for seed := range uint64(40) {
		scale := 0.002
		if seed < 5 {
			scale = 1
		}
		reply, sent := generator{rand.New(rand.NewPCG(seed, 0))}.reply(t, scale)
		read, err := readAll(reply)
		require.NoError(t, err, "seed %d", seed)
		require.True(t, slices.Equal(sent.points, read.points), "seed %d", seed)
		require.Equal(t, sent.annotations, read.annotations, "seed %d", seed)
		require.Equal(t, sent.metadata, read.metadata, "seed %d", seed)
	}
}

func TestIncompleteStreamIsAnError(t *testing.T) {
	reply, _ := generator{rand.New(rand.NewPCG(1, 0))}.reply(t, 0)
	for size := range reply {
		_, err := readAll(reply[:size])
		require.ErrorContains(t, err, "broke off", "%d bytes", size)
	}

	recorder := httptest.NewRecorder()
	require.NoError(t, (&frameWriter{w: recorder}).end(errors.New("the disk is gone")))
	_, err := readAll(recorder.Body.Bytes())
	require.ErrorContains(t, err, "the disk is gone")
}

func TestSizesAreBounded(t *testing.T) {
	label := wire.Append(wire.Append(nil, 1, nil), 2, nil)
	for what, encoded := range map[string][]byte{
		"bytes":       make([]byte, maxBatchBytes+1),
		"points":      wire.Append(nil, pointsField, make([]byte, maxPoints+1)),
		"annotations": bytes.Repeat(wire.Append(nil, annotationField, []byte("{}")), maxAnnotations+1),
		"families":    bytes.Repeat(wire.Append(nil, metadataField, nil), maxMetadata+1),
		"labels":      wire.Append(nil, keyField, bytes.Repeat(label, maxKeyLabels+1)),
	} {
		err := new(Batch).Decode(encoded)
		require.ErrorContains(t, err, "more than")
		require.ErrorContains(t, err, what)
	}
	_, err := readAll([]byte("B\xff\xff\xff\xff"))
	require.ErrorContains(t, err, "larger than any batch")
	_, err = readAll([]byte("B\x00\x00\x00\x04\xff\xff\xff\x7f"))
	require.ErrorContains(t, err, "more than")
}

// FuzzDecode checks that a batch which decodes can be checked, and survives being encoded again.
func FuzzDecode(f *testing.F) {
	reply, _ := generator{rand.New(rand.NewPCG(1, 0))}.reply(f, 0.0001)
	addSeed := func(_ *Batch, body []byte) error {
		encoded, err := unpack(nil, body)
		f.Add(encoded)
		return err
	}
	require.NoError(f, ReadStream(bytes.NewReader(reply), addSeed, nil))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var batch Batch
		if batch.Decode(encoded) != nil {
			return
		}
		var first, second listing
		again := &encoder{send: func(encoded []byte) error {
			var batch Batch
			require.NoError(t, batch.Decode(encoded))
			return second.addBatch(&batch, nil)
		}}
		for _, series := range batch.Series {
			run := batch.Run
			run.Points = run.Points[series.From:series.To]
			first.addPoints(labels.EmptyLabels(), &run, run.Points)
			require.NoError(t, again.addPoints(labels.EmptyLabels(), &run))
			require.LessOrEqual(t, series.Key.Labels().Len(), maxKeyLabels)
		}
		require.NoError(t, again.flush())
		require.Equal(t, first, second)
		for _, p := range batch.Run.Points {
			if blob, err := checkPoint(p, batch.Run.BlobOf(p)); err == nil {
				_, err = checkPoint(p, blob)
				require.NoError(t, err, "what is stored can be copied on")
			}
		}
	})
}

// FuzzReadStream checks that only a reply with an end passes for whole.
func FuzzReadStream(f *testing.F) {
	reply, _ := generator{rand.New(rand.NewPCG(1, 0))}.reply(f, 0)
	f.Add(reply)
	f.Fuzz(func(t *testing.T, reply []byte) {
		if _, err := readAll(reply); err == nil {
			require.Contains(t, string(reply), "E\x00\x00\x00\x00")
		}
	})
}
