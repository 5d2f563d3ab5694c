package transfer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/prometheus/prometheus/prompb"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/storage/format"
)

func (a *API) serveWrite(w http.ResponseWriter, r *http.Request) {
	if err := a.write(w, r); err != nil {
		http.Error(w, err.Error(), httpio.WriteStatus(err))
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// write stores the valid part of a batch. Its error carries the status.
func (a *API) write(w http.ResponseWriter, r *http.Request) error {
	body, err := httpio.ReadSnappy(w, r)
	if err != nil {
		a.protocol.RefuseWhole(httpio.Sender(r), 0, err)
		return err
	}
	defer body.Release()
	var batch Batch
	if err := batch.Decode(body.Bytes); err != nil {
		err = httpio.Errorf(http.StatusBadRequest, "the body is not a valid batch: %.200v", err)
		a.protocol.RefuseWhole(httpio.Sender(r), 0, err)
		return err
	}
	result, err := a.store(r.Context(), httpio.Sender(r), &batch)
	if err != nil {
		return err
	}
	if err := result.Err(); err != nil {
		return httpio.Errorf(http.StatusBadRequest, "%v", err)
	}
	return nil
}

func (a *API) store(ctx context.Context, sender string, batch *Batch) (ingest.Result, error) {
	request := a.protocol.Begin(sender)
	request.ChargeTo(ctx)
	for _, series := range batch.Series {
		for _, p := range batch.Run.Points[series.From:series.To] {
			blob, err := checkPoint(p, batch.Run.BlobOf(p))
			if err != nil {
				message := fmt.Sprintf("%s: the point at %d ms is refused: %v", guard.InvalidSample, p.T, err)
				request.Refuse(&guard.Refusal{Reason: guard.InvalidSample, Message: message})
				continue
			}
			request.Add(series.Key, p, blob)
		}
	}
	for _, m := range batch.Metadata {
		request.AddMetadata(m)
	}
	result, err := request.Commit(ctx)
	if err != nil {
		return result, err
	}
	for _, annotation := range batch.Annotations {
		refusal, err := a.ingester.Annotate(ctx, sender, annotation.Key.Labels(), annotation.Note)
		switch {
		case err != nil:
			return result, err
		case refusal != nil:
			result.Refused = append(result.Refused, ingest.Refused{Entry: -1, Refusal: refusal})
		default:
			result.Samples++ // A refusal's message gives the number of all entries.
		}
	}
	return result, nil
}

// checkPoint refuses what no other protocol could have stored, since storage
// trusts its points. It returns the blob to store.
func checkPoint(p format.Point, blob []byte) ([]byte, error) {
	switch {
	case p.Kind == format.Deletion:
		return nil, errors.New("a deletion is not a sample")
	case p.Origin == format.Seconds && p.T%1000 != 0:
		return nil, errors.New("a time in seconds has a fraction")
	case p.Kind == format.Single && !fitsFourBytes(p.Float()):
		return nil, errors.New("the value of a 4-byte float needs 8 bytes")
	case len(blob) > format.MaxBlobBytes:
		return nil, fmt.Errorf("a histogram or an exemplar is larger than %d bytes", format.MaxBlobBytes)
	case p.Kind == format.Histogram:
		var sent prompb.Histogram
		if err := sent.Unmarshal(blob); err != nil {
			return nil, err
		}
		return ingest.SentHistogramBlob(&sent)
	case p.Kind == format.Exemplar:
		var sent prompb.Exemplar
		if err := sent.Unmarshal(blob); err != nil {
			return nil, err
		}
		return ingest.ExemplarBlob(sent.Labels, sent.Value)
	}
	return nil, nil
}

func fitsFourBytes(value float64) bool { return float64(float32(value)) == value || math.IsNaN(value) }
